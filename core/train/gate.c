#include "train/gate.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/times.h"
#include "model/score.h"

/* Clearly worse is: by a factor, beside both what the incumbent does there and what it usually
 * does; by more than chance; and by enough to matter. */
#define WORSE_FACTOR 1.5
#define WORSE_STANDARD_ERRORS 3

/* A few live labels in a row may all favour one side. So may rows that only the incumbent has
 * learned. */
#define LOPSIDED_FACTOR 2
#define FEWEST_LIVE_ROWS 16

/* A senior incumbent fails badly by this factor. Short of that, a candidate must be better by so
 * many standard errors. */
#define FAILING_FACTOR 3
#define BETTER_STANDARD_ERRORS 2

/* The most that an adopted model is judged on. */
#define ADOPTED_ROWS 2000
#define ADOPTED_BYTES ((size_t)32 << 20)

const char *const verdict_names[VERDICT_OUTCOMES] = {"promoted", "refused", "rolled_back",
                                                     "failed"};

void paired_errors_add(struct paired_errors *pair, const struct target_stats *usual,
                       double candidate, double incumbent)
{
    const double ours = fabs(candidate), theirs = fabs(incumbent);
    /* A label that neither side comes near would only drown out the others. */
    if (fmin(ours, theirs) > model_stats_wild_error(usual))
        return;
    pair->rows++;
    pair->candidate += ours;
    pair->incumbent += theirs;
    pair->squares += (ours - theirs) * (ours - theirs);
}

static bool is_worse(const struct paired_errors *pair, const struct target_stats *usual,
                     double factor)
{
    return pair->candidate > factor * fmax(pair->incumbent, usual->error * pair->rows) &&
           pair->candidate - pair->incumbent > model_stats_slight_error(usual) * pair->rows;
}

static double standard_error(const struct paired_errors *pair)
{
    const double excess = (pair->candidate - pair->incumbent) / pair->rows;
    return sqrt(fmax(pair->squares / pair->rows - excess * excess, 0) / pair->rows);
}

static bool is_clearly_worse(const struct paired_errors *pair, const struct target_stats *usual,
                             double factor)
{
    if (pair->rows < GATE_FEWEST_ROWS || !is_worse(pair, usual, factor))
        return false;
    return (pair->candidate - pair->incumbent) / pair->rows >
           WORSE_STANDARD_ERRORS * standard_error(pair);
}

static bool beats_senior(const struct paired_errors *pair, const struct target_stats *usual,
                         const struct seniority *seniority)
{
    const struct paired_errors reversed = {pair->rows, pair->incumbent, pair->candidate,
                                           pair->squares};
    if (pair->rows < GATE_FEWEST_AGAINST_SENIOR)
        return false;
    struct target_stats lenient = *usual;
    lenient.error = fmax(usual->error, usual->typical_error);
    if (is_clearly_worse(&reversed, &lenient, FAILING_FACTOR))
        return true;
    const double gain = (pair->incumbent - pair->candidate) / pair->rows;
    return seniority->enough_rows > 0 && pair->rows >= (double)seniority->enough_rows &&
           gain > BETTER_STANDARD_ERRORS * standard_error(pair);
}

bool paired_errors_calls_for_rollback(const struct paired_errors *pair,
                                      const struct target_stats *usual)
{
    return pair->rows >= FEWEST_LIVE_ROWS && is_clearly_worse(pair, usual, LOPSIDED_FACTOR);
}

bool paired_errors_is_in_doubt(const struct paired_errors *pair, const struct target_stats *usual)
{
    return pair->rows < FEWEST_LIVE_ROWS && is_worse(pair, usual, WORSE_FACTOR);
}

void verdict_set(struct verdict *verdict, enum verdict_outcome outcome, const char *reason)
{
    verdict->outcome = outcome;
    snprintf(verdict->reason, sizeof verdict->reason, "%s", reason);
}

