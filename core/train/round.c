#include "train/round.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/times.h"
#include "model/score.h"
#include "train/feature_change.h"
#include "train/lineage.h"
#include "train/screening.h"
#include "train/training_set.h"

/* The rows to hold back: this part of the window, or of a small one up to a quarter. */
#define HELD_PART 0.15
#define HELD_OF_SMALL 32
#define SHADOW_STEPS 0.35 /* The part of the steps that the shadow takes. */

#define ROWS_BEFORE_REST 500 /* That a classifier's shares rest on during a standstill. */

/* A run has diverged, whatever its kind says, if it is no better than a constant or far worse than
 * the incumbent, at a learning rate so high that this cannot be for lack of steps. */
#define THRASHING_RATE 0.5

struct round {
    const struct round_task *task;
    struct screening screening;
    struct feature_change change;
    struct lineage lineage;
    struct training_set set;
    struct model_stats *stats;
    struct verdict verdict;
    size_t held_rows, shadow_rows; /* The newest and the oldest. Both 0 without a shadow. */
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool is_refused(const struct round *round)
{
    return round->verdict.outcome == VERDICT_REFUSED;
}

/* These three are as the task and the screening have them, unless the features have changed. */
static const struct feature_spec *spec_of(const struct round *round)
{
    return round->change.spec ? round->change.spec : round->task->spec;
}

static const struct dataset *window_of(const struct round *round)
{
    return round->change.spec ? &round->change.window : round->task->dataset;
}

static const struct dataset *rows_of(const struct round *round)
{
    return round->change.spec ? &round->change.rows : &round->screening.rows;
}

static struct dataset newest(const struct round *round, size_t count)
{
    const struct dataset *rows = &round->set.rows;
    count = smaller(smaller(count, rows->count), round->set.kind->most_scored);
    return dataset_slice(rows, rows->count - count, count);
}

/* The same rows with the incumbent's features. */
static struct dataset newest_as_before(const struct round *round, size_t count)
{
    struct dataset rows = newest(round, count);
    const struct dataset *former = &round->change.former_rows;
    if (round->change.spec) {
        rows.inputs = former->inputs;
        rows.features = former->features + (former->count - rows.count) * former->inputs;
    }
    return rows;
}

static size_t rows_to_hold(const struct round *round)
{
    const struct dataset *dataset = rows_of(round);
    const double count = (double)dataset->count;
    const size_t usual = (size_t)fmin(fmax(HELD_PART * count, fmin(ceil(count / 4), HELD_OF_SMALL)),
                                      (double)round->set.kind->most_scored);
    const struct lineage *lineage = &round->lineage;
    if (lineage->seniority.why)
        return smaller(lineage->unseen_rows / 2, round->set.kind->most_scored);
    const bool restarts_against_rival = lineage->effort > 1 && lineage->rival;
    if (round->set.kind->is_tuned && !lineage->ancestor && !restarts_against_rival)
        return usual;
    /* Half of what is new stays with the shadow, or it would know no more than the incumbent. */
    const size_t unseen = lineage->ancestor || lineage->rival ? lineage->unseen_rows : 0;
    return smaller(usual,
                   unseen / 2 > GATE_FEWEST_ROWS ? unseen / 2 : smaller(unseen, GATE_FEWEST_ROWS));
}

/* The shadow's last label is known by the time of the first row that it is scored on. */
static void split_rows(struct round *round)
{
    const struct dataset *dataset = rows_of(round);
    const size_t held = smaller(rows_to_hold(round), dataset->count);
    if (held < GATE_FEWEST_ROWS)
        return;
    const int64_t first_held = dataset->times[dataset->count - held];
    const size_t shadow =
        smaller(dataset_rows_until(dataset, time_add(first_held, -round->task->spec->horizon)),
                dataset->count - held);
    if (shadow < GATE_FEWEST_ROWS)
        return;
    round->held_rows = held;
    round->shadow_rows = shadow;
}

static bool thrashes(const struct round *round, double error)
{
    const struct target_stats *own = &round->stats->targets[0];
    const double reachable =
        round->lineage.rival ? round->lineage.rival->stats->targets[0].error : INFINITY;
    return round->set.config.learning_rate >= THRASHING_RATE &&
           error > fmin(0.9 * own->usual_error, 2 * reachable) + model_stats_slight_error(own);
}

static int train(struct round *round, size_t rows, double part, struct error *err)
{
    struct training_set *set = &round->set;
    struct soundness soundness;
    if (training_set_train(set, rows, part * round->lineage.effort, err) ||
        set->kind->check(set, &soundness, err))
        return -1;
    if (soundness.fault)
        verdict_set(&round->verdict, VERDICT_REFUSED, soundness.fault);
    else if (thrashes(round, soundness.error))
        verdict_set(&round->verdict, VERDICT_REFUSED, set->kind->diverged);
    return 0;
}

/* A classifier's linear member has a large share, and may lose its skill once a standstill's rows
 * pull at it. Only the rows from before can show that, though it has learned them. */
static int score_before_rest(struct round *round, struct error *err)
{
    const struct dataset *rows = &round->set.rows;
    size_t end = rows->count;
    while (end > 0 && score_label(rows, end - 1, 0) == score_label(rows, rows->count - 1, 0))
        end--;
    const size_t count = smaller(end, ROWS_BEFORE_REST);
    const struct dataset before = dataset_slice(rows, end - count, count);
    struct blend *blend = &round->stats->blend;
    blend->rows = fmin(blend->rows, ROWS_BEFORE_REST / 4.0);
    return training_set_score(&round->set, blend, &before, err);
}

static int judge_shadow(struct round *round, struct error *err)
{
    const struct dataset scored =
        newest(round, round->lineage.ancestor && round->lineage.rests ? 0 : round->held_rows);
    if (training_set_score(&round->set, &round->stats->blend, &scored, err))
        return -1;
    struct tanhd_model *shadow =
        training_set_model(&round->set, &round->stats->blend, NULL, 0, err);
    int result = shadow ? model_stats_score(round->stats, shadow, &scored, err) : -1;
    if (result == 0 && round->lineage.rival) {
        const size_t count = smaller(round->lineage.unseen_rows, round->held_rows);
        const struct dataset unseen = newest(round, count), former = newest_as_before(round, count);
        result = gate_judge(&round->verdict, shadow, round->lineage.rival,
                            &round->lineage.seniority, &unseen, &former, err);
    }
    tanhd_model_free(shadow);
    return result;
}

/* The ancestor's members had not seen the later rows, so those tell which presets suit the data. */
static int score_ancestor(struct round *round, struct error *err)
{
    const struct dataset later = newest_as_before(round, round->lineage.later_rows);
    const struct tanhd_model *model = round->lineage.ancestor->model;
    if (model_stats_age(round->stats, model, &later, later.count + round->held_rows, err))
        return -1;
    if (round->set.kind->scores_presets && blend_score(&round->stats->blend, model, &later, err))
        return -1;
    return round->held_rows ? 0 : model_stats_score(round->stats, model, &later, err);
}

/* Errors with other features say little of those to come, so the held-back rows outweigh them. */
static int inherit_across_change(struct round *round, struct error *err)
{
    struct model_stats *stats = round->stats;
    if (round->held_rows > 0) {
        stats->error_rows = fmin(stats->error_rows, (double)round->held_rows);
        stats->blend.rows = fmin(stats->blend.rows, (double)round->held_rows);
    }
    return feature_change_translate(&round->set, round->lineage.ancestor,
                                    &round->change.former_rows, err);
}

static const char *reason_if_unjudged(const struct round *round)
{
    if (!round->task->incumbent)
        return "sound, and the first version";
    if (round->task->forced)
        return "sound, and forced";
    return round->lineage.rival ? GATE_UNJUDGED : round->lineage.why_unjudged;
}

static int begin(struct round *round, struct error *err)
{
    const struct round_task *task = round->task;
    struct training_set *set = &round->set;
    if (training_set_prepare(set, task->config, spec_of(round), rows_of(round), task->trainer,
                             err) ||
        lineage_find(&round->lineage, task, &round->screening, set, err))
        return -1;
    if (round->change.spec && round->screening.doubts_labels) {
        /* The rows that it could be judged on are from before the doubt. */
        round->lineage.rival = NULL;
        round->lineage.seniority = (struct seniority){0};
        round->lineage.why_unjudged = "sound, and does without a past that may be in another unit";
    }
    split_rows(round);
    verdict_set(&round->verdict, VERDICT_PROMOTED, reason_if_unjudged(round));

    const struct model_bundle *ancestor = round->lineage.ancestor;
    round->stats = model_stats_create(&set->rows, task->config->coverage,
                                      ancestor ? ancestor->stats : NULL, err);
    if (!round->stats || (ancestor && !round->lineage.rests && score_ancestor(round, err)))
        return -1;
    if (ancestor && round->change.spec && inherit_across_change(round, err))
        return -1;
    const struct dataset *window = window_of(round);
    round->stats->doubted_rows =
        (int64_t)(window->count - dataset_rows_until(window, round->stats->through));
    round->stats->made_up_rounds = round->lineage.effort > 1;
    round->stats->varied_rows = round->lineage.varied_rows;
    return set->kind->start(set, round->shadow_rows ? round->shadow_rows : set->rows.count,
                            ancestor ? ancestor->model : NULL, err);
}

/* A plain run is exactly `steps` on all rows, so its shadow is a run of its own. */
static int learn(struct round *round, struct error *err)
{
    if (round->lineage.seniority.why && round->held_rows < GATE_FEWEST_AGAINST_SENIOR) {
        verdict_defer(&round->verdict, &round->lineage.seniority);
        return 0;
    }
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
    if (round->lineage.rests && output_type(round->task->spec)->is_categorical &&
        score_before_rest(round, err))
        return NULL;
    const struct training_set *set = &round->set;
    evidence_record(&round->stats->evidence, window_of(round), rows_of(round),
                    &(struct tanhd_model_parts){.input_offset = set->inputs.offset,
                                                .input_scale = set->inputs.scale,
                                                .output_offset = set->outputs.offset,
                                                .output_scale = set->outputs.scale});
    char *spec = feature_spec_to_json(spec_of(round), err);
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
    const struct dataset *dataset = rows_of(round);
    const size_t count = smaller(dataset->count, kind->most_fitted);
    const struct dataset rows = dataset_slice(dataset, dataset->count - count, count);
    if (score_fit(model, &rows, &report->fit, err))
        return -1;
    report->fit_type = output_type(round->task->spec);
    return fitted_parameters_of(&report->parameters, model, err);
}

/* Learns from the screened rows, and sets *model unless that is refused. */
static int attempt(struct round *round, struct tanhd_model **model, struct error *err)
{
    if (begin(round, err) || learn(round, err))
        return -1;
    if (is_refused(round))
        return 0;
    *model = make_model(round, err);
    return *model ? 0 : -1;
}

static void forget_attempt(struct round *round)
{
    training_set_free(&round->set);
    free(round->stats);
    *round = (struct round){round->task, .screening = round->screening, .change = round->change};
}

/* With no model to screen the rows by, a first attempt on all of them makes one. */
static int screen_by_attempt(struct round *round, struct tanhd_model **model, struct error *err)
{
    const struct round_task *task = round->task;
    const struct model_bundle pilot = {*model, (struct feature_spec *)task->spec,
                                       .stats = round->stats};
    if (screening_run(&round->screening, task->dataset, &pilot, INT64_MIN, task->forced, err))
        return -1;
    if (round->screening.set_aside == 0 && round->screening.converted == 0)
        return 0;
    tanhd_model_free(*model);
    *model = NULL;
    forget_attempt(round);
    return attempt(round, model, err);
}

static void describe_round(const struct round *round, struct round_report *report)
{
    report->verdict = round->verdict;
    report->steps = llround(round->lineage.effort * round->set.config.steps);
    report->outliers = (int64_t)(round->set.inputs.outliers + round->set.outputs.outliers);
    report->set_aside = (int64_t)round->screening.set_aside;
    report->converted = (int64_t)round->screening.converted;
    snprintf(report->converted_channel, sizeof report->converted_channel, "%s",
             round->screening.channel);
}

const struct feature_spec *round_spec(const struct feature_spec *configured,
                                      const struct model_bundle *incumbent)
{
    const bool has_choice =
        configured->is_auto && incumbent && feature_spec_same_keys(incumbent->spec, configured);
    return has_choice ? incumbent->spec : configured;
}

static bool has_like_incumbent(const struct round_task *task)
{
    return task->incumbent && feature_spec_equal(task->incumbent->spec, task->spec);
}

/* The samples behind converted rows are in two units, so those must do without a search. */
static int revise_features(struct round *round, struct error *err)
{
    const struct round_task *task = round->task;
    const struct screening *screening = &round->screening;
    if (!task->spec->is_auto || !has_like_incumbent(task) || screening->converted > 0)
        return 0;
    if (screening->doubts_labels)
        return feature_change_shorten(&round->change, task, &screening->rows, err);
    return feature_change_find(&round->change, task, &screening->rows, err);
}

static int run_on_dataset(const struct round_task *task, struct tanhd_model **model,
                          struct round_report *report, struct error *err)
{
    struct round round = {.task = task};
    const bool screens = model_kind(task->config)->screens_rows;
    const bool has_reference = screens && has_like_incumbent(task);
    const int64_t seen_until = has_reference && task->origin != INCUMBENT_ADOPTED
                                   ? task->incumbent->stats->through
                                   : INT64_MIN;
    int result = -1;
    if (screening_run(&round.screening, task->dataset, has_reference ? task->incumbent : NULL,
                      seen_until, task->forced, err))
        goto done;
    if (revise_features(&round, err) || attempt(&round, model, err))
        goto done;
    /* Rows that the incumbent could not fit for want of a feature need no second look. */
    const bool needs_screening = screens && !round.screening.is_done && !round.change.spec;
    if (*model && needs_screening && screen_by_attempt(&round, model, err))
        goto done;
    describe_round(&round, report);
    result = *model ? describe_model(&round, *model, report, err) : 0;
done:
    if (result) {
        tanhd_model_free(*model);
        *model = NULL;
    }
    forget_attempt(&round);
    screening_free(&round.screening);
    feature_change_free(&round.change);
    return result;
}

/* With no choice to go on from, the features are chosen before anything else. */
int round_run(const struct round_task *task, struct tanhd_model **model,
              struct round_report *report, struct error *err)
{
    struct feature_change first = {0};
    struct round_task chosen = *task;
    int result = 0;
    *model = NULL;
    if (task->spec->is_auto && !has_like_incumbent(task))
        result = feature_change_find(&first, task, task->dataset, err);
    if (first.spec) {
        chosen.spec = first.spec;
        chosen.dataset = &first.window;
    }
    if (result == 0)
        result = run_on_dataset(&chosen, model, report, err);
    feature_change_free(&first);
    return result;
}
