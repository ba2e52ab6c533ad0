#include "backtest/monitor_data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MARGIN_ROWS 64    /* Shown before an alarm, and after it. */
#define LONGEST_WAIT 1000 /* Of the rows that it takes to raise an alarm, so many are kept. */

struct reading {
    double measured, expected;
};

int monitor_data_start(struct monitor_data *data, const struct feature_spec *spec,
                       const struct monitor_config *config, struct plot_span span,
                       struct error *err)
{
    data->channel_count = spec->watched_count;
    data->ring_size =
        MARGIN_ROWS + (config->raise_after < LONGEST_WAIT ? config->raise_after : LONGEST_WAIT);
    data->plot = malloc(sizeof *data->plot);
    data->channels = calloc(data->channel_count, sizeof *data->channels);
    data->times = calloc(data->ring_size, sizeof *data->times);
    data->readings = calloc(data->ring_size * data->channel_count, sizeof *data->readings);
    if (!data->plot || !data->channels || !data->times || !data->readings)
        return error_no_memory(err);
    score_plot_init(data->plot, span, spec->step);
    const struct channel_spec *watched = spec->inputs + spec->input_count - spec->watched_count;
    for (size_t i = 0; i < data->channel_count; i++)
        if (name_map_put(&data->by_name, watched[i].name, &data->channels[i], err))
            return -1;
    return 0;
}

void monitor_data_free(struct monitor_data *data)
{
    for (size_t i = 0; i < data->close_up_count; i++)
        free(data->close_ups[i]);
    name_map_clear(&data->by_name, NULL);
    free(data->current);
    free(data->plot);
    free(data->channels);
    free(data->times);
    free(data->readings);
}

static void remember_row(struct monitor_data *data, const struct row_score *score)
{
    const size_t slot = data->rows++ % data->ring_size;
    struct reading *readings = &data->readings[slot * data->channel_count];
    data->times[slot] = score->time;
    for (size_t i = 0; i < data->channel_count; i++)
        readings[i] = (struct reading){NAN, NAN};
    for (size_t i = 0; i < score->channel_count; i++) {
        const struct channel_score *each = &score->channels[i];
        const struct channel_bins *bins = name_map_get(&data->by_name, each->name);
        if (bins)
            readings[bins - data->channels] = (struct reading){each->actual, each->expected};
    }
}

/* Frees the second half of the bins. */
static void merge_neighbours(struct plot_bin bins[CLOSE_UP_BINS])
{
    for (size_t i = 0; i < CLOSE_UP_BINS / 2; i++) {
        bins[i] = bins[2 * i];
        plot_bin_merge(&bins[i], &bins[2 * i + 1]);
    }
    memset(bins + CLOSE_UP_BINS / 2, 0, CLOSE_UP_BINS / 2 * sizeof *bins);
}

static void add_value(struct plot_bin *bin, int64_t time, double value)
{
    plot_bin_merge(bin, &(struct plot_bin){1, time, time, value, value, value});
}

/* Adds a row that is still in the ring to the current close-up. */
static void follow_row(struct monitor_data *data, uint64_t row)
{
    struct close_up *current = data->current;
    if (data->current_rows == CLOSE_UP_BINS * data->rows_per_bin) {
        for (size_t i = 0; i < data->channel_count; i++) {
            merge_neighbours(data->channels[i].measured);
            merge_neighbours(data->channels[i].expected);
        }
        data->rows_per_bin *= 2;
    }
    const size_t slot = row % data->ring_size;
    const int64_t time = data->times[slot], bin = data->current_rows / data->rows_per_bin;
    if (data->current_rows++ == 0)
        current->span.from = time;
    current->span.to = time;
    for (size_t i = 0; i < data->channel_count; i++) {
        const struct reading *reading = &data->readings[slot * data->channel_count + i];
        add_value(&data->channels[i].measured[bin], time, reading->measured);
        add_value(&data->channels[i].expected[bin], time, reading->expected);
    }
}

/* Returns whether there is room for one with this peak, which may cost the mildest its place. */
static bool make_room(struct monitor_data *data, double score)
{
    if (data->close_up_count < MONITOR_MOST_CLOSE_UPS)
        return true;
    size_t mildest = 0;
    for (size_t i = 1; i < data->close_up_count; i++)
        if (data->close_ups[i]->alarm.score <= data->close_ups[mildest]->alarm.score)
            mildest = i;
    if (score <= data->close_ups[mildest]->alarm.score)
        return false;
    free(data->close_ups[mildest]);
    data->close_up_count--;
    for (size_t i = mildest; i < data->close_up_count; i++)
        data->close_ups[i] = data->close_ups[i + 1];
    return true;
}

static void end_close_up(struct monitor_data *data)
{
    struct close_up *current = data->current;
    data->current = NULL;
    if (!current || !make_room(data, current->alarm.score)) {
        free(current);
        return;
    }
    for (size_t i = 0; i < alarm_blamed_count(&current->alarm); i++) {
        const struct channel_bins *bins =
            name_map_get(&data->by_name, current->alarm.channels[i].name);
        if (bins)
            current->blamed[i] = *bins;
    }
    data->close_ups[data->close_up_count++] = current;
}

/* With the rows before the newest. */
static int begin_close_up(struct monitor_data *data, struct error *err)
{
    end_close_up(data);
    data->current = calloc_or_error(1, sizeof *data->current, err);
    if (!data->current)
        return -1;
    data->current->number = ++data->alarms;
    data->rows_per_bin = 1;
    data->current_rows = data->rows_since_end = 0;
    memset(data->channels, 0, data->channel_count * sizeof *data->channels);
    const uint64_t oldest = data->rows > data->ring_size ? data->rows - data->ring_size : 0;
    for (uint64_t row = oldest; row + 1 < data->rows; row++)
        follow_row(data, row);
    return 0;
}

static void end_unfamiliar_run(struct monitor_data *data)
{
    if (data->is_unfamiliar)
        plot_lanes_add_period(&data->plot->lanes, PLOT_UNFAMILIAR, data->unfamiliar);
    data->is_unfamiliar = false;
}

int monitor_data_add_row(struct monitor_data *data, const struct row_score *score,
                         enum alarm_change change, const struct alarm *alarm, struct error *err)
{
    plot_trace_add(&data->plot->scores, score->time, score->score);
    if (score->is_unfamiliar) {
        if (!data->is_unfamiliar)
            data->unfamiliar.from = score->time;
        data->unfamiliar.to = score->time;
        data->is_unfamiliar = true;
    } else {
        end_unfamiliar_run(data);
    }

    remember_row(data, score);
    if (change == ALARM_RAISED && begin_close_up(data, err))
        return -1;
    if (!data->current)
        return 0;
    if (change != ALARM_UNCHANGED)
        data->current->alarm = *alarm;
    follow_row(data, data->rows - 1);
    if (data->current->alarm.to != ALARM_OPEN && ++data->rows_since_end == MARGIN_ROWS)
        end_close_up(data);
    return 0;
}

void monitor_data_finish(struct monitor_data *data)
{
    end_unfamiliar_run(data);
    end_close_up(data);
}
