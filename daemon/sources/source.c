#include "sources/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "protocol/message.h"

#define LOG_EVERY MINUTE
#define MOST_REJECTED_CHANNELS 1000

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
    count(&source->rejected, sink->now, NULL, why->message);
    if (channel)
        count_for_channel(source, channel, why->message);
    if (clock_monotonic() < source->quiet_until)
        return;
    source->quiet_until = clock_monotonic() + LOG_EVERY;
    log_warning("%s: rejected (%" PRIu64 " so far): %s", source->name, source->rejected.count,
                why->message);
}

static void ignore(struct sink *sink, const char *channel, const char *why)
{
    count(&((struct source *)sink)->ignored, sink->now, channel, why);
}

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    struct source *source = (struct source *)sink;
    if (intake_add(source->intake, channel, sample, sink->now, err))
        return -1;
    source->samples++;
    source->last_sample = sink->now;
    return 0;
}

static bool has_categories(struct sink *sink, const char *channel)
{
    return settings_categories(*((struct source *)sink)->intake->host.settings, channel) != NULL;
}

void source_init(struct source *source, struct intake *intake, const char *kind, const char *name)
{
    *source =
        (struct source){{take, reject, ignore, has_categories, 0, 0}, intake, .state = "starting"};
    snprintf(source->name, sizeof source->name, "%s%s%s", kind, name ? " " : "", name ? name : "");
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

void source_set_state(struct source *source, const char *state, const char *detail)
{
    const bool fails = strcmp(state, "failed") == 0,
               was_failing = strcmp(source->state, "failed") == 0;
    if (fails && !(was_failing && strncmp(detail, source->detail, sizeof source->detail - 1) == 0))
        log_warning("%s: %s", source->name, detail);
    else if (was_failing && !fails)
        log_info("%s: %s, %s", source->name, state, detail);
    source->state = state;
    snprintf(source->detail, sizeof source->detail, "%.*s", (int)sizeof source->detail - 1, detail);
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

void source_report(const struct source *source, json_t *sources)
{
    json_object_set_new(
        sources, source->name,
        json_pack("{s:s, s:o, s:I, s:o, s:I, s:o, s:I, s:o}", "state", source->state, "detail",
                  message_text(source->detail), "samples", (json_int_t)source->samples,
                  "last_sample", source->samples ? describe_time(source->last_sample) : json_null(),
                  "rejects", (json_int_t)source->rejected.count, "last_reject",
                  reject_count_last(&source->rejected), "ignored",
                  (json_int_t)source->ignored.count, "last_ignored",
                  reject_count_last(&source->ignored)));
}
