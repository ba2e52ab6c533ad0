/* One target's outcomes over time, whether they are numbers or classes. */
#ifndef BACKTEST_TIMELINE_H
#define BACKTEST_TIMELINE_H

#include <stdio.h>

#include "backtest/figures.h"
#include "plot/chart.h"
#include "plot/classes.h"

/* The recipe says which, so give every call the same. */
union timeline {
    struct plot_predictions numbers;
    struct plot_classes classes;
};

void timeline_init(union timeline *timeline, const struct row_recipe *rows, struct plot_span span);
void timeline_add(union timeline *timeline, const struct row_recipe *rows, int64_t time,
                  const struct outcome *outcome);

/* `marks` may be NULL. `height` is for numbers. */
void timeline_draw(FILE *out, const union timeline *timeline, const struct row_recipe *rows,
                   const struct plot_marks *marks, int height);

#endif
