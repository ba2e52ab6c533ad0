#include "evaluate/figures.h"

#include <math.h>

double outcome_error(const struct outcome *outcome, double predicted,
                     const struct output_type *type)
{
    return fabs(type->error(outcome->actual, predicted));
}

bool outcome_is_covered(const struct outcome *outcome)
{
    return outcome->predicted.low <= outcome->actual && outcome->actual <= outcome->predicted.high;
}

void figures_add(struct figures *figures, const struct outcome *outcome,
                 const struct output_type *type)
{
    if (isnan(outcome->actual))
        return;
    const double error = outcome_error(outcome, outcome->predicted.value, type);
    figures->rows++;
    figures->errors += error;
    figures->squares += error * error;
    figures->covered += outcome_is_covered(outcome);
    figures->widths += outcome->predicted.high - outcome->predicted.low;
    for (enum baseline each = 0; each < BASELINES; each++)
        figures->baselines[each] += outcome_error(outcome, outcome->baselines[each], type);
}

static bool baseline_applies(enum baseline baseline, const struct feature_spec *spec)
{
    return baseline == BASELINE_LAST_LABEL || baseline == BASELINE_USUAL || spec->horizon > 0;
}

struct figure_means figures_means(const struct figures *figures, size_t count,
                                  const struct feature_spec *spec)
{
    struct figures all = {0};
    for (const struct figures *each = figures; each < figures + count; each++) {
        all.rows += each->rows;
        all.covered += each->covered;
        all.widths += each->widths;
        all.errors += each->errors;
        all.squares += each->squares;
        for (size_t i = 0; i < BASELINES; i++)
            all.baselines[i] += each->baselines[i];
    }
    struct figure_means means = {
        .scored = (int64_t)all.rows,
        .error = all.errors / all.rows,
        .rmse = sqrt(all.squares / all.rows),
        .coverage = all.covered / all.rows,
        .interval = all.widths / all.rows,
    };
    const bool prefers_week =
        all.baselines[BASELINE_WEEK_BEFORE] < all.baselines[BASELINE_DAY_BEFORE];
    for (enum baseline each = 0; each < BASELINES; each++) {
        means.has_baseline[each] =
            baseline_applies(each, spec) &&
            each != (prefers_week ? BASELINE_DAY_BEFORE : BASELINE_WEEK_BEFORE);
        means.baselines[each] = means.has_baseline[each] ? all.baselines[each] / all.rows : NAN;
        if (means.baselines[each] < means.baselines[means.best])
            means.best = each;
    }
    return means;
}
