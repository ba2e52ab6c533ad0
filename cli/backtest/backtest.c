#include "backtest/backtest.h"

#include <math.h>
#include <stdlib.h>

#include "backtest/simulator.h"
#include "base/array.h"
#include "base/times.h"
#include "base/units.h"
#include "features/buckets.h"
#include "features/condition.h"
#include "features/live_row.h"
#include "features/marked_rows.h"

struct replay {
    const struct backtest *backtest;
    const struct feature_spec *spec;
    struct backtest_result *result;
    struct simulator simulator;
    struct marked_rows marked;
    struct history conditions; /* Working memory. */

    /* Of the version that predicted last. The spec is the result's. */
    int64_t version;
    struct live_row *row;
    struct tanhd_predictor *predictor;

    double *outputs;
    struct correction *corrections; /* These two have one for each value. */
    struct outcome *outcomes;
    struct error why_skipped; /* The last row's. */
};

static int on_report(void *context, const struct round_report *report, struct error *err)
{
    const struct replay *replay = context;
    struct backtest_result *result = replay->result;
    struct round_report *history = array_grow(result->history, &result->history_capacity,
                                              result->history_count + 1, sizeof *history);
    if (!history)
        return error_no_memory(err);
    result->history = history;
    result->verdicts[report->verdict.outcome]++;
    result->rounds += report->verdict.outcome != VERDICT_ROLLED_BACK;
    if (replay->backtest->report_data)
        report_data_add_round(replay->backtest->report_data, report);
    return round_report_copy(&history[result->history_count++], report, err);
}

static int on_finding(void *context, const struct finding *finding, struct error *err)
{
    const struct replay *replay = context;
    struct findings *findings = &replay->result->findings;
    replay->result->finding_counts[finding->kind]++;
    if (replay->backtest->report_data)
        report_data_add_finding(replay->backtest->report_data, finding);
    return findings->count < BACKTEST_MOST_FINDINGS ? findings_add(findings, finding, err) : 0;
}

static int read_marks(struct replay *replay, struct error *err)
{
    const struct sample_source *source = &replay->simulator.source;
    struct report_data *data = replay->backtest->report_data;
    struct mark_list marks = {0};
    const int result = source->list_marks(source->context, INT64_MIN, INT64_MAX, &marks, err);
    for (size_t i = 0; data && i < marks.count; i++)
        if (mark_concerns(&marks.items[i], source->model, replay->spec))
            report_data_add_mark(data, &marks.items[i]);
    mark_list_free(&marks);
    if (result)
        return -1;
    return marked_rows_read(&replay->marked, replay->spec, source, INT64_MIN, INT64_MAX, err);
}

static int prepare(struct replay *replay, struct error *err)
{
    const struct backtest *backtest = replay->backtest;
    const struct feature_spec *spec = replay->spec;
    struct backtest_result *result = replay->result;
    replay->outputs = calloc(spec->output_count, sizeof *replay->outputs);
    replay->corrections = calloc(spec->value_count, sizeof *replay->corrections);
    replay->outcomes = calloc(spec->value_count, sizeof *replay->outcomes);
    result->figures = calloc(spec->value_count, sizeof *result->figures);
    if (!replay->outputs || !replay->corrections || !replay->outcomes || !result->figures)
        return error_no_memory(err);

    const int64_t first = sample_set_next(backtest->samples, INT64_MIN);
    const int64_t last = sample_set_last(backtest->samples);
    result->from = time_add(first, backtest->warm_up);
    result->to = time_step_end(last, spec->step);
    char span[UNITS_TEXT_SIZE];
    if (result->from > result->to)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the samples span only %s, so none is left after the warm-up; shorten it",
                         duration_format_rounded(last > first ? time_add(last, -first) : 0, span));
    if (backtest->report_data &&
        report_data_start(backtest->report_data, spec, result->from, result->to, err))
        return -1;
    return read_marks(replay, err) ? -1 : simulator_start(&replay->simulator, err);
}

/* A label that is due at some time comes just after the prediction of that time. */
static int advance(struct replay *replay, int64_t time, struct error *err)
{
    int64_t delay = replay->backtest->label_delay;
    if (delay == BACKTEST_AT_NEXT_ROUND) {
        time -= time_phase(time_add(time, -replay->result->from),
                           replay->backtest->model->retrain_every);
        delay = 0;
    }
    if (simulator_evaluate(&replay->simulator, time, time_add(time, -delay - 1), err))
        return -1;
    return simulator_train(&replay->simulator, time, err);
}

