#include "features/monitor_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "features/condition.h"

#define RARELY_HELD 0.02 /* Of a channel's values. */
#define SMALLEST_PIECE 16
#define VALUES_IN_A_PIECE (1 << 16)

struct reader {
    const struct feature_spec *spec;
    const int *holds;
    const struct sample_source *source;
    struct monitor_table *table; /* Newest first until the end. */
    size_t time_capacity, value_capacity;
    struct history history;
};

void monitor_table_free(struct monitor_table *table)
{
    free(table->times);
    free(table->values);
    free(table->ages);
    *table = (struct monitor_table){0};
}

static int read_history(struct reader *reader, const struct channel_spec *channel, int64_t newest,
                        size_t steps, struct error *err)
{
    const struct lag_range range = {0, (int64_t)steps - 1};
    const struct history_request request = {
        channel, TRANSFORM_MEAN, reader->spec->step, &newest, 1, &range, 1};
    return history_read(&reader->history, &request, reader->source, err);
}

/* Fills `steps` rows of `values`, back from `newest`. */
static int read_channels(struct reader *reader, int64_t newest, size_t steps, double *values,
                         struct error *err)
{
    const struct feature_spec *spec = reader->spec;
    for (const struct feature_source *source = spec->sources;
         source < spec->sources + spec->channel_count; source++) {
        struct channel_spec channel = *source->channel;
        const int hold = reader->holds ? reader->holds[source->first] : MONITOR_ANY_HOLD;
        if (hold != MONITOR_ANY_HOLD)
            channel.hold = time_earlier(channel.hold, (hold + 1) * spec->step - 1);
        if (read_history(reader, &channel, newest, steps, err))
            return -1;
        for (size_t age = 0; age < HISTORY_AGES; age++)
            reader->table->ages[source->first][age] += reader->history.ages[age];
        for (size_t row = 0; row < steps; row++) {
            const double value = row < reader->history.count ? reader->history.values[row] : NAN;
            for (size_t i = source->first; i < source->first + source->count; i++) {
                const bool is_category = spec->features[i].transform == TRANSFORM_ONE_HOT;
                values[row * spec->feature_count + i] =
                    is_category && !isnan(value) ? value == (double)spec->features[i].category
                                                 : value;
            }
        }
    }
    return 0;
}

static bool has_watched_value(const struct feature_spec *spec, const double *values)
{
    for (size_t i = spec->feature_count - spec->watched_count; i < spec->feature_count; i++)
        if (!isnan(values[i]))
            return true;
    return false;
}

/* Adds the rows among `steps` steps back from `newest`. */
static int read_piece(struct reader *reader, int64_t newest, size_t steps, struct error *err)
{
    const struct feature_spec *spec = reader->spec;
    struct monitor_table *table = reader->table;
    const size_t width = table->width, first = table->count;
    int64_t *times = array_grow(table->times, &reader->time_capacity, first + steps, sizeof *times);
    table->times = times ? times : table->times;
    double *values =
        array_grow(table->values, &reader->value_capacity, (first + steps) * width, sizeof *values);
    table->values = values ? values : table->values;
    if (!times || !values)
        return error_no_memory(err);
    if (read_channels(reader, newest, steps, values + first * width, err) ||
        (spec->when && read_history(reader, spec->when, newest, steps, err)))
        return -1;
    for (size_t row = 0; row < steps && row < reader->history.count; row++) {
        const double *own = values + (first + row) * width;
        if (!has_watched_value(spec, own) ||
            (spec->when && machine_state_of(reader->history.values[row]) != MACHINE_RUNS))
            continue;
        memmove(values + table->count * width, own, width * sizeof *values);
        times[table->count++] = newest - (int64_t)row * spec->step;
    }
    return 0;
}

