/* This is forward selection by orthogonal least squares. Each turn has three stages:
 *
 * 1. The residuals of the fit so far are cross-correlated with every signal at every lag. Sums of
 *    those give an estimate of what the mean over any window would explain.
 * 2. The best windows of a few signals are fitted exactly, and moved by compass search.
 * 3. The first that the rows speak for is added.
 *
 * Early choices are made while much is unexplained, so all are moved again after each addition. For
 * the same reason a new one is judged in earnest only at the end, beside all the others. It stays
 * if it clearly lowers the validated error, and chance cannot explain it. */
#include "train/delay_search.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"

#define TRIAL MOST_DELAYS
#define SIGNALS_TRIED 2
#define MOST_MOVES 24
#define ROWS_FOR_A_DELAY 12

/* Long stretches give a variance that is itself uncertain, and is too small as often as not. */
#define STRETCHES 12
#define STRETCH_CAUTION 2

/* As squared t statistics. The best of a few thousand useless windows seldom reaches the first. One
 * that is on trial, or was chosen before, needs only the second. */
#define EVIDENCE_TO_ADD 22
#define EVIDENCE_TO_KEEP 10
#define EVIDENCE_FOR_BOTH_ENDS 6

static const int64_t widths[] = {1, 2, 4, 8, 16, 32, 64, 128, 256};

/* What stage 1 knows of a signal. */
struct profile {
    float *values; /* Its history, standardised, and with room to read CHOICE_REACH from any. */
    /* Half the mean squared change over so many steps (the variogram), summed from lag 0 up to
     * each.
     */
    double changes[CHOICE_REACH + 1];
    double inner[ARRAY_LENGTH(widths)]; /* Its mean over all pairs of steps in a window. */
};

struct delay_search {
    struct search_rows *rows;
    struct ridge_subset *subset;
    struct delay_list *delays;
    bool is_new[MOST_DELAYS];
    struct profile *profiles; /* [signals] */
    float *residuals;         /* [2][labels][rows] */
};

static const float *row_values(const struct delay_search *search, size_t signal, size_t row)
{
    const struct history *history = &search->rows->signals[signal].history;
    return search->profiles[signal].values +
           (history_at(history, search->rows->times[row], 0) - history->values);
}

static int standardise(struct profile *profile, const struct signal *signal, struct error *err)
{
    const struct history *history = &signal->history;
    profile->values = calloc(history->count + CHOICE_REACH, sizeof *profile->values);
    if (!profile->values)
        return error_no_memory(err);
    const struct robust_range range = robust_range_of(history->values, history->count);
    for (size_t i = 0; i < history->count; i++) {
        if (signal->has_categories)
            profile->values[i] = history->values[i] == (double)signal->category ? 1 : -1;
        else
            profile->values[i] = robust_range_standardise(&range, history->values[i]);
    }
    return 0;
}

static void find_variogram(const struct delay_search *search, size_t signal)
{
    struct profile *profile = &search->profiles[signal];
    float sums[CHOICE_REACH] = {0};
    for (size_t row = 0; row < search->rows->count; row++) {
        const float *values = row_values(search, signal, row), present = values[0];
        for (size_t lag = 0; lag < CHOICE_REACH; lag++)
            sums[lag] += (values[lag] - present) * (values[lag] - present);
    }
    const double part = 0.5 / (double)search->rows->count;
    for (size_t lag = 0; lag < CHOICE_REACH; lag++)
        profile->changes[lag + 1] = profile->changes[lag] + part * sums[lag];
    for (size_t w = 0; w < ARRAY_LENGTH(widths); w++)
        for (int64_t apart = 1; apart < widths[w]; apart++)
            profile->inner[w] += 2 * part * sums[apart] * (double)(widths[w] - apart) /
                                 (double)(widths[w] * widths[w]);
}

/* The residuals' products with the change since each lag, summed from lag 0 up to each. */
static void correlate(const struct delay_search *search, size_t signal, size_t label,
                      double products[CHOICE_REACH + 1])
{
    const float *residuals = search->residuals + label * search->rows->count;
    float sums[CHOICE_REACH] = {0};
    double squares = 1e-30;
    for (size_t row = 0; row < search->rows->count; row++) {
        const float *values = row_values(search, signal, row);
        const float present = values[0], residual = residuals[row];
        for (size_t lag = 0; lag < CHOICE_REACH; lag++)
            sums[lag] += residual * (values[lag] - present);
        squares += residual * residual;
    }
    products[0] = 0;
    for (size_t lag = 0; lag < CHOICE_REACH; lag++)
        products[lag + 1] = products[lag] + sums[lag] / sqrt(squares);
}

