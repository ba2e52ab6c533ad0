#include "train/lineage.h"

#include <math.h>
#include <stdlib.h>

#include "model/score.h"

/* A window that has grown this much makes the last round's findings worthless, and so do labels
 * whose spread has changed this much. One that has shrunk this much makes the incumbent senior. */
#define FAR_FACTOR 3
#define FEWEST_SENIOR_ROWS 100
#define KEPT_AT_REST 0.8 /* While the machine rests, losing more of the other rows does too. */

/* A senior incumbent must be beaten on this part of its own rows, within these bounds, and on at
 * most a quarter of the window. */
#define ENOUGH_PART 0.05
#define LEAST_ENOUGH 50
#define MOST_ENOUGH 500

/* Half of the unseen rows are held back. After weeks at rest those would include all since the
 * machine started again, and no shadow could show that it has changed. */
#define MOST_UNSEEN_AT_REST 256

/* Of those that are held back, once most are of a running machine. */
#define ENOUGH_AFTER_REST 100

#define RESTART_EFFORT 3

/* The machine rests if three quarters of its newest labels lie in one narrow band. Those must be
 * RESTING_PART of the window, or only FEWEST_RESTING_ROWS if they lie RESTING_DEVIATIONS from the
 * mean. A class must have lasted RESTING_SPELLS times as long as classes usually do. */
#define RESTING_PART 0.03
#define RESTING_DEVIATIONS 3
#define FEWEST_RESTING_ROWS 16
#define RESTING_SPELLS 60

static void find_seniority(struct lineage *lineage, const struct round_task *task,
                           const struct training_set *set, int64_t varied_rows, bool runs_again)
{
    const struct model_stats *stats = task->incumbent->stats;
    struct seniority *seniority = &lineage->seniority;
    const bool has_more =
        stats->rows >= FEWEST_SENIOR_ROWS && stats->rows / FAR_FACTOR > (int64_t)set->rows.count;
    const bool has_more_varied =
        stats->varied_rows >= FEWEST_SENIOR_ROWS &&
        (double)varied_rows <
            (double)stats->varied_rows * (lineage->rests ? KEPT_AT_REST : 1.0 / FAR_FACTOR);
    if (task->origin == INCUMBENT_ADOPTED)
        seniority->why = "was adopted";
    else if (has_more)
        seniority->why = "has learned from far more rows";
    /* At a standstill any model is nearly exact, so a lead there proves nothing. */
    if (has_more_varied && !has_more) {
        seniority->why = "stays, since a standstill is crowding out the rows that it has learned";
        if (lineage->unseen_rows > MOST_UNSEEN_AT_REST)
            lineage->unseen_rows = MOST_UNSEEN_AT_REST;
        seniority->enough_rows = runs_again ? ENOUGH_AFTER_REST : 0;
        return;
    }
    double enough = fmax(LEAST_ENOUGH, fmin(ENOUGH_PART * (double)stats->rows, MOST_ENOUGH));
    enough = fmin(enough, (double)set->kind->most_scored);
    const size_t most_rows = task->window ? window_rows(task->window, task->spec->step) : 0;
    if (most_rows > 0)
        enough = fmin(enough, (double)most_rows / 4);
    seniority->enough_rows = (size_t)fmax(enough, GATE_FEWEST_AGAINST_SENIOR);
}

static bool has_like_spread(const struct model_stats *before, const struct model_stats *now)
{
    for (size_t t = 0; t < now->target_count; t++) {
        const double a = before->targets[t].usual_error, b = now->targets[t].usual_error;
        if (a > FAR_FACTOR * b || b > FAR_FACTOR * a)
            return false;
    }
    return true;
}

static double mean_spell(const struct dataset *rows)
{
    double spells = 1;
    for (size_t row = 1; row < rows->count; row++)
        spells += score_label(rows, row, 0) != score_label(rows, row - 1, 0);
    return (double)rows->count / spells;
}

static int find_rest(struct lineage *lineage, const struct model_stats *stats,
                     const struct dataset *rows, struct error *err)
{
    const double off = fabs(score_label(rows, rows->count - 1, 0) - stats->targets[0].usual);
    const double newer = fmax((double)lineage->later_rows / 2, SCREENING_LASTING_ROWS);
    double count = FEWEST_RESTING_ROWS;
    if (output_types[rows->output_kind].is_categorical)
        count = fmax(newer, RESTING_SPELLS * mean_spell(rows));
    else if (off <= RESTING_DEVIATIONS * stats->targets[0].usual_error)
        count = fmax(newer, RESTING_PART * (double)rows->count);
    if (count > (double)rows->count || stats->varied_rows < FEWEST_SENIOR_ROWS)
        return 0;
    const struct dataset newest = dataset_slice(rows, rows->count - (size_t)count, (size_t)count);
    const int64_t varied = model_stats_count_varied(stats, &newest, err);
    lineage->rests = (double)varied < count / 4;
    return varied < 0 ? -1 : 0;
}

