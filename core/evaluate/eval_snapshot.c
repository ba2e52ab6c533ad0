#include "evaluate/eval_snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "base/times.h"

#define FEWEST_FOR_A_VERDICT 20
#define FEWEST_FOR_A_CLOSE_VERDICT 200
#define CLOSE_FACTOR 1.5
#define LEAST_GAIN 0.98 /* Of the baseline's error, for a model to count as better. */

struct eval_snapshot *eval_snapshot_copy(const struct eval_snapshot *snapshot,
                                         const struct model_bundle *serving, struct error *err)
{
    const size_t size = error_tracker_size(serving);
    struct eval_snapshot *copy = malloc(sizeof *copy + 2 * size);
    if (!copy) {
        error_no_memory(err);
        return NULL;
    }
    copy->channels = snapshot->channels;
    copy->after = memcpy(copy + 1, snapshot->after, size);
    copy->before = memcpy((char *)(copy + 1) + size, snapshot->before, size);
    return copy;
}

void eval_snapshot_correction(const struct eval_snapshot *snapshot,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *corrections)
{
    if (snapshot && snapshot->before->through < time) {
        const struct error_tracker *known =
            snapshot->after->through < time ? snapshot->after : snapshot->before;
        error_tracker_correction(known, serving, time_add(time, serving->spec->horizon),
                                 corrections);
        return;
    }
    for (size_t t = 0; t < serving->stats->target_count; t++)
        corrections[t] = (struct correction){.width = serving->stats->targets[t].width};
}

double eval_snapshot_share(const struct eval_snapshot *snapshot, const struct model_bundle *serving,
                           const struct committee *committee, int64_t time, size_t value)
{
    if (!snapshot)
        return committee_share(committee, serving, value, &(struct share_evidence){0});
    const struct error_tracker *known =
        snapshot->after->through < time ? snapshot->after : snapshot->before;
    return committee_share(committee, serving, value, &known->targets[value].sharing);
}

bool eval_snapshot_is_drifting(const struct eval_snapshot *snapshot,
                               const struct model_bundle *serving)
{
    for (size_t t = 0; snapshot && t < serving->spec->target_count; t++)
        if (snapshot->after->targets[t].drifting)
            return true;
    return false;
}

/* Whether the model is better stays unknown while there are few labels. */
static struct skill compare(double error, enum baseline baseline, double baseline_error,
                            double labels)
{
    struct skill skill = {labels, error, baseline_error, baseline, SKILL_UNKNOWN};
    if (labels >= FEWEST_FOR_A_VERDICT)
        skill.verdict = error < LEAST_GAIN * baseline_error ? SKILL_BETTER : SKILL_NO_BETTER;
    return skill;
}

struct target_skill eval_snapshot_skill(const struct eval_snapshot *snapshot,
                                        const struct model_bundle *serving, size_t target)
{
    const struct target_stats *stats = &serving->stats->targets[target];
    struct target_skill skill = {
        .expected =
            compare(stats->error, BASELINE_USUAL, stats->usual_error, serving->stats->error_rows)};
    if (!snapshot || snapshot->after->targets[target].newer.labels == 0)
        return skill;

    const struct error_tracker_target *live = &snapshot->after->targets[target];
    const struct error_tracker_tally *a = &live->older, *b = &live->newer;
    const double labels = a->labels + b->labels;
    const double last = a->last_label_error + b->last_label_error,
                 usual = a->usual_error + b->usual_error;
    /* A class usually stays the same from one row to the next, so its last label is no fair match.
     */
    const bool repeats = !output_type(serving->spec)->is_categorical && last < usual;
    skill.live =
        compare((a->error + b->error) / labels, repeats ? BASELINE_LAST_LABEL : BASELINE_USUAL,
                (repeats ? last : usual) / labels, labels);
    /* A good model has poor spells, and a few labels may all lie in one. And nothing can beat a
     * baseline that is never wrong. */
    const bool is_close = labels < FEWEST_FOR_A_CLOSE_VERDICT &&
                          skill.live.error < CLOSE_FACTOR * skill.live.baseline_error;
    if (skill.live.verdict == SKILL_NO_BETTER && skill.expected.verdict == SKILL_BETTER &&
        (is_close || skill.live.error + skill.live.baseline_error == 0))
        skill.live.verdict = SKILL_UNKNOWN;
    skill.coverage = (a->covered + b->covered) / labels;
    skill.drifting = live->drifting;
    return skill;
}

bool eval_snapshot_is_no_better(const struct eval_snapshot *snapshot,
                                const struct model_bundle *serving)
{
    for (size_t t = 0; t < serving->spec->target_count; t++) {
        const struct target_skill skill = eval_snapshot_skill(snapshot, serving, t);
        if ((skill.live.verdict == SKILL_UNKNOWN ? skill.expected : skill.live).verdict ==
            SKILL_NO_BETTER)
            return true;
    }
    return false;
}