struct candidate {
    struct derived_feature feature;
    double score;
};

/* The fit has the present value already, so a window adds only its difference from that, and only
 * as far as the present value does not predict the difference. */
static struct candidate best_window(const struct delay_search *search, size_t index)
{
    const struct signal *signal = &search->rows->signals[index];
    const struct profile *profile = &search->profiles[index];
    double products[RIDGE_LABELS][CHOICE_REACH + 1];
    for (size_t label = 0; label < search->rows->label_count; label++)
        correlate(search, index, label, products[label]);

    struct candidate best = {.feature = {signal->source, .category = signal->category}};
    for (size_t w = 0; w < ARRAY_LENGTH(widths); w++) {
        const int64_t width = widths[w];
        for (int64_t lag = width == 1; lag + width <= search->rows->reach; lag++) {
            const double change =
                (profile->changes[lag + width] - profile->changes[lag]) / (double)width;
            const double variance = 2 * change - profile->inner[w];
            const double unexplained = fmax(variance - change * change, 0.1 * change) + 1e-9;
            double score = 0;
            for (size_t label = 0; label < search->rows->label_count; label++) {
                const double product =
                    (products[label][lag + width] - products[label][lag]) / (double)width;
                score += product * product / unexplained;
            }
            if (score > best.score) {
                best.score = score;
                best.feature.window = (struct lag_window){lag, width, 1};
            }
        }
    }
    return best;
}

/* The loss of the fit with this feature added, which a delayed mean must lower by more than a
 * plain delay or a plain running mean. */
static double loss_with(const struct delay_search *search, const struct derived_feature *feature)
{
    struct ridge_subset subset = *search->subset;
    subset.has[TRIAL] = true;
    search_rows_set(search->rows, TRIAL, feature);
    const double penalty =
        feature->window.count > 1 && feature->window.lag > 0 ? EVIDENCE_FOR_BOTH_ENDS : 0;
    return ridge_table_fit(search->rows->table, &subset, NULL) *
           exp(penalty / (double)search->rows->count);
}

static bool try_window(const struct delay_search *search, struct derived_feature *feature,
                       int64_t first, int64_t last, double *loss)
{
    if (first < 0 || last < first || last == 0 || last >= search->rows->reach)
        return false;
    struct derived_feature moved = *feature;
    moved.window = (struct lag_window){first, last - first + 1, 1};
    const double moved_loss = loss_with(search, &moved);
    if (!(moved_loss < *loss))
        return false;
    *feature = moved;
    *loss = moved_loss;
    return true;
}

/* Moves either end of the window, or both, while that lowers the loss, which it returns. */
static double refine(const struct delay_search *search, struct derived_feature *feature)
{
    static const int64_t ways[][2] = {{1, 1}, {-1, -1}, {1, -1}, {-1, 1},
                                      {0, 1}, {0, -1},  {1, 0},  {-1, 0}};
    double loss = loss_with(search, feature);
    for (int64_t stride = feature->window.count / 4 + 1, moves = 0;
         stride > 0 && moves < MOST_MOVES; moves++) {
        const int64_t first = feature->window.lag, last = lag_window_last(&feature->window);
        size_t way = 0;
        while (way < ARRAY_LENGTH(ways) &&
               !try_window(search, feature, first + stride * ways[way][0],
                           last + stride * ways[way][1], &loss))
            way++;
        stride = way < ARRAY_LENGTH(ways) ? stride : stride / 2;
    }
    const struct lag_window window = feature->window;
    for (int64_t i = 0; window.count > 1 && i < 2; i++) {
        const int64_t middle = window.lag + (window.count - i) / 2;
        try_window(search, feature, middle, middle, &loss);
        try_window(search, feature, 0, lag_window_last(&window) + i * window.lag, &loss);
    }
    return loss;
}

/* How strongly the rows speak for a column that the subset lacks: the square of its t statistic.
 *
 * Rows that follow each other tell much the same, and a machine's slow drift resembles any long
 * mean by chance. So the statistic's variance is also estimated from a few long stretches of rows
 * (a cluster-robust variance), and the larger estimate counts. */
static double evidence_for(const struct delay_search *search, size_t column)
{
    const struct search_rows *rows = search->rows;
    const size_t values = rows->label_count * rows->count;
    float *before = search->residuals, *after = before + values;
    struct ridge_subset with = *search->subset;
    with.has[column] = true;
    const double gain = log(ridge_table_fit(rows->table, search->subset, before) /
                            ridge_table_fit(rows->table, &with, after));
    double freedom = (double)rows->count - 1;
    for (size_t i = 0; i < RIDGE_COLUMNS; i++)
        freedom -= with.has[i] * (i < MOST_DELAYS ? 3 : 1); /* Its lag and width are fitted too. */

    double explained = 0, variance = 1e-30, stretches[STRETCHES] = {0};
    for (size_t i = 0; i < values; i++) {
        const double change = before[i] - after[i];
        explained += change * change;
        stretches[i % rows->count * STRETCHES / rows->count] += change * after[i];
    }
    for (size_t i = 0; i < STRETCHES; i++)
        variance += stretches[i] * stretches[i];
    return fmin(fmax(freedom, 0) * gain, explained * explained / variance / STRETCH_CAUTION);
}