static int follow_features(struct replay *replay, struct error *err)
{
    struct backtest_result *result = replay->result;
    const struct feature_spec *spec = replay->simulator.serving->spec;
    if (result->spec && feature_spec_equal(result->spec, spec))
        return 0;
    result->feature_changes += result->spec != NULL;
    live_row_free(replay->row);
    feature_spec_free(result->spec);
    result->spec = feature_spec_copy(spec, err);
    replay->row = result->spec ? live_row_create(result->spec, err) : NULL;
    return replay->row ? 0 : -1;
}

static int follow_version(struct replay *replay, struct error *err)
{
    const struct simulator *simulator = &replay->simulator;
    struct tanhd_error cause;
    tanhd_predictor_free(replay->predictor);
    replay->predictor = tanhd_predictor_create(simulator->serving->model, &cause);
    replay->version = simulator->deployment.serving;
    if (!replay->predictor)
        return error_no_memory(err);
    if (follow_features(replay, err))
        return -1;
    if (!replay->backtest->report_data)
        return 0;
    struct dataset learned;
    if (dataset_build(&learned, replay->result->spec, &simulator->settings->window,
                      &simulator->source, simulator->known, err))
        return -1;
    const int result = importance_set_version(replay->backtest->report_data->importance,
                                              replay->result->spec, &learned, err);
    dataset_free(&learned);
    return result;
}

/* A value's label in the step that ends at this time, or `otherwise`. */
static int read_label(const struct replay *replay, size_t value, int64_t time, double otherwise,
                      double *label, struct error *err)
{
    const struct channel_spec *target = replay->spec->outputs[value].source->channel;
    struct bucket bucket;
    if (buckets_read(&bucket, &time, 1, target, replay->spec->step, &replay->simulator.source, err))
        return -1;
    *label = bucket_label(&bucket, target);
    *label = isnan(*label) ? otherwise : *label;
    return 0;
}

/* The latest time up to a row's that lies whole periods before its label. */
static int64_t season_before(int64_t time, int64_t horizon, enum row_cycle cycle)
{
    return time_add(time, horizon - time_step_end(horizon, row_cycle_periods[cycle]));
}

/* Fills in what really came, and what naive methods would have said. One that lacks its sample says
 * what the one before it does. */
static int look_up_value(const struct replay *replay, size_t value, int64_t time,
                         struct outcome *outcome, struct error *err)
{
    const struct simulator *simulator = &replay->simulator;
    const int64_t horizon = replay->spec->outputs[value].horizon;
    const int64_t times[] = {[BASELINE_PERSISTENCE] = time,
                             [BASELINE_DAY_BEFORE] = season_before(time, horizon, ROW_DAY),
                             [BASELINE_WEEK_BEFORE] = season_before(time, horizon, ROW_WEEK)};
    double *baselines = outcome->baselines;
    baselines[BASELINE_USUAL] = simulator->serving->stats->targets[value].usual;
    /* The farthest horizon's label is the newest. */
    baselines[BASELINE_LAST_LABEL] = evaluator_snapshot(simulator->evaluator)
                                         ->after->targets[value % replay->spec->target_count]
                                         .last_label;
    for (size_t i = BASELINE_PERSISTENCE; horizon > 0 && i <= BASELINE_WEEK_BEFORE; i++)
        if (read_label(replay, value, times[i], baselines[i - 1], &baselines[i], err))
            return -1;
    return read_label(replay, value, time_add(time, horizon), NAN, &outcome->actual, err);
}

