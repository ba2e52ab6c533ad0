#include "backtest/backtest.h"

#include <math.h>
#include <stdlib.h>

#include "backtest/simulator.h"
#include "base/times.h"
#include "base/units.h"
#include "features/buckets.h"
#include "features/live_row.h"
#include "model/score.h"

#define MOST_EVENTS 10000 /* In the result's list. All are counted. */

struct replay {
    const struct backtest *backtest;
    const struct feature_spec *rows;
    struct simulator simulator;
    int64_t start, end; /* The first round's time, and the last row's. */
    int64_t reach;      /* How far back a row reads. 0 if it reads no sample. */

    struct live_row *row;
    struct tanhd_predictor *predictor;
    int64_t predictor_version;
    double *outputs;
    struct correction *correction; /* These three have one for each target. */
    struct outcome *outcomes;
    struct figures *figures;

    int64_t predicted, skipped, anomalies, drifts;
    size_t events_counted;
    struct error why_skipped; /* The last row's. */
};

static int find_reach(struct replay *replay, struct error *err)
{
    size_t count;
    struct channel_need *needs = feature_spec_needs(replay->rows, &count, err);
    if (!needs)
        return -1;
    for (size_t i = 0; i < count; i++)
        replay->reach = needs[i].reach > replay->reach ? needs[i].reach : replay->reach;
    free(needs);
    return 0;
}

static int find_span(struct replay *replay, struct error *err)
{
    const struct backtest *backtest = replay->backtest;
    const int64_t first = sample_set_next(backtest->samples, INT64_MIN);
    const int64_t last = sample_set_last(backtest->samples);
    replay->start = time_add(first, backtest->warm_up);
    replay->end = time_step_end(last, replay->rows->step);
    if (replay->start <= replay->end)
        return 0;
    char span[UNITS_TEXT_SIZE];
    return error_set(err, ERROR_BAD_REQUEST,
                     "the samples span only %s, so none is left after the warm-up; shorten it",
                     duration_format_rounded(last > first ? time_add(last, -first) : 0, span));
}

static int start_evidence(struct replay *replay, struct error *err)
{
    struct report_data *data = replay->backtest->report_data;
    if (!data)
        return 0;
    if (report_data_start(data, replay->rows, replay->start, replay->end, err))
        return -1;
    replay->simulator.importance = data->importance;
    return 0;
}

static int prepare(struct replay *replay, struct error *err)
{
    const size_t targets = replay->rows->target_count;
    replay->simulator.history = json_array();
    replay->simulator.events = json_array();
    replay->row = live_row_create(replay->rows, err);
    replay->outputs = calloc(feature_spec_labels(replay->rows), sizeof *replay->outputs);
    replay->correction = calloc(targets, sizeof *replay->correction);
    replay->outcomes = calloc(targets, sizeof *replay->outcomes);
    replay->figures = calloc(targets, sizeof *replay->figures);
    if (!replay->simulator.history || !replay->simulator.events || !replay->row ||
        !replay->outputs || !replay->correction || !replay->outcomes || !replay->figures)
        return error_no_memory(err);
    return find_reach(replay, err) || find_span(replay, err) || start_evidence(replay, err) ? -1
                                                                                            : 0;
}

static void release(struct replay *replay)
{
    tanhd_predictor_free(replay->predictor);
    simulator_free(&replay->simulator);
    json_decref(replay->simulator.history);
    json_decref(replay->simulator.events);
    live_row_free(replay->row);
    free(replay->outputs);
    free(replay->correction);
    free(replay->outcomes);
    free(replay->figures);
}

static void count_events(struct replay *replay)
{
    json_t *events = replay->simulator.events;
    for (size_t i = replay->events_counted; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        ++*(error_tracker_event_is_drift(event) ? &replay->drifts : &replay->anomalies);
        if (replay->backtest->report_data)
            report_data_add_mark(replay->backtest->report_data, event);
    }
    while (json_array_size(events) > MOST_EVENTS)
        json_array_remove(events, json_array_size(events) - 1);
    replay->events_counted = json_array_size(events);
}

/* A label that is due at some time comes just after the prediction of that time. */
static int advance(struct replay *replay, int64_t time, struct error *err)
{
    int64_t delay = replay->backtest->label_delay;
    if (delay == BACKTEST_AT_NEXT_ROUND) {
        time -= time_phase(time_add(time, -replay->start), replay->backtest->model->retrain_every);
        delay = 0;
    }
    const int result = simulator_advance(&replay->simulator, time, time_add(time, -delay - 1), err);
    count_events(replay);
    return result;
}

static int predict(struct replay *replay, const double *features, int64_t time, struct error *err)
{
    const struct simulator *simulator = &replay->simulator;
    if (replay->predictor_version != simulator->version) {
        struct tanhd_error cause;
        tanhd_predictor_free(replay->predictor);
        replay->predictor = tanhd_predictor_create(simulator->serving->model, &cause);
        if (!replay->predictor)
            return error_no_memory(err);
        replay->predictor_version = simulator->version;
    }
    tanhd_predict(replay->predictor, features, replay->outputs);
    eval_snapshot_correction(evaluator_snapshot(simulator->evaluator), simulator->serving, time,
                             replay->correction);
    return 0;
}

