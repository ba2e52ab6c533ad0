#include "backtest/monitor_backtest.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/units.h"
#include "features/buckets.h"
#include "features/marked_rows.h"

struct replay {
    const struct monitor_backtest *backtest;
    struct monitor_result *result;
    struct sample_source source;

    struct model_bundle *serving;
    struct monitor_scorer *scorer;
    int64_t version, seen_rows; /* Of the last round. */
    struct alarm_tracker tracker;
    bool is_in_fault;
};

double detection_f1(const struct detection *detection)
{
    return 2.0 * (double)detection->caught /
           (double)(detection->caught + detection->false_alarms + detection->faulty);
}

static int serve(struct replay *replay, struct tanhd_model *model, struct error *err)
{
    monitor_scorer_free(replay->scorer);
    model_bundle_free(replay->serving);
    replay->serving = model_bundle_open(model, err);
    replay->scorer = replay->serving
                         ? monitor_scorer_create(replay->serving,
                                                 replay->backtest->model->monitor.sensitivity, err)
                         : NULL;
    replay->version++;
    return replay->scorer ? 0 : -1;
}

static int add_to_history(struct monitor_result *result, const struct round_report *report,
                          struct error *err)
{
    struct round_report *history = array_grow(result->history, &result->history_capacity,
                                              result->history_count + 1, sizeof *history);
    if (!history)
        return error_no_memory(err);
    result->history = history;
    return round_report_copy(&history[result->history_count++], report, err);
}

/* Learns from the rows up to `until`, if there are enough. */
static int run_round(struct replay *replay, const struct sample_source *source, int64_t until,
                     int64_t now, struct error *err)
{
    const struct model_settings *settings = replay->backtest->model;
    struct monitor_result *result = replay->result;
    struct span *alarms = calloc(result->alarm_count + 1, sizeof *alarms);
    if (!alarms)
        return error_no_memory(err);
    for (size_t i = 0; i < result->alarm_count; i++)
        alarms[i] = (struct span){result->alarms[i].run_up, result->alarms[i].to};
    const struct monitor_task task = {
        .config = &settings->monitor,
        .seed = settings->train.seed,
        .spec = replay->backtest->spec,
        .window = &settings->window,
        .source = source,
        .until = until,
        .since = INT64_MIN,
        .alarms = alarms,
        .alarm_count = result->alarm_count,
        .least_rows = settings->min_rows,
        .incumbent = replay->serving,
        .trainer = replay->backtest->trainer,
    };
    struct round_report report = ROUND_REPORT_EMPTY;
    round_report_set_cause(
        &report, now, schedule_cause_name(replay->serving ? SCHEDULE_REGULAR : SCHEDULE_FIRST));
    struct tanhd_model *model;
    int status = monitor_round_run(&task, &model, &report, err);
    if (model)
        status = serve(replay, model, err);
    replay->seen_rows = report.rows;
    report.version = replay->version;
    if (status == 0 && report.rows >= settings->min_rows)
        status = add_to_history(result, &report, err);
    round_report_free(&report);
    free(alarms);
    return status;
}

static int follow_alarm(struct replay *replay, const struct row_score *score, struct error *err)
{
    struct monitor_result *result = replay->result;
    const enum alarm_change change = alarm_tracker_add(
        &replay->tracker, &replay->backtest->model->monitor, replay->backtest->spec->step, score);
    if (change == ALARM_RAISED) {
        struct alarm *alarms = array_grow(result->alarms, &result->alarm_capacity,
                                          result->alarm_count + 1, sizeof *alarms);
        if (!alarms)
            return error_no_memory(err);
        result->alarms = alarms;
        result->alarm_count++;
    }
    if (change != ALARM_UNCHANGED)
        result->alarms[result->alarm_count - 1] = replay->tracker.alarm;
    struct monitor_data *data = replay->backtest->data;
    return data ? monitor_data_add_row(data, score, change, &replay->tracker.alarm, err) : 0;
}