void verdict_defer(struct verdict *verdict, const struct seniority *seniority)
{
    verdict->outcome = VERDICT_REFUSED;
    verdict->is_deferred = true;
    snprintf(verdict->reason, sizeof verdict->reason, "the serving version %s", seniority->why);
    if (seniority->enough_rows > 0)
        text_append(verdict->reason, sizeof verdict->reason,
                    ", and stays until a new one is better on %zu unseen rows",
                    seniority->enough_rows);
}

/* Sets the scores, and a reason that gives them. `rows` says what they were measured on. */
static void explain(struct verdict *verdict, const struct paired_errors *pair,
                    const struct feature_spec *spec, size_t target, const char *finding,
                    const char *rows)
{
    const struct output_type *type = output_type(spec);
    struct verdict_scores *scores = &verdict->scores;
    *scores =
        (struct verdict_scores){(int64_t)pair->rows, .candidate = pair->candidate / pair->rows,
                                .incumbent = pair->incumbent / pair->rows};
    snprintf(scores->target, sizeof scores->target, "%s", feature_spec_target_name(spec, target));
    snprintf(scores->metric, sizeof scores->metric, "%s", type->words->error_key);

    const double factor = type->is_categorical ? 100 : 1;
    const char *unit = type->is_categorical ? "%" : "";
    snprintf(verdict->reason, sizeof verdict->reason,
             "%s: error in %s %.4g%s against %.4g%s on %.0f %s", finding, scores->target,
             factor * scores->candidate, unit, factor * scores->incumbent, unit, pair->rows, rows);
}

struct verdict verdict_of_rollback(const struct paired_errors *pair,
                                   const struct feature_spec *spec, size_t target)
{
    struct verdict verdict = {.outcome = VERDICT_ROLLED_BACK};
    explain(&verdict, pair, spec, target, "clearly worse than its predecessor", "live labels");
    return verdict;
}

/* Takes in one target's comparison. The verdict keeps the one that went worst. */
static void weigh(struct verdict *verdict, const struct paired_errors *pair,
                  const struct model_bundle *incumbent, size_t target, double factor,
                  const char *rows)
{
    if (verdict->outcome == VERDICT_REFUSED || pair->rows < GATE_FEWEST_ROWS)
        return;
    const struct verdict_scores *worst = &verdict->scores;
    if (is_clearly_worse(pair, &incumbent->stats->targets[target], factor)) {
        verdict->outcome = VERDICT_REFUSED;
        explain(verdict, pair, incumbent->spec, target, "clearly worse than the serving version",
                rows);
    } else if (worst->rows == 0 ||
               pair->candidate * worst->incumbent > worst->candidate * pair->incumbent) {
        explain(verdict, pair, incumbent->spec, target,
                pair->candidate < pair->incumbent ? "better than the serving version"
                                                  : "not clearly worse than the serving version",
                rows);
    }
}

size_t gate_unseen_rows(const struct model_bundle *bundle, const struct dataset *dataset)
{
    size_t count = 0;
    while (count < dataset->count &&
           model_bundle_is_unseen(bundle, dataset->times[dataset->count - 1 - count]))
        count++;
    return count;
}

int gate_judge(struct verdict *verdict, const struct tanhd_model *candidate,
               const struct model_bundle *incumbent, const struct seniority *seniority,
               const struct dataset *rows, const struct dataset *incumbent_rows, struct error *err)
{
    const size_t targets = score_targets(rows);
    double *ours = score_errors(candidate, rows, err);
    double *theirs = ours ? score_errors(incumbent->model, incumbent_rows, err) : NULL;
    *verdict = (struct verdict){VERDICT_PROMOTED, .reason = GATE_UNJUDGED};
    bool is_better = false;
    for (size_t t = 0; theirs && t < targets; t++) {
        struct paired_errors pair = {0};
        for (size_t at = t; at < rows->count * targets; at += targets)
            paired_errors_add(&pair, &incumbent->stats->targets[t], ours[at], theirs[at]);
        weigh(verdict, &pair, incumbent, t, WORSE_FACTOR, "unseen rows");
        is_better |= beats_senior(&pair, &incumbent->stats->targets[t], seniority);
    }
    if (seniority->why && (!is_better || verdict->outcome == VERDICT_REFUSED))
        verdict_defer(verdict, seniority);
    const int result = theirs ? 0 : -1;
    free(ours);
    free(theirs);
    return result;
}

