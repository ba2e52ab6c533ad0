/* The driver of [sysfs]: the computer's own sensors and the channels' files, read at intervals.
 *
 * Reading a sensor may block for good, so each has a thread of its own, and one more thread
 * searches for new ones. All post to one mailbox. A watchdog on the loop turns a sensor's silence
 * into a gap in that channel alone. If a search finds a known sensor at a new path, the kernel has
 * numbered its devices anew, and all the threads are replaced. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/mailbox.h"
#include "sources/sensor.h"
#include "sources/source.h"

#define SEARCH_EVERY MINUTE      /* Drivers may load long after the daemon has started, or again. */
#define SEARCH_AFTER_READINGS 60 /* Or sooner, after so many. */
#define HANG_AFTER SECOND        /* Beyond the time between readings. */

/* A sensor as the loop knows it. */
struct sensor_state {
    int64_t heard_at; /* By the monotonic clock. */
    bool is_failing;
    bool is_configured; /* By a channel's `file`, which no search overrules. */
    char channel[NAME_SIZE], path[PATH_MAX];
};

struct sysfs {
    struct source source;
    struct mailbox *mailbox;
    uv_timer_t watchdog;
    int64_t every;
    struct name_map sensors; /* Of struct sensor_state, by channel. */
    bool has_moved;          /* Some device has been numbered anew. */
};

enum report_kind {
    REPORT_SENSOR, /* One that has been found. */
    REPORT_SEARCH_END,
    REPORT_READING,
};

struct report {
    struct mailbox_message header;
    enum report_kind kind;
    struct sensor_state *state; /* Of a reading. A thread only hands it back. */
    union {
        struct sensor sensor;
        struct error search_failure; /* Its message is empty if there was none. */
        struct {
            enum sensor_result result;
            struct sample sample;
            char text[SENSOR_TEXT_SIZE];
            struct error err;
        } reading;
    };
};

struct poll_job {
    struct sensor sensor;
    struct sensor_state *state;
    int64_t every;
};

struct search_job {
    unsigned groups;
    int64_t every;
    char root[PATH_MAX];
};

static struct report *new_report(enum report_kind kind, struct sensor_state *state)
{
    struct report *report = malloc(sizeof *report);
    if (report) {
        report->header.size = sizeof *report;
        report->kind = kind;
        report->state = state;
    }
    return report;
}

/* Readings are made and dated at multiples of `every`, so all sensors line up in rows. */
static void poll_sensor(struct mailbox *mailbox, void *context)
{
    struct poll_job *job = context;
    int64_t last = INT64_MIN;
    for (int64_t now = clock_wall();
         mailbox_sleep(mailbox, job->every - time_phase(now, job->every)); now = clock_wall()) {
        /* A clock that is being slowed has not reached the next multiple yet. */
        const int64_t woke_at = clock_wall(), time = woke_at - time_phase(woke_at, job->every);
        struct report *report = time == last ? NULL : new_report(REPORT_READING, job->state);
        if (!report)
            continue;
        report->reading.result = sensor_read(&job->sensor, &report->reading.sample,
                                             report->reading.text, &report->reading.err);
        report->reading.sample.time = last = time;
        mailbox_post(mailbox, &report->header);
    }
}

static void report_sensor(void *mailbox, const struct sensor *sensor)
{
    struct report *report = new_report(REPORT_SENSOR, NULL);
    if (!report)
        return;
    report->sensor = *sensor;
    mailbox_post(mailbox, &report->header);
}

static void search_for_sensors(struct mailbox *mailbox, void *context)
{
    const struct search_job *job = context;
    do {
        struct report *end = new_report(REPORT_SEARCH_END, NULL);
        if (!end)
            continue;
        if (sensor_find_all(job->root, job->groups, report_sensor, mailbox, &end->search_failure) ==
            0)
            end->search_failure.message[0] = '\0';
        mailbox_post(mailbox, &end->header);
    } while (mailbox_sleep(mailbox, job->every));
}

static void update_status(struct sysfs *sysfs)
{
    size_t cursor = 0, failing = 0;
    for (const struct sensor_state *each; (each = name_map_next(&sysfs->sensors, &cursor));)
        failing += each->is_failing;
    char detail[96];
    snprintf(detail, sizeof detail, "%zu sensor%s found, of which %zu give%s no reading",
             sysfs->sensors.count, sysfs->sensors.count == 1 ? "" : "s", failing,
             failing == 1 ? "s" : "");
    source_set_state(&sysfs->source, SOURCE_READING,
                     sysfs->sensors.count ? detail
                                          : "no sensor found; check [sysfs] read and root");
}

static int start_polling(struct sysfs *sysfs, const struct sensor *sensor, struct error *err)
{
    const struct sensor_state *known = name_map_get(&sysfs->sensors, sensor->channel);
    if (known) {
        sysfs->has_moved |= !known->is_configured && strcmp(known->path, sensor->path) != 0;
        return 0;
    }
    struct sensor_state *state = calloc(1, sizeof *state);
    if (!state || name_map_put(&sysfs->sensors, sensor->channel, state, err)) {
        free(state);
        return error_no_memory(err);
    }
    state->heard_at = clock_monotonic();
    state->is_configured = sensor->kind == SENSOR_FILE;
    memcpy(state->path, sensor->path, sizeof state->path);
    memcpy(state->channel, sensor->channel, sizeof state->channel);
    update_status(sysfs);
    struct poll_job *job = malloc(sizeof *job);
    if (job)
        *job = (struct poll_job){*sensor, state, sysfs->every};
    return mailbox_spawn(sysfs->mailbox, poll_sensor, job, err);
}

