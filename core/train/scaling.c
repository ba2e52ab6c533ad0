#include "train/scaling.h"

#include <math.h>
#include <stdlib.h>

#include "model/score.h"

/* Outliers are found by Tukey's fences, set very wide, so that only a broken reading passes one.
 * A machine's rare states lie far from the usual values too, and must be learned. So a far value is
 * kept if it is part of an excursion that lasts SHORTEST_EXCURSION rows and varies, or if such
 * values come again and again and a column of the other table (the labels for a feature, and the
 * reverse) then differs from its mean, by a z-test. What is left is a glitch. It counts towards no
 * mean, spread or range, and is clamped to the range for training. */

/* Values are far outside the inner fence. Outside the outer one, they are far even for a state. */
struct fences {
    double low, high;
    double outer_low, outer_high;
};

/* [rows][columns], in time order. */
struct fenced_table {
    const double *values;
    size_t rows, columns;
    struct fences *fences; /* [columns] */
};

#define SAMPLED_ROWS 512 /* That quantiles are taken from. */

/* The inner fence lies this many times the middle 80%'s width beyond that, and the outer one this
 * many times as far out as three quarters of the far values. */
#define INNER_WIDTHS 5
#define OUTER_FACTOR 20

#define SHORTEST_EXCURSION 4
#define LEAST_EVIDENCE 4.5 /* Standard errors, by which another column must differ in far rows. */

static double value_at(const struct fenced_table *table, size_t column, size_t row)
{
    return table->values[row * table->columns + column];
}

static bool is_far(const struct fenced_table *table, size_t column, size_t row)
{
    const double value = value_at(table, column, row);
    return value < table->fences[column].low || value > table->fences[column].high;
}

/* Sampled by the golden ratio, since an even stride could meet a daily cycle at one hour only. */
static void find_inner_fence(const struct fenced_table *table, size_t column)
{
    double sample[SAMPLED_ROWS];
    const bool takes_all = table->rows <= SAMPLED_ROWS;
    const size_t count = takes_all ? table->rows : SAMPLED_ROWS;
    for (size_t i = 0; i < count; i++) {
        const double place = fmod((double)i * 0.6180339887498949, 1) * (double)table->rows;
        sample[i] = value_at(table, column, takes_all ? i : (size_t)place);
    }
    const double first = score_select(sample, count, count / 10);
    const double last = score_select(sample, count, count - 1 - count / 10);
    table->fences[column].low = first - INNER_WIDTHS * (last - first);
    table->fences[column].high = last + INNER_WIDTHS * (last - first);
}

/* A column that rests on one value, such as rain, has no other measure of what is far. */
static void find_outer_fence(const struct fenced_table *table, size_t column)
{
    struct fences *fences = &table->fences[column];
    const double middle = fences->low / 2 + fences->high / 2;
    double distances[SAMPLED_ROWS];
    size_t count = 0;
    for (size_t row = table->rows; row-- > 0 && count < SAMPLED_ROWS;)
        if (is_far(table, column, row))
            distances[count++] = fabs(value_at(table, column, row) - middle);
    score_sort(distances, count);
    const double reach = count ? OUTER_FACTOR * distances[(count - 1) * 3 / 4] : INFINITY;
    fences->outer_low = count ? middle - reach : fences->low;
    fences->outer_high = count ? middle + reach : fences->high;
    if (fences->low == fences->high) {
        fences->low = fences->outer_low;
        fences->high = fences->outer_high;
    }
}

static void outliers_find_fences(const struct fenced_table *table)
{
    for (size_t column = 0; column < table->columns; column++) {
        find_inner_fence(table, column);
        find_outer_fence(table, column);
    }
}

/* Marks the far values that are not part of a lasting excursion. Returns how many runs they make.
 */
static size_t mark_far(const struct fenced_table *table, size_t column, bool *wild)
{
    size_t runs = 0;
    for (size_t row = 0; row < table->rows;) {
        size_t end = row;
        bool varies = false;
        for (; end < table->rows && is_far(table, column, end); end++)
            varies |= value_at(table, column, end) != value_at(table, column, row);
        const bool is_suspect = end > row && !(varies && end - row >= SHORTEST_EXCURSION);
        runs += is_suspect;
        do
            wild[row++] = is_suspect;
        while (row < end);
    }
    return runs;
}

/* By how many standard errors a column differs in the marked rows, of which a run counts once. The
 * very same value as in the marked column is a logger's code for "no reading", and no evidence. */
