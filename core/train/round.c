#include "train/round.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "model/score.h"
#include "train/ode_trainer.h"

/* The rows to hold back: this part of the window, or of a small one up to a quarter. */
#define HELD_PART 0.15
#define HELD_OF_SMALL 32
#define MOST_SCORED 2000
#define MOST_INTEGRATED                                                                            \
    1000 /* The same for equations, where scoring could outlast the training.                      \
          */

#define SHADOW_STEPS 0.35 /* Of the recipe's. */

/* A window that has grown this much makes the last round's findings worthless. */
#define OUTGROWN_FACTOR 3

/* A run has diverged if it fits its own rows this much worse than it did untrained. The tuned
 * recipe can bear more, since it gives a poor network no share. */
#define PLAIN_DIVERGED_FACTOR 1.5
#define TUNED_DIVERGED_FACTOR 10
#define NEGLIGIBLE_ERROR 1e-3

/* Or if it is no better than a constant, or far worse than the incumbent, at a rate so high that
 * this cannot be for lack of steps. */
#define THRASHING_RATE 0.5
#define SOUNDNESS_ROWS 256

struct round {
    const struct round_task *task;
    struct training_set set;
    struct model_stats *stats;
    struct verdict verdict;

    const struct model_bundle *rival;    /* The incumbent, if the verdict may rest on it. */
    const struct model_bundle *ancestor; /* The incumbent, if this round continues its work. */
    size_t later_rows;                   /* Newer than all that the ancestor learned. */
    size_t held_rows, shadow_rows;       /* The newest and the oldest. Both 0 without a shadow. */
    double untrained_error;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool is_tuned(const struct round *round)
{
    return round->set.config.kind == TRAIN_AUTO;
}

static bool is_refused(const struct round *round)
{
    return round->verdict.outcome == VERDICT_REFUSED;
}

static size_t most_scored(const struct round *round)
{
    return round->set.config.equations ? MOST_INTEGRATED : MOST_SCORED;
}

static struct dataset newest(const struct round *round, size_t count)
{
    const struct dataset *rows = &round->set.rows;
    count = smaller(smaller(count, rows->count), most_scored(round));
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
    if (!incumbent || !feature_spec_equal(incumbent->rows, task->rows))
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
                                      (double)most_scored(round));
    if (is_tuned(round) && !round->ancestor)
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
        smaller(rows_until(dataset, time_add(first_held, -round->task->rows->horizon)),
                dataset->count - held);
    if (shadow < GATE_FEWEST_ROWS)
        return;
    round->held_rows = held;
    round->shadow_rows = shadow;
}

/* Adds the errors of the members as they stand. */
static int score_kinds(const struct round *round, struct blend *blend, const struct dataset *rows,
                       struct error *err)
{
    struct tanhd_model *model = training_set_model(&round->set, blend, NULL, 0, err);
    const int result = model ? blend_score(blend, model, rows, err) : -1;
    tanhd_model_free(model);
    return result;
}

/* Of the best kind of network, since the linear member would hide a failure of all of them. */
static int find_training_error(const struct round *round, double *error, struct error *err)
{
    const struct dataset rows = newest(round, SOUNDNESS_ROWS);
    const size_t networks = round->set.config.members;
    struct blend blend = {0};
    if (score_kinds(round, &blend, &rows, err))
        return -1;
    *error = INFINITY;
    for (size_t m = 0; m < networks; m++)
        *error = fmin(*error, blend.errors[member_preset(m, networks)]);
    return 0;
}

static void refuse_diverged(struct round *round)
{
    verdict_set(&round->verdict, VERDICT_REFUSED,
                is_tuned(round) || round->set.config.equations
                    ? "training diverged; lower learning_rate"
                    : "training diverged; lower learning_rate, or use recipe = auto, "
                      "which scales the data");
}

static bool thrashes(const struct round *round, double error)
{
    const struct target_stats *own = &round->stats->targets[0];
    const double reachable = round->rival ? round->rival->stats->targets[0].error : INFINITY;
    return round->set.config.learning_rate >= THRASHING_RATE &&
           error > fmin(0.9 * own->usual_error, 2 * reachable) + model_stats_slight_error(own);
}

static int check_equations(struct round *round, struct error *err)
{
    double error = INFINITY;
    if (training_set_is_finite(&round->set) && ode_trainer_weed(&round->set, &error, err))
        return -1;
    if (error > ODE_BLOWN_UP)
        verdict_set(&round->verdict, VERDICT_REFUSED,
                    "the equations blow up: their forecasts are not finite, or lie far outside the "
                    "data; check their signs, first guesses, typical values and time_unit, raise "
                    "substeps, or lower learning_rate");
    else if (thrashes(round, error * round->set.outputs.scale[0]))
        refuse_diverged(round);
    return 0;
}

static int train(struct round *round, size_t rows, double part, struct error *err)
{
    if (training_set_train(&round->set, rows, part, &round->task->trainer, err))
        return -1;
    if (round->set.config.equations)
        return check_equations(round, err);
    double error = INFINITY;
    if (training_set_is_finite(&round->set) && find_training_error(round, &error, err))
        return -1;
    const double bearable =
        is_tuned(round)
            ? TUNED_DIVERGED_FACTOR * fmax(round->untrained_error, round->set.outputs.scale[0])
            : PLAIN_DIVERGED_FACTOR * round->untrained_error + NEGLIGIBLE_ERROR;
    if (!(error <= bearable) || error >= 1e300 || thrashes(round, error))
        refuse_diverged(round);
    return 0;
}

