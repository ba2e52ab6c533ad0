/* This is change-point detection by optimal partitioning. Within a segment, the steps from row to
 * row are taken to have a Laplace distribution of one scale. A break costs BREAK_COST in
 * log-likelihood, and the step across it has a scale of its own. So a jump of 15 usual steps is a
 * break, and so is a threefold change of scale that lasts about 30 rows.
 *
 * A row that repeats the last does not count, or every move of a switch would be a break.
 *
 * Scales come from a grid. For each, it is enough to keep the best partition that ends in a segment
 * of that scale, so the time is linear in the rows. */
#include "train/breaks.h"

#include <math.h>
#include <stdlib.h>

#include "train/row_profile.h"

#define BREAK_COST 12

/* The grid reaches from a 2,000th of the column's typical step up to its largest step, or to about
 * 10^13 typical ones. */
#define SCALES_BELOW 26
#define MOST_SCALES 128
#define SCALE_SPACING 0.3 /* Of their logarithms. */

static double step_to(const struct dataset *dataset, size_t column, size_t row)
{
    return fabs(row_value(dataset, row, column) - row_value(dataset, row - 1, column));
}

/* The geometric mean of the steps that are not 0, or NaN if there are none. */
static double typical_step(const struct dataset *dataset, size_t column)
{
    double sum = 0, count = 0;
    for (size_t row = 1; row < dataset->count; row++) {
        const double step = step_to(dataset, column, row);
        if (isnormal(step)) {
            sum += log(step);
            count++;
        }
    }
    return exp(sum / count);
}

struct segment {
    size_t first;
    int scale; /* Its place in the grid. */
};

static double logarithm_of(int scale)
{
    return SCALE_SPACING * (scale - SCALES_BELOW);
}

/* For each row, writes the last segment of the best partition of the rows up to that one. */
static void partition(const struct dataset *dataset, size_t column, double unit,
                      struct segment *lasts)
{
    double inverses[MOST_SCALES], costs[MOST_SCALES] = {0}, least = 0, largest = 1;
    size_t firsts[MOST_SCALES] = {0};
    for (size_t row = 1; row < dataset->count; row++)
        largest = fmax(largest, step_to(dataset, column, row) / unit);
    largest = fmin(largest, exp(logarithm_of(MOST_SCALES - 1)));
    int scales = 0, best = SCALES_BELOW;
    for (; scales < MOST_SCALES && logarithm_of(scales - 1) < log(largest); scales++)
        inverses[scales] = exp(-logarithm_of(scales));
    for (size_t row = 1; row < dataset->count; row++) {
        const double step = fmin(step_to(dataset, column, row) / unit, largest);
        if (step > 0) {
            const double after_break = least + BREAK_COST + fmax(log(step), logarithm_of(best));
            least = INFINITY;
            for (int k = 0; k < scales; k++) {
                costs[k] += step * inverses[k] + logarithm_of(k);
                if (costs[k] > after_break) {
                    costs[k] = after_break;
                    firsts[k] = row;
                }
                if (costs[k] < least) {
                    least = costs[k];
                    best = k;
                }
            }
        }
        lasts[row] = (struct segment){firsts[best], best};
    }
}

int breaks_find(const struct dataset *dataset, size_t column, bool *is_break, struct error *err)
{
    const double unit = typical_step(dataset, column);
    if (!isnormal(unit))
        return 0;
    struct segment *lasts = calloc(dataset->count, sizeof *lasts);
    if (!lasts)
        return error_no_memory(err);
    partition(dataset, column, unit, lasts);
    bool has_any = false;
    for (struct segment after = lasts[dataset->count - 1]; after.first > 0;) {
        const struct segment before = lasts[after.first - 1];
        /* A scale that lies between two of the grid's goes back and forth between them. */
        const double step = step_to(dataset, column, after.first) / unit;
        if (abs(after.scale - before.scale) > 1 ||
            step > BREAK_COST * exp(logarithm_of(before.scale)))
            has_any = is_break[after.first] = true;
        after = before;
    }
    free(lasts);
    return has_any;
}
