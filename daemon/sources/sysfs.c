#include "sources/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/mailbox.h"
#include "sources/board.h"

#define SEARCH_EVERY MINUTE      /* Drivers may load long after the daemon has started, or again. */
#define SEARCH_AFTER_READINGS 60 /* Or sooner, after so many. */
#define HANG_AFTER SECOND        /* Beyond the time between readings. */

/* A sensor as the loop knows it. */
struct watched {
    int64_t heard_at; /* By the monotonic clock. */
    bool is_failing;
    bool is_chosen; /* By a channel's `file`, which no search overrules. */
    char channel[NAME_SIZE], path[PATH_MAX];
};

struct sysfs {
    struct source source;
    struct mailbox *mailbox;
    uv_timer_t watchdog;
    int64_t every;
    struct name_map sensors; /* Of struct watched, by channel. */
    bool has_moved;          /* Some device has been numbered anew. */
};

/* A sensor that has been found or, with `watched`, a reading of one. */
struct report {
    struct mailbox_message letter;
    struct watched *watched; /* A thread only hands it back. */
    union {
        struct sensor sensor;
        struct {
            int result; /* Of sensor_read(). */
            struct sample sample;
            char text[SENSOR_TEXT_SIZE];
            struct error err;
        } reading;
    };
};

struct polling {
    struct sensor sensor;
    struct watched *watched;
    int64_t every;
};

struct searching {
    unsigned groups;
    int64_t every;
    char root[PATH_MAX];
};

static struct report *new_report(struct watched *watched)
{
    struct report *report = malloc(sizeof *report);
    if (report) {
        report->letter.size = sizeof *report;
        report->watched = watched;
    }
    return report;
}

/* Readings are made and dated at multiples of `every`, so all sensors line up in rows. */
static void poll_sensor(struct mailbox *mailbox, void *context)
{
    struct polling *polling = context;
    int64_t last = INT64_MIN;
    for (int64_t now = clock_wall();
         mailbox_sleep(mailbox, polling->every - time_phase(now, polling->every));
         now = clock_wall()) {
        /* A clock that is being slowed has not reached the next multiple yet. */
        const int64_t woke_at = clock_wall(), time = woke_at - time_phase(woke_at, polling->every);
        struct report *report = time == last ? NULL : new_report(polling->watched);
        if (!report)
            continue;
        report->reading.result = sensor_read(&polling->sensor, &report->reading.sample,
                                             report->reading.text, &report->reading.err);
        report->reading.sample.time = last = time;
        mailbox_post(mailbox, &report->letter);
    }
}

static void report_sensor(void *mailbox, const struct sensor *sensor)
{
    struct report *report = new_report(NULL);
    if (!report)
        return;
    report->sensor = *sensor;
    mailbox_post(mailbox, &report->letter);
}

static void search_board(struct mailbox *mailbox, void *context)
{
    const struct searching *searching = context;
    do
        board_find_sensors(searching->root, searching->groups, report_sensor, mailbox);
    while (mailbox_sleep(mailbox, searching->every));
}

static void describe_state(struct sysfs *sysfs)
{
    size_t cursor = 0, failing = 0;
    for (const struct watched *each; (each = name_map_next(&sysfs->sensors, &cursor));)
        failing += each->is_failing;
    char detail[96];
    snprintf(detail, sizeof detail, "%zu sensors found, of which %zu give no reading",
             sysfs->sensors.count, failing);
    source_set_state(&sysfs->source, "reading",
                     sysfs->sensors.count ? detail
                                          : "no sensor found; check [sysfs] read and root");
}

static int start_polling(struct sysfs *sysfs, const struct sensor *sensor, struct error *err)
{
    const struct watched *known = name_map_get(&sysfs->sensors, sensor->channel);
    if (known) {
        sysfs->has_moved |= !known->is_chosen && strcmp(known->path, sensor->path) != 0;
        return 0;
    }
    struct watched *watched = calloc(1, sizeof *watched);
    if (!watched || name_map_put(&sysfs->sensors, sensor->channel, watched, err)) {
        free(watched);
        return error_no_memory(err);
    }
    watched->heard_at = clock_monotonic();
    watched->is_chosen = sensor->kind == SENSOR_FILE;
    memcpy(watched->path, sensor->path, sizeof watched->path);
    memcpy(watched->channel, sensor->channel, sizeof watched->channel);
    describe_state(sysfs);
    struct polling *polling = malloc(sizeof *polling);
    if (polling)
        *polling = (struct polling){*sensor, watched, sysfs->every};
    return mailbox_spawn(sysfs->mailbox, poll_sensor, polling, err);
}

/* One gap ends the hold. A zone that is dead for years need not say so every second. */
static void note_failure(struct sysfs *sysfs, struct watched *watched, int64_t time,
                         struct error *err)
{
    if (watched->is_failing)
        return;
    struct sink *sink = source_sink(&sysfs->source, clock_wall());
    watched->is_failing = true;
    describe_state(sysfs);
    error_prefix(err, "%s", watched->channel);
    sink->reject(sink, watched->channel, err);
    sink->take(sink, watched->channel, &(struct sample){time, SAMPLE_GAP, 0, NULL}, err);
}

