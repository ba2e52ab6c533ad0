/* One target's outcomes over time, whether they are numbers or classes. */
#ifndef REPORT_TARGET_PLOT_H
#define REPORT_TARGET_PLOT_H

#include <stdio.h>

#include "evaluate/figures.h"
#include "report/chart.h"
#include "report/classes.h"

/* The spec says which, so give every call the same. */
union target_plot {
    struct plot_predictions numbers;
    struct plot_classes classes;
};

void target_plot_init(union target_plot *plot, const struct feature_spec *spec,
                      struct plot_span span);
void target_plot_add(union target_plot *plot, const struct feature_spec *spec, int64_t time,
                     const struct outcome *outcome);

/* `lanes` may be NULL. `height` is for numbers. */
void target_plot_draw(FILE *out, const union target_plot *plot, const struct feature_spec *spec,
                      const struct plot_lanes *lanes, int height);

#endif
