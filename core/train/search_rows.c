#include "train/search_rows.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"

#define MOST_ROWS 2000
#define FEWEST_SAMPLED 250
#define MOST_STEPS 4000000 /* Of history, over all signals. Each takes 12 bytes. */

/* A target is present if this share of its last DENSE_STEPS steps have a value. The rows' own steps
 * would not tell, since a rare label may well have one just a horizon before it. */
#define DENSE_SHARE 0.9
#define DENSE_STEPS 16

struct lag_window season_window(const struct feature_spec *spec, enum row_cycle cycle,
                                int64_t ahead)
{
    const int64_t period = row_cycle_periods[cycle], steps = period / spec->step;
    if (period % spec->step != 0 || steps < 2)
        return (struct lag_window){0};
    return (struct lag_window){ahead > 0 ? (steps - ahead % steps) % steps : steps - ahead,
                               cycle == ROW_DAY ? CHOICE_PERIODS : CHOICE_WEEKS, steps};
}

size_t season_slots(const struct feature_spec *spec)
{
    const size_t most = SEARCH_SLOTS / spec->target_count;
    return spec->horizon_count < most ? spec->horizon_count : most;
}

int64_t season_slot(const struct feature_spec *spec, size_t slot)
{
    return spec->horizon / spec->step - (int64_t)(slot * spec->horizon_count / season_slots(spec));
}

static void add_signals(struct search_rows *rows, const struct feature_source *source, bool is_own)
{
    const size_t categories = source->channel->categories.count;
    /* Of two categories, one says it all. */
    for (size_t i = categories == 2; i < (categories ? categories : 1); i++)
        if (rows->signal_count < SEARCH_SIGNALS)
            rows->signals[rows->signal_count++] =
                (struct signal){(size_t)(source - rows->spec->sources), i, is_own,
                                .has_categories = categories > 0};
}

/* Returns 1 if the inputs have values now but a target has none, or 0, or -1. Its past would look
 * complete in the window, and yet be missing from every prediction. */
static int are_labels_late(const struct feature_spec *spec, const struct sample_source *source,
                           int64_t now, struct error *err)
{
    for (size_t i = 0; spec->horizon > 0 && now < INT64_MAX && i < spec->channel_count; i++) {
        const struct feature_source *each = &spec->sources[i];
        struct bucket bucket;
        if (buckets_read(&bucket, &now, 1, each->channel, spec->step, source, err))
            return -1;
        if (!bucket_has_value(&bucket, now, each->channel))
            return each->role == SOURCE_TARGET;
    }
    return 0;
}

/* A forecast's targets come first. One that is an input too is read as that. Lags that begin after
 * the present say that it comes late. */
static void list_signals(struct search_rows *rows, bool are_late)
{
    const struct feature_spec *spec = rows->spec;
    for (size_t t = 0; spec->horizon > 0 && t < spec->target_count; t++) {
        const struct feature_source *own = feature_spec_find(spec, spec->targets[t].name, NULL);
        own = own ? own : &spec->sources[spec->input_count + t];
        if (own->count > 0 ? own->nearest == 0 : !are_late)
            add_signals(rows, own, true);
    }
    const size_t own = rows->signal_count;
    for (size_t i = 0; i < spec->input_count; i++) {
        bool is_listed = false;
        for (size_t k = 0; k < own; k++)
            is_listed |= rows->signals[k].source == i;
        if (!is_listed)
            add_signals(rows, &spec->sources[i], false);
    }
}

static double steps_to_read(const struct search_rows *rows)
{
    const struct dataset *window = rows->window;
    const double span = (double)window->times[window->count - 1] - (double)window->times[0];
    return (double)rows->signal_count * fmin((double)rows->count * (double)rows->reach,
                                             span / (double)rows->spec->step + (double)rows->reach);
}

