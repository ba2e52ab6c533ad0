#include "learn/gate.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/times.h"
#include "learn/score.h"

/* Clearly worse is: by a factor, beside both what the incumbent does there and what it usually
 * does; by more than chance; and by enough to matter. */
#define WORSE_FACTOR 1.5
#define WORSE_STANDARD_ERRORS 3

/* A few live labels in a row may all favour one side. So may rows that only the incumbent has
 * learned. */
#define LOPSIDED_FACTOR 2
#define FEWEST_LIVE_ROWS 16

#define STRANGER_ROWS 2000
#define STRANGER_BYTES ((size_t)32 << 20)

void duel_add(struct duel *duel, const struct card_target *usual, double candidate,
              double incumbent)
{
    const double ours = fabs(candidate), theirs = fabs(incumbent);
    /* A label that neither side comes near would only drown out the others. */
    if (fmin(ours, theirs) > card_wild_error(usual))
        return;
    duel->rows++;
    duel->candidate += ours;
    duel->incumbent += theirs;
    duel->squares += (ours - theirs) * (ours - theirs);
}

static bool is_worse(const struct duel *duel, const struct card_target *usual, double factor)
{
    return duel->candidate > factor * fmax(duel->incumbent, usual->error * duel->rows) &&
           duel->candidate - duel->incumbent > card_slight_error(usual) * duel->rows;
}

static bool is_clearly_worse(const struct duel *duel, const struct card_target *usual,
                             double factor)
{
    if (duel->rows < GATE_FEWEST_ROWS || !is_worse(duel, usual, factor))
        return false;
    const double excess = (duel->candidate - duel->incumbent) / duel->rows;
    const double variance = fmax(duel->squares / duel->rows - excess * excess, 0);
    return excess > WORSE_STANDARD_ERRORS * sqrt(variance / duel->rows);
}

bool duel_calls_for_rollback(const struct duel *duel, const struct card_target *usual)
{
    return duel->rows >= FEWEST_LIVE_ROWS && is_clearly_worse(duel, usual, LOPSIDED_FACTOR);
}

bool duel_is_in_doubt(const struct duel *duel, const struct card_target *usual)
{
    return duel->rows < FEWEST_LIVE_ROWS && is_worse(duel, usual, WORSE_FACTOR);
}

void verdict_set(struct verdict *verdict, enum verdict_outcome outcome, const char *reason)
{
    verdict->outcome = outcome;
    snprintf(verdict->reason, sizeof verdict->reason, "%s", reason);
}

static void set_duel(struct verdict *verdict, const struct duel *duel,
                     const struct row_recipe *rows, size_t target)
{
    verdict->duel = *duel;
    verdict->classes = row_recipe_classifies(rows);
    snprintf(verdict->target, sizeof verdict->target, "%s", rows->targets[target].name);
}

static void explain(struct verdict *verdict, const char *finding, const char *rows)
{
    const struct duel *duel = &verdict->duel;
    const double factor = (verdict->classes ? 100 : 1) / duel->rows;
    const char *unit = verdict->classes ? "%" : "";
    snprintf(verdict->reason, sizeof verdict->reason,
             "%s: error in %s %.4g%s against %.4g%s on %.0f %s", finding, verdict->target,
             factor * duel->candidate, unit, factor * duel->incumbent, unit, duel->rows, rows);
}

struct verdict verdict_of_rollback(const struct duel *duel, const struct row_recipe *rows,
                                   size_t target)
{
    struct verdict verdict = {.outcome = VERDICT_ROLLED_BACK};
    set_duel(&verdict, duel, rows, target);
    explain(&verdict, "clearly worse than its predecessor", "live labels");
    return verdict;
}

/* Takes in one target's duel. The verdict keeps the one that went worst. */
static void weigh(struct verdict *verdict, const struct duel *duel, const struct learned *incumbent,
                  size_t target, double factor, const char *rows)
{
    const struct duel *worst = &verdict->duel;
    const bool refuses = is_clearly_worse(duel, &incumbent->card->targets[target], factor);
    const bool is_worst =
        worst->rows == 0 || duel->candidate * worst->incumbent > worst->candidate * duel->incumbent;
    if (verdict->outcome == VERDICT_REFUSED || duel->rows < GATE_FEWEST_ROWS ||
        !(refuses || is_worst))
        return;
    set_duel(verdict, duel, incumbent->rows, target);
    verdict->outcome = refuses ? VERDICT_REFUSED : VERDICT_PROMOTED;
    explain(verdict,
            refuses                             ? "clearly worse than the serving version"
            : duel->candidate < duel->incumbent ? "better than the serving version"
                                                : "not clearly worse than the serving version",
            rows);
}

