#include "evaluate/figures.h"

#include <math.h>

const char *baseline_key(enum baseline baseline, bool classes)
{
    const char *const keys[BASELINES] = {"last_label", "persistence",
                                         classes ? "majority" : "mean"};
    return keys[baseline];
}

const char *baseline_name(enum baseline baseline, bool classes)
{
    const char *const names[BASELINES] = {"the last known label", "the present value",
                                          classes ? "the window's commonest class"
                                                  : "the window's mean"};
    return names[baseline];
}

double outcome_baseline(const struct outcome *outcome, enum baseline baseline)
{
    const double values[BASELINES] = {outcome->last_label, outcome->persistence, outcome->usual};
    return values[baseline];
}

bool outcome_is_covered(const struct outcome *outcome)
{
    return outcome->low <= outcome->actual && outcome->actual <= outcome->high;
}

double outcome_error(const struct outcome *outcome, double predicted, bool classes)
{
    return classes ? predicted != outcome->actual : fabs(predicted - outcome->actual);
}

void figures_add(struct figures *figures, const struct outcome *outcome, bool classes)
{
    if (isnan(outcome->actual))
        return;
    const double error = outcome_error(outcome, outcome->predicted, classes);
    figures->rows++;
    figures->errors += error;
    figures->squares += error * error;
    figures->covered += outcome_is_covered(outcome);
    figures->widths += outcome->high - outcome->low;
    for (enum baseline each = 0; each < BASELINES; each++)
        figures->baselines[each] +=
            outcome_error(outcome, outcome_baseline(outcome, each), classes);
}

void figures_set(json_t *object, const char *key, double number)
{
    json_object_set_new(object, key, isfinite(number) ? json_real(number) : json_null());
}

/* A mean absolute error, or an accuracy. */
static double score_of(const struct figures *figures, double errors, bool classes)
{
    return classes ? 1 - errors / figures->rows : errors / figures->rows;
}

static void describe(const struct figures *figures, const struct feature_spec *rows, json_t *object)
{
    const bool classes = feature_spec_classifies(rows);
    figures_set(object, classes ? "accuracy" : "mae", score_of(figures, figures->errors, classes));
    if (!classes) {
        figures_set(object, "rmse", sqrt(figures->squares / figures->rows));
        figures_set(object, "coverage", figures->covered / figures->rows);
        figures_set(object, "interval", figures->widths / figures->rows);
    }
    json_t *baselines = json_object();
    for (enum baseline each = 0; each < BASELINES; each++)
        if (each != BASELINE_PERSISTENCE || rows->horizon > 0)
            figures_set(baselines, baseline_key(each, classes),
                        score_of(figures, figures->baselines[each], classes));
    json_object_set_new(object, "baselines", baselines);
    json_object_set_new(object, "scored", json_integer((json_int_t)figures->rows));
}

void figures_report(const struct figures *figures, const struct feature_spec *rows, json_t *result)
{
    json_t *targets = json_object();
    struct figures all = {0};
    for (const struct figures *each = figures; each < figures + rows->target_count; each++) {
        json_t *target = json_object();
        describe(each, rows, target);
        json_object_set_new(targets, rows->targets[each - figures].name, target);
        all.rows += each->rows;
        all.covered += each->covered;
        all.widths += each->widths;
        all.errors += each->errors;
        all.squares += each->squares;
        for (size_t i = 0; i < BASELINES; i++)
            all.baselines[i] += each->baselines[i];
    }
    describe(&all, rows, result);
    json_object_set_new(result, "targets", targets);
}
