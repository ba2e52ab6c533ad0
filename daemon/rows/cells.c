#include "rows/cells.h"

#include <math.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "rows/parts.h"

struct sweep {
    const struct row_channel *channel;
    int64_t step, delay;
    const int64_t *moments;
    struct cell *cells;
    size_t count;
    size_t next;    /* The newest cell that is not complete. */
    size_t skipped; /* Samples in a row that fell between two cells. */
};

static double category_of(const struct row_words *categories, const char *word, double number)
{
    for (size_t i = 0; i < categories->count; i++) {
        double listed;
        if (word ? name_equal(word, categories->items[i])
                 : number_parse(categories->items[i], &listed) && listed == number)
            return (double)i;
    }
    return NAN;
}

double cell_value_of(const struct row_channel *channel, const struct sample *sample)
{
    if (sample->kind == SAMPLE_GAP)
        return NAN;
    if (sample->kind == SAMPLE_WORD)
        return category_of(&channel->categories, sample->word, 0);
    if (sample->number < channel->min || sample->number > channel->max)
        return NAN;
    for (size_t i = 0; i < channel->missing.count; i++)
        if (sample->number == channel->missing.items[i])
            return NAN;
    if (channel->categories.count > 0)
        return category_of(&channel->categories, NULL, sample->number);
    const double value = sample->number * channel->scale + channel->offset;
    return isfinite(value) ? value : NAN;
}

static void set_last(struct cell *cell, int64_t time, double value)
{
    cell->has_last = true;
    cell->last_time = time;
    cell->last = value;
}

/* For a sample that is no reading within the step, and so matters only if there is none. */
static void offer_last(struct cell *cell, int64_t time, double value)
{
    if (cell->count == 0 && (!cell->has_last || time > cell->last_time))
        set_last(cell, time, value);
}

void cell_add_reading(struct cell *cell, int64_t time, double value)
{
    if (cell->count == 0)
        cell->pivot = cell->min = cell->max = value;
    if (cell->count == 0 || time > cell->last_time)
        set_last(cell, time, value);
    const double difference = value - cell->pivot;
    cell->count++;
    cell->sum += difference;
    cell->squares += difference * difference;
    cell->min = value < cell->min ? value : cell->min;
    cell->max = value > cell->max ? value : cell->max;
}

static bool sweep_sample(void *context, const struct sample *sample)
{
    struct sweep *sweep = context;
    const int64_t time = sample->time + sweep->delay;
    const double value = cell_value_of(sweep->channel, sample);
    while (time <= time_add(sweep->moments[sweep->next], -sweep->step)) {
        offer_last(&sweep->cells[sweep->next], time, value);
        if (++sweep->next == sweep->count)
            return false;
    }
    if (time > sweep->moments[sweep->next])
        return ++sweep->skipped < CELLS_SKIPS_WORTH_A_SCAN;
    sweep->skipped = 0;
    if (isnan(value))
        offer_last(&sweep->cells[sweep->next], time, value);
    else
        cell_add_reading(&sweep->cells[sweep->next], time, value);
    return true;
}

/* Scans once through cells that lie close together, and again for each that lies far on. */
static int sweep_name(struct sweep *sweep, const char *name, const struct sample_source *source,
                      struct error *err)
{
    const int64_t reach = row_channel_reach(sweep->channel, sweep->step);
    const int64_t after = time_add(sweep->moments[sweep->count - 1], -reach - sweep->delay);
    sweep->next = 0;
    do {
        const int64_t until = time_add(sweep->moments[sweep->next], -sweep->delay);
        sweep->skipped = 0;
        if (source->scan(source->context, name, after, until, sweep_sample, sweep, err) < 0)
            return -1;
    } while (sweep->skipped == CELLS_SKIPS_WORTH_A_SCAN);
    return 0;
}

int cells_read(struct cell *cells, const int64_t *moments, size_t count,
               const struct row_channel *channel, int64_t step, const struct sample_source *source,
               struct error *err)
{
    memset(cells, 0, count * sizeof *cells);
    struct sweep sweep = {.channel = channel,
                          .step = step,
                          .delay = row_channel_delay(channel, step),
                          .moments = moments,
                          .cells = cells,
                          .count = count};
    for (size_t i = 0; count > 0 && i < row_channel_names(channel); i++)
        if (sweep_name(&sweep, row_channel_name(channel, i), source, err) < 0)
            return -1;
    return 0;
}

static bool take_newest(void *context, const struct sample *sample)
{
    const struct sweep *sweep = context;
    offer_last(sweep->cells, sample->time + sweep->delay, cell_value_of(sweep->channel, sample));
    return false;
}

int cell_read_newest(struct cell *cell, int64_t moment, const struct row_channel *channel,
                     int64_t step, const struct sample_source *source, struct error *err)
{
    *cell = (struct cell){0};
    struct sweep sweep = {
        .channel = channel, .delay = row_channel_delay(channel, step), .cells = cell};
    for (size_t i = 0; i < row_channel_names(channel); i++)
        if (source->scan(source->context, row_channel_name(channel, i), INT64_MIN,
                         time_add(moment, -sweep.delay), take_newest, &sweep, err) < 0)
            return -1;
    return 0;
}

static double summarise(const struct cell *cell, enum row_summary summary)
{
    if (cell->count == 0)
        return summary == ROW_STD ? 0 : cell->last;
    const double shift = cell->sum / (double)cell->count;
    if (summary == ROW_MEAN)
        return cell->pivot + shift;
    if (summary == ROW_STD) {
        const double variance = cell->squares / (double)cell->count - shift * shift;
        return variance < 0 ? 0 : sqrt(variance);
    }
    return summary == ROW_MIN ? cell->min : cell->max;
}

double cell_label(const struct cell *cell, const struct row_channel *channel)
{
    if (cell->count == 0)
        return NAN;
    const double label = channel->categories.count > 0 ? cell->last : summarise(cell, ROW_MEAN);
    return isfinite(label) ? label : NAN;
}

bool cell_write(const struct cell *cell, int64_t moment, const struct row_channel *channel,
                unsigned summaries, double *values)
{
    if (!cell->has_last || isnan(cell->last))
        return false;
    if (cell->count == 0 && cell->last_time < time_add(moment, -channel->hold))
        return false;
    if (channel->categories.count > 0) {
        for (size_t i = 0; i < channel->categories.count; i++)
            values[i] = (double)i == cell->last;
        return true;
    }
    for (enum row_summary summary = 0; summary < ROW_SUMMARIES; summary++) {
        if (!(summaries & 1U << summary))
            continue;
        *values = summarise(cell, summary);
        if (!isfinite(*values++))
            return false;
    }
    return true;
}

double cell_dynamic_value(const struct cell *cell, int64_t moment,
                          const struct row_channel *channel, bool is_target)
{
    double value;
    if (is_target)
        return cell_label(cell, channel);
    return cell_write(cell, moment, channel, 1U << ROW_MEAN, &value) ? value : NAN;
}