/* Fills in what really came, and what naive methods would have said. */
static int look_up_target(const struct replay *replay, size_t t, int64_t time,
                          struct outcome *outcome, struct error *err)
{
    const struct simulator *simulator = &replay->simulator;
    const struct feature_spec *rows = replay->rows;
    const int64_t timestamps[] = {time_add(time, rows->horizon), time};
    struct bucket buckets[2] = {0};
    if (buckets_read(buckets, timestamps, rows->horizon > 0 ? 2 : 1, &rows->targets[t], rows->step,
                     &simulator->source, err))
        return -1;
    outcome->actual = bucket_label(&buckets[0], &rows->targets[t]);
    outcome->usual = simulator->serving->stats->targets[t].usual;
    outcome->last_label = evaluator_snapshot(simulator->evaluator)->after->targets[t].last_label;
    outcome->persistence = bucket_label(&buckets[1], &rows->targets[t]);
    if (isnan(outcome->persistence))
        outcome->persistence = outcome->last_label;
    return 0;
}

static int score_row(struct replay *replay, const double *features, int64_t time, struct error *err)
{
    const bool classes = feature_spec_classifies(replay->rows);
    for (size_t t = 0; t < replay->rows->target_count; t++) {
        struct outcome *outcome = &replay->outcomes[t];
        const struct correction *correction = &replay->correction[t];
        outcome->predicted =
            classes ? (double)score_likeliest(replay->outputs, feature_spec_labels(replay->rows))
                    : replay->outputs[t] + correction->correction;
        outcome->low = outcome->predicted - correction->width;
        outcome->high = outcome->predicted + correction->width;
        if (look_up_target(replay, t, time, outcome, err))
            return -1;
        figures_add(&replay->figures[t], outcome, classes);
    }
    replay->predicted++;
    const struct backtest *backtest = replay->backtest;
    if (backtest->report_data) {
        report_data_add_row(backtest->report_data, time, replay->outcomes);
        importance_probe(backtest->report_data->importance, replay->predictor, features,
                         replay->outputs, replay->outcomes);
    }
    const double done =
        ((double)time - (double)replay->start) / ((double)replay->end - (double)replay->start + 1);
    return backtest->on_row(backtest->context, time, replay->outcomes, done, err);
}

static int play_row(struct replay *replay, int64_t time, struct error *err)
{
    if (advance(replay, time, err))
        return -1;
    if (!replay->simulator.serving)
        return 0;
    const double *features =
        live_row_build(replay->row, &replay->simulator.source, time, NULL, 0, &replay->why_skipped);
    if (features)
        return predict(replay, features, time, err) || score_row(replay, features, time, err) ? -1
                                                                                              : 0;
    replay->skipped++;
    return 0;
}

/* Leaps over time in which no sample is within any row's reach. */
static int64_t next_row(const struct replay *replay, int64_t time)
{
    const int64_t next = time_add(time, replay->rows->step);
    const int64_t sample =
        sample_set_next(replay->backtest->samples, time_add(time, -replay->reach));
    return replay->reach > 0 && sample > next ? time_step_end(sample, replay->rows->step) : next;
}

static int explain_silence(const struct replay *replay, struct error *err)
{
    const struct simulator *simulator = &replay->simulator;
    const json_t *last =
        json_array_get(simulator->history, json_array_size(simulator->history) - 1);
    if (simulator->serving)
        return error_set(err, ERROR_MISSING_INPUT,
                         "no row after the warm-up could be predicted: %.1500s",
                         replay->why_skipped.message);
    if (last)
        return error_set(err, ERROR_TRAINING, "no round gave a model: %s",
                         json_string_value(json_object_get(last, "reason")));
    return error_set(err, ERROR_TRAINING,
                     "no round had the %u labelled rows of min_rows; \"tanhctl rows\" shows what "
                     "there is, and %s",
                     replay->backtest->model->min_rows,
                     replay->backtest->label_delay == BACKTEST_AT_NEXT_ROUND
                         ? "labels come only every retrain_every"
                         : "labels come only after --label-delay");
}

static void report(const struct replay *replay, json_t *result)
{
    const struct simulator *simulator = &replay->simulator;
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    json_t *counts = json_pack(
        "{s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:O, s:O}", "from", time_format(replay->start, from),
        "to", time_format(replay->end, to), "rows", (json_int_t)replay->predicted, "skipped",
        (json_int_t)replay->skipped, "rounds", (json_int_t)simulator->rounds, "drifts",
        (json_int_t)replay->drifts, "anomalies", (json_int_t)replay->anomalies, "history",
        simulator->history, "events", simulator->events);
    figures_report(replay->figures, replay->rows, result);
    json_object_update(result, counts);
    json_decref(counts);
    if (replay->backtest->report_data)
        report_data_finish(replay->backtest->report_data, result);
}

/* The labels that are still to come at the end make no prediction, but may raise events. */
static int follow_to_the_end(struct replay *replay, struct error *err)
{
    const int result = simulator_evaluate(&replay->simulator, replay->end, replay->end, err);
    count_events(replay);
    return result;
}

int backtest_run(const struct backtest *backtest, json_t *result, struct error *err)
{
    struct replay replay = {
        .backtest = backtest,
        .rows = backtest->model->rows,
        .simulator = {backtest->model, sample_set_source(backtest->samples),
                      .trainer = backtest->trainer},
    };
    int status = prepare(&replay, err) ? -1 : advance(&replay, replay.start, err);
    for (int64_t time = time_step_end(replay.start, replay.rows->step);
         status == 0 && time <= replay.end && time < INT64_MAX; time = next_row(&replay, time))
        status = play_row(&replay, time, err);
    if (status == 0)
        status =
            replay.predicted > 0 ? follow_to_the_end(&replay, err) : explain_silence(&replay, err);
    if (status == 0)
        report(&replay, result);
    release(&replay);
    return status;
}
