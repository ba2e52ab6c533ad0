#include "publish/replay.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "features/buckets.h"
#include "features/live_row.h"
#include "model/score.h"
#include "store/mark_table.h"

#define TRIAL_ROWS 16
#define MOST_LABELLED 360
#define MOST_UNLABELLED 120
#define MOST_ROW_BYTES ((size_t)4 << 20)
#define MOST_VERSION_BYTES ((size_t)8 << 20) /* Of their files, beyond which none is added. */

/* A source of samples that gives only so many. After that, scans fail with ERROR_TOO_LARGE. */
struct budget {
    struct sample_source store;
    int64_t left; /* Samples. Starting a scan counts as a few. */

    /* Of the scan under way. */
    sample_visitor visit;
    void *visit_context;
};

struct replay_state {
    struct replay *replay;
    const struct feature_spec *spec;
    struct budget budget;
    struct dataset rows;

    /* The serving version first. Each further one is older, reads the same rows, has learned up to
     * an earlier time, and has not been rolled back from. */
    struct model_version *versions[STORE_VERSIONS_KEPT];
    size_t version_count;

    size_t current; /* The one that predicts. */
    struct tanhd_predictor *predictor;
    struct error_tracker *tracker;
    bool corrects;
    bool is_tracking; /* That has been started, for the current version. */

    /* Of the row at hand. All but the first have a value for each target. */
    double *outputs, *labels, *errors, *unknown;
    struct correction *corrections;
};

static bool visit_within_budget(void *context, const struct sample *sample)
{
    struct budget *budget = context;
    return --budget->left >= 0 && budget->visit(budget->visit_context, sample);
}

static int scan_within_budget(void *context, const char *channel, int64_t after, int64_t until,
                              sample_visitor visit, void *visit_context, struct error *err)
{
    struct budget *budget = context;
    budget->visit = visit;
    budget->visit_context = visit_context;
    budget->left -= BUCKET_SKIPS_WORTH_A_SCAN;
    if (budget->left >= 0 && budget->store.scan(budget->store.context, channel, after, until,
                                                visit_within_budget, budget, err))
        return -1;
    if (budget->left < 0)
        return error_set(err, ERROR_TOO_LARGE,
                         "its rows take more samples than this page may read for it");
    return 0;
}

static int list_marks(void *context, int64_t from, int64_t to, struct mark_list *marks,
                      struct error *err)
{
    const struct budget *budget = context;
    return budget->store.list_marks(budget->store.context, from, to, marks, err);
}

/* A few rows first, which tell how many the budget allows. Half of it is left for the rows that
 * have no label. */
static int read_rows(struct replay_state *state, int64_t now, struct error *err)
{
    const struct sample_source source = {.scan = scan_within_budget,
                                         .context = &state->budget,
                                         .list_marks = list_marks,
                                         .model = state->budget.store.model};
    const int64_t before = state->budget.left;
    struct window_size size = {.rows = TRIAL_ROWS, .bytes = MOST_ROW_BYTES};
    if (dataset_build(&state->rows, state->spec, &size, &source, now, err))
        return -1;
    if (state->rows.count == 0)
        return error_set(err, ERROR_MISSING_INPUT, "the store has no labelled row for it");
    if (state->rows.count < TRIAL_ROWS)
        return 0;

    const int64_t left = state->budget.left, allowed = left / 2 * TRIAL_ROWS / (before - left + 1);
    size.rows = allowed < MOST_LABELLED ? (size_t)allowed : MOST_LABELLED;
    state->replay->is_cut = true;
    if (size.rows <= TRIAL_ROWS)
        return 0;
    struct dataset more;
    if (dataset_build(&more, state->spec, &size, &source, now, err))
        return err->code == ERROR_TOO_LARGE ? 0 : -1;
    if (more.count == 0) { /* They have just been erased. */
        dataset_free(&more);
        return 0;
    }
    dataset_free(&state->rows);
    state->rows = more;
    state->replay->is_cut = more.capped || (more.count == size.rows && size.rows < MOST_LABELLED);
    return 0;
}

/* Goes back until a version has not seen even the first row. One that cannot be read ends the list,
 * which only leaves more rows marked as learned. */
static void read_earlier_versions(struct replay_state *state, const struct replay_request *request)
{
    struct error unused;
    const struct model_bundle *oldest = request->serving->bundle;
    int64_t number = model_version_number(request->serving);
    size_t bytes = request->serving->stored.size;
    while (state->version_count < STORE_VERSIONS_KEPT && bytes < MOST_VERSION_BYTES &&
           !model_bundle_is_unseen(oldest, state->rows.times[0])) {
        number = store_find_earlier(request->reader, request->model, number, &unused);
        if (number <= 0)
            return;
        struct model_version *earlier =
            model_version_read(request->reader, request->model, number, &unused);
        if (!earlier || !feature_spec_equal(earlier->spec, state->spec)) {
            model_version_release(earlier);
            return;
        }
        bytes += earlier->stored.size;
        if (earlier->bundle->stats->through < oldest->stats->through) {
            state->versions[state->version_count++] = earlier;
            oldest = earlier->bundle;
        } else {
            model_version_release(earlier);
        }
    }
}