/* `own` are the statistics of the screened rows alone. */
static int relate(struct lineage *lineage, const struct round_task *task,
                  const struct screening *screening, const struct training_set *set,
                  const struct model_stats *own, struct error *err)
{
    const struct model_bundle *incumbent = task->incumbent;
    const struct model_stats *stats = incumbent->stats;
    const struct dataset *rows = &screening->rows;
    enum evidence_state evidence =
        evidence_check(&stats->evidence, task->dataset, rows, tanhd_model_parts(incumbent->model));
    lineage->unseen_rows = gate_unseen_rows(incumbent, rows);
    if (task->origin == INCUMBENT_ADOPTED && evidence != EVIDENCE_STANDS) {
        /* It has learned another machine's rows, so none of these, whatever their times. */
        lineage->unseen_rows = rows->count;
        evidence = EVIDENCE_STANDS;
    }
    const int64_t varied_rows = model_stats_count_varied(stats, rows, err);
    lineage->later_rows = rows->count - dataset_rows_until(rows, stats->through);
    const size_t held =
        rows->count < MOST_UNSEEN_AT_REST / 2 ? rows->count : MOST_UNSEEN_AT_REST / 2;
    const struct dataset newest = dataset_slice(rows, rows->count - held, held);
    const int64_t varied_of_held = model_stats_count_varied(stats, &newest, err);
    if (varied_rows < 0 || varied_of_held < 0 || find_rest(lineage, stats, rows, err))
        return -1;

    if (screening->starts_over)
        lineage->why_unjudged = screening->converted > 0
                                    ? "sound, and a channel has changed its scale or offset"
                                    : "sound, and the newest rows follow another law";
    else if (evidence == EVIDENCE_WITHDRAWN)
        lineage->why_unjudged = "sound, and the serving version has learned rows that are gone";
    else if (!task->forced)
        lineage->rival = incumbent;
    if (lineage->rival && (evidence == EVIDENCE_STANDS || lineage->rests) &&
        task->origin != INCUMBENT_OUTDATED)
        find_seniority(lineage, task, set, varied_rows, varied_of_held > (int64_t)held / 2);

    if (!training_set_matches(set, incumbent->model) || stats->coverage != own->coverage ||
        FAR_FACTOR * (size_t)stats->rows < rows->count)
        return 0;
    /* A fresh start is repeated while there is nothing newer, so asking again changes nothing. */
    const bool repeats = lineage->later_rows == 0 && stats->rounds == 1;
    if (repeats && !stats->made_up_rounds)
        return 0;
    if (repeats || screening->starts_over || evidence != EVIDENCE_STANDS ||
        (!output_type(task->spec)->is_categorical && !has_like_spread(stats, own))) {
        if (set->kind->screens_rows)
            lineage->effort = RESTART_EFFORT;
        /* Its shares need held-back rows, and these would be ones that the rival has learned. */
        if (lineage->rival && !lineage->seniority.why &&
            lineage->unseen_rows < GATE_FEWEST_AGAINST_SENIOR) {
            lineage->rival = NULL;
            lineage->why_unjudged = GATE_UNJUDGED;
        }
        return 0;
    }
    lineage->ancestor = incumbent;
    if (!lineage->seniority.why && task->origin == INCUMBENT_TRAINED && !task->forced &&
        stats->varied_rows > lineage->varied_rows)
        lineage->varied_rows = stats->varied_rows;
    return 0;
}

int lineage_find(struct lineage *lineage, const struct round_task *task,
                 const struct screening *screening, const struct training_set *set,
                 struct error *err)
{
    *lineage = (struct lineage){.why_unjudged = "sound, and the serving version reads other rows",
                                .effort = 1};
    struct model_stats *own = model_stats_create(&set->rows, task->config->coverage, NULL, err);
    if (!own)
        return -1;
    lineage->varied_rows = model_stats_count_varied(own, &screening->rows, err);
    int result = lineage->varied_rows < 0 ? -1 : 0;
    if (result == 0 && task->incumbent && feature_spec_equal(task->incumbent->spec, task->spec))
        result = relate(lineage, task, screening, set, own, err);
    free(own);
    return result;
}