/* Moves *newest back by whole steps, to the last in which a watched channel may have a value. */
static int skip_silence(const struct reader *reader, int64_t *newest, int64_t after,
                        struct error *err)
{
    const struct feature_spec *spec = reader->spec;
    int64_t reached = INT64_MIN;
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        struct bucket last;
        if (!feature_spec_is_watched(spec, need->source))
            continue;
        if (bucket_read_newest(&last, *newest, need->read.channel, spec->step, reader->source, err))
            return -1;
        const int64_t reach = channel_spec_reach(need->source->channel, spec->step);
        if (last.has_last && time_add(last.last_time, reach) > reached)
            reached = time_add(last.last_time, reach);
    }
    if (reached <= after)
        *newest = after;
    else if (reached < *newest)
        *newest = (int64_t)((uint64_t)*newest - ((uint64_t)*newest - (uint64_t)reached) /
                                                    (uint64_t)spec->step * (uint64_t)spec->step);
    return 0;
}

static int skip_standstill(const struct reader *reader, int64_t *newest, int64_t after,
                           struct error *err)
{
    if (!reader->spec->when || time_phase(*newest, reader->spec->step) != 0)
        return 0;
    struct condition_cursor cursor = {.spec = reader->spec, .source = reader->source};
    const int result = condition_find_running(&cursor, newest, after, INT64_MAX, err);
    condition_cursor_free(&cursor);
    return result < 0 ? -1 : 0;
}

static void reverse(struct monitor_table *table)
{
    for (size_t row = 0, other = table->count; row + 1 < other; row++) {
        const int64_t time = table->times[row];
        table->times[row] = table->times[--other];
        table->times[other] = time;
        double *a = table->values + row * table->width, *b = table->values + other * table->width;
        for (size_t i = 0; i < table->width; i++) {
            const double value = a[i];
            a[i] = b[i];
            b[i] = value;
        }
    }
}

/* Pieces double while they bring rows. */
static int read_rows(struct reader *reader, int64_t after, int64_t newest, size_t most_rows,
                     struct error *err)
{
    struct monitor_table *table = reader->table;
    const uint64_t step = (uint64_t)reader->spec->step;
    const size_t largest = VALUES_IN_A_PIECE / table->width + SMALLEST_PIECE;
    for (size_t steps = SMALLEST_PIECE; newest > after && table->count <= most_rows;) {
        const uint64_t left = ((uint64_t)newest - (uint64_t)after - 1) / step + 1;
        const size_t before = table->count;
        steps = steps < left ? steps : (size_t)left;
        steps = steps < FEATURE_LONGEST_SPAN / step ? steps : 1;
        if (read_piece(reader, newest, steps, err))
            return -1;
        newest = steps == left ? after : time_add(newest, -(int64_t)(steps * step));
        if (table->count > before) {
            steps = 2 * steps < largest ? 2 * steps : largest;
            continue;
        }
        steps = SMALLEST_PIECE;
        if (newest > after && (skip_silence(reader, &newest, after, err) ||
                               skip_standstill(reader, &newest, after, err)))
            return -1;
    }
    table->is_cut = table->count > most_rows;
    table->count = table->is_cut ? most_rows : table->count;
    return 0;
}

int monitor_table_read(struct monitor_table *table, const struct feature_spec *spec,
                       const int *holds, const struct sample_source *source, int64_t after,
                       int64_t until, size_t most_rows, struct error *err)
{
    *table = (struct monitor_table){.width = spec->feature_count};
    if (spec->watched_count == 0)
        return 0;
    table->ages = calloc_or_error(table->width, sizeof *table->ages, err);
    if (!table->ages)
        return -1;
    struct reader reader = {spec, holds, source, .table = table};
    const int result = read_rows(&reader, after, until, most_rows, err);
    history_free(&reader.history);
    reverse(table);
    return result;
}

int monitor_table_usual_hold(const struct monitor_table *table, const struct feature_spec *spec,
                             size_t feature)
{
    const struct feature_source *source = spec->features[feature].source;
    const size_t *ages = table->ages[source->first];
    if (source->channel->formula || source->channel->hold / spec->step >= HISTORY_AGES)
        return MONITOR_ANY_HOLD;
    size_t all = 0, older = 0;
    for (int age = 0; age < HISTORY_AGES; age++)
        all += ages[age];
    for (int age = HISTORY_AGES - 1; age > 0; age--) {
        older += ages[age];
        if ((double)older > RARELY_HELD * (double)all)
            return age;
    }
    return 0;
}
