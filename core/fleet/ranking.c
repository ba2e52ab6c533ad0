/* The committee is the COMMITTEE_SIZE peers that err least on the newest MOST_ROWS labelled rows,
 * less any that errs FAR_FACTOR times as much as the best: among two, none would outvote it.
 *
 * A machine is *unlike* the rest if its model, given this machine's inputs, answers far from the
 * median of all. Far is FAR_FACTOR times the peers' median distance, or their median error on their
 * own machines if that is larger. This machine is judged by its labels, which have that error too.
 */
#include "fleet/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "model/score.h"

#define COMMITTEE_SIZE 4
#define FAR_FACTOR 3
#define FEWEST_TO_COMPARE 3 /* Peers. Of two that differ, either may be the odd one. */

#define MOST_ROWS 1000
#define MOST_ANSWERS 32768 /* Of one peer, so that a long curve is tried on fewer rows. */
#define MOST_BYTES ((size_t)16 << 20)
#define UNLABELLED_ROWS 64

/* The rows that peers are tried on, and all their answers. */
struct trial {
    const struct ranking_task *task;
    struct dataset rows;
    struct model_stats *spread; /* Of the labels. NULL without any. */
    int64_t unlabelled[UNLABELLED_ROWS];
    const int64_t *times; /* Those of `rows`, or else `unlabelled`. */
    size_t count;
    size_t width, each; /* Numbers in a row, and in one peer's answers. */
    double *answers;    /* [peers + 1][count][width]. The last is for the one at hand. */
};

static double *answers_of(const struct trial *trial, size_t peer)
{
    return trial->answers + peer * trial->each;
}

static bool note_time(void *time, const struct sample *sample)
{
    *(int64_t *)time = sample->time;
    return false;
}

/* Without labels, peers can still be compared with each other, on the newest steps of the inputs.
 */
static int list_unlabelled(struct trial *trial, struct error *err)
{
    const struct ranking_task *task = trial->task;
    int64_t newest = INT64_MIN;
    for (size_t i = 0; newest == INT64_MIN && i < task->spec->need_count; i++)
        if (task->source->scan(task->source->context, task->spec->needs[i].name, INT64_MIN,
                               task->now, note_time, &newest, err))
            return -1;
    trial->times = trial->unlabelled;
    int64_t time = time_step_ended(newest, task->spec->step);
    trial->count = newest == INT64_MIN ? 0 : UNLABELLED_ROWS;
    for (size_t i = trial->count; i-- > 0; time = time_add(time, -task->spec->step))
        trial->unlabelled[i] = time;
    return 0;
}

static int ask(const struct trial *trial, const struct model_bundle *peer, double *answers,
               struct error *err)
{
    if (peer)
        return committee_ask_peer(peer, trial->times, trial->count, trial->task->source, answers,
                                  err);
    for (size_t i = 0; i < trial->each; i++)
        answers[i] = NAN;
    return 0;
}

static int trial_run(struct trial *trial, const struct ranking_task *task, struct error *err)
{
    *trial = (struct trial){task, .width = task->spec->output_count};
    const size_t affordable = MOST_ANSWERS / trial->width + RANKING_FEWEST_ROWS;
    const struct window_size size = {.rows = affordable < MOST_ROWS ? affordable : MOST_ROWS,
                                     .bytes = MOST_BYTES,
                                     .skips_counting = true};
    if (dataset_build(&trial->rows, task->spec, &size, task->source, task->now, err))
        return -1;
    trial->times = trial->rows.times;
    trial->count = trial->rows.count;
    if (trial->count == 0 && list_unlabelled(trial, err))
        return -1;
    if (trial->rows.count > 0 &&
        !(trial->spread = model_stats_create(&trial->rows, task->coverage, NULL, err)))
        return -1;
    trial->each = trial->count * trial->width;
    trial->answers = calloc_or_error((task->count + 1) * trial->each + 1, sizeof(double), err);
    for (size_t i = 0; trial->answers && i < task->count; i++)
        if (ask(trial, task->peers[i], answers_of(trial, i), err))
            return -1;
    return trial->answers ? 0 : -1;
}

