/* A ridge regression needs only the sums of products of its columns, the Gram matrix. That is kept
 * for the rows up to the end of each fold, so a fit is one Cholesky factorisation, whatever the
 * number of rows. The folds are those of walk-forward validation: the first fit learns the oldest
 * 40% of the rows, and each predicts the next 15%. */
#include "train/ridge_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "model/score.h"
#include "train/cholesky.h"

#define FOLDS 4
#define FIRST_PART 0.4

/* The penalty on squared coefficients, in rows: some for each row, and some however few there are.
 */
#define RIDGE_OF_ROWS 1e-4
#define LEAST_RIDGE 1

/* A clear gain lowers the error to this part, and by so many standard errors. */
#define CLEAR_GAIN 0.97
#define CLEAR_STANDARD_ERRORS 2.5

/* A residual is far at this many times their median, which is four deviations of normal ones. */
#define FAR_MEDIANS 6
#define WINSORISING_PASSES 4

#define RANGE_SAMPLE 128
#define LEAST_ERROR 1e-4 /* In deviations of a label. Differences below it are rounding. */

/* A good classifier's few mistakes come in spells, which nearly any feature can explain away. So
 * its error counts from this much, which is about half of that of always naming the commonest
 * class. */
#define LEAST_CLASS_ERROR 0.3

/* The places of a column of ones and of the labels, after the features. */
#define ONES RIDGE_COLUMNS
#define FIRST_LABEL (ONES + 1)
#define PLACES (FIRST_LABEL + RIDGE_LABELS)

struct ridge_table {
    size_t rows, label_count;
    bool are_classes;
    size_t ends[FOLDS + 1]; /* Fit i learns the rows before ends[i]... */
    size_t starts[FOLDS];   /* ...and is scored on those from here up to ends[i + 1]. */

    bool is_set[PLACES];
    float *columns; /* [PLACES][rows] */
    float *errors;  /* [rows] */
    float *given;   /* [labels][rows] */
    double gram[FOLDS + 1][PLACES][PLACES];

    /* Of the fit at hand. */
    size_t used[ONES + 1], used_count;
    double factor[(ONES + 1) * (ONES + 1)];
    double coefficients[ONES + 1];
};

/* The range is that of all but the outer 3% of a sample, and as wide again on each side. */
struct robust_range robust_range_of(const double *values, size_t count)
{
    double sample[RANGE_SAMPLE];
    size_t taken = 0;
    for (size_t i = 0; count > 0 && i < RANGE_SAMPLE; i++)
        if (!isnan(values[i * count / RANGE_SAMPLE]))
            sample[taken++] = values[i * count / RANGE_SAMPLE];
    score_sort(sample, taken);
    struct robust_range range = {-1e150, .high = 1e150};
    const double low = taken ? fmax(sample[taken / 32], range.low) : 0;
    const double high = taken ? fmin(sample[taken - 1 - taken / 32], range.high) : 0;
    if (low < high)
        range = (struct robust_range){2 * low - high, .high = 2 * high - low};

    double present = 0, sum = 0, squares = 0;
    const double pivot = fmin(low, high);
    for (size_t i = 0; i < count; i++) {
        if (isnan(values[i]))
            continue;
        const double value = values[i] < range.low    ? range.low
                             : values[i] > range.high ? range.high
                                                      : values[i];
        present++;
        sum += value - pivot;
        squares += (value - pivot) * (value - pivot);
    }
    const double shift = sum / fmax(present, 1);
    const double scale = sqrt(squares / fmax(present, 1) - shift * shift);
    range.mean = pivot + shift;
    /* A column that varies only by rounding is constant. */
    range.scale = isnormal(scale) && scale > 1e-12 * fabs(range.mean) ? scale : INFINITY;
    return range;
}

float robust_range_standardise(const struct robust_range *range, double value)
{
    if (isnan(value) || isinf(range->scale))
        return 0;
    value = value < range->low ? range->low : value > range->high ? range->high : value;
    return (float)((value - range->mean) / range->scale);
}

const float *ridge_table_column(const struct ridge_table *table, size_t column)
{
    return table->columns + column * table->rows;
}