static const struct model_bundle *current_bundle(const struct replay_state *state)
{
    return state->versions[state->current]->bundle;
}

static int use_version(struct replay_state *state, size_t index, struct error *err)
{
    struct tanhd_error cause;
    tanhd_predictor_free(state->predictor);
    state->current = index;
    state->predictor = tanhd_predictor_create(current_bundle(state)->model, &cause);
    return state->predictor ? 0 : error_from_engine(err, ERROR_SYSTEM, &cause);
}

static double value_of(const struct replay_state *state, size_t target)
{
    return output_type(state->spec)->value(state->outputs, state->spec->output_count, target);
}

/* Until track_row(), it has no correction and no interval. */
static void predict_row(struct replay_state *state, size_t row)
{
    const struct dataset *rows = &state->rows;
    tanhd_predict(state->predictor, rows->features + row * rows->inputs, state->outputs);
    for (size_t t = 0; t < state->spec->value_count; t++) {
        state->labels[t] = score_label(rows, row, t);
        state->errors[t] = output_type(state->spec)->error(state->labels[t], value_of(state, t));
        state->corrections[t] = (struct correction){0, NAN};
    }
}

/* Gives the row just predicted to the tracker, and leaves the corrections that it had. */
static int track_row(struct replay_state *state, size_t row, struct error *err)
{
    struct findings *findings = &state->replay->findings;
    const size_t before = findings->count;
    const struct error_tracker_row tracked = {
        .time = time_add(state->rows.times[row], state->spec->horizon),
        .labels = state->labels,
        .errors = state->errors,
        .present = state->unknown,
        .corrections = state->corrections,
    };
    if (error_tracker_add(state->tracker, current_bundle(state), NULL, &tracked, findings, err))
        return -1;
    for (size_t i = before; i < findings->count; i++)
        findings->items[i].version = model_version_number(state->versions[state->current]);
    return 0;
}

/* Lets a version take over before the labelled row `next`, as an evaluator would. The rows that it
 * has learned seed its corrections, and it catches up on any between those and `next`. */
static int take_over(struct replay_state *state, size_t index, size_t next, struct error *err)
{
    const struct model_bundle *previous = state->is_tracking ? current_bundle(state) : NULL;
    const struct model_bundle *bundle = state->versions[index]->bundle;
    size_t end = next;
    while (end > 0 && state->rows.times[end - 1] > bundle->stats->through)
        end--;
    const size_t first = end > ERROR_TRACKER_SEED_ROWS ? end - ERROR_TRACKER_SEED_ROWS : 0;
    const struct dataset seeds = dataset_slice(&state->rows, first, end - first);
    if (use_version(state, index, err))
        return -1;
    if (error_tracker_start(state->tracker, bundle, previous, state->tracker, &seeds,
                            state->corrects, err))
        return -1;
    state->is_tracking = true;

    const size_t findings = state->replay->findings.count;
    for (size_t row = end; row < next; row++) {
        predict_row(state, row);
        if (track_row(state, row, err))
            return -1;
    }
    state->replay->findings.count = findings; /* Those rows are shown as another predicted them. */
    return 0;
}

/* Moves on to the newest version that has not seen this row, if there is one. */
static int choose_version(struct replay_state *state, size_t row, struct error *err)
{
    size_t index = 0;
    while (!model_bundle_is_unseen(state->versions[index]->bundle, state->rows.times[row])) {
        if (index++ == state->current)
            return 0;
    }
    if (!state->is_tracking)
        state->replay->first_version = model_version_number(state->versions[index]);
    else if (index == state->current)
        return 0;
    return take_over(state, index, row, err);
}

/* Adds the row just predicted. Returns its outcomes, which have no label so far. */
static struct outcome *add_outcomes(struct replay_state *state, int64_t time)
{
    struct replay *replay = state->replay;
    struct outcome *outcomes = replay->outcomes + replay->count * state->spec->target_count;
    replay->times[replay->count++] = time_add(time, state->spec->horizon);
    for (size_t t = 0; t < state->spec->target_count; t++)
        outcomes[t] = (struct outcome){
            .actual = NAN,
            .predicted = correction_apply(state->corrections[t], value_of(state, t)),
            .baselines = {[BASELINE_LAST_LABEL] = NAN,
                          [BASELINE_PERSISTENCE] = NAN,
                          [BASELINE_DAY_BEFORE] = NAN,
                          [BASELINE_WEEK_BEFORE] = NAN,
                          [BASELINE_USUAL] = current_bundle(state)->stats->targets[t].usual},
        };
    return outcomes;
}

/* The newest label that was known when this row was predicted, or NaN. */
static double last_label(const struct replay_state *state, size_t row, size_t target)
{
    const int64_t known = time_add(state->rows.times[row], -state->spec->horizon);
    while (row-- > 0)
        if (state->rows.times[row] <= known)
            return score_label(&state->rows, row, target);
    return NAN;
}

