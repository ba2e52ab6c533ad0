#include "train/scaling.h"

#include <math.h>
#include <stdlib.h>

#include "train/outliers.h"

/* A column that varies by less than this part of its size varies only by rounding. */
#define ROUNDING 1e-13

struct column {
    const double *values;
    size_t rows, stride;
    bool *wild; /* [rows] */
};

static double value_at(const struct column *column, size_t row)
{
    return column->values[row * column->stride];
}

static void find_range(const struct column *column, double *low, double *high)
{
    *low = INFINITY;
    *high = -INFINITY;
    for (size_t row = 0; row < column->rows; row++) {
        const double value = value_at(column, row);
        if (!column->wild[row] && value < *low)
            *low = value;
        if (!column->wild[row] && value > *high)
            *high = value;
    }
}

/* Works in halves of the range, so that squares neither overflow nor vanish. */
static void standardise(struct scaling *scaling, size_t c, const struct column *column)
{
    const double middle = scaling->low[c] / 2 + scaling->high[c] / 2;
    const double unit = scaling->high[c] / 2 - scaling->low[c] / 2;
    scaling->offset[c] = middle;
    if (unit <= ROUNDING * fabs(middle))
        return;
    double count = 0, sum = 0, squares = 0;
    for (size_t row = 0; row < column->rows; row++) {
        if (column->wild[row])
            continue;
        const double x = (value_at(column, row) - middle) / unit;
        count++;
        sum += x;
        squares += x * x;
    }
    const double mean = sum / count, deviation = unit * sqrt(squares / count - mean * mean);
    scaling->offset[c] = middle + unit * mean;
    scaling->scale[c] = deviation > 0 ? deviation : 1;
}

int scaling_allocate(struct scaling *scaling, size_t columns, struct error *err)
{
    scaling->offset = calloc(4 * columns + 1, sizeof(double));
    if (!scaling->offset)
        return error_no_memory(err);
    scaling->scale = scaling->offset + columns;
    scaling->low = scaling->scale + columns;
    scaling->high = scaling->low + columns;
    return 0;
}

/* Without `other`, it only finds the ranges. */
static int fit_table(struct scaling *scaling, const struct fenced_table *table,
                     const struct fenced_table *other, struct error *err)
{
    const size_t columns = table->columns;
    if (scaling_allocate(scaling, columns, err))
        return -1;
    bool *wild = calloc(table->rows, sizeof *wild);
    if (!wild)
        return error_no_memory(err);
    for (size_t c = 0; c < columns; c++) {
        const struct column column = {table->values + c, table->rows, columns, wild};
        if (other)
            scaling->outliers += outliers_mark(table, c, other, wild);
        find_range(&column, &scaling->low[c], &scaling->high[c]);
        scaling->scale[c] = 1;
        if (other)
            standardise(scaling, c, &column);
    }
    free(wild);
    return 0;
}

int scaling_fit(struct scaling *inputs, struct scaling *outputs, const struct dataset *dataset,
                bool standardises, struct error *err)
{
    struct fences *fences = calloc(dataset->inputs + dataset->outputs, sizeof *fences);
    if (!fences)
        return error_no_memory(err);
    const struct fenced_table features = {dataset->features, dataset->count, dataset->inputs,
                                          fences};
    const struct fenced_table labels = {dataset->labels, dataset->count, dataset->outputs,
                                        fences + dataset->inputs};
    if (standardises) {
        outliers_find_fences(&features);
        outliers_find_fences(&labels);
    }
    const bool failed =
        fit_table(inputs, &features, standardises ? &labels : NULL, err) ||
        fit_table(outputs, &labels, standardises && !dataset->classes ? &features : NULL, err);
    free(fences);
    return failed ? -1 : 0;
}

void scaling_free(struct scaling *scaling)
{
    free(scaling->offset);
}

double scaling_clamp(const struct scaling *scaling, size_t column, double value)
{
    const double low = scaling->low[column], high = scaling->high[column];
    return value < low ? low : value > high ? high : value;
}
