#include "backtest/timeline.h"

void timeline_init(union timeline *timeline, const struct row_recipe *rows, struct plot_span span)
{
    if (row_recipe_classifies(rows))
        plot_classes_init(&timeline->classes, span, rows->step);
    else
        plot_predictions_init(&timeline->numbers, span, rows->step);
}

void timeline_add(union timeline *timeline, const struct row_recipe *rows, int64_t time,
                  const struct outcome *outcome)
{
    if (row_recipe_classifies(rows))
        plot_classes_add(&timeline->classes, time, outcome->actual, outcome->predicted);
    else
        plot_predictions_add(&timeline->numbers, time, outcome->actual, outcome->predicted,
                             outcome->low, outcome->high);
}

void timeline_draw(FILE *out, const union timeline *timeline, const struct row_recipe *rows,
                   const struct plot_marks *marks, int height)
{
    const struct row_words *categories = &rows->targets[0].categories;
    if (row_recipe_classifies(rows))
        plot_classes_draw(out, &timeline->classes, categories->items, categories->count, marks);
    else
        plot_predictions_draw(out, &timeline->numbers, marks, height);
}