static void revise_delays(const struct delay_search *search)
{
    for (size_t i = 0; i < MOST_DELAYS; i++) {
        if (!search->subset->has[i])
            continue;
        search->subset->has[i] = false;
        refine(search, &search->delays->items[i]);
        search_rows_set(search->rows, i, &search->delays->items[i]);
        search->subset->has[i] = evidence_for(search, i) >= EVIDENCE_TO_KEEP;
    }
}

static int better_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return (a->feature.source > b->feature.source) - (a->feature.source < b->feature.source);
}

/* One turn. Returns whether it has put a delay in this column. */
static bool add_delay(const struct delay_search *search, size_t column)
{
    struct search_rows *rows = search->rows;
    struct candidate candidates[SEARCH_SIGNALS];
    ridge_table_fit(rows->table, search->subset, search->residuals);
    for (size_t i = 0; i < rows->signal_count; i++)
        candidates[i] = best_window(search, i);
    qsort(candidates, rows->signal_count, sizeof *candidates, better_first);

    for (size_t i = 0; i < rows->signal_count && i < SIGNALS_TRIED && candidates[i].score > 0;
         i++) {
        struct derived_feature *feature = &search->delays->items[column];
        *feature = candidates[i].feature;
        search_rows_set(rows, column, feature);
        if (evidence_for(search, column) < EVIDENCE_TO_KEEP)
            continue;
        refine(search, feature);
        search_rows_set(rows, column, feature);
        search->subset->has[column] = true;
        return true;
    }
    return false;
}

/* Drops the new delay with the least evidence among those that fail. Returns whether there was one.
 */
static bool drop_weakest(const struct delay_search *search)
{
    struct ridge_table *table = search->rows->table;
    const struct ridge_score with = ridge_table_validate(table, search->subset);
    size_t weakest = MOST_DELAYS;
    double least = INFINITY;
    for (size_t i = 0; i < MOST_DELAYS; i++) {
        if (!search->subset->has[i] || !search->is_new[i])
            continue;
        search->subset->has[i] = false;
        const double evidence = evidence_for(search, i);
        const struct ridge_score without = ridge_table_validate(table, search->subset);
        search->subset->has[i] = true;
        const bool stands =
            evidence >= EVIDENCE_TO_ADD && ridge_score_is_clearly_better(&with, &without);
        if (!stands && evidence < least) {
            least = evidence;
            weakest = i;
        }
    }
    if (weakest < MOST_DELAYS)
        search->subset->has[weakest] = false;
    return weakest < MOST_DELAYS;
}

static void select_delays(struct delay_search *search)
{
    const struct search_rows *rows = search->rows;
    for (size_t turn = 0;; turn++) {
        ridge_table_winsorise(rows->table, search->subset);
        revise_delays(search);
        size_t column = 0;
        while (column < MOST_DELAYS && search->subset->has[column])
            column++;
        if (turn == MOST_DELAYS || column == MOST_DELAYS ||
            column >= rows->count / ROWS_FOR_A_DELAY || !add_delay(search, column))
            break;
        search->is_new[column] = true;
    }
    while (drop_weakest(search))
        revise_delays(search);
    ridge_table_winsorise(rows->table, NULL);
}

int delay_search_run(struct search_rows *rows, struct ridge_subset *subset,
                     struct delay_list *delays, struct error *err)
{
    struct delay_search search = {
        rows, subset, delays, .profiles = calloc(rows->signal_count + 1, sizeof *search.profiles),
        .residuals = calloc(2 * rows->label_count * rows->count, sizeof(float))};
    int result = search.profiles && search.residuals ? 0 : error_no_memory(err);
    for (size_t i = 0; search.profiles && result == 0 && i < rows->signal_count; i++) {
        result = standardise(&search.profiles[i], &rows->signals[i], err);
        if (result == 0)
            find_variogram(&search, i);
    }
    if (result == 0)
        select_delays(&search);
    for (size_t i = 0; search.profiles && i < rows->signal_count; i++)
        free(search.profiles[i].values);
    free(search.profiles);
    free(search.residuals);
    return result;
}
