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

#define TYPICAL_OF 256 /* Steps. */

/* Four scales at a time. A comparison of two gives a mask. */
#define LANES 4
typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t int_lanes __attribute__((vector_size(LANES * sizeof(int32_t))));

static int_lanes choose(int_lanes mask, int_lanes if_set, int_lanes if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

static lanes lesser(lanes a, lanes b)
{
    return (lanes)choose(a < b, (int_lanes)a, (int_lanes)b);
}

/* The geometric mean of the steps that are not 0, from an even selection. NaN if there are none. */
static double typical_step(const double *steps, size_t rows)
{
    size_t moves = 0;
    for (size_t row = 1; row < rows; row++)
        moves += isnormal(steps[row]) != 0;
    double sum = 0, count = 0;
    for (size_t row = 1, due = 0; row < rows; row++) {
        if (!isnormal(steps[row]) || due-- > 0)
            continue;
        sum += log(steps[row]);
        count++;
        due = moves / TYPICAL_OF;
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

/* For each scale, the best partition so far that ends in a segment of that scale. */
struct partitions {
    int vectors;
    lanes inverses[MOST_SCALES / LANES], logarithms[MOST_SCALES / LANES];
    lanes costs[MOST_SCALES / LANES]; /* Less `least` of the row before, so that floats will do. */
    int_lanes firsts[MOST_SCALES / LANES];
    float least;
    int best;
};

static void add_step(struct partitions *all, float step, int32_t row)
{
    const float inverse = all->inverses[all->best / LANES][all->best % LANES];
    const float own_cost = step * inverse > 1 ? logf(step) : (float)logarithm_of(all->best);
    const lanes after_break = (lanes){0} + (BREAK_COST + own_cost);
    lanes least = after_break;
    for (int v = 0; v < all->vectors; v++) {
        const lanes cost =
            all->costs[v] - all->least + (step * all->inverses[v] + all->logarithms[v]);
        all->firsts[v] = choose(cost > after_break, (int_lanes){0} + row, all->firsts[v]);
        all->costs[v] = lesser(cost, after_break);
        least = lesser(all->costs[v], least);
    }
    all->least = least[0];
    for (int lane = 1; lane < LANES; lane++)
        all->least = least[lane] < all->least ? least[lane] : all->least;
    if (all->costs[all->best / LANES][all->best % LANES] == all->least &&
        all->least < after_break[0])
        return;
    for (all->best = 0; all->costs[all->best / LANES][all->best % LANES] > all->least;)
        all->best++;
}

/* For each row, writes the last segment of the best partition of the rows up to that one. The steps
 * are in units of the typical one. */
static void partition(const double *steps, size_t rows, struct segment *lasts)
{
    struct partitions all = {.best = SCALES_BELOW};
    double largest = 1;
    for (size_t row = 1; row < rows; row++)
        largest = steps[row] > largest ? steps[row] : largest;
    largest = fmin(largest, exp(logarithm_of(MOST_SCALES - 1)));
    for (int k = 0; k < MOST_SCALES && (k % LANES || logarithm_of(k - 1) < log(largest)); k++) {
        all.inverses[k / LANES][k % LANES] = (float)exp(-logarithm_of(k));
        all.logarithms[k / LANES][k % LANES] = (float)logarithm_of(k);
        all.vectors = k / LANES + 1;
    }
    for (size_t row = 1; row < rows; row++) {
        if (steps[row] > 0)
            add_step(&all, (float)(steps[row] < largest ? steps[row] : largest), (int32_t)row);
        lasts[row] =
            (struct segment){(size_t)all.firsts[all.best / LANES][all.best % LANES], all.best};
    }
}

static bool mark_breaks(const double *steps, const struct segment *lasts, size_t rows,
                        bool *is_break)
{
    bool has_any = false;
    for (struct segment after = lasts[rows - 1]; after.first > 0;) {
        const struct segment before = lasts[after.first - 1];
        /* A scale that lies between two of the grid's goes back and forth between them. */
        if (abs(after.scale - before.scale) > 1 ||
            steps[after.first] > BREAK_COST * exp(logarithm_of(before.scale)))
            has_any = is_break[after.first] = true;
        after = before;
    }
    return has_any;
}

int breaks_find(const struct dataset *dataset, size_t column, bool *is_break, struct error *err)
{
    const size_t rows = dataset->count;
    double *steps = calloc(rows + 1, sizeof *steps);
    struct segment *lasts = calloc(rows + 1, sizeof *lasts);
    if (!steps || !lasts) {
        free(steps);
        free(lasts);
        return error_no_memory(err);
    }
    for (size_t row = 1; row < rows; row++)
        steps[row] = fabs(row_value(dataset, row, column) - row_value(dataset, row - 1, column));
    const double unit = typical_step(steps, rows);
    int result = 0;
    if (isnormal(unit)) {
        for (size_t row = 1; row < rows; row++)
            steps[row] /= unit;
        partition(steps, rows, lasts);
        result = mark_breaks(steps, lasts, rows, is_break);
    }
    free(steps);
    free(lasts);
    return result;
}