static int take_sample(struct sysfs *sysfs, const char *channel, const struct sample *sample,
                       struct error *err)
{
    struct sink *sink = source_sink(&sysfs->source, clock_wall());
    if (sample->kind == SAMPLE_WORD && !sink->has_categories(sink, channel))
        return error_set(err, ERROR_BAD_REQUEST, "its file starts with \"%s\"; " SINK_TEXT_REASON,
                         sample->word);
    /* After a quick restart, the clock may be behind the last run's by too little to tell. */
    const struct channel *stored = catalog_find(sysfs->source.intake->host.catalog, channel);
    if (stored && sample->time <= stored->newest.time &&
        stored->newest.time - MINUTE < sample->time)
        return 0;
    return sink->take(sink, channel, sample, err);
}

static void take_reading(struct sysfs *sysfs, struct report *report)
{
    struct watched *watched = report->watched;
    const struct sample *sample = &report->reading.sample;
    struct error *err = &report->reading.err;
    const int result = report->reading.result;
    watched->heard_at = clock_monotonic();
    if (result < 0 || (result > 0 && take_sample(sysfs, watched->channel, sample, err))) {
        note_failure(sysfs, watched, sample->time, err);
    } else if (result > 0 && watched->is_failing) {
        watched->is_failing = false;
        describe_state(sysfs);
    }
}

static void on_mail(void *context)
{
    struct sysfs *sysfs = context;
    for (struct report *report; (report = (struct report *)mailbox_take(sysfs->mailbox));
         free(report)) {
        struct error err;
        if (report->watched)
            take_reading(sysfs, report);
        else if (start_polling(sysfs, &report->sensor, &err))
            sysfs->source.sink.reject(source_sink(&sysfs->source, clock_wall()),
                                      report->sensor.channel, &err);
    }
}

static int start(struct sysfs *sysfs, const struct sysfs_settings *settings, struct error *err)
{
    sysfs->mailbox = mailbox_open(sysfs->watchdog.loop, on_mail, sysfs, err);
    if (!sysfs->mailbox)
        return -1;
    for (size_t i = 0; i < settings->file_count; i++) {
        struct sensor sensor = {.kind = SENSOR_FILE, .divisor = 1};
        snprintf(sensor.channel, sizeof sensor.channel, "%s", settings->files[i].channel);
        snprintf(sensor.path, sizeof sensor.path, "%s", settings->files[i].path);
        if (start_polling(sysfs, &sensor, err))
            return -1;
    }
    if (!settings->read)
        return 0;
    struct searching *searching = malloc(sizeof *searching);
    if (searching) {
        searching->groups = settings->read;
        searching->every = settings->every < SEARCH_EVERY / SEARCH_AFTER_READINGS
                               ? settings->every * SEARCH_AFTER_READINGS
                               : SEARCH_EVERY;
        snprintf(searching->root, sizeof searching->root, "%s", settings->root);
    }
    return mailbox_spawn(sysfs->mailbox, search_board, searching, err);
}

/* The old threads end with their mailbox, which also keeps their last readings out. */
static void start_over(struct sysfs *sysfs)
{
    struct error err;
    mailbox_close(sysfs->mailbox);
    name_map_clear(&sysfs->sensors, free);
    sysfs->has_moved = start(sysfs, &(*sysfs->source.intake->host.settings)->sysfs, &err) != 0;
    if (sysfs->has_moved)
        source_set_state(&sysfs->source, "failed", err.message);
}

static void look_for_hangs(uv_timer_t *timer)
{
    struct sysfs *sysfs = timer->data;
    if (sysfs->mailbox)
        on_mail(sysfs);
    if (sysfs->has_moved)
        start_over(sysfs);
    size_t cursor = 0;
    for (struct watched *each; (each = name_map_next(&sysfs->sensors, &cursor));) {
        if (each->is_failing || clock_monotonic() - each->heard_at < sysfs->every + HANG_AFTER)
            continue;
        struct error err;
        error_set(&err, ERROR_SYSTEM, "reading it hangs");
        note_failure(sysfs, each, clock_wall(), &err);
    }
    clock_set_timer(timer, look_for_hangs, HANG_AFTER);
}

struct sysfs *sysfs_open(struct intake *intake, const struct sysfs_settings *settings,
                         struct error *err)
{
    struct sysfs *sysfs = calloc(1, sizeof *sysfs);
    if (!sysfs) {
        error_no_memory(err);
        return NULL;
    }
    source_init(&sysfs->source, intake, "sysfs", NULL);
    sysfs->every = settings->every;
    uv_timer_init(intake->host.loop, &sysfs->watchdog);
    sysfs->watchdog.data = sysfs;
    clock_set_timer(&sysfs->watchdog, look_for_hangs, HANG_AFTER);
    describe_state(sysfs);
    if (start(sysfs, settings, err) == 0)
        return sysfs;
    sysfs_close(sysfs);
    return NULL;
}

static void on_closed(uv_handle_t *handle)
{
    struct sysfs *sysfs = handle->data;
    name_map_clear(&sysfs->sensors, free);
    free(sysfs);
}

void sysfs_close(struct sysfs *sysfs)
{
    if (!sysfs)
        return;
    mailbox_close(sysfs->mailbox);
    uv_close((uv_handle_t *)&sysfs->watchdog, on_closed);
}

const struct source *sysfs_source(const struct sysfs *sysfs)
{
    return &sysfs->source;
}
