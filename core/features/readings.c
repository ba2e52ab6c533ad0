#include "features/readings.h"

#include "base/times.h"

#define MOST_WORK 2000000        /* Operations of formulas; and as many steps of the condition. */
#define LONGEST_STANDSTILL 20000 /* Steps that are searched for the run before. */

struct readings readings_start(const struct feature_spec *spec, const struct sample_source *source,
                               struct error *err)
{
    return (struct readings){.err = err, .condition = {.spec = spec, .source = source}};
}

void readings_free(struct readings *readings)
{
    condition_cursor_free(&readings->condition);
}

static struct reading read_stored(struct readings *readings, const struct channel_spec *channel,
                                  int64_t time)
{
    struct bucket bucket = {0};
    if (!readings->has_failed &&
        bucket_read_newest(&bucket, time, channel, readings->condition.spec->step,
                           readings->condition.source, readings->err))
        readings->has_failed = true;
    return (struct reading){bucket.has_last && !readings->has_failed, bucket.last_time,
                            bucket.last};
}

/* An input changes with any channel beneath it, but a label waits for all of them. */
static struct reading read_formula(struct readings *readings, const struct feature_source *of,
                                   int64_t time)
{
    const struct channel_spec *channel = of->channel;
    const int64_t step = readings->condition.spec->step;
    int64_t earliest = INT64_MAX, latest = INT64_MIN;
    for (size_t i = 0; i < channel->read_count; i++) {
        const struct channel_read *read = &channel->reads[i];
        const struct reading stored =
            read_stored(readings, read->channel, time_add(time, -read->nearest));
        if (!stored.exists)
            return stored;
        const int64_t counts_from = time_add(stored.time, read->nearest);
        earliest = counts_from < earliest ? counts_from : earliest;
        latest = counts_from > latest ? counts_from : latest;
    }
    readings->work += channel->formula->cost.work;
    if (readings->work > MOST_WORK)
        return (struct reading){0};
    const int64_t from = of->role == SOURCE_TARGET ? earliest : latest;
    const int64_t end = time_step_end(from, step) < time ? time_step_end(from, step) : time;
    struct bucket bucket;
    if (buckets_read(&bucket, &end, 1, channel, step, readings->condition.source, readings->err))
        readings->has_failed = true;
    return (struct reading){!readings->has_failed, from, bucket.last};
}

struct reading readings_newest(struct readings *readings, const struct feature_source *of,
                               int64_t time)
{
    return of->channel->formula ? read_formula(readings, of, time)
                                : read_stored(readings, of->channel, time);
}

/* Moves *end back to the newest step in which the machine runs, if that is near enough. */
static bool find_running(struct readings *readings, int64_t *end)
{
    struct condition_cursor *condition = &readings->condition;
    const int64_t from = *end;
    if (condition->steps_read > MOST_WORK ||
        (from > readings->standstill_after && from <= readings->standstill_until))
        return false;
    const int64_t most =
        condition->steps_read + LONGEST_STANDSTILL + 2 * condition->spec->when->formula->cost.steps;
    const int found = condition_find_running(condition, end, INT64_MIN, most, readings->err);
    readings->has_failed |= found < 0;
    if (found == 0) {
        readings->standstill_after = *end;
        readings->standstill_until = from;
    }
    return found > 0;
}

struct reading readings_newest_running(struct readings *readings, const struct feature_source *of,
                                       int64_t time)
{
    const struct feature_spec *spec = readings->condition.spec;
    for (;;) {
        const struct reading reading = readings_newest(readings, of, time);
        if (!reading.exists || !spec->when)
            return reading;
        const int64_t end = time_step_end(reading.time, spec->step);
        time = end;
        if (!find_running(readings, &time))
            return (struct reading){0};
        if (time == end)
            return reading;
    }
}

enum machine_state readings_machine_state(struct readings *readings, int64_t time)
{
    const int64_t end = time_add(time, -time_phase(time, readings->condition.spec->step));
    enum machine_state state = MACHINE_UNKNOWN;
    if (!readings->has_failed && condition_at(&readings->condition, end, &state, readings->err))
        readings->has_failed = true;
    return state;
}