static int judge_shadow(struct round *round, struct error *err)
{
    const struct dataset held = newest(round, round->held_rows);
    if (score_kinds(round, &round->stats->blend, &held, err))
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

/* The ancestor's members had not seen the later rows, so those tell which kinds suit the data. */
static int score_ancestor(struct round *round, struct error *err)
{
    const struct dataset later = newest(round, round->later_rows);
    const struct tanhd_model *model = round->ancestor->model;
    model_stats_age(round->stats, later.count + round->held_rows);
    if (blend_score(&round->stats->blend, model, &later, err))
        return -1;
    return round->held_rows ? 0 : model_stats_score(round->stats, model, &later, err);
}

static int begin(struct round *round, struct error *err)
{
    const struct round_task *task = round->task;
    struct training_set *set = &round->set;
    if (training_set_prepare(set, task->config, task->rows, task->dataset, err))
        return -1;
    find_relatives(round);
    split_rows(round);
    round->stats = model_stats_create(&set->rows, task->config->coverage,
                                      round->ancestor ? round->ancestor->stats : NULL, err);
    if (!round->stats || (round->ancestor && score_ancestor(round, err)) ||
        training_set_fit_shortcut(set, round->shadow_rows ? round->shadow_rows : set->rows.count,
                                  err))
        return -1;
    training_set_restart(set, NULL);
    if (find_training_error(round, &round->untrained_error, err))
        return -1;
    if (round->ancestor)
        training_set_restart(set, round->ancestor->model);
    verdict_set(&round->verdict, VERDICT_PROMOTED,
                !task->incumbent ? "sound, and the first version"
                : task->forced   ? "sound, and forced"
                : round->rival   ? GATE_UNJUDGED
                                 : "sound, and the serving version reads other rows");
    return 0;
}

/* A plain run is exactly `steps` on all rows, so its shadow is a run of its own. */
static int learn(struct round *round, struct error *err)
{
    const bool in_two_parts = round->shadow_rows > 0 && is_tuned(round);
    if (round->shadow_rows > 0) {
        if (train(round, round->shadow_rows, in_two_parts ? SHADOW_STEPS : 1, err) ||
            (!is_refused(round) && judge_shadow(round, err)))
            return -1;
        if (is_refused(round))
            return 0;
        if (!in_two_parts)
            training_set_restart(&round->set, NULL);
    }
    return train(round, round->set.rows.count, in_two_parts ? 1 - SHADOW_STEPS : 1, err);
}

/* With no row held back, the errors on the model's own rows stand in until real ones come. */
static int score_own_rows(struct round *round, struct error *err)
{
    const struct dataset rows = newest(round, MOST_SCORED);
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
    char *rows = feature_spec_to_json(round->task->rows, err);
    char *stats = rows ? model_stats_to_json(round->stats, err) : NULL;
    const struct tanhd_note notes[] = {{MODEL_FEATURES_NOTE, rows}, {MODEL_STATS_NOTE, stats}};
    struct tanhd_model *model =
        stats ? training_set_model(&round->set, &round->stats->blend, notes, 2, err) : NULL;
    free(rows);
    free(stats);
    return model;
}

static json_t *describe_shares(const struct tanhd_model_parts *parts)
{
    json_t *shares = json_object();
    for (size_t m = 0; m < parts->members + parts->has_linear; m++) {
        const char *kind = population_kinds[member_preset(m, parts->members)].name;
        const double sum = json_number_value(json_object_get(shares, kind)) + parts->shares[m];
        json_object_set_new(shares, kind, json_real(sum));
    }
    return shares;
}

static int finish(struct round *round, struct tanhd_model **model, json_t *report,
                  struct error *err)
{
    const struct training_set *set = &round->set;
    const struct dataset *dataset = round->task->dataset;
    verdict_report(&round->verdict, report);
    json_object_set_new(report, "steps", json_integer(set->config.steps));
    const size_t outliers = set->inputs.outliers + set->outputs.outliers;
    json_object_set_new(report, "outliers", json_integer((json_int_t)outliers));
    if (is_refused(round))
        return 0;
    double score;
    *model = make_model(round, err);
    const size_t scored =
        set->config.equations ? smaller(dataset->count, MOST_INTEGRATED) : dataset->count;
    const struct dataset rows = dataset_slice(dataset, dataset->count - scored, scored);
    if (!*model || score_fit(*model, &rows, &score, err))
        return -1;
    if (set->config.equations)
        json_object_set_new(report, "parameters", ode_trainer_parameters(*model));
    json_object_set_new(report, dataset->classes ? "accuracy" : "mse", json_real(score));
    if (is_tuned(round) && !set->config.equations)
        json_object_set_new(report, "shares", describe_shares(tanhd_model_parts(*model)));
    return 0;
}

int round_run(const struct round_task *task, struct tanhd_model **model, json_t *report,
              struct error *err)
{
    struct round round = {.task = task};
    *model = NULL;
    const bool failed =
        begin(&round, err) || learn(&round, err) || finish(&round, model, report, err);
    if (failed) {
        tanhd_model_free(*model);
        *model = NULL;
    }
    training_set_free(&round.set);
    free(round.stats);
    return failed ? -1 : 0;
}
