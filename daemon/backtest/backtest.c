#include "backtest/backtest.h"

#include <math.h>
#include <stdlib.h>

#include "backtest/replica.h"
#include "base/times.h"
#include "base/units.h"
#include "learn/score.h"
#include "rows/cells.h"
#include "rows/live.h"

#define MOST_EVENTS 10000 /* In the result's list. All are counted. */

struct replay {
    const struct backtest *backtest;
    const struct row_recipe *rows;
    struct replica replica;
    int64_t start, end; /* The first round's time, and the last row's. */
    int64_t reach;      /* How far back a row reads. 0 if it reads no sample. */

    struct live_row *row;
    struct tanhd_predictor *predictor;
    int64_t predictor_version;
    double *outputs;
    struct advice *advice; /* These three have one for each target. */
    struct outcome *outcomes;
    struct figures *figures;

    int64_t predicted, skipped, anomalies, drifts;
    size_t events_counted;
    struct error why_skipped; /* The last row's. */
};

static int find_reach(struct replay *replay, struct error *err)
{
    size_t count;
    struct row_need *needs = row_recipe_needs(replay->rows, &count, err);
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
    struct evidence *evidence = replay->backtest->evidence;
    if (!evidence)
        return 0;
    if (evidence_start(evidence, replay->rows, replay->start, replay->end, err))
        return -1;
    replay->replica.importance = evidence->importance;
    return 0;
}

static int prepare(struct replay *replay, struct error *err)
{
    const size_t targets = replay->rows->target_count;
    replay->replica.history = json_array();
    replay->replica.events = json_array();
    replay->row = live_row_create(replay->rows, err);
    replay->outputs = calloc(row_recipe_labels(replay->rows), sizeof *replay->outputs);
    replay->advice = calloc(targets, sizeof *replay->advice);
    replay->outcomes = calloc(targets, sizeof *replay->outcomes);
    replay->figures = calloc(targets, sizeof *replay->figures);
    if (!replay->replica.history || !replay->replica.events || !replay->row || !replay->outputs ||
        !replay->advice || !replay->outcomes || !replay->figures)
        return error_no_memory(err);
    return find_reach(replay, err) || find_span(replay, err) || start_evidence(replay, err) ? -1
                                                                                            : 0;
}

static void release(struct replay *replay)
{
    tanhd_predictor_free(replay->predictor);
    replica_free(&replay->replica);
    json_decref(replay->replica.history);
    json_decref(replay->replica.events);
    live_row_free(replay->row);
    free(replay->outputs);
    free(replay->advice);
    free(replay->outcomes);
    free(replay->figures);
}

static void count_events(struct replay *replay)
{
    json_t *events = replay->replica.events;
    for (size_t i = replay->events_counted; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        ++*(monitor_event_is_drift(event) ? &replay->drifts : &replay->anomalies);
        if (replay->backtest->evidence)
            evidence_add_mark(replay->backtest->evidence, event);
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
    const int result = replica_advance(&replay->replica, time, time_add(time, -delay - 1), err);
    count_events(replay);
    return result;
}

static int predict(struct replay *replay, const double *features, int64_t time, struct error *err)
{
    const struct replica *replica = &replay->replica;
    if (replay->predictor_version != replica->version) {
        struct tanhd_error cause;
        tanhd_predictor_free(replay->predictor);
        replay->predictor = tanhd_predictor_create(replica->serving->model, &cause);
        if (!replay->predictor)
            return error_no_memory(err);
        replay->predictor_version = replica->version;
    }
    tanhd_predict(replay->predictor, features, replay->outputs);
    outlook_advise(follower_outlook(replica->follower), replica->serving, time, replay->advice);
    return 0;
}

/* Fills in what really came, and what naive methods would have said. */
static int look_up_target(const struct replay *replay, size_t t, int64_t time,
                          struct outcome *outcome, struct error *err)
{
    const struct replica *replica = &replay->replica;
    const struct row_recipe *rows = replay->rows;
    const int64_t moments[] = {time_add(time, rows->horizon), time};
    struct cell cells[2] = {0};
    if (cells_read(cells, moments, rows->horizon > 0 ? 2 : 1, &rows->targets[t], rows->step,
                   &replica->source, err))
        return -1;
    outcome->actual = cell_label(&cells[0], &rows->targets[t]);
    outcome->usual = replica->serving->card->targets[t].usual;
    outcome->last_label = follower_outlook(replica->follower)->after->targets[t].last_label;
    outcome->persistence = cell_label(&cells[1], &rows->targets[t]);
    if (isnan(outcome->persistence))
        outcome->persistence = outcome->last_label;
    return 0;
}

static int score_row(struct replay *replay, const double *features, int64_t time, struct error *err)
{
    const bool classes = row_recipe_classifies(replay->rows);
    for (size_t t = 0; t < replay->rows->target_count; t++) {
        struct outcome *outcome = &replay->outcomes[t];
        const struct advice *advice = &replay->advice[t];
        outcome->predicted =
            classes ? (double)score_likeliest(replay->outputs, row_recipe_labels(replay->rows))
                    : replay->outputs[t] + advice->correction;
        outcome->low = outcome->predicted - advice->width;
        outcome->high = outcome->predicted + advice->width;
        if (look_up_target(replay, t, time, outcome, err))
            return -1;
        figures_add(&replay->figures[t], outcome, classes);
    }
    replay->predicted++;
    const struct backtest *backtest = replay->backtest;
    if (backtest->evidence) {
        evidence_add_row(backtest->evidence, time, replay->outcomes);
        importance_probe(backtest->evidence->importance, replay->predictor, features,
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
    if (!replay->replica.serving)
        return 0;
    const double *features =
        live_row_build(replay->row, &replay->replica.source, time, NULL, 0, &replay->why_skipped);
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
    const struct replica *replica = &replay->replica;
    const json_t *last = json_array_get(replica->history, json_array_size(replica->history) - 1);
    if (replica->serving)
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
    const struct replica *replica = &replay->replica;
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    json_t *counts = json_pack(
        "{s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:O, s:O}", "from", time_format(replay->start, from),
        "to", time_format(replay->end, to), "rows", (json_int_t)replay->predicted, "skipped",
        (json_int_t)replay->skipped, "rounds", (json_int_t)replica->rounds, "drifts",
        (json_int_t)replay->drifts, "anomalies", (json_int_t)replay->anomalies, "history",
        replica->history, "events", replica->events);
    figures_report(replay->figures, replay->rows, result);
    json_object_update(result, counts);
    json_decref(counts);
    if (replay->backtest->evidence)
        evidence_finish(replay->backtest->evidence, result);
}

/* The labels that are still to come at the end make no prediction, but may raise events. */
static int follow_to_the_end(struct replay *replay, struct error *err)
{
    const int result = replica_follow(&replay->replica, replay->end, replay->end, err);
    count_events(replay);
    return result;
}

int backtest_run(const struct backtest *backtest, json_t *result, struct error *err)
{
    struct replay replay = {
        .backtest = backtest,
        .rows = backtest->model->rows,
        .replica = {backtest->model, sample_set_source(backtest->samples),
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