static int play_row(struct replay *replay, int64_t time, struct error *err)
{
    const struct backtest *backtest = replay->backtest;
    struct backtest_result *result = replay->result;
    if (advance(replay, time, err))
        return -1;
    if (!replay->simulator.serving)
        return 0;
    if (replay->version != replay->simulator.deployment.serving && follow_version(replay, err))
        return -1;
    const double *features =
        live_row_build(replay->row, &replay->simulator.source, time, NULL, 0, &replay->why_skipped);
    if (!features) {
        result->idle += replay->why_skipped.code == ERROR_IDLE;
        result->skipped += replay->why_skipped.code != ERROR_IDLE;
        return 0;
    }
    tanhd_predict(replay->predictor, features, replay->outputs);
    eval_snapshot_correction(evaluator_snapshot(replay->simulator.evaluator),
                             replay->simulator.serving, time, replay->corrections);

    const struct output_type *type = output_type(replay->spec);
    const bool is_marked =
        marked_rows_find(&replay->marked, time_add(time, replay->spec->horizon)) != NULL;
    result->marked += is_marked;
    enum machine_state at_labels = MACHINE_RUNS;
    if (replay->spec->when && replay->spec->horizon > 0 &&
        condition_judge_rows(replay->spec, &(int64_t){time_add(time, replay->spec->horizon)}, 1,
                             &replay->simulator.source, &replay->conditions, &at_labels, err))
        return -1;
    for (size_t t = 0; t < replay->spec->value_count; t++) {
        struct outcome *outcome = &replay->outcomes[t];
        outcome->predicted = correction_apply(
            replay->corrections[t], type->value(replay->outputs, replay->spec->output_count, t));
        if (look_up_value(replay, t, time, outcome, err))
            return -1;
        if (is_marked || at_labels != MACHINE_RUNS)
            outcome->actual = NAN;
        figures_add(&result->figures[t], outcome, type);
    }
    result->rows++;
    if (backtest->report_data) {
        report_data_add_row(backtest->report_data, time, replay->outcomes);
        importance_probe(backtest->report_data->importance, replay->predictor, features,
                         replay->corrections, replay->outcomes);
    }
    const double done =
        ((double)time - (double)result->from) / ((double)result->to - (double)result->from + 1);
    return backtest->on_row(backtest->context, time, replay->outcomes, done, err);
}

/* Leaps over time in which no sample is within any row's reach. */
static int64_t next_row(const struct replay *replay, int64_t time)
{
    const struct feature_spec *spec = replay->spec;
    const int64_t next = time_add(time, spec->step);
    const int64_t sample = sample_set_next(replay->backtest->samples, time_add(time, -spec->reach));
    return spec->reach > 0 && sample > next ? time_step_end(sample, spec->step) : next;
}

static int explain_silence(const struct replay *replay, struct error *err)
{
    const struct backtest_result *result = replay->result;
    if (replay->simulator.serving)
        return error_set(err, ERROR_MISSING_INPUT,
                         "no row after the warm-up could be predicted: %.1500s",
                         replay->why_skipped.message);
    if (result->history_count > 0)
        return error_set(err, ERROR_TRAINING, "no round gave a model: %.1500s",
                         result->history[result->history_count - 1].verdict.reason);
    return error_set(err, ERROR_TRAINING,
                     "no round had the %u labelled rows of min_rows; \"tanhctl rows\" shows what "
                     "there is, and %s",
                     replay->backtest->model->min_rows,
                     replay->backtest->label_delay == BACKTEST_AT_NEXT_ROUND
                         ? "labels come only every retrain_every"
                         : "labels come only after --label-delay");
}

static int play(struct replay *replay, struct error *err)
{
    const struct backtest_result *result = replay->result;
    if (prepare(replay, err) || advance(replay, result->from, err))
        return -1;
    for (int64_t time = time_step_end(result->from, replay->spec->step);
         time <= result->to && time < INT64_MAX; time = next_row(replay, time))
        if (play_row(replay, time, err))
            return -1;
    if (result->rows == 0)
        return explain_silence(replay, err);
    if (replay->backtest->report_data)
        report_data_finish(replay->backtest->report_data);
    if (advice_on_features(replay->backtest->model, &replay->simulator.source,
                           replay->result->advice, err))
        return -1;
    /* The labels that are still to come make no prediction, but may bring findings. */
    return simulator_evaluate(&replay->simulator, result->to, result->to, err);
}

int backtest_run(const struct backtest *backtest, struct backtest_result *result, struct error *err)
{
    *result = (struct backtest_result){0};
    struct replay replay = {
        .backtest = backtest,
        .spec = backtest->model->spec,
        .result = result,
        .simulator = {backtest->model, sample_set_source(backtest->samples), backtest->trainer,
                      .listener = {on_report, on_finding, &replay}},
    };
    replay.simulator.source.model = backtest->model->name;
    const int status = play(&replay, err);
    marked_rows_free(&replay.marked);
    history_free(&replay.conditions);
    tanhd_predictor_free(replay.predictor);
    simulator_free(&replay.simulator);
    live_row_free(replay.row);
    free(replay.outputs);
    free(replay.corrections);
    free(replay.outcomes);
    return status;
}

void backtest_result_free(struct backtest_result *result)
{
    for (size_t i = 0; i < result->history_count; i++)
        round_report_free(&result->history[i]);
    free(result->history);
    free(result->findings.items);
    free(result->figures);
    feature_spec_free(result->spec);
}
