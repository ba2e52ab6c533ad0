#include "rows/batch.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"

/* 1970 began on a Thursday, and a week begins on Monday. */
#define WEEK_START (4 * DAY)

int batch_init(struct batch *batch, const struct row_recipe *recipe, size_t capacity,
               struct error *err)
{
    size_t lags = recipe->lags.count;
    if (recipe->target_lags.count > lags)
        lags = recipe->target_lags.count;
    *batch = (struct batch){.recipe = recipe, .width = row_recipe_features(recipe)};
    batch->times = calloc(capacity, sizeof *batch->times);
    batch->features = calloc(capacity * batch->width, sizeof *batch->features);
    batch->lacks = calloc(capacity, sizeof *batch->lacks);
    batch->moments = calloc(capacity * lags, sizeof *batch->moments);
    batch->moment_of = calloc(capacity * lags, sizeof *batch->moment_of);
    batch->cells = calloc(capacity * lags, sizeof *batch->cells);
    if (!batch->times || !batch->features || !batch->lacks || !batch->moments ||
        !batch->moment_of || !batch->cells)
        return error_no_memory(err);
    return 0;
}

void batch_free(struct batch *batch)
{
    free(batch->times);
    free(batch->features);
    free(batch->lacks);
    free(batch->moments);
    free(batch->moment_of);
    free(batch->cells);
}

static int newest_first(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left;
    const int64_t b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

size_t batch_sort_times(int64_t *times, size_t count)
{
    size_t ordered = 1;
    while (ordered < count && times[ordered] < times[ordered - 1])
        ordered++;
    if (ordered >= count)
        return count;
    qsort(times, count, sizeof *times, newest_first);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (times[i] != times[kept - 1])
            times[kept++] = times[i];
    return kept;
}

static int64_t moment_at(const struct batch *batch, size_t row, uint32_t lag)
{
    return time_add(batch->times[row], -(lag * batch->recipe->step));
}

/* Neighbouring rows share most of their lagged moments, so each is read only once. */
static void list_moments(struct batch *batch, const struct row_lags *lags)
{
    for (size_t row = 0; row < batch->count; row++)
        for (size_t i = 0; i < lags->count; i++)
            batch->moments[row * lags->count + i] = moment_at(batch, row, lags->items[i]);
    batch->moment_count = batch_sort_times(batch->moments, batch->count * lags->count);

    for (size_t row = 0; row < batch->count; row++) {
        for (size_t i = 0; i < lags->count; i++) {
            const int64_t moment = moment_at(batch, row, lags->items[i]);
            const int64_t *found =
                bsearch(&moment, batch->moments, batch->moment_count, sizeof moment, newest_first);
            batch->moment_of[row * lags->count + i] = (uint32_t)(found - batch->moments);
        }
    }
}

static void fill_cells(struct batch *batch, double value)
{
    for (size_t i = 0; i < batch->moment_count; i++) {
        batch->cells[i] = (struct cell){0};
        cell_add_reading(&batch->cells[i], batch->moments[i], value);
    }
}

static void write_part(struct batch *batch, size_t index, size_t column)
{
    const struct row_part part = row_recipe_part(batch->recipe, index);
    for (size_t row = 0; row < batch->count; row++) {
        double *values = batch->features + row * batch->width + column;
        for (size_t i = 0; batch->lacks[row] == BATCH_COMPLETE && i < part.lags->count; i++) {
            const uint32_t at = batch->moment_of[row * part.lags->count + i];
            if (!cell_write(&batch->cells[at], batch->moments[at], part.channel, part.summaries,
                            values + i * part.width))
                batch->lacks[row] = index;
        }
    }
}

/* How many lags the inputs lead up to the present from, with no gap. */
static size_t unbroken_lags(const struct batch *batch, size_t row)
{
    const size_t history = batch->recipe->lags.count;
    const double *features = batch->features + row * batch->width;
    for (size_t lag = 0; lag < history; lag++)
        for (size_t i = 0; i < batch->recipe->input_count; i++)
            if (isnan(features[i * history + lag]))
                return lag + 1;
    return history;
}

bool batch_has_history(const struct batch *batch, size_t row, size_t part)
{
    const size_t history = batch->recipe->lags.count;
    const double *values = batch->features + row * batch->width + part * history;
    for (size_t lag = part < batch->recipe->input_count ? 1 : unbroken_lags(batch, row); lag-- > 0;)
        if (!isnan(values[lag]))
            return true;
    return false;
}

/* A given value must not rewrite the past that the state is estimated from. So it only fills an
 * input's gaps, and is a target's one observation. */
static void write_history(struct batch *batch, size_t index, size_t column, double given)
{
    const struct row_part part = row_recipe_part(batch->recipe, index);
    for (size_t row = 0; row < batch->count; row++) {
        double *values = batch->features + row * batch->width + column;
        for (size_t i = 0; i < part.lags->count; i++) {
            const uint32_t at = batch->moment_of[row * part.lags->count + i];
            values[i] = cell_dynamic_value(&batch->cells[at], batch->moments[at], part.channel,
                                           part.is_target);
            if (!isnan(given) && (part.is_target || isnan(values[i])))
                values[i] = part.is_target && i > 0 ? NAN : given;
        }
        if (batch->lacks[row] == BATCH_COMPLETE && !batch_has_history(batch, row, index))
            batch->lacks[row] = index;
    }
}

static void write_calendar(const struct row_recipe *recipe, int64_t time, double *values)
{
    static const int64_t periods[ROW_CYCLES] = {[ROW_DAY] = DAY, [ROW_WEEK] = 7 * DAY};
    const int64_t wall = time_add(time, zone_offset(recipe->zone, time) - WEEK_START);
    for (unsigned cycle = 0; cycle < ROW_CYCLES; cycle++) {
        if (!(recipe->calendar & 1U << cycle))
            continue;
        const double turns = (double)time_phase(wall, periods[cycle]) / (double)periods[cycle];
        *values++ = sin(2 * M_PI * turns);
        *values++ = cos(2 * M_PI * turns);
    }
}

int batch_read(struct batch *batch, const struct sample_source *source, const double *given,
               struct error *err)
{
    const struct row_recipe *recipe = batch->recipe;
    for (size_t row = 0; row < batch->count; row++)
        batch->lacks[row] = BATCH_COMPLETE;

    size_t column = 0;
    for (size_t i = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        if (i == 0 || i == recipe->input_count) /* Inputs share their lags, as do targets. */
            list_moments(batch, part.lags);
        if (given && !isnan(given[i]) && !recipe->is_dynamic)
            fill_cells(batch, given[i]);
        else if (cells_read(batch->cells, batch->moments, batch->moment_count, part.channel,
                            recipe->step, source, err) < 0)
            return -1;
        if (recipe->is_dynamic)
            write_history(batch, i, column, given ? given[i] : NAN);
        else
            write_part(batch, i, column);
        column += part.lags->count * part.width;
    }
    for (size_t row = 0; recipe->calendar && row < batch->count; row++)
        write_calendar(recipe, batch->times[row], batch->features + row * batch->width + column);
    return 0;
}
