#include "train/curve_fit.h"

#include <stdlib.h>
#include <string.h>

#include "train/search_rows.h"

/* Where not every horizon has seasonal features, it reads the nearest on both sides. */
static bool is_read_by(const struct feature_spec *spec, const struct feature *feature,
                       const struct output *output)
{
    const struct lag_window *window = feature->derived ? &feature->derived->window : NULL;
    if (!window || window->stride == 1 || window->lag > window->stride)
        return true;
    const int64_t after = (window->lag + output->horizon / spec->step) % window->stride;
    const int64_t apart = after < window->stride - after ? after : window->stride - after;
    return (size_t)apart * season_slots(spec) < spec->horizon_count;
}

struct workspace {
    size_t *columns; /* The features that one output reads. */
    float *features, *labels;
    double *map;
};

static int fit_output(const struct feature_spec *spec, const struct linear_rows *rows,
                      size_t output, const struct workspace *work, double *coefficients,
                      struct error *err)
{
    struct linear_rows own = *rows;
    own.inputs = 0;
    own.outputs = 1;
    own.features = work->features;
    own.labels = work->labels;
    for (size_t i = 0; i < rows->inputs; i++)
        if (is_read_by(spec, &spec->features[i], &spec->outputs[output]))
            work->columns[own.inputs++] = i;
    for (size_t row = 0; row < rows->count; row++) {
        work->labels[row] = rows->labels[row * rows->outputs + output];
        for (size_t i = 0; i < own.inputs; i++)
            work->features[row * own.inputs + i] =
                rows->features[row * rows->inputs + work->columns[i]];
    }
    if (linear_fit(&own, work->map, err))
        return -1;
    memset(coefficients, 0, rows->inputs * sizeof *coefficients);
    for (size_t i = 0; i < own.inputs; i++)
        coefficients[work->columns[i]] = work->map[i];
    coefficients[rows->inputs] = work->map[own.inputs];
    return 0;
}

int curve_fit(const struct feature_spec *spec, const struct linear_rows *rows, double *map,
              struct error *err)
{
    if (spec->horizon_count == 1 || spec->choice.derived_count == 0)
        return linear_fit(rows, map, err);
    const struct workspace work = {calloc(rows->inputs, sizeof *work.columns),
                                   calloc(rows->count * rows->inputs, sizeof *work.features),
                                   calloc(rows->count, sizeof *work.labels),
                                   calloc(rows->inputs + 1, sizeof *work.map)};
    const bool has_memory = work.columns && work.features && work.labels && work.map;
    int result = has_memory ? 0 : error_no_memory(err);
    for (size_t o = 0; has_memory && result == 0 && o < rows->outputs; o++)
        result = fit_output(spec, rows, o, &work, map + o * (rows->inputs + 1), err);
    free(work.columns);
    free(work.features);
    free(work.labels);
    free(work.map);
    return result;
}
