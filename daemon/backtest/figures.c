#include "backtest/figures.h"

#include <math.h>

static double error_of(const struct outcome *outcome, double predicted, bool classes)
{
    return classes ? predicted != outcome->actual : fabs(predicted - outcome->actual);
}

void figures_add(struct figures *figures, const struct outcome *outcome, bool classes)
{
    if (isnan(outcome->actual))
        return;
    const double error = error_of(outcome, outcome->predicted, classes);
    figures->rows++;
    figures->errors += error;
    figures->squares += error * error;
    figures->covered += outcome->low <= outcome->actual && outcome->actual <= outcome->high;
    figures->widths += outcome->high - outcome->low;
    figures->usual += error_of(outcome, outcome->usual, classes);
    figures->last_label += error_of(outcome, outcome->last_label, classes);
    figures->persistence += error_of(outcome, outcome->persistence, classes);
}

static void set_number(json_t *object, const char *key, double number)
{
    json_object_set_new(object, key, isfinite(number) ? json_real(number) : json_null());
}

/* A mean absolute error, or an accuracy. */
static double score_of(const struct figures *figures, double errors, bool classes)
{
    return classes ? 1 - errors / figures->rows : errors / figures->rows;
}

static void describe(const struct figures *figures, const struct row_recipe *rows, json_t *object)
{
    const bool classes = row_recipe_classifies(rows);
    set_number(object, classes ? "accuracy" : "mae", score_of(figures, figures->errors, classes));
    if (!classes) {
        set_number(object, "rmse", sqrt(figures->squares / figures->rows));
        set_number(object, "coverage", figures->covered / figures->rows);
        set_number(object, "interval", figures->widths / figures->rows);
    }
    json_t *baselines = json_object();
    set_number(baselines, "last_label", score_of(figures, figures->last_label, classes));
    set_number(baselines, classes ? "majority" : "mean",
               score_of(figures, figures->usual, classes));
    if (rows->horizon > 0)
        set_number(baselines, "persistence", score_of(figures, figures->persistence, classes));
    json_object_set_new(object, "baselines", baselines);
    json_object_set_new(object, "scored", json_integer((json_int_t)figures->rows));
}

void figures_report(const struct figures *figures, const struct row_recipe *rows, json_t *result)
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
        all.usual += each->usual;
        all.last_label += each->last_label;
        all.persistence += each->persistence;
    }
    describe(&all, rows, result);
    json_object_set_new(result, "targets", targets);
}
