/* One channel's samples, reduced to the steps that end at given moments. */
#ifndef ROWS_CELLS_H
#define ROWS_CELLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "rows/row_recipe.h"
#include "rows/source.h"

/* Starting a scan costs about as much as passing over this many samples. */
#define CELLS_SKIPS_WORTH_A_SCAN 16

/* Values have had the channel's rules applied; a category's value is its index. */
struct cell {
    size_t count; /* Readings within the step. */
    /* Sums of differences from `pivot`, the first reading met, so that a large offset costs the
     * deviation no precision. */
    double pivot, sum, squares;
    double min, max;

    /* The newest reading within the step or, with none, the newest sample up to the step's end. */
    bool has_last;
    int64_t last_time; /* From when it counts. */
    double last;       /* NaN if that sample is no reading. */
};

/* A sample's value by the channel's rules, or NaN if it is no reading. */
double cell_value_of(const struct row_channel *channel, const struct sample *sample);

void cell_add_reading(struct cell *cell, int64_t time, double value);

/* Fills a cell for each of the `moments`, which are newest first and at least a step apart. */
int cells_read(struct cell *cells, const int64_t *moments, size_t count,
               const struct row_channel *channel, int64_t step, const struct sample_source *source,
               struct error *err);

/* Fills only `last` and its like, with the newest sample up to `moment` however old it is. */
int cell_read_newest(struct cell *cell, int64_t moment, const struct row_channel *channel,
                     int64_t step, const struct sample_source *source, struct error *err);

/* The label that a cell gives, which is never a held value: its mean or last category, or NaN. */
double cell_label(const struct cell *cell, const struct row_channel *channel);

/* Writes the summaries, or a category as one-hot. False if the channel has no value at `moment`. */
bool cell_write(const struct cell *cell, int64_t moment, const struct row_channel *channel,
                unsigned summaries, double *values);

/* What equations get of a step: an observed target's label, an input's mean, or NaN. */
double cell_dynamic_value(const struct cell *cell, int64_t moment,
                          const struct row_channel *channel, bool is_target);

#endif