/* One row from each equal stretch, but not at even steps, which could fall in with a cycle. */
static int sample_rows(struct search_rows *rows, struct error *err)
{
    const struct dataset *window = rows->window;
    rows->count = window->count < MOST_ROWS ? window->count : MOST_ROWS;
    while (rows->count / 2 >= FEWEST_SAMPLED && steps_to_read(rows) > MOST_STEPS)
        rows->count /= 2;
    rows->indices = calloc(rows->count, sizeof *rows->indices);
    rows->times = calloc(rows->count, sizeof *rows->times);
    rows->values = calloc(rows->count, sizeof *rows->values);
    if (!rows->indices || !rows->times || !rows->values)
        return error_no_memory(err);
    unsigned short random[3] = {1, 2, 3};
    for (size_t i = 0; i < rows->count; i++) {
        const size_t first = i * window->count / rows->count;
        const size_t end = (i + 1) * window->count / rows->count;
        rows->indices[i] = first + (size_t)nrand48(random) % (end - first);
        rows->times[i] = window->times[rows->indices[i]];
    }
    return 0;
}

static double mean_of(const struct signal *signal, int64_t time, const struct lag_window *window)
{
    return history_mean(&signal->history, time, window,
                        signal->has_categories ? (double)signal->category : NAN);
}

static size_t list_ranges(const struct search_rows *rows, const struct signal *signal,
                          struct lag_range *ranges)
{
    const size_t slots = season_slots(rows->spec);
    size_t count = 0;
    ranges[count++] = (struct lag_range){0, rows->reach - 1};
    for (enum row_cycle cycle = 0; signal->is_own && cycle < ROW_CYCLES; cycle++) {
        for (size_t slot = 0; slot < slots + 2; slot++) {
            const struct lag_window window = season_window(
                rows->spec, cycle,
                slot < slots ? season_slot(rows->spec, slot) : (int64_t)slots - (int64_t)slot);
            for (int64_t i = 0, lag = window.lag; i < window.count; i++, lag += window.stride)
                if (lag >= rows->reach)
                    ranges[count++] = (struct lag_range){lag, lag};
        }
    }
    return count;
}

static int read_signal(struct search_rows *rows, struct signal *signal, const int64_t *newest_first,
                       const struct sample_source *samples, struct error *err)
{
    const struct feature_spec *spec = rows->spec;
    const struct feature_source *source = &spec->sources[signal->source];
    const struct feature *given = feature_spec_newest(spec, source, signal->category);
    struct lag_range ranges[1 + ROW_CYCLES * (SEARCH_SLOTS + 2) * CHOICE_PERIODS];
    const struct history_request request = {source->channel,
                                            given ? given->transform : TRANSFORM_MEAN,
                                            spec->step,
                                            newest_first,
                                            rows->count,
                                            ranges,
                                            list_ranges(rows, signal, ranges)};
    signal->newest = calloc(rows->count, sizeof *signal->newest);
    if (!signal->newest)
        return error_no_memory(err);
    if (history_read(&signal->history, &request, samples, err))
        return -1;
    const struct dataset *window = rows->window;
    for (size_t row = 0; row < rows->count; row++) {
        const double *features = window->features + rows->indices[row] * window->inputs;
        signal->newest[row] =
            given && source->role == SOURCE_INPUT
                ? features[given - spec->features]
                : mean_of(signal, rows->times[row], &(struct lag_window){0, 1, 1});
    }
    return 0;
}

static bool is_dense(const struct search_rows *rows, const struct signal *signal)
{
    const int64_t steps = rows->reach < DENSE_STEPS ? rows->reach : DENSE_STEPS;
    double present = 0;
    for (size_t row = 0; row < rows->count; row++)
        for (int64_t lag = 0; lag < steps; lag++)
            present += !isnan(*history_at(&signal->history, rows->times[row], lag));
    return present >= DENSE_SHARE * (double)rows->count * (double)steps;
}

static void free_signal(struct signal *signal)
{
    history_free(&signal->history);
    free(signal->newest);
}

/* Leaves out the targets if they give no feature, since nothing could stand in for their history.
 */
static void find_present(struct search_rows *rows)
{
    const struct feature_spec *spec = rows->spec;
    bool is_wanted = false, are_dense = true;
    for (const struct signal *each = rows->signals;
         each != ARRAY_END(rows->signals, rows->signal_count); each++) {
        is_wanted |= spec->sources[each->source].count == 0;
        are_dense = are_dense && (!each->is_own || is_dense(rows, each));
    }
    rows->has_present = spec->choice.has_present || (is_wanted && are_dense);
    size_t kept = 0;
    for (size_t i = 0; i < rows->signal_count; i++) {
        if (rows->has_present || spec->sources[rows->signals[i].source].count > 0)
            rows->signals[kept++] = rows->signals[i];
        else
            free_signal(&rows->signals[i]);
    }
    rows->signal_count = kept;
}