/* A row without a sample of the truth is not counted, and does not end a fault. */
static int compare_with_truth(struct replay *replay, int64_t time, struct error *err)
{
    struct monitor_result *result = replay->result;
    const struct channel_spec truth = {
        .name = (char *)replay->backtest->truth, .min = -INFINITY, .max = INFINITY, .scale = 1};
    struct bucket bucket;
    if (buckets_read(&bucket, &time, 1, &truth, replay->backtest->spec->step, &replay->source, err))
        return -1;
    if (bucket.count == 0)
        return 0;
    const bool is_faulty = bucket.min != 0 || bucket.max != 0, is_raised = replay->tracker.is_open;
    result->detection.faulty += is_faulty;
    result->detection.healthy += !is_faulty;
    result->detection.caught += is_faulty && is_raised;
    result->detection.false_alarms += !is_faulty && is_raised;
    if (is_faulty && !replay->is_in_fault) {
        struct fault *faults = array_grow(result->faults, &result->fault_capacity,
                                          result->fault_count + 1, sizeof *faults);
        if (!faults)
            return error_no_memory(err);
        result->faults = faults;
        faults[result->fault_count++] = (struct fault){time, .caught_at = INT64_MAX};
    }
    replay->is_in_fault = is_faulty;
    if (!is_faulty)
        return 0;
    struct fault *fault = &result->faults[result->fault_count - 1];
    fault->to = time;
    if (is_raised && fault->caught_at == INT64_MAX)
        fault->caught_at = time;
    return 0;
}

static int take_row(void *context, const struct row_score *score, struct error *err)
{
    struct replay *replay = context;
    const struct monitor_backtest *backtest = replay->backtest;
    struct monitor_result *result = replay->result;
    if (follow_alarm(replay, score, err) ||
        (backtest->truth && compare_with_truth(replay, score->time, err)))
        return -1;
    const enum monitor_state state = alarm_tracker_state(&replay->tracker, score);
    result->rows++;
    result->states[state]++;
    const double done = ((double)score->time - (double)result->from) /
                        ((double)result->to - (double)result->from + 1);
    return backtest->on_row(backtest->context, score, state, done, err);
}

/* The end of the last step before this time. */
static int64_t step_before(int64_t time, int64_t step)
{
    return time_add(time_step_end(time, step), -step);
}

/* Whether a round now could learn a row that the serving version has not. */
static bool has_news(const struct replay *replay)
{
    return replay->tracker.through > replay->serving->stats->through &&
           replay->serving->stats->through < replay->backtest->model->monitor.baseline.to &&
           !replay->tracker.is_open;
}

/* The first round waits for as many steps as it lacked rows. */
static int64_t next_round(const struct replay *replay, int64_t now)
{
    const struct monitor_backtest *backtest = replay->backtest;
    const int64_t step = backtest->spec->step;
    int64_t wait = backtest->baseline ? INT64_MAX : backtest->model->retrain_every;
    if (!replay->serving) {
        const int64_t lacking = backtest->model->min_rows - replay->seen_rows;
        wait = lacking < 1 ? wait : time_of_steps(lacking, step);
    }
    const int64_t next = time_add(now, wait > step ? wait : step);
    const int64_t sample = sample_set_next(backtest->samples, step_before(now, step));
    return next > sample ? next : time_add(sample, 1);
}

static int play(struct replay *replay, struct error *err)
{
    const struct monitor_backtest *backtest = replay->backtest;
    const struct monitor_result *result = replay->result;
    const int64_t step = backtest->spec->step;
    if (backtest->baseline) {
        const struct sample_source source = sample_set_source(backtest->baseline);
        const int64_t last = time_step_end(sample_set_last(backtest->baseline), step);
        if (run_round(replay, &source, last, result->from, err))
            return -1;
    }
    for (int64_t now = result->from, next; now <= result->to && now < INT64_MAX; now = next) {
        const int64_t scored = step_before(now, step);
        if (!backtest->baseline && (!replay->serving || has_news(replay)) &&
            run_round(replay, &replay->source, scored, now, err))
            return -1;
        next = next_round(replay, now);
        const int64_t until = next > result->to ? result->to : step_before(next, step);
        if (replay->scorer && monitor_scorer_run(replay->scorer, &replay->source, scored, until,
                                                 take_row, replay, err))
            return -1;
    }
    return 0;
}

