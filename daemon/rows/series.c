#include "rows/series.h"

#include <stdlib.h>

#include "rows/cells.h"
#include "rows/parts.h"

#define STEPS_AT_ONCE 4096

/* With no `steps`, it only counts them. */
static size_t list_steps(const struct row_recipe *recipe, const int64_t *times, size_t rows,
                         int64_t *steps)
{
    const int64_t back = (int64_t)recipe->lags.count - 1, ahead = recipe->horizon / recipe->step;
    int64_t next = INT64_MIN / recipe->step;
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) {
        const int64_t own = times[row] / recipe->step;
        for (next = own - back > next ? own - back : next; next <= own + ahead; next++, count++)
            if (steps)
                steps[count] = next;
    }
    return count;
}

/* Reads the `count` steps that come before `end`. */
static int read_piece(const struct series *series, const struct row_recipe *recipe, size_t end,
                      size_t count, const struct sample_source *source, struct error *err)
{
    int64_t *moments = calloc(count, sizeof *moments);
    struct cell *cells = calloc(count, sizeof *cells);
    if (!moments || !cells) {
        free(moments);
        free(cells);
        return error_no_memory(err);
    }
    for (size_t i = 0; i < count; i++)
        moments[i] = series->steps[end - 1 - i] * recipe->step;
    int result = 0;
    for (size_t c = 0; result == 0 && c < series->width; c++) {
        const struct row_part part = row_recipe_part(recipe, c);
        result = cells_read(cells, moments, count, part.channel, recipe->step, source, err);
        for (size_t i = 0; result == 0 && i < count; i++)
            series->values[(end - 1 - i) * series->width + c] =
                cell_dynamic_value(&cells[i], moments[i], part.channel, part.is_target);
    }
    free(moments);
    free(cells);
    return result;
}

int series_read(struct series *series, const struct row_recipe *recipe, const int64_t *times,
                size_t rows, const struct sample_source *source, struct error *err)
{
    *series = (struct series){.count = list_steps(recipe, times, rows, NULL),
                              .width = row_recipe_parts(recipe)};
    series->steps = calloc(series->count + 1, sizeof *series->steps);
    series->values = calloc(series->count + 1, series->width * sizeof *series->values);
    if (!series->steps || !series->values)
        return error_no_memory(err);
    list_steps(recipe, times, rows, series->steps);
    for (size_t end = series->count; end > 0;) {
        const size_t count = end < STEPS_AT_ONCE ? end : STEPS_AT_ONCE;
        if (read_piece(series, recipe, end, count, source, err) < 0)
            return -1;
        end -= count;
    }
    return 0;
}

void series_free(struct series *series)
{
    free(series->steps);
    free(series->values);
}
