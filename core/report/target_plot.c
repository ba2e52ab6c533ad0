#include "report/target_plot.h"

void target_plot_init(union target_plot *plot, const struct feature_spec *spec,
                      struct plot_span span)
{
    if (output_type(spec)->is_categorical)
        plot_classes_init(&plot->classes, span, spec->step);
    else
        plot_predictions_init(&plot->numbers, span, spec->step);
}

void target_plot_add(union target_plot *plot, const struct feature_spec *spec, int64_t time,
                     const struct outcome *outcome)
{
    if (output_type(spec)->is_categorical)
        plot_classes_add(&plot->classes, time, outcome->actual, outcome->predicted.value);
    else
        plot_predictions_add(&plot->numbers, time, outcome->actual, outcome->predicted.value,
                             outcome->predicted.low, outcome->predicted.high);
}

void target_plot_draw(FILE *out, const union target_plot *plot, const struct feature_spec *spec,
                      const struct plot_lanes *lanes, int height)
{
    const struct word_list *categories = &spec->targets[0].categories;
    if (output_type(spec)->is_categorical)
        plot_classes_draw(out, &plot->classes, categories->items, categories->count, lanes);
    else
        plot_predictions_draw(out, &plot->numbers, lanes, height);
}
