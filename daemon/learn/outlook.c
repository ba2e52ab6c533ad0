#include "learn/outlook.h"

#include <stdlib.h>
#include <string.h>

#include "base/times.h"

#define FEWEST_FOR_A_VERDICT 20
#define LEAST_GAIN 0.98 /* Of the baseline's error, for a model to count as better. */

struct outlook *outlook_copy(const struct outlook *outlook, const struct learned *serving,
                             struct error *err)
{
    const size_t size = monitor_size(serving);
    struct outlook *copy = malloc(sizeof *copy + 2 * size);
    if (!copy) {
        error_no_memory(err);
        return NULL;
    }
    copy->after = memcpy(copy + 1, outlook->after, size);
    copy->before = memcpy((char *)(copy + 1) + size, outlook->before, size);
    return copy;
}

void outlook_free(struct outlook *outlook)
{
    free(outlook);
}

void outlook_advise(const struct outlook *outlook, const struct learned *serving, int64_t time,
                    struct advice *advice)
{
    if (outlook && outlook->before->through < time) {
        const struct monitor *known =
            outlook->after->through < time ? outlook->after : outlook->before;
        monitor_advise(known, serving, time_add(time, serving->rows->horizon), advice);
        return;
    }
    for (size_t t = 0; t < serving->card->target_count; t++)
        advice[t] = (struct advice){.width = serving->card->targets[t].width};
}

bool outlook_is_drifting(const struct outlook *outlook, const struct learned *serving)
{
    for (size_t t = 0; outlook && t < serving->card->target_count; t++)
        if (outlook->after->targets[t].drifting)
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
static json_t *describe_live(const struct monitor_target *target, bool classes)
{
    const struct monitor_tally *a = &target->older, *b = &target->newer;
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

void outlook_report(const struct outlook *outlook, const struct learned *serving, json_t *status)
{
    json_t *expected = json_object(), *live = json_object();
    bool no_better = false;
    for (size_t t = 0; serving && t < serving->card->target_count; t++) {
        const char *name = serving->rows->targets[t].name;
        const bool classes = row_recipe_classifies(serving->rows);
        const struct card_target *card = &serving->card->targets[t];
        json_object_set_new(
            expected, name,
            compare(classes, card->error, NULL, card->usual_error, serving->card->error_rows));
        if (outlook && outlook->after->targets[t].newer.labels > 0)
            json_object_set_new(live, name, describe_live(&outlook->after->targets[t], classes));
        const json_t *better = json_object_get(json_object_get(live, name), "better");
        no_better |= json_is_false(
            json_is_boolean(better) ? better
                                    : json_object_get(json_object_get(expected, name), "better"));
    }
    json_object_set_new(status, "expected", expected);
    json_object_set_new(status, "live", live);
    json_object_set_new(status, "no_better", json_boolean(no_better));
    json_object_set_new(status, "drifting",
                        json_boolean(serving && outlook_is_drifting(outlook, serving)));
}