static int replay_labelled(struct replay_state *state, struct error *err)
{
    struct replay *replay = state->replay;
    if (use_version(state, state->version_count - 1, err))
        return -1;
    for (size_t row = 0; row < state->rows.count; row++) {
        if (choose_version(state, row, err))
            return -1;
        predict_row(state, row);
        if (!state->is_tracking)
            replay->learned++;
        else if (track_row(state, row, err))
            return -1;
        struct outcome *outcomes = add_outcomes(state, state->rows.times[row]);
        for (size_t t = 0; t < state->spec->target_count; t++) {
            outcomes[t].actual = state->labels[t];
            outcomes[t].baselines[BASELINE_LAST_LABEL] = last_label(state, row, t);
        }
    }
    replay->labelled = replay->count;
    return 0;
}

/* A forecast's future, and the time since a soft sensor's last label, by the serving version. */
static int replay_unlabelled(struct replay_state *state, int64_t now, struct error *err)
{
    const bool is_serving = state->is_tracking && state->current == 0;
    if (!is_serving && take_over(state, 0, state->rows.count, err))
        return -1;
    struct live_row *row = live_row_create(state->spec, err);
    if (!row)
        return -1;
    const struct sample_source source = {.scan = scan_within_budget, .context = &state->budget};
    int64_t time = state->rows.times[state->rows.count - 1];
    for (size_t i = 0; i < MOST_UNLABELLED && state->budget.left > 0; i++) {
        time = time_add(time, state->replay->spacing);
        if (time > now)
            break;
        struct error missing;
        const double *features = live_row_build(row, &source, time, NULL, 0, &missing);
        if (!features)
            continue;
        tanhd_predict(state->predictor, features, state->outputs);
        error_tracker_correction(state->tracker, current_bundle(state),
                                 time_add(time, state->spec->horizon), state->corrections);
        add_outcomes(state, time);
    }
    live_row_free(row);
    return 0;
}

/* The median, which is a multiple of the step. */
static int64_t usual_spacing(const struct dataset *rows, int64_t step)
{
    double steps[MOST_LABELLED] = {1};
    for (size_t i = 1; i < rows->count; i++)
        steps[i - 1] = (double)time_add(rows->times[i], -rows->times[i - 1]) / (double)step;
    score_sort(steps, rows->count - 1);
    const double median = steps[rows->count > 1 ? (rows->count - 2) / 2 : 0];
    return step * (int64_t)fmin(median, (double)INT64_MAX / 4 / (double)step + 1);
}

static int allocate(struct replay_state *state, struct error *err)
{
    struct replay *replay = state->replay;
    const size_t targets = state->spec->value_count, most = state->rows.count + MOST_UNLABELLED;
    replay->times = calloc(most, sizeof *replay->times);
    replay->outcomes = calloc(most * state->spec->target_count, sizeof *replay->outcomes);
    state->tracker = malloc(error_tracker_size(state->versions[0]->bundle));
    state->corrections = calloc(targets, sizeof *state->corrections);
    state->outputs = calloc(state->spec->output_count + 3 * targets, sizeof(double));
    if (!replay->times || !replay->outcomes || !state->tracker || !state->corrections ||
        !state->outputs) {
        error_no_memory(err);
        return -1;
    }
    state->labels = state->outputs + state->spec->output_count;
    state->errors = state->labels + targets;
    state->unknown = state->errors + targets;
    for (size_t t = 0; t < targets; t++)
        state->unknown[t] = NAN;
    return 0;
}

int replay_run(struct replay *replay, const struct replay_request *request, struct error *err)
{
    *replay = (struct replay){0};
    struct replay_state state = {
        .replay = replay,
        .corrects = request->corrects,
        .spec = request->serving->spec,
        .budget = {.store = store_marked_source(request->reader, request->model),
                   .left = request->most_samples},
        .versions = {model_version_retain(request->serving)},
        .version_count = 1,
    };
    int result = -1;
    if (read_rows(&state, request->now, err))
        goto done;
    if (store_read_marks(request->reader, state.rows.times[0], INT64_MAX, &replay->marks, err))
        goto done;
    read_earlier_versions(&state, request);
    replay->spacing = usual_spacing(&state.rows, state.spec->step);
    if (allocate(&state, err))
        goto done;
    if (replay_labelled(&state, err))
        goto done;
    result = replay_unlabelled(&state, request->now, err);

done:
    tanhd_predictor_free(state.predictor);
    free(state.tracker);
    free(state.corrections);
    free(state.outputs);
    dataset_free(&state.rows);
    for (size_t i = 0; i < state.version_count; i++)
        model_version_release(state.versions[i]);
    return result;
}

void replay_free(struct replay *replay)
{
    free(replay->times);
    free(replay->outcomes);
    free(replay->findings.items);
    mark_list_free(&replay->marks);
}
