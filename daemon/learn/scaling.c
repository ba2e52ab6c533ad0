#include "learn/scaling.h"

#include <math.h>
#include <stdlib.h>

#include "learn/score.h"

#define SAMPLED_ROWS 512

/* A value is far out if it lies this many times the middle 80%'s width beyond that. */
#define FENCE_WIDTHS 5

/* Far values that last this long, and vary, are a rare state of the machine and no glitch. */
#define SHORTEST_EXCURSION 4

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

/* Sampled by the golden ratio, since an even stride could meet a daily cycle at one hour only. */
static void find_fence(const struct column *column, double *low, double *high)
{
    double sample[SAMPLED_ROWS];
    const bool takes_all = column->rows <= SAMPLED_ROWS;
    const size_t count = takes_all ? column->rows : SAMPLED_ROWS;
    for (size_t i = 0; i < count; i++) {
        const double place = fmod((double)i * 0.6180339887498949, 1) * (double)column->rows;
        sample[i] = value_at(column, takes_all ? i : (size_t)place);
    }
    score_sort(sample, count);
    const double first = sample[count / 10], last = sample[count - 1 - count / 10];
    const double margin = last > first ? FENCE_WIDTHS * (last - first) : INFINITY;
    *low = first - margin;
    *high = last + margin;
}

static size_t mark_wild(const struct column *column)
{
    double low, high;
    find_fence(column, &low, &high);
    size_t total = 0;
    for (size_t row = 0; row < column->rows;) {
        size_t end = row;
        bool varies = false;
        for (; end < column->rows && (value_at(column, end) < low || value_at(column, end) > high);
             end++)
            varies |= value_at(column, end) != value_at(column, row);
        const bool wild = end > row && !(varies && end - row >= SHORTEST_EXCURSION);
        total += wild ? end - row : 0;
        do
            column->wild[row++] = wild;
        while (row < end);
    }
    return total;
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

int scaling_fit(struct scaling *scaling, const double *values, size_t rows, size_t columns,
                bool standardises, struct error *err)
{
    *scaling = (struct scaling){.offset = calloc(4 * columns, sizeof(double))};
    bool *wild = scaling->offset ? calloc(rows, sizeof *wild) : NULL;
    if (!wild)
        return error_no_memory(err);
    scaling->scale = scaling->offset + columns;
    scaling->low = scaling->scale + columns;
    scaling->high = scaling->low + columns;
    for (size_t c = 0; c < columns; c++) {
        const struct column column = {values + c, rows, columns, wild};
        if (standardises)
            scaling->outliers += mark_wild(&column);
        find_range(&column, &scaling->low[c], &scaling->high[c]);
        scaling->scale[c] = 1;
        if (standardises)
            standardise(scaling, c, &column);
    }
    free(wild);
    return 0;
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