/* One gap keeps the last reading from being carried forward. A sensor that is dead for years need
 * not say so every second. */
static void note_failure(struct sysfs *sysfs, struct sensor_state *state, int64_t time,
                         struct error *err)
{
    if (state->is_failing)
        return;
    struct sink *sink = source_sink(&sysfs->source, clock_wall());
    state->is_failing = true;
    update_status(sysfs);
    error_prefix(err, "%s", state->channel);
    sink->reject(sink, state->channel, err);
    sink->take(sink, state->channel, &(struct sample){time, SAMPLE_GAP, 0, NULL}, err);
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
    struct sensor_state *state = report->state;
    const struct sample *sample = &report->reading.sample;
    struct error *err = &report->reading.err;
    const enum sensor_result result = report->reading.result;
    state->heard_at = clock_monotonic();
    if (result == SENSOR_FAILED ||
        (result == SENSOR_OK && take_sample(sysfs, state->channel, sample, err))) {
        note_failure(sysfs, state, sample->time, err);
    } else if (result == SENSOR_OK && state->is_failing) {
        state->is_failing = false;
        update_status(sysfs);
    }
}

static void take_reports(void *context)
{
    struct sysfs *sysfs = context;
    for (struct report *report; (report = (struct report *)mailbox_take(sysfs->mailbox));
         free(report)) {
        struct error err;
        if (report->kind == REPORT_READING)
            take_reading(sysfs, report);
        else if (report->kind == REPORT_SEARCH_END)
            source_warn(&sysfs->source, 0, report->search_failure.message);
        else if (start_polling(sysfs, &report->sensor, &err))
            source_reject(&sysfs->source, report->sensor.channel, &err);
    }
}

static int start_threads(struct sysfs *sysfs, struct error *err)
{
    const struct sysfs_settings *settings = sysfs->source.section.settings;
    sysfs->mailbox = mailbox_open(sysfs->watchdog.loop, take_reports, sysfs, err);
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
    struct search_job *job = malloc(sizeof *job);
    if (job) {
        job->groups = settings->read;
        job->every = SEARCH_EVERY;
        if (settings->every < SEARCH_EVERY / SEARCH_AFTER_READINGS)
            job->every = settings->every * SEARCH_AFTER_READINGS;
        snprintf(job->root, sizeof job->root, "%s", settings->root);
    }
    return mailbox_spawn(sysfs->mailbox, search_for_sensors, job, err);
}

/* The old threads end with their mailbox, which also keeps their last readings out. */
static void restart_threads(struct sysfs *sysfs)
{
    struct error err;
    mailbox_close(sysfs->mailbox);
    name_map_clear(&sysfs->sensors, free);
    sysfs->has_moved = start_threads(sysfs, &err) != 0;
    if (sysfs->has_moved)
        source_set_state(&sysfs->source, SOURCE_FAILED, err.message);
}

static void on_watchdog(uv_timer_t *timer)
{
    struct sysfs *sysfs = timer->data;
    if (sysfs->mailbox)
        take_reports(sysfs);
    if (sysfs->has_moved)
        restart_threads(sysfs);
    size_t cursor = 0;
    for (struct sensor_state *each; (each = name_map_next(&sysfs->sensors, &cursor));) {
        if (each->is_failing || clock_monotonic() - each->heard_at < sysfs->every + HANG_AFTER)
            continue;
        struct error err;
        error_set(&err, ERROR_SYSTEM, "reading it hangs");
        note_failure(sysfs, each, clock_wall(), &err);
    }
    clock_set_timer(timer, on_watchdog, HANG_AFTER);
}

static bool find_section(const struct settings *settings, size_t index,
                         struct source_section *section)
{
    const struct sysfs_settings *sysfs = &settings->sysfs;
    *section = (struct source_section){NULL, sysfs->signature, sysfs};
    return index == 0 && (sysfs->read || sysfs->file_count > 0);
}

static int start(struct source *source, const struct source_environment *environment,
                 struct error *err)
{
    (void)environment;
    struct sysfs *sysfs = (struct sysfs *)source;
    const struct sysfs_settings *settings = source->section.settings;
    sysfs->every = settings->every;
    uv_timer_init(source->intake->host.loop, &sysfs->watchdog);
    sysfs->watchdog.data = sysfs;
    clock_set_timer(&sysfs->watchdog, on_watchdog, HANG_AFTER);
    update_status(sysfs);
    return start_threads(sysfs, err);
}

static void on_closed(uv_handle_t *handle)
{
    struct sysfs *sysfs = handle->data;
    name_map_clear(&sysfs->sensors, free);
    free(sysfs);
}

static void stop(struct source *source)
{
    struct sysfs *sysfs = (struct sysfs *)source;
    mailbox_close(sysfs->mailbox);
    uv_close((uv_handle_t *)&sysfs->watchdog, on_closed);
}

const struct source_driver sysfs_driver = {
    .name = "sysfs",
    .size = sizeof(struct sysfs),
    .find_section = find_section,
    .start = start,
    .stop = stop,
};