static void trial_free(struct trial *trial)
{
    dataset_free(&trial->rows);
    free(trial->spread);
    free(trial->answers);
}

/* The mean absolute error, or the share of wrong classes, of one value against `truth`. NaN if half
 * the rows lack either. */
static double mean_error(const struct trial *trial, size_t value, const double *answers,
                         const double *truth)
{
    const struct output_type *type = output_type(trial->task->spec);
    double sum = 0;
    size_t rows = 0;
    for (size_t at = 0; at < trial->each; at += trial->width) {
        if (isnan(answers[at]) || isnan(truth[at]))
            continue;
        sum += fabs(type->error(type->value(truth + at, trial->width, value),
                                type->value(answers + at, trial->width, value)));
        rows++;
    }
    return 2 * rows > trial->count ? sum / (double)rows : NAN;
}

static bool is_corrected(const struct ranking_task *task)
{
    return task->corrects && !output_type(task->spec)->is_categorical &&
           task->spec->horizon <= task->spec->step;
}

/* NaN for one that answers on half the rows or fewer. */
static double score_value(const struct trial *trial, size_t value, const double *answers)
{
    const struct feature_spec *spec = trial->task->spec;
    struct losses sums = {0};
    double last = 0;
    size_t rows = 0;
    for (size_t at = 0; at < trial->each; at += trial->width) {
        const double *outputs = answers + at, *labels = trial->rows.labels + at;
        if (isnan(*outputs))
            continue;
        const double error = output_type(spec)->is_categorical
                                 ? committee_brier(spec, outputs, outputs, 0, labels)
                                 : labels[value] - outputs[value];
        sums.error += fabs(error);
        sums.change += fabs(error - last);
        last = error;
        rows++;
    }
    return 2 * rows > trial->count ? losses_score(sums, is_corrected(trial->task)) / (double)rows
                                   : NAN;
}

/* What peers are ranked by: the sum of their scores, each by the spread of that value's labels. */
static double overall_loss(const struct trial *trial, const double *answers)
{
    double sum = 0;
    for (size_t v = 0; v < trial->task->spec->value_count; v++) {
        const double spread = trial->spread->targets[v].usual_error;
        sum += score_value(trial, v, answers) / (spread > 0 ? spread : 1);
    }
    return isnan(sum) ? INFINITY : sum;
}

static bool can_rank(const struct trial *trial)
{
    return trial->rows.count >= RANKING_FEWEST_ROWS;
}

/* Returns false if the rows tell nothing, being too few or too early for every peer's lags. All
 * peers are members then. */
static bool choose_members(struct ranking *ranking, const struct trial *trial)
{
    const struct ranking_task *task = trial->task;
    double losses[MOST_PEERS], least = INFINITY;
    for (size_t i = 0; i < task->count; i++) {
        losses[i] = can_rank(trial) ? overall_loss(trial, answers_of(trial, i)) : INFINITY;
        least = fmin(least, losses[i]);
    }
    const bool is_ranked = isfinite(least);
    for (size_t i = 0; i < task->count; i++) {
        size_t better = 0;
        for (size_t k = 0; k < task->count; k++)
            better += losses[k] < losses[i] || (losses[k] == losses[i] && k < i);
        if (is_ranked)
            ranking->peers[i].is_member =
                better < COMMITTEE_SIZE && losses[i] <= FAR_FACTOR * least;
        else
            ranking->peers[i].is_member = task->peers[i] != NULL;
        if (ranking->peers[i].is_member)
            ranking->committee.members[ranking->committee.count++] = task->peers[i];
    }
    return is_ranked;
}

/* Combines the first `count` peers' answers behind all of them, and returns that. */
static const double *combine(const struct trial *trial, size_t count, bool is_ranked)
{
    double *combined = answers_of(trial, trial->task->count);
    for (size_t at = 0; at < trial->each; at += trial->width)
        committee_combine(trial->task->spec, is_ranked, trial->answers + at, count, trial->each,
                          combined + at);
    return combined;
}