/* One side's errors on its own rows. */
struct side {
    const struct model_bundle *bundle;
    struct dataset rows;
    double *errors;
};

static int score_side(struct side *side, const struct sample_source *source, int64_t now,
                      struct error *err)
{
    const struct window_size size = {.rows = ADOPTED_ROWS, .bytes = ADOPTED_BYTES};
    if (dataset_build(&side->rows, side->bundle->spec, &size, source, now, err))
        return -1;
    side->errors = score_errors(side->bundle->model, &side->rows, err);
    return side->errors ? 0 : -1;
}

/* The fairest rows come first. The second kind can only favour the candidate. */
static void compare_sides(struct verdict *verdict, const struct side *ours,
                          const struct side *theirs, size_t target)
{
    const struct model_bundle *incumbent = theirs->bundle;
    const struct target_stats *usual = &incumbent->stats->targets[target];
    const size_t targets = incumbent->stats->target_count;
    struct paired_errors new_to_both = {0}, new_to_incumbent = {0}, all = {0};
    for (size_t a = 0, b = 0; a < ours->rows.count && b < theirs->rows.count;) {
        const int64_t time = ours->rows.times[a], other = theirs->rows.times[b];
        const double our_error = ours->errors[a * targets + target],
                     their_error = theirs->errors[b * targets + target];
        a += time <= other;
        b += other <= time;
        if (time != other)
            continue;
        paired_errors_add(&all, usual, our_error, their_error);
        if (model_bundle_is_unseen(incumbent, time))
            paired_errors_add(&new_to_incumbent, usual, our_error, their_error);
        if (model_bundle_is_unseen(incumbent, time) && model_bundle_is_unseen(ours->bundle, time))
            paired_errors_add(&new_to_both, usual, our_error, their_error);
    }
    if (new_to_both.rows >= GATE_FEWEST_ROWS)
        weigh(verdict, &new_to_both, incumbent, target, WORSE_FACTOR, "unseen rows");
    else if (new_to_incumbent.rows >= GATE_FEWEST_ROWS)
        weigh(verdict, &new_to_incumbent, incumbent, target, WORSE_FACTOR,
              "rows that are new to the serving version");
    else
        weigh(verdict, &all, incumbent, target, LOPSIDED_FACTOR,
              "rows that the serving version has learned");
}

/* It would answer every request with `missing_input`. */
static void refuse_without_inputs(struct verdict *verdict, const struct dataset *rows)
{
    char losses[NAME_SIZE];
    dataset_describe_losses(rows, losses, sizeof losses);
    verdict->outcome = VERDICT_REFUSED;
    snprintf(verdict->reason, sizeof verdict->reason, "its inputs make no row here: %s", losses);
}

int gate_judge_adopted(struct verdict *verdict, const struct model_bundle *candidate,
                       const struct model_bundle *incumbent, const struct sample_source *source,
                       int64_t now, struct error *err)
{
    struct side ours = {.bundle = candidate}, theirs = {.bundle = incumbent};
    *verdict = (struct verdict){VERDICT_PROMOTED, .reason = GATE_UNJUDGED};
    const bool scored =
        score_side(&ours, source, now, err) == 0 && score_side(&theirs, source, now, err) == 0;
    for (size_t t = 0; scored && t < incumbent->stats->target_count; t++)
        compare_sides(verdict, &ours, &theirs, t);
    if (scored && ours.rows.count == 0 && theirs.rows.count > 0)
        refuse_without_inputs(verdict, &ours.rows);
    dataset_free(&ours.rows);
    dataset_free(&theirs.rows);
    free(ours.errors);
    free(theirs.errors);
    return scored ? 0 : -1;
}