/* In lanes, so that the compiler may use vectors without reordering a sum. */
static double dot(const float *a, const float *b, size_t count)
{
    double lanes[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (size_t lane = 0; lane < 4; lane++)
            lanes[lane] += (double)a[i + lane] * b[i + lane];
    for (; i < count; i++)
        lanes[0] += (double)a[i] * b[i];
    return lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

static void sum_products(struct ridge_table *table, size_t place)
{
    const float *own = ridge_table_column(table, place);
    table->is_set[place] = true;
    for (size_t other = 0; other < PLACES; other++) {
        double sum = 0;
        for (size_t fold = 0, first = 0; table->is_set[other] && fold <= FOLDS; fold++) {
            sum += dot(own + first, ridge_table_column(table, other) + first,
                       table->ends[fold] - first);
            table->gram[fold][place][other] = table->gram[fold][other][place] = sum;
            first = table->ends[fold];
        }
    }
}

void ridge_table_set(struct ridge_table *table, size_t column, const double *values)
{
    const struct robust_range range = robust_range_of(values, table->rows);
    for (size_t row = 0; row < table->rows; row++)
        table->columns[column * table->rows + row] = robust_range_standardise(&range, values[row]);
    sum_products(table, column);
}

/* A fit is not scored on rows from before its last label was known, unless that leaves none. */
static void place_folds(struct ridge_table *table, const int64_t *times, int64_t horizon)
{
    for (size_t fold = 0; fold <= FOLDS; fold++)
        table->ends[fold] = (size_t)lround((double)table->rows *
                                           (FIRST_PART + (1 - FIRST_PART) * (double)fold / FOLDS));
    for (size_t fold = 0; fold < FOLDS; fold++) {
        const int64_t known = time_add(times[table->ends[fold] - 1], horizon);
        size_t row = table->ends[fold];
        while (row < (table->ends[fold] + table->ends[fold + 1]) / 2 && times[row] < known)
            row++;
        table->starts[fold] = row;
    }
}

struct ridge_table *ridge_table_create(const int64_t *times, size_t rows, int64_t horizon,
                                       const double *labels, size_t label_count, bool are_classes,
                                       struct error *err)
{
    struct ridge_table *table = calloc(1, sizeof *table);
    float *columns = calloc((PLACES + 1 + label_count) * rows, sizeof *columns);
    if (!table || !columns) {
        free(table);
        free(columns);
        error_no_memory(err);
        return NULL;
    }
    table->rows = rows;
    table->label_count = label_count;
    table->are_classes = are_classes;
    table->columns = columns;
    table->errors = columns + PLACES * rows;
    place_folds(table, times, horizon);
    for (size_t row = 0; row < rows; row++)
        columns[ONES * rows + row] = 1;
    sum_products(table, ONES);
    for (size_t i = 0; i < label_count; i++)
        ridge_table_set(table, FIRST_LABEL + i, labels + i * rows);
    table->given = table->errors + rows;
    memcpy(table->given, columns + FIRST_LABEL * rows, label_count * rows * sizeof *columns);
    return table;
}

void ridge_table_free(struct ridge_table *table)
{
    if (table)
        free(table->columns);
    free(table);
}

static double ridge_of(const struct ridge_table *table, size_t fold)
{
    return LEAST_RIDGE + RIDGE_OF_ROWS * (double)table->ends[fold];
}

static void factorise(struct ridge_table *table, const struct ridge_subset *subset, size_t fold)
{
    size_t count = 0;
    for (size_t place = 0; place <= ONES; place++)
        if (place == ONES || subset->has[place])
            table->used[count++] = place;
    table->used_count = count;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j <= i; j++)
            table->factor[i * count + j] = table->gram[fold][table->used[i]][table->used[j]];
    cholesky_factorise(table->factor, count, ridge_of(table, fold));
}

/* Sets the coefficients for one label, and returns its squared errors on the rows learned. */
static double solve(struct ridge_table *table, size_t fold, size_t label)
{
    const double *products = table->gram[fold][FIRST_LABEL + label];
    double *x = table->coefficients, squares = products[FIRST_LABEL + label];
    for (size_t i = 0; i < table->used_count; i++)
        x[i] = products[table->used[i]];
    cholesky_solve(table->factor, table->used_count, x);
    for (size_t i = 0; i < table->used_count; i++)
        squares -= x[i] * (products[table->used[i]] + ridge_of(table, fold) * x[i]);
    return squares;
}

static void find_errors(const struct ridge_table *table, size_t label, size_t first, size_t end,
                        float *errors)
{
    memcpy(errors + first, ridge_table_column(table, FIRST_LABEL + label) + first,
           (end - first) * sizeof *errors);
    for (size_t i = 0; i < table->used_count; i++) {
        const float *column = ridge_table_column(table, table->used[i]);
        const float coefficient = (float)table->coefficients[i];
        for (size_t row = first; row < end; row++)
            errors[row] -= coefficient * column[row];
    }
}

/* A class's label is 0 or 1, so a score beyond those is no error. Its errors are squared, as in a
 * Brier score, or always naming the commonest class would be hard to beat. */
static double class_error(float label, float error)
{
    return (label > 0) == (error > 0) ? error * error : 0;
}

static void score_fold(const struct ridge_table *table, size_t fold, size_t label,
                       double *stretches)
{
    const float *labels = ridge_table_column(table, FIRST_LABEL + label);
    const size_t first = table->starts[fold], count = table->ends[fold + 1] - first;
    find_errors(table, label, first, first + count, table->errors);
    for (size_t row = first; row < first + count; row++)
        stretches[(fold * count + row - first) * (RIDGE_STRETCHES / FOLDS) / count] +=
            table->are_classes ? class_error(labels[row], table->errors[row])
                               : fabsf(table->errors[row]);
}

struct ridge_score ridge_table_validate(struct ridge_table *table,
                                        const struct ridge_subset *subset)
{
    struct ridge_score score = {.error = 1};
    for (size_t fold = 0; fold < FOLDS; fold++) {
        factorise(table, subset, fold);
        for (size_t label = 0; label < table->label_count; label++) {
            solve(table, fold, label);
            score_fold(table, fold, label, score.stretches[label]);
        }
    }
    for (size_t label = 0; label < table->label_count; label++) {
        const double least = table->are_classes ? LEAST_CLASS_ERROR : LEAST_ERROR;
        double sum = least * (double)table->rows;
        for (size_t i = 0; i < RIDGE_STRETCHES; i++)
            sum += score.stretches[label][i];
        score.error *= pow(sum, 1 / (double)table->label_count);
    }
    return score;
}

/* A paired t-test over the stretches, which are long enough to be nearly independent. It goes by
 * ratios, so that one stretch with large errors neither decides nor hides a gain. */
bool ridge_score_is_clearly_better(const struct ridge_score *tried, const struct ridge_score *than)
{
    const double slight = 0.1 * than->error / RIDGE_STRETCHES;
    double mean = 0, squares = 0;
    for (size_t i = 0; i < RIDGE_STRETCHES; i++) {
        double gain = 0;
        for (size_t label = 0; label < RIDGE_LABELS; label++)
            gain +=
                log((than->stretches[label][i] + slight) / (tried->stretches[label][i] + slight));
        mean += gain / RIDGE_STRETCHES;
        squares += gain * gain / RIDGE_STRETCHES;
    }
    const double standard_error = sqrt(fmax(squares - mean * mean, 0) / (RIDGE_STRETCHES - 1));
    return tried->error < CLEAR_GAIN * than->error && mean > CLEAR_STANDARD_ERRORS * standard_error;
}

double ridge_table_fit(struct ridge_table *table, const struct ridge_subset *subset,
                       float *residuals)
{
    double logs = 0;
    factorise(table, subset, FOLDS);
    for (size_t label = 0; label < table->label_count; label++) {
        const double squares = fmax(solve(table, FOLDS, label), 0);
        logs += log(squares / (double)table->rows + LEAST_ERROR * LEAST_ERROR);
        if (residuals)
            find_errors(table, label, 0, table->rows, residuals + label * table->rows);
    }
    return exp(logs / (double)table->label_count);
}

static float far_error(const struct ridge_table *table)
{
    double sizes[RANGE_SAMPLE];
    for (size_t i = 0; i < RANGE_SAMPLE; i++)
        sizes[i] = fabsf(table->errors[i * table->rows / RANGE_SAMPLE]);
    score_sort(sizes, RANGE_SAMPLE);
    return (float)fmax(FAR_MEDIANS * sizes[RANGE_SAMPLE / 2], sizes[RANGE_SAMPLE * 31 / 32 - 1]);
}

/* A label that only a missing feature explains is far too, as at a rare event. So no more than
 * about one in thirty is moved. */
void ridge_table_winsorise(struct ridge_table *table, const struct ridge_subset *subset)
{
    if (subset)
        factorise(table, subset, FOLDS);
    for (size_t label = 0; label < table->label_count && !table->are_classes; label++) {
        float *labels = table->columns + (FIRST_LABEL + label) * table->rows;
        const float *given = table->given + label * table->rows;
        memcpy(labels, given, table->rows * sizeof *labels);
        sum_products(table, FIRST_LABEL + label);
        for (int pass = 0; subset && pass < WINSORISING_PASSES; pass++) {
            solve(table, FOLDS, label);
            find_errors(table, label, 0, table->rows, table->errors);
            const float far = far_error(table);
            for (size_t row = 0; row < table->rows; row++) {
                const float fitted = labels[row] - table->errors[row];
                labels[row] = fmaxf(fitted - far, fminf(given[row], fitted + far));
            }
            sum_products(table, FIRST_LABEL + label);
        }
    }
}