/* Adds all that has not come row by row. */
static int finish_data(const struct replay *replay, struct monitor_data *data, struct error *err)
{
    const struct monitor_result *result = replay->result;
    const struct sample_source *source = &replay->source;
    for (size_t i = 0; i < result->alarm_count; i++)
        plot_lanes_add_period(&data->plot->lanes, PLOT_ALARM,
                              (struct plot_span){result->alarms[i].from, result->alarms[i].to});
    for (size_t i = 0; i < result->fault_count; i++)
        plot_lanes_add_period(&data->plot->lanes, PLOT_TRUE_FAULT,
                              (struct plot_span){result->faults[i].from, result->faults[i].to});
    for (size_t i = 0; i < result->history_count; i++) {
        const struct round_report *round = &result->history[i];
        plot_lanes_add_verdict(&data->plot->lanes, round->verdict.outcome, round->time,
                               round->version);
    }
    struct mark_list marks = {0};
    const int status = source->list_marks(source->context, INT64_MIN, INT64_MAX, &marks, err);
    for (size_t i = 0; i < marks.count; i++)
        if (mark_concerns(&marks.items[i], source->model, replay->backtest->spec))
            plot_lanes_add_mark(&data->plot->lanes, &marks.items[i]);
    mark_list_free(&marks);
    monitor_data_finish(data);
    return status;
}

static int explain_silence(const struct replay *replay, struct error *err)
{
    const struct monitor_result *result = replay->result;
    if (replay->serving)
        return error_set(err, ERROR_MISSING_INPUT,
                         "no row after the first round could be scored; shorten the warm-up");
    if (result->history_count > 0)
        return error_set(err, ERROR_TRAINING, "no round gave a model: %.1500s",
                         result->history[result->history_count - 1].verdict.reason);
    return error_set(err, ERROR_TRAINING,
                     "there were only %" PRId64 " rows to learn from, and min_rows is %u; check "
                     "step, when and baseline",
                     replay->seen_rows, replay->backtest->model->min_rows);
}

int monitor_backtest_run(const struct monitor_backtest *backtest, struct monitor_result *result,
                         struct error *err)
{
    const int64_t first = sample_set_next(backtest->samples, INT64_MIN);
    const int64_t last = sample_set_last(backtest->samples);
    *result = (struct monitor_result){time_add(first, backtest->warm_up),
                                      .to = time_step_end(last, backtest->spec->step)};
    char span[UNITS_TEXT_SIZE];
    if (result->from > result->to)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the samples span only %s, so none is left after the warm-up; shorten it",
                         duration_format_rounded(last > first ? time_add(last, -first) : 0, span));
    struct replay replay = {backtest, result, sample_set_source(backtest->samples),
                            .tracker = ALARM_TRACKER_EMPTY};
    replay.source.model = backtest->model->name;
    if (backtest->data &&
        monitor_data_start(backtest->data, backtest->spec, &backtest->model->monitor,
                           (struct plot_span){result->from, result->to}, err))
        return -1;
    int status = play(&replay, err);
    if (status == 0 && result->rows == 0)
        status = explain_silence(&replay, err);
    if (status == 0 && backtest->data)
        status = finish_data(&replay, backtest->data, err);
    monitor_scorer_free(replay.scorer);
    model_bundle_free(replay.serving);
    return status;
}

void monitor_result_free(struct monitor_result *result)
{
    for (size_t i = 0; i < result->history_count; i++)
        round_report_free(&result->history[i]);
    free(result->history);
    free(result->alarms);
    free(result->faults);
}