/* Of those that are not NaN. It reorders them. */
static double median_of(double *values, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            values[kept++] = values[i];
    return kept > 0 ? score_select(values, kept, (kept - 1) / 2) : NAN;
}

static void compare_machines(struct ranking *ranking, const struct trial *trial)
{
    const struct ranking_task *task = trial->task;
    const double *median = combine(trial, task->count, false);
    double distances[MOST_PEERS], errors[MOST_PEERS];
    size_t compared = 0;
    for (size_t i = 0; i < task->count; i++) {
        struct peer_score *score = &ranking->peers[i];
        score->error =
            trial->spread ? mean_error(trial, 0, answers_of(trial, i), trial->rows.labels) : NAN;
        distances[i] = score->distance = mean_error(trial, 0, answers_of(trial, i), median);
        errors[i] = task->peers[i] ? task->peers[i]->stats->targets[0].typical_error : NAN;
        compared += !isnan(score->distance);
    }
    ranking->own.error = NAN;
    ranking->own.distance = trial->spread ? mean_error(trial, 0, median, trial->rows.labels) : NAN;
    ranking->compared = compared > 0 ? trial->count : 0;
    if (compared < FEWEST_TO_COMPARE || trial->count < RANKING_FEWEST_ROWS)
        return;
    const double distance = median_of(distances, task->count);
    const double error = median_of(errors, task->count);
    for (size_t i = 0; i < task->count; i++)
        ranking->peers[i].is_unlike =
            ranking->peers[i].distance > FAR_FACTOR * fmax(distance, error);
    ranking->own.is_unlike = ranking->own.distance > FAR_FACTOR * hypot(distance, error);
}

/* Each figure is the median of the members'. */
static int make_stand_in(struct ranking *ranking, const struct ranking_task *task,
                         struct error *err)
{
    static const size_t figures[] = {
        offsetof(struct target_stats, error),       offsetof(struct target_stats, typical_error),
        offsetof(struct target_stats, width),       offsetof(struct target_stats, usual),
        offsetof(struct target_stats, usual_error), offsetof(struct target_stats, resolution),
    };
    const struct committee *committee = &ranking->committee;
    const size_t count = task->spec->value_count;
    struct model_bundle *bundle = ranking->stand_in = calloc_or_error(1, sizeof *bundle, err);
    if (!bundle || !(bundle->spec = feature_spec_copy(task->spec, err)))
        return -1;
    bundle->stats =
        calloc_or_error(1, sizeof *bundle->stats + count * sizeof(struct target_stats), err);
    if (!bundle->stats)
        return -1;
    *bundle->stats = (struct model_stats){
        .through = INT64_MIN, .rounds = 1, .coverage = task->coverage, .target_count = count};
    for (size_t v = 0; v < count; v++) {
        for (size_t f = 0; f < ARRAY_LENGTH(figures); f++) {
            double values[MOST_PEERS];
            for (size_t i = 0; i < committee->count; i++)
                memcpy(&values[i],
                       (const char *)&committee->members[i]->stats->targets[v] + figures[f],
                       sizeof(double));
            const double median = median_of(values, committee->count);
            memcpy((char *)&bundle->stats->targets[v] + figures[f], &median, sizeof median);
        }
    }
    return 0;
}

