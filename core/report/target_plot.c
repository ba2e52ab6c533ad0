#include "report/target_plot.h"

void target_plot_init(union target_plot *plot, const struct feature_spec *rows,
                      struct plot_span span)
{
    if (feature_spec_classifies(rows))
        plot_classes_init(&plot->classes, span, rows->step);
    else
        plot_predictions_init(&plot->numbers, span, rows->step);
}

void target_plot_add(union target_plot *plot, const struct feature_spec *rows, int64_t time,
                     const struct outcome *outcome)
{
    if (feature_spec_classifies(rows))
        plot_classes_add(&plot->classes, time, outcome->actual, outcome->predicted);
    else
        plot_predictions_add(&plot->numbers, time, outcome->actual, outcome->predicted,
                             outcome->low, outcome->high);
}

void target_plot_draw(FILE *out, const union target_plot *plot, const struct feature_spec *rows,
                      const struct plot_marks *marks, int height)
{
    const struct word_list *categories = &rows->targets[0].categories;
    if (feature_spec_classifies(rows))
        plot_classes_draw(out, &plot->classes, categories->items, categories->count, marks);
    else
        plot_predictions_draw(out, &plot->numbers, marks, height);
}
