#include "train/outliers.h"

#include <math.h>

#include "model/score.h"

#define SAMPLED_ROWS 512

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
    score_sort(sample, count);
    const double first = sample[count / 10], last = sample[count - 1 - count / 10];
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

void outliers_find_fences(const struct fenced_table *table)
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

size_t outliers_mark(const struct fenced_table *table, size_t column,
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
