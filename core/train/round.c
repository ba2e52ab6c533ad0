#include "train/round.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "model/score.h"
#include "train/training_set.h"

/* The rows to hold back: this part of the window, or of a small one up to a quarter. */
#define HELD_PART 0.15
#define HELD_OF_SMALL 32
#define SHADOW_STEPS 0.35 /* The part of the steps that the shadow takes. */

/* A window that has grown this much makes the last round's findings worthless. */
#define OUTGROWN_FACTOR 3

/* A run has diverged, whatever its kind says, if it is no better than a constant or far worse than
 * the incumbent, at a learning rate so high that this cannot be for lack of steps. */
#define THRASHING_RATE 0.5

struct round {
    const struct round_task *task;
    struct training_set set;
    struct model_stats *stats;
    struct verdict verdict;

    const struct model_bundle *rival;    /* The incumbent, if the verdict may rest on it. */
    const struct model_bundle *ancestor; /* The incumbent, if this round continues its work. */
    size_t later_rows;                   /* Newer than all that the ancestor learned. */
    size_t held_rows, shadow_rows;       /* The newest and the oldest. Both 0 without a shadow. */
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool is_refused(const struct round *round)
{
    return round->verdict.outcome == VERDICT_REFUSED;
}

static struct dataset newest(const struct round *round, size_t count)
{
    const struct dataset *rows = &round->set.rows;
    count = smaller(smaller(count, rows->count), round->set.kind->most_scored);
    return dataset_slice(rows, rows->count - count, count);
}

static size_t rows_until(const struct dataset *dataset, int64_t time)
{
    size_t count = dataset->count;
    while (count > 0 && dataset->times[count - 1] > time)
        count--;
    return count;
}

/* A first round is done afresh while there is nothing newer, so asking again changes nothing. */
static void find_relatives(struct round *round)
{
    const struct round_task *task = round->task;
    const struct model_bundle *incumbent = task->incumbent;
    if (!incumbent || !feature_spec_equal(incumbent->spec, task->spec))
        return;
    const struct model_stats *stats = incumbent->stats;
    const size_t later = task->dataset->count - rows_until(task->dataset, stats->through);
    if (!task->forced)
        round->rival = incumbent;
    if (training_set_matches(&round->set, incumbent->model) &&
        stats->coverage == task->config->coverage &&
        OUTGROWN_FACTOR * (size_t)stats->rows >= task->dataset->count &&
        (later > 0 || stats->rounds > 1)) {
        round->ancestor = incumbent;
        round->later_rows = later;
    }
}

static size_t rows_to_hold(const struct round *round)
{
    const struct dataset *dataset = round->task->dataset;
    const double count = (double)dataset->count;
    const size_t usual = (size_t)fmin(fmax(HELD_PART * count, fmin(ceil(count / 4), HELD_OF_SMALL)),
                                      (double)round->set.kind->most_scored);
    if (round->set.kind->is_tuned && !round->ancestor)
        return usual;
    /* Half of what is new stays with the shadow, or it would know no more than the incumbent. */
    const struct model_bundle *incumbent = round->ancestor ? round->ancestor : round->rival;
    const size_t unseen = incumbent ? gate_unseen_rows(incumbent, dataset) : 0;
    return smaller(usual,
                   unseen / 2 > GATE_FEWEST_ROWS ? unseen / 2 : smaller(unseen, GATE_FEWEST_ROWS));
}

/* The shadow's last label is known by the time of the first row that it is scored on. */
static void split_rows(struct round *round)
{
    const struct dataset *dataset = round->task->dataset;
    const size_t held = rows_to_hold(round);
    if (held < GATE_FEWEST_ROWS)
        return;
    const int64_t first_held = dataset->times[dataset->count - held];
    const size_t shadow =
        smaller(rows_until(dataset, time_add(first_held, -round->task->spec->horizon)),
                dataset->count - held);
    if (shadow < GATE_FEWEST_ROWS)
        return;
    round->held_rows = held;
    round->shadow_rows = shadow;
}

static bool thrashes(const struct round *round, double error)
{
    const struct target_stats *own = &round->stats->targets[0];
    const double reachable = round->rival ? round->rival->stats->targets[0].error : INFINITY;
    return round->set.config.learning_rate >= THRASHING_RATE &&
           error > fmin(0.9 * own->usual_error, 2 * reachable) + model_stats_slight_error(own);
}

static int train(struct round *round, size_t rows, double part, struct error *err)
{
    struct training_set *set = &round->set;
    struct soundness soundness;
    if (training_set_train(set, rows, part, err) || set->kind->check(set, &soundness, err))
        return -1;
    if (soundness.fault)
        verdict_set(&round->verdict, VERDICT_REFUSED, soundness.fault);
    else if (thrashes(round, soundness.error))
        verdict_set(&round->verdict, VERDICT_REFUSED, set->kind->diverged);
    return 0;
}

static int judge_shadow(struct round *round, struct error *err)
{
    const struct dataset held = newest(round, round->held_rows);
    if (training_set_score(&round->set, &round->stats->blend, &held, err))
        return -1;
    struct tanhd_model *shadow =
        training_set_model(&round->set, &round->stats->blend, NULL, 0, err);
    int result = shadow ? model_stats_score(round->stats, shadow, &held, err) : -1;
    if (result == 0 && round->rival) {
        const struct dataset unseen = newest(round, gate_unseen_rows(round->rival, &held));
        result = gate_judge(&round->verdict, shadow, round->rival, &unseen, err);
    }
    tanhd_model_free(shadow);
    return result;
}

/* The ancestor's members had not seen the later rows, so those tell which presets suit the data. */
static int score_ancestor(struct round *round, struct error *err)
{
    const struct dataset later = newest(round, round->later_rows);
    const struct tanhd_model *model = round->ancestor->model;
    model_stats_age(round->stats, later.count + round->held_rows);
    if (round->set.kind->scores_presets && blend_score(&round->stats->blend, model, &later, err))
        return -1;
    return round->held_rows ? 0 : model_stats_score(round->stats, model, &later, err);
}

static const char *reason_if_unjudged(const struct round *round)
{
    if (!round->task->incumbent)
        return "sound, and the first version";
    if (round->task->forced)
        return "sound, and forced";
    return round->rival ? GATE_UNJUDGED : "sound, and the serving version reads other rows";
}

static int begin(struct round *round, struct error *err)
{
    const struct round_task *task = round->task;
    struct training_set *set = &round->set;
    if (training_set_prepare(set, task->config, task->spec, task->dataset, task->trainer, err))
        return -1;
    find_relatives(round);
    split_rows(round);
    verdict_set(&round->verdict, VERDICT_PROMOTED, reason_if_unjudged(round));

    const struct model_bundle *ancestor = round->ancestor;
    round->stats = model_stats_create(&set->rows, task->config->coverage,
                                      ancestor ? ancestor->stats : NULL, err);
    if (!round->stats || (ancestor && score_ancestor(round, err)))
        return -1;
    return set->kind->start(set, round->shadow_rows ? round->shadow_rows : set->rows.count,
                            ancestor ? ancestor->model : NULL, err);
}

/* A plain run is exactly `steps` on all rows, so its shadow is a run of its own. */
static int learn(struct round *round, struct error *err)
{
    const bool in_two_parts = round->shadow_rows > 0 && round->set.kind->is_tuned;
    if (round->shadow_rows > 0) {
        if (train(round, round->shadow_rows, in_two_parts ? SHADOW_STEPS : 1, err) ||
            (!is_refused(round) && judge_shadow(round, err)))
            return -1;
        if (is_refused(round))
            return 0;
        if (!in_two_parts)
            training_set_initialise(&round->set, NULL);
    }
    return train(round, round->set.rows.count, in_two_parts ? 1 - SHADOW_STEPS : 1, err);
}

/* With no row held back, the errors on the model's own rows stand in until real ones come. */
static int score_own_rows(struct round *round, struct error *err)
{
    const struct dataset rows = newest(round, SIZE_MAX);
    struct tanhd_model *model = training_set_model(&round->set, &round->stats->blend, NULL, 0, err);
    const int result = model ? model_stats_score(round->stats, model, &rows, err) : -1;
    round->stats->error_rows = 1;
    tanhd_model_free(model);
    return result;
}

static struct tanhd_model *make_model(struct round *round, struct error *err)
{
    if (round->stats->error_rows == 0 && score_own_rows(round, err))
        return NULL;
    char *spec = feature_spec_to_json(round->task->spec, err);
    char *stats = spec ? model_stats_to_json(round->stats, err) : NULL;
    const struct tanhd_note notes[] = {{MODEL_FEATURES_NOTE, spec}, {MODEL_STATS_NOTE, stats}};
    struct tanhd_model *model =
        stats ? training_set_model(&round->set, &round->stats->blend, notes, 2, err) : NULL;
    free(spec);
    free(stats);
    return model;
}

static int describe_model(const struct round *round, const struct tanhd_model *model,
                          struct round_report *report, struct error *err)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    const struct model_kind *kind = round->set.kind;
    for (size_t m = 0;
         kind->is_tuned && kind->scores_presets && m < parts->members + parts->has_linear; m++) {
        const enum preset_id preset = member_preset(m, parts->members);
        report->shares[preset] += parts->shares[m];
        report->presets |= 1U << preset;
    }
    const struct dataset *dataset = round->task->dataset;
    const size_t count = smaller(dataset->count, kind->most_fitted);
    const struct dataset rows = dataset_slice(dataset, dataset->count - count, count);
    if (score_fit(model, &rows, &report->fit, err))
        return -1;
    report->fit_type = output_type(round->task->spec);
    return fitted_parameters_of(&report->parameters, model, err);
}

int round_run(const struct round_task *task, struct tanhd_model **model,
              struct round_report *report, struct error *err)
{
    struct round round = {.task = task};
    int result = -1;
    *model = NULL;
    if (begin(&round, err) || learn(&round, err))
        goto done;
    report->verdict = round.verdict;
    report->steps = round.set.config.steps;
    report->outliers = (int64_t)(round.set.inputs.outliers + round.set.outputs.outliers);
    if (!is_refused(&round)) {
        *model = make_model(&round, err);
        if (!*model || describe_model(&round, *model, report, err))
            goto done;
    }
    result = 0;
done:
    if (result) {
        tanhd_model_free(*model);
        *model = NULL;
    }
    training_set_free(&round.set);
    free(round.stats);
    return result;
}