static int read_signals(struct search_rows *rows, const struct sample_source *source,
                        struct error *err)
{
    int64_t *newest_first = calloc(rows->count, sizeof *newest_first);
    int result = newest_first ? 0 : error_no_memory(err);
    for (size_t row = 0; newest_first && row < rows->count; row++)
        newest_first[row] = rows->times[rows->count - 1 - row];
    for (size_t i = 0; result == 0 && i < rows->signal_count; i++)
        result = read_signal(rows, &rows->signals[i], newest_first, source, err);
    free(newest_first);
    if (result == 0)
        find_present(rows);
    return result;
}

/* The present value that an output of numbers is a change from, or NULL. */
static const double *present_of(const struct search_rows *rows, size_t output)
{
    const struct feature_spec *spec = rows->spec;
    for (const struct signal *each = rows->signals;
         each != ARRAY_END(rows->signals, rows->signal_count); each++)
        if (each->is_own && !each->has_categories &&
            name_equal(spec->sources[each->source].name, feature_spec_target_name(spec, output)))
            return each->newest;
    return NULL;
}

/* Of many outputs, the first, the last and one between stand for all. */
static int make_table(struct search_rows *rows, struct error *err)
{
    const struct dataset *window = rows->window;
    const bool has_classes = window->output_kind == OUTPUT_CLASSES;
    const size_t outputs = has_classes && window->outputs == 2 ? 1 : window->outputs;
    rows->label_count = outputs < RIDGE_LABELS ? outputs : RIDGE_LABELS;
    double *labels = calloc(rows->label_count * rows->count, sizeof *labels);
    if (!labels)
        return error_no_memory(err);
    for (size_t i = 0; i < rows->label_count; i++) {
        const size_t output = i > 0 ? i * (outputs - 1) / (rows->label_count - 1) : 0;
        const double *present = present_of(rows, output);
        for (size_t row = 0; row < rows->count; row++)
            labels[i * rows->count + row] =
                window->labels[rows->indices[row] * window->outputs + output] -
                (present ? present[row] : 0);
    }
    rows->table = ridge_table_create(rows->times, rows->count, rows->spec->horizon, labels,
                                     rows->label_count, has_classes, err);
    free(labels);
    return rows->table ? 0 : -1;
}

int search_rows_read(struct search_rows *rows, const struct feature_spec *spec,
                     const struct dataset *window, const struct sample_source *source, int64_t now,
                     struct error *err)
{
    const int64_t reach = FEATURE_LONGEST_SPAN / 2 / spec->step + 1;
    *rows =
        (struct search_rows){spec, window, .reach = reach < CHOICE_REACH ? reach : CHOICE_REACH};
    const int is_late = are_labels_late(spec, source, now, err);
    if (is_late < 0)
        return -1;
    list_signals(rows, is_late);
    if (sample_rows(rows, err) || read_signals(rows, source, err))
        return -1;
    return make_table(rows, err);
}

void search_rows_free(struct search_rows *rows)
{
    for (size_t i = 0; i < rows->signal_count; i++)
        free_signal(&rows->signals[i]);
    ridge_table_free(rows->table);
    free(rows->indices);
    free(rows->times);
    free(rows->values);
}

const struct signal *search_rows_signal(const struct search_rows *rows,
                                        const struct derived_feature *derived)
{
    for (const struct signal *each = rows->signals;
         each != ARRAY_END(rows->signals, rows->signal_count); each++)
        if (each->source == derived->source && each->category == derived->category)
            return each;
    return NULL;
}

void search_rows_set(struct search_rows *rows, size_t column, const struct derived_feature *derived)
{
    const struct signal *signal = search_rows_signal(rows, derived);
    for (size_t row = 0; row < rows->count; row++) {
        const double mean = mean_of(signal, rows->times[row], &derived->window);
        const double less =
            derived->less.count > 0 ? mean_of(signal, rows->times[row], &derived->less) : 0;
        rows->values[row] =
            (isnan(mean) ? signal->newest[row] : mean) - (isnan(less) ? signal->newest[row] : less);
    }
    ridge_table_set(rows->table, column, rows->values);
}
