#include "backtest/course.h"

void course_init(union course *course, const struct row_recipe *rows, struct plot_span span)
{
    if (row_recipe_classifies(rows))
        plot_classes_init(&course->classes, span, rows->step);
    else
        plot_predictions_init(&course->numbers, span, rows->step);
}

void course_add(union course *course, const struct row_recipe *rows, int64_t time,
                const struct outcome *outcome)
{
    if (row_recipe_classifies(rows))
        plot_classes_add(&course->classes, time, outcome->actual, outcome->predicted);
    else
        plot_predictions_add(&course->numbers, time, outcome->actual, outcome->predicted,
                             outcome->low, outcome->high);
}

void course_draw(FILE *out, const union course *course, const struct row_recipe *rows,
                 const struct plot_marks *marks, int height)
{
    const struct row_words *categories = &rows->targets[0].categories;
    if (row_recipe_classifies(rows))
        plot_classes_draw(out, &course->classes, categories->items, categories->count, marks);
    else
        plot_predictions_draw(out, &course->numbers, marks, height);
}
