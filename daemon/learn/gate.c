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
#define WORSE_PART_OF_SPREAD 0.02

/* A few live labels in a row may all favour one side. So may rows that only the incumbent has
 * learned. */
#define LOPSIDED_FACTOR 2
#define FEWEST_LIVE_ROWS 16

#define STRANGER_ROWS 2000
#define STRANGER_BYTES ((size_t)32 << 20)

/* What an error of target t counts for. */
static double weight_of(const struct card *card, size_t t)
{
    return card_wild_error(&card->targets[0]) / card_wild_error(&card->targets[t]) /
           (double)card->target_count;
}

void duel_add(struct duel *duel, const struct card *card, const double *candidate,
              const double *incumbent)
{
    double ours = 0, theirs = 0;
    for (size_t t = 0; t < card->target_count; t++) {
        ours += weight_of(card, t) * fabs(candidate[t]);
        theirs += weight_of(card, t) * fabs(incumbent[t]);
    }
    /* A label that neither side comes near would only drown out the others. */
    if (fmin(ours, theirs) > card_wild_error(&card->targets[0]))
        return;
    duel->rows++;
    duel->candidate += fmin(ours, 1e140);
    duel->incumbent += fmin(theirs, 1e140);
    duel->squares += pow(fmin(fabs(ours - theirs), 1e140), 2);
}

static bool is_clearly_worse(const struct duel *duel, const struct card *card, double factor)
{
    if (duel->rows < GATE_FEWEST_ROWS)
        return false;
    double usual = 0;
    for (size_t t = 0; t < card->target_count; t++)
        usual += weight_of(card, t) * card->targets[t].error * duel->rows;
    const double excess = (duel->candidate - duel->incumbent) / duel->rows;
    const double variance = fmax(duel->squares / duel->rows - excess * excess, 0);
    return duel->candidate > factor * fmax(duel->incumbent, usual) &&
           excess > WORSE_STANDARD_ERRORS * sqrt(variance / duel->rows) &&
           excess > WORSE_PART_OF_SPREAD * card->targets[0].usual_error;
}

bool duel_calls_for_rollback(const struct duel *duel, const struct card *card)
{
    return duel->rows >= FEWEST_LIVE_ROWS && is_clearly_worse(duel, card, LOPSIDED_FACTOR);
}

void verdict_set(struct verdict *verdict, enum verdict_outcome outcome, const char *reason)
{
    verdict->outcome = outcome;
    snprintf(verdict->reason, sizeof verdict->reason, "%s", reason);
}

static void explain(struct verdict *verdict, const char *finding, const char *rows)
{
    const struct duel *duel = &verdict->duel;
    const double factor = (verdict->classes ? 100 : 1) / duel->rows;
    const char *unit = verdict->classes ? "%" : "";
    snprintf(verdict->reason, sizeof verdict->reason, "%s: error %.4g%s against %.4g%s on %.0f %s",
             finding, factor * duel->candidate, unit, factor * duel->incumbent, unit, duel->rows,
             rows);
}

struct verdict verdict_of_rollback(const struct duel *duel, bool classes)
{
    struct verdict verdict = {.outcome = VERDICT_ROLLED_BACK, .classes = classes, .duel = *duel};
    explain(&verdict, "clearly worse than its predecessor", "live labels");
    return verdict;
}

static void decide(struct verdict *verdict, bool worse, const char *rows)
{
    const struct duel *duel = &verdict->duel;
    verdict->outcome = worse ? VERDICT_REFUSED : VERDICT_PROMOTED;
    if (duel->rows < GATE_FEWEST_ROWS)
        verdict_set(verdict, VERDICT_PROMOTED, "sound, with too few unseen rows to compare it on");
    else if (worse)
        explain(verdict, "clearly worse than the serving version", rows);
    else
        explain(verdict,
                duel->candidate < duel->incumbent ? "better than the serving version"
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
        json_object_set_new(
            report, "scores",
            json_pack("{s:s, s:I, s:f, s:f}", "metric", verdict->classes ? "error_rate" : "mae",
                      "rows", (json_int_t)duel->rows, "candidate", duel->candidate / duel->rows,
                      "incumbent", duel->incumbent / duel->rows));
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
    *verdict = (struct verdict){.classes = rows->classes};
    for (size_t row = 0; theirs && row < rows->count; row++)
        duel_add(&verdict->duel, incumbent->card, ours + row * targets, theirs + row * targets);
    decide(verdict, is_clearly_worse(&verdict->duel, incumbent->card, WORSE_FACTOR), "unseen rows");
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
                          const struct side *theirs)
{
    const struct card *card = theirs->learned->card;
    struct duel new_to_both = {0}, new_to_incumbent = {0}, all = {0};
    for (size_t a = 0, b = 0; a < ours->rows.count && b < theirs->rows.count;) {
        const int64_t time = ours->rows.times[a], other = theirs->rows.times[b];
        const double *candidate = ours->errors + a * card->target_count;
        const double *incumbent = theirs->errors + b * card->target_count;
        a += time <= other;
        b += other <= time;
        if (time != other)
            continue;
        duel_add(&all, card, candidate, incumbent);
        if (is_unseen(theirs->learned, time))
            duel_add(&new_to_incumbent, card, candidate, incumbent);
        if (is_unseen(theirs->learned, time) && is_unseen(ours->learned, time))
            duel_add(&new_to_both, card, candidate, incumbent);
    }
    verdict->duel = new_to_both.rows >= GATE_FEWEST_ROWS ? new_to_both : new_to_incumbent;
    if (verdict->duel.rows >= GATE_FEWEST_ROWS) {
        decide(verdict, is_clearly_worse(&verdict->duel, card, WORSE_FACTOR),
               new_to_both.rows >= GATE_FEWEST_ROWS ? "unseen rows"
                                                    : "rows that are new to the serving version");
        return;
    }
    verdict->duel = all;
    decide(verdict, is_clearly_worse(&all, card, LOPSIDED_FACTOR),
           "rows that the serving version has learned");
}

int gate_judge_stranger(struct verdict *verdict, const struct learned *candidate,
                        const struct learned *incumbent, const struct sample_source *source,
                        int64_t now, struct error *err)
{
    struct side ours = {.learned = candidate}, theirs = {.learned = incumbent};
    *verdict = (struct verdict){.classes = row_recipe_classifies(candidate->rows)};
    const bool scored =
        score_side(&ours, source, now, err) == 0 && score_side(&theirs, source, now, err) == 0;
    if (scored)
        compare_sides(verdict, &ours, &theirs);
    window_free(&ours.rows);
    window_free(&theirs.rows);
    free(ours.errors);
    free(theirs.errors);
    return scored ? 0 : -1;
}
