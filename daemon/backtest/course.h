/* One target's outcomes over time, whether they are numbers or classes. */
#ifndef BACKTEST_COURSE_H
#define BACKTEST_COURSE_H

#include <stdio.h>

#include "backtest/figures.h"
#include "plot/chart.h"
#include "plot/classes.h"

/* The recipe says which, so give every call the same. */
union course {
    struct plot_predictions numbers;
    struct plot_classes classes;
};

void course_init(union course *course, const struct row_recipe *rows, struct plot_span span);
void course_add(union course *course, const struct row_recipe *rows, int64_t time,
                const struct outcome *outcome);

/* `marks` may be NULL. `height` is for numbers. */
void course_draw(FILE *out, const union course *course, const struct row_recipe *rows,
                 const struct plot_marks *marks, int height);

#endif
