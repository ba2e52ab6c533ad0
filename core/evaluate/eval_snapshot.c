#include "evaluate/eval_snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "base/times.h"

#define FEWEST_FOR_A_VERDICT 20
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
    copy->after = memcpy(copy + 1, snapshot->after, size);
    copy->before = memcpy((char *)(copy + 1) + size, snapshot->before, size);
    return copy;
}

void eval_snapshot_free(struct eval_snapshot *snapshot)
{
    free(snapshot);
}

void eval_snapshot_correction(const struct eval_snapshot *snapshot,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *correction)
{
    if (snapshot && snapshot->before->through < time) {
        const struct error_tracker *known =
            snapshot->after->through < time ? snapshot->after : snapshot->before;
        error_tracker_correction(known, serving, time_add(time, serving->rows->horizon),
                                 correction);
        return;
    }
    for (size_t t = 0; t < serving->stats->target_count; t++)
        correction[t] = (struct correction){.width = serving->stats->targets[t].width};
}

bool eval_snapshot_is_drifting(const struct eval_snapshot *snapshot,
                               const struct model_bundle *serving)
{
    for (size_t t = 0; snapshot && t < serving->stats->target_count; t++)
        if (snapshot->after->targets[t].drifting)
            return true;
    return false;
}

/* A model's error beside a baseline's. Whether it is better is open while there are few labels. */
static json_t *compare(bool classes, double error, const char *baseline, double baseline_error,
                       double labels)
{
    return json_pack("{s:s, s:f, s:s, s:f, s:o}", "metric", classes ? "error_rate" : "mae", "error",
                     error, "baseline",
                     baseline  ? baseline
                     : classes ? "majority"
                               : "mean",
                     "baseline_error", baseline_error, "better",
                     labels < FEWEST_FOR_A_VERDICT
                         ? json_null()
                         : json_boolean(error < LEAST_GAIN * baseline_error));
}

/* A class usually stays the same from one row to the next, so its last label is no fair match. */
static json_t *describe_live(const struct error_tracker_target *target, bool classes)
{
    const struct error_tracker_tally *a = &target->older, *b = &target->newer;
    const double labels = a->labels + b->labels;
    const double last = a->last_label_error + b->last_label_error,
                 usual = a->usual_error + b->usual_error;
    const bool repeats = !classes && last < usual;
    json_t *fields = compare(classes, (a->error + b->error) / labels, repeats ? "last_label" : NULL,
                             (repeats ? last : usual) / labels, labels);
    json_object_set_new(fields, "labels", json_integer((json_int_t)labels));
    json_object_set_new(fields, "drifting", json_boolean(target->drifting));
    if (!classes)
        json_object_set_new(fields, "coverage", json_real((a->covered + b->covered) / labels));
    return fields;
}

void eval_snapshot_report(const struct eval_snapshot *snapshot, const struct model_bundle *serving,
                          json_t *status)
{
    json_t *expected = json_object(), *live = json_object();
    bool no_better = false;
    for (size_t t = 0; serving && t < serving->stats->target_count; t++) {
        const char *name = serving->rows->targets[t].name;
        const bool classes = feature_spec_classifies(serving->rows);
        const struct target_stats *stats = &serving->stats->targets[t];
        json_object_set_new(
            expected, name,
            compare(classes, stats->error, NULL, stats->usual_error, serving->stats->error_rows));
        if (snapshot && snapshot->after->targets[t].newer.labels > 0)
            json_object_set_new(live, name, describe_live(&snapshot->after->targets[t], classes));
        const json_t *better = json_object_get(json_object_get(live, name), "better");
        no_better |= json_is_false(
            json_is_boolean(better) ? better
                                    : json_object_get(json_object_get(expected, name), "better"));
    }
    json_object_set_new(status, "expected", expected);
    json_object_set_new(status, "live", live);
    json_object_set_new(status, "no_better", json_boolean(no_better));
    json_object_set_new(status, "drifting",
                        json_boolean(serving && eval_snapshot_is_drifting(snapshot, serving)));
}