/* No peer has learned any of the rows, so they are all as good as live ones. */
static int follow_labels(struct ranking *ranking, const struct trial *trial, const double *answers,
                         struct error *err)
{
    const struct model_bundle *bundle = ranking->stand_in;
    const struct output_type *type = output_type(bundle->spec);
    const size_t values = bundle->spec->value_count, size = error_tracker_size(bundle);
    struct eval_snapshot snapshot = {.after = malloc(size), .before = malloc(size)};
    double *labels = calloc(3 * values, sizeof *labels);
    struct findings unused = {0};
    int result = snapshot.after && snapshot.before && labels ? 0 : error_no_memory(err);
    if (result == 0) {
        error_tracker_start(snapshot.after, bundle, NULL, NULL, &(struct dataset){0}, NULL,
                            trial->task->corrects);
        memcpy(snapshot.before, snapshot.after, size);
    }
    for (size_t row = 0; result == 0 && row < trial->rows.count; row++) {
        const double *outputs = answers + row * trial->width;
        double *errors = labels + values, *present = errors + values;
        if (isnan(*outputs))
            continue;
        for (size_t v = 0; v < values; v++) {
            labels[v] = score_label(&trial->rows, row, v);
            errors[v] = type->error(labels[v], type->value(outputs, trial->width, v));
            present[v] = NAN;
        }
        const struct error_tracker_row next = {time_add(trial->times[row], bundle->spec->horizon),
                                               labels, errors, .present = present};
        memcpy(snapshot.before, snapshot.after, size);
        unused.count = 0;
        result = error_tracker_add(snapshot.after, bundle, NULL, &next, &unused, err);
    }
    if (result == 0)
        ranking->snapshot = eval_snapshot_copy(&snapshot, bundle, err);
    free(unused.items);
    free(labels);
    free(snapshot.after);
    free(snapshot.before);
    return ranking->snapshot ? 0 : -1;
}

/* It leaves only the members' answers in the trial. */
static int score_committee(struct ranking *ranking, const struct trial *trial, bool is_ranked,
                           struct error *err)
{
    const struct ranking_task *task = trial->task;
    for (size_t i = 0, kept = 0; i < task->count; i++)
        if (ranking->peers[i].is_member)
            memmove(answers_of(trial, kept++), answers_of(trial, i), trial->each * sizeof(double));
    const double *answers = combine(trial, ranking->committee.count, is_ranked);
    ranking->committee.is_corrected = is_corrected(task);
    if (is_ranked) {
        double *errors = calloc_or_error(task->spec->value_count, sizeof *errors, err);
        if (!errors)
            return -1;
        for (size_t v = 0; v < task->spec->value_count; v++)
            errors[v] = mean_error(trial, v, answers, trial->rows.labels);
        ranking->committee.errors = errors;
    }
    return make_stand_in(ranking, task, err) ? -1 : follow_labels(ranking, trial, answers, err);
}

int ranking_make(struct ranking *ranking, const struct ranking_task *task, struct error *err)
{
    *ranking = (struct ranking){0};
    struct trial trial;
    int result = trial_run(&trial, task, err);
    if (result == 0) {
        ranking->rows = trial.rows.count;
        if (ranking->rows > 0) {
            ranking->first = time_add(trial.times[0], task->spec->horizon);
            ranking->last = time_add(trial.times[trial.count - 1], task->spec->horizon);
        }
        compare_machines(ranking, &trial);
        const bool is_ranked = choose_members(ranking, &trial);
        if (ranking->committee.count > 0)
            result = score_committee(ranking, &trial, is_ranked, err);
    }
    trial_free(&trial);
    return result;
}

void ranking_free(struct ranking *ranking)
{
    free((double *)ranking->committee.errors);
    model_bundle_free(ranking->stand_in);
    free(ranking->snapshot);
    *ranking = (struct ranking){0};
}

int ranking_find_place(const struct ranking_task *task, const struct model_bundle *candidate,
                       size_t *place, struct error *err)
{
    *place = MOST_PEERS;
    struct trial trial;
    int result = trial_run(&trial, task, err);
    if (result == 0)
        result = ask(&trial, candidate, answers_of(&trial, task->count), err);
    if (result == 0 && can_rank(&trial)) {
        double worst = overall_loss(&trial, answers_of(&trial, task->count));
        for (size_t i = 0; i < task->count; i++) {
            const double loss = overall_loss(&trial, answers_of(&trial, i));
            if (loss > worst) {
                worst = loss;
                *place = i;
            }
        }
    }
    trial_free(&trial);
    return result;
}
