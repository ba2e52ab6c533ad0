#include "features/condition.h"

#include <math.h>

#include "base/times.h"

#define SMALLEST_PIECE 16
#define LARGEST_PIECE 4096

enum machine_state machine_state_of(double value)
{
    if (isnan(value))
        return MACHINE_UNKNOWN;
    return value == FORMULA_TRUE ? MACHINE_RUNS : MACHINE_IDLE;
}

int condition_judge_rows(const struct feature_spec *spec, const int64_t *label_times, size_t count,
                         const struct sample_source *source, struct history *history,
                         enum machine_state *states, struct error *err)
{
    const int64_t own = spec->horizon / spec->step;
    const struct lag_range ranges[] = {{0, (int64_t)spec->horizon_count - 1}, {own, own}};
    const struct history_request request = {spec->when, TRANSFORM_MEAN, spec->step,     label_times,
                                            count,      ranges,         own > 0 ? 2 : 1};
    if (history_read(history, &request, source, err))
        return -1;
    for (size_t row = 0; row < count; row++) {
        states[row] = machine_state_of(*history_at(history, label_times[row], own));
        for (int64_t back = 0; back <= ranges[0].last && states[row] != MACHINE_IDLE; back++) {
            const enum machine_state state =
                machine_state_of(*history_at(history, label_times[row], back));
            states[row] = state > states[row] ? state : states[row];
        }
    }
    return 0;
}

void condition_cursor_free(struct condition_cursor *cursor)
{
    history_free(&cursor->history);
}

/* Pieces double while the walk goes on from one to the next. One that is shorter than the
 * condition's windows would cost nearly as much as they do. */
static int read_piece(struct condition_cursor *cursor, int64_t time, struct error *err)
{
    const struct feature_spec *spec = cursor->spec;
    const int64_t window = spec->when->formula->cost.steps;
    const bool goes_on = cursor->history.count > 0 && time == time_add(cursor->oldest, -spec->step);
    int64_t steps = goes_on ? 2 * (int64_t)cursor->history.count : window + SMALLEST_PIECE;
    steps = steps < LARGEST_PIECE ? steps : LARGEST_PIECE;
    steps = steps < INT64_MAX / spec->step ? steps : 1;

    const struct lag_range range = {0, steps - 1};
    const struct history_request request = {spec->when, TRANSFORM_MEAN, spec->step, &time,
                                            1,          &range,         1};
    if (history_read(&cursor->history, &request, cursor->source, err)) {
        cursor->history.count = 0;
        return -1;
    }
    cursor->newest = time;
    cursor->oldest = cursor->history.runs[0].oldest;
    cursor->steps_read += steps + window;
    return 0;
}

int condition_at(struct condition_cursor *cursor, int64_t time, enum machine_state *state,
                 struct error *err)
{
    *state = MACHINE_RUNS;
    if (!cursor->spec->when)
        return 0;
    const bool is_there =
        cursor->history.count > 0 && time <= cursor->newest && time >= cursor->oldest;
    if (!is_there && read_piece(cursor, time, err))
        return -1;
    *state = machine_state_of(cursor->history.values[(cursor->newest - time) / cursor->spec->step]);
    return 0;
}

/* Moves *time back to where each of the condition's channels may have a value. */
static int skip_silence(const struct condition_cursor *cursor, int64_t *time, struct error *err)
{
    const struct feature_spec *spec = cursor->spec;
    for (size_t i = 0; i<spec->when->read_count && * time> INT64_MIN; i++) {
        const struct channel_read *read = &spec->when->reads[i];
        struct bucket newest;
        if (bucket_skip_silence(read, spec->step, *time, 0,
                                channel_spec_reach(read->channel, spec->step), cursor->source,
                                &newest, time, err))
            return -1;
        if (!newest.has_last)
            *time = INT64_MIN;
    }
    return 0;
}

int condition_find_running(struct condition_cursor *cursor, int64_t *time, int64_t oldest,
                           int64_t most_steps, struct error *err)
{
    while (*time > oldest && cursor->steps_read <= most_steps) {
        enum machine_state state;
        if (condition_at(cursor, *time, &state, err))
            return -1;
        if (state == MACHINE_RUNS)
            return 1;
        const bool may_be_silent = state == MACHINE_UNKNOWN && *time == cursor->oldest;
        *time = time_add(*time, -cursor->spec->step);
        if (may_be_silent && skip_silence(cursor, time, err))
            return -1;
    }
    *time = *time > oldest ? *time : oldest;
    return 0;
}