static double contrast(const struct fenced_table *other, size_t witness,
                       const struct fenced_table *table, size_t column, const bool *marked,
                       size_t runs)
{
    const struct fences *fences = &other->fences[witness];
    const double middle = fences->low / 2 + fences->high / 2,
                 unit = fences->high / 2 - fences->low / 2;
    double count = 0, sum = 0, squares = 0, marked_count = 0, marked_sum = 0;
    for (size_t row = 0; unit > 0 && row < other->rows; row++) {
        const double value = value_at(other, witness, row);
        if (marked[row] && value == value_at(table, column, row))
            continue;
        const double x = fmax(-1, fmin((value - middle) / unit, 1));
        count++;
        sum += x;
        squares += x * x;
        marked_count += marked[row];
        marked_sum += marked[row] ? x : 0;
    }
    if (marked_count == 0)
        return 0;
    const double mean = sum / count, variance = squares / count - mean * mean;
    return variance > 0 ? fabs(marked_sum / marked_count - mean) *
                              sqrt(fmin((double)runs, marked_count) / variance)
                        : 0;
}

static bool is_explained(const struct fenced_table *table, size_t column,
                         const struct fenced_table *other, const bool *marked, size_t runs)
{
    for (size_t witness = 0; runs > 1 && witness < other->columns; witness++)
        if (contrast(other, witness, table, column, marked, runs) > LEAST_EVIDENCE)
            return true;
    return false;
}

/* Sets wild[row] for one column, and returns how many are. */
static size_t outliers_mark(const struct fenced_table *table, size_t column,
                            const struct fenced_table *other, bool *wild)
{
    const struct fences *fences = &table->fences[column];
    const bool is_state = is_explained(table, column, other, wild, mark_far(table, column, wild));
    size_t count = 0;
    for (size_t row = 0; row < table->rows; row++) {
        const double value = value_at(table, column, row);
        if (is_state && value >= fences->outer_low && value <= fences->outer_high)
            wild[row] = false;
        count += wild[row];
    }
    return count;
}

/* A column that varies by less than this part of its size varies only by rounding. */
#define ROUNDING 1e-13

struct column {
    const double *values;
    size_t rows, stride;
    bool *wild; /* [rows] */
};

static double column_value(const struct column *column, size_t row)
{
    return column->values[row * column->stride];
}

static void find_range(const struct column *column, double *low, double *high)
{
    *low = INFINITY;
    *high = -INFINITY;
    for (size_t row = 0; row < column->rows; row++) {
        const double value = column_value(column, row);
        if (!column->wild[row] && value < *low)
            *low = value;
        if (!column->wild[row] && value > *high)
            *high = value;
    }
}

/* A machine that stands still puts a tight cluster far from its working values. By the deviation of
 * both together the working values would hardly differ, and their detail would be lost. So the
 * values are split in two by k-means. If one cluster is tight, and the whole spreads SPLIT_FACTOR
 * times as widely as the other, that other one sets the scale. A single hump gives at most 2.3. */
#define SPLIT_FACTOR 2.5
#define TIGHT_PART 0.5
#define LEAST_WORKING_PART 0.05
#define MOST_MAGNIFIED 16
#define SPLIT_PASSES 4

/* Sums of values, which are in halves of the range from its middle. */
struct moments {
    double count, sum, squares;
};

static double mean_of(const struct moments *moments)
{
    return moments->sum / moments->count;
}

static double deviation_of(const struct moments *moments)
{
    const double mean = mean_of(moments);
    return sqrt(fmax(moments->squares / moments->count - mean * mean, 0));
}

/* Sums the values up to `split` into sides[0], and the others into sides[1]. */
static void sum_sides(const struct column *column, double middle, double unit, double split,
                      struct moments sides[2])
{
    sides[0] = sides[1] = (struct moments){0};
    for (size_t row = 0; row < column->rows; row++) {
        if (column->wild[row])
            continue;
        const double x = (column_value(column, row) - middle) / unit;
        struct moments *side = &sides[x > split];
        side->count++;
        side->sum += x;
        side->squares += x * x;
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
    struct moments sides[2];
    sum_sides(column, middle, unit, INFINITY, sides);
    const struct moments all = sides[0];
    double mean = mean_of(&all), deviation = deviation_of(&all), split = 0;
    for (int pass = 0; pass < SPLIT_PASSES; pass++) {
        sum_sides(column, middle, unit, split, sides);
        split = (mean_of(&sides[0]) + mean_of(&sides[1])) / 2;
    }
    const bool upper_is_wider = deviation_of(&sides[1]) > deviation_of(&sides[0]);
    const struct moments *working = &sides[upper_is_wider], *resting = &sides[!upper_is_wider];
    const double own = deviation_of(working);
    if (deviation > SPLIT_FACTOR * own && own > deviation / (MOST_MAGNIFIED * MOST_MAGNIFIED) &&
        deviation_of(resting) < TIGHT_PART * own &&
        working->count >= LEAST_WORKING_PART * all.count) {
        mean = mean_of(working);
        deviation = fmax(own, deviation / MOST_MAGNIFIED);
    }
    scaling->offset[c] = middle + unit * mean;
    scaling->scale[c] = unit * deviation > 0 ? unit * deviation : 1;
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
        fit_table(outputs, &labels,
                  standardises && !output_types[dataset->output_kind].is_categorical ? &features
                                                                                     : NULL,
                  err);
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