void verdict_report(const struct verdict *verdict, json_t *report)
{
    static const char *const names[] = {"promoted", "refused", "rolled_back", "failed"};
    const struct duel *duel = &verdict->duel;
    json_object_set_new(report, "verdict", json_string(names[verdict->outcome]));
    json_object_set_new(report, "promoted", json_boolean(verdict->outcome == VERDICT_PROMOTED));
    json_object_set_new(report, "reason", json_string(verdict->reason));
    if (duel->rows >= GATE_FEWEST_ROWS)
        json_object_set_new(report, "scores",
                            json_pack("{s:s, s:s, s:I, s:f, s:f}", "target", verdict->target,
                                      "metric", verdict->classes ? "error_rate" : "mae", "rows",
                                      (json_int_t)duel->rows, "candidate",
                                      duel->candidate / duel->rows, "incumbent",
                                      duel->incumbent / duel->rows));
}

static bool is_unseen(const struct learned *learned, int64_t time)
{
    const int64_t through = learned->card->through;
    return time > through && time >= time_add(through, learned->rows->horizon);
}

size_t gate_unseen_rows(const struct learned *learned, const struct window *window)
{
    size_t count = 0;
    while (count < window->count && is_unseen(learned, window->times[window->count - 1 - count]))
        count++;
    return count;
}

int gate_judge(struct verdict *verdict, const struct tanhd_model *candidate,
               const struct learned *incumbent, const struct window *rows, struct error *err)
{
    const size_t targets = score_targets(rows);
    double *ours = score_errors(candidate, rows, err);
    double *theirs = ours ? score_errors(incumbent->model, rows, err) : NULL;
    *verdict = (struct verdict){VERDICT_PROMOTED, .reason = GATE_UNJUDGED};
    for (size_t t = 0; theirs && t < targets; t++) {
        struct duel duel = {0};
        for (size_t at = t; at < rows->count * targets; at += targets)
            duel_add(&duel, &incumbent->card->targets[t], ours[at], theirs[at]);
        weigh(verdict, &duel, incumbent, t, WORSE_FACTOR, "unseen rows");
    }
    const int result = theirs ? 0 : -1;
    free(ours);
    free(theirs);
    return result;
}

/* One side's errors on its own rows. */
struct side {
    const struct learned *learned;
    struct window rows;
    double *errors;
};

static int score_side(struct side *side, const struct sample_source *source, int64_t now,
                      struct error *err)
{
    const struct window_size size = {.rows = STRANGER_ROWS, .bytes = STRANGER_BYTES};
    if (window_build(&side->rows, side->learned->rows, &size, source, now, err))
        return -1;
    side->errors = score_errors(side->learned->model, &side->rows, err);
    return side->errors ? 0 : -1;
}

/* The fairest rows come first. The second kind can only favour the candidate. */
static void compare_sides(struct verdict *verdict, const struct side *ours,
                          const struct side *theirs, size_t target)
{
    const struct learned *incumbent = theirs->learned;
    const struct card_target *usual = &incumbent->card->targets[target];
    const size_t targets = incumbent->card->target_count;
    struct duel new_to_both = {0}, new_to_incumbent = {0}, all = {0};
    for (size_t a = 0, b = 0; a < ours->rows.count && b < theirs->rows.count;) {
        const int64_t time = ours->rows.times[a], other = theirs->rows.times[b];
        const double our_error = ours->errors[a * targets + target],
                     their_error = theirs->errors[b * targets + target];
        a += time <= other;
        b += other <= time;
        if (time != other)
            continue;
        duel_add(&all, usual, our_error, their_error);
        if (is_unseen(incumbent, time))
            duel_add(&new_to_incumbent, usual, our_error, their_error);
        if (is_unseen(incumbent, time) && is_unseen(ours->learned, time))
            duel_add(&new_to_both, usual, our_error, their_error);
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
static void refuse_without_inputs(struct verdict *verdict, const struct window *rows)
{
    char losses[NAME_SIZE];
    window_describe_losses(rows, losses, sizeof losses);
    verdict->outcome = VERDICT_REFUSED;
    snprintf(verdict->reason, sizeof verdict->reason, "its inputs make no row here: %s", losses);
}

int gate_judge_stranger(struct verdict *verdict, const struct learned *candidate,
                        const struct learned *incumbent, const struct sample_source *source,
                        int64_t now, struct error *err)
{
    struct side ours = {.learned = candidate}, theirs = {.learned = incumbent};
    *verdict = (struct verdict){VERDICT_PROMOTED, .reason = GATE_UNJUDGED};
    const bool scored =
        score_side(&ours, source, now, err) == 0 && score_side(&theirs, source, now, err) == 0;
    for (size_t t = 0; scored && t < incumbent->card->target_count; t++)
        compare_sides(verdict, &ours, &theirs, t);
    if (scored && ours.rows.count == 0 && theirs.rows.count > 0)
        refuse_without_inputs(verdict, &ours.rows);
    window_free(&ours.rows);
    window_free(&theirs.rows);
    free(ours.errors);
    free(theirs.errors);
    return scored ? 0 : -1;
}
