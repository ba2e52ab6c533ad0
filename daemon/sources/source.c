#include "sources/source.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "protocol/message.h"

#define LOG_EVERY MINUTE            /* At most one reject of a source is logged in this time. */
#define MOST_REJECTED_CHANNELS 1000 /* That have a count of their own. */

const char *const source_state_names[] = {
    [SOURCE_STARTING] = "starting",     [SOURCE_LISTENING] = "listening",
    [SOURCE_CONNECTING] = "connecting", [SOURCE_CONNECTED] = "connected",
    [SOURCE_READING] = "reading",       [SOURCE_FAILED] = "failed",
};

static void count(struct reject_count *rejects, int64_t time, const char *channel,
                  const char *message)
{
    rejects->count++;
    rejects->time = time;
    snprintf(rejects->message, sizeof rejects->message, "%.512s%s%.*s", channel ? channel : "",
             channel ? ": " : "", (int)(sizeof rejects->message - (channel ? NAME_SIZE + 2 : 1)),
             message);
}

static void count_for_channel(struct source *source, const char *channel, const char *message)
{
    struct name_map *by_channel = &source->intake->rejects;
    struct error ignored;
    struct reject_count *rejects = name_map_get(by_channel, channel);
    if (!rejects && by_channel->count < MOST_REJECTED_CHANNELS &&
        name_check(channel, &ignored) == 0) {
        struct channel_rejects *added = calloc(1, sizeof *added + strlen(channel) + 1);
        if (!added || name_map_put(by_channel, channel, added, &ignored)) {
            free(added);
            return;
        }
        memcpy(added->name, channel, strlen(channel) + 1);
        rejects = &added->rejects;
    }
    if (rejects)
        count(rejects, source->sink.now, NULL, message);
}

static void reject(struct sink *sink, const char *channel, const struct error *why)
{
    struct source *source = (struct source *)sink;
    count(&source->status.rejected, sink->now, NULL, why->message);
    if (channel)
        count_for_channel(source, channel, why->message);
    if (clock_monotonic() < source->quiet_until)
        return;
    source->quiet_until = clock_monotonic() + LOG_EVERY;
    log_warning("%s: rejected (%" PRIu64 " so far): %s", source->status.name,
                source->status.rejected.count, why->message);
}

static void ignore(struct sink *sink, const char *channel, const char *why)
{
    count(&((struct source *)sink)->status.ignored, sink->now, channel, why);
}

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    struct source *source = (struct source *)sink;
    if (intake_add(source->intake, channel, sample, sink->now, err))
        return -1;
    source->status.samples++;
    source->status.last_sample = sink->now;
    return 0;
}

static bool has_categories(struct sink *sink, const char *channel)
{
    return settings_categories(source_settings((struct source *)sink), channel) != NULL;
}

static int64_t ahead(struct sink *sink, const char *channel)
{
    return settings_ahead(source_settings((struct source *)sink), channel);
}

void source_init(struct source *source, struct intake *intake, const char *kind, const char *name)
{
    *source =
        (struct source){{take, reject, ignore, has_categories, ahead, 0, 0}, .intake = intake};
    snprintf(source->status.name, sizeof source->status.name, "%s%s%s", kind, name ? " " : "",
             name ? name : "");
}

const struct settings *source_settings(const struct source *source)
{
    return *source->intake->host.settings;
}

/* The sink's own count may have run a little ahead of the clock, but a step back is followed. */
struct sink *source_sink(struct source *source, int64_t arrival)
{
    struct sink *sink = &source->sink;
    if (arrival > sink->now || arrival < sink->now - MILLISECOND)
        sink->now = arrival;
    sink->latest = clock_is_trusted() ? arrival + LIMIT_AHEAD_MINUTES * MINUTE : INT64_MAX;
    return sink;
}

void source_reject(struct source *source, const char *channel, const struct error *why)
{
    reject(source_sink(source, clock_wall()), channel, why);
}

void source_set_state(struct source *source, enum source_state state, const char *detail)
{
    struct source_status *status = &source->status;
    const bool had_failed = status->state == SOURCE_FAILED;
    const bool is_repeat =
        had_failed && strncmp(detail, status->detail, sizeof status->detail - 1) == 0;
    if (state == SOURCE_FAILED && !is_repeat)
        log_warning("%s: %s", status->name, detail);
    else if (state != SOURCE_FAILED && had_failed)
        log_info("%s: %s, %s", status->name, source_state_names[state], detail);
    status->state = state;
    snprintf(status->detail, sizeof status->detail, "%.*s", (int)sizeof status->detail - 1, detail);
}

void source_warn(struct source *source, unsigned kind, const char *text)
{
    assert(kind < SOURCE_WARNINGS);
    char *warning = source->status.warnings[kind];
    if (*text && strncmp(text, warning, SOURCE_TEXT_SIZE - 1) != 0)
        log_warning("%s: %s", source->status.name, text);
    snprintf(warning, SOURCE_TEXT_SIZE, "%.*s", SOURCE_TEXT_SIZE - 1, text);
}

static json_t *describe_time(int64_t time)
{
    return message_time(time - time_phase(time, MILLISECOND));
}

json_t *reject_count_last(const struct reject_count *rejects)
{
    if (rejects->count == 0)
        return json_null();
    return json_pack("{s:o, s:o}", "time", describe_time(rejects->time), "message",
                     message_text(rejects->message));
}

json_t *source_status_to_json(const struct source_status *status)
{
    json_t *fields = json_pack(
        "{s:s, s:o, s:I, s:o, s:I, s:o, s:I, s:o}", "state", source_state_names[status->state],
        "detail", message_text(status->detail), "samples", (json_int_t)status->samples,
        "last_sample", status->samples ? describe_time(status->last_sample) : json_null(),
        "rejects", (json_int_t)status->rejected.count, "last_reject",
        reject_count_last(&status->rejected), "ignored", (json_int_t)status->ignored.count,
        "last_ignored", reject_count_last(&status->ignored));
    json_t *warnings = json_array();
    for (size_t i = 0; i < SOURCE_WARNINGS; i++)
        if (*status->warnings[i])
            json_array_append_new(warnings, message_text(status->warnings[i]));
    json_object_set_new(fields, "warnings", warnings);
    if (status->publishes) {
        json_object_set_new(fields, "published", json_integer((json_int_t)status->published));
        json_object_set_new(fields, "unpublished", json_integer((json_int_t)status->unpublished));
    }
    return fields;
}
