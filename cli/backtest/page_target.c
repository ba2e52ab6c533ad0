/* The page's section on one target. */
#include <math.h>
#include <stdlib.h>

#include "backtest/page_parts.h"
#include "base/units.h"
#include "report/chart.h"
#include "report/classes.h"

#define MOST_INPUTS 12
#define CLEAR_DIFFERENCE 0.05 /* Of the baseline's error. */
#define FEW_LABELS 30
#define WILD_RMSE 10     /* Times the mean absolute error. Normal errors give 1.25. */
#define NARROW_CLASSES 4 /* Their confusion matrix fits in half the page. */

struct section {
    FILE *out;
    const struct model_settings *model;
    const struct report_data *report_data;
    size_t index;
    const struct target_data *target;
    bool classes;
    struct standing standing;
};

static const char *error_text(const struct section *section, double error,
                              char text[HTML_FIGURE_SIZE])
{
    return section->classes ? html_share(error, text) : html_number(error, text);
}

static void write_conclusion(const struct section *section)
{
    FILE *out = section->out;
    const struct standing *standing = &section->standing;
    const double error = standing->error, baseline = standing->baselines[standing->best];
    const char *rival = baseline_name(standing->best, section->classes);
    char text[HTML_FIGURE_SIZE];
    if (error < (1 - CLEAR_DIFFERENCE) * baseline)
        html_element(out, "p class='lead good'",
                     "The model's error is %s below that of the best baseline, %s.",
                     html_share(1 - error / baseline, text), rival);
    else if (error <= (1 + CLEAR_DIFFERENCE) * baseline)
        html_element(out, "p class='lead warn'",
                     "The model does about as well as a baseline that needs no model: %s.", rival);
    else
        html_element(out, "p class='lead bad'",
                     "The model does worse than a baseline that needs no model: %s.", rival);
    if (standing->scored < FEW_LABELS)
        html_element(out, "p class='note warn'", "There are too few labels to rely on that.");
    if (standing->rmse > WILD_RMSE * error)
        html_element(out, "p class='note warn'",
                     "A few very large errors weigh on these figures. If they are a sensor's "
                     "glitches, rule them out with the channel's min, max or missing.");
}

static void write_tiles(const struct section *section)
{
    FILE *out = section->out;
    const struct standing *standing = &section->standing;
    char figure[HTML_FIGURE_SIZE], text[HTML_FIGURE_SIZE], remark[3 * HTML_FIGURE_SIZE];
    fputs("<div class='tiles'>", out);
    snprintf(remark, sizeof remark, "on %s labels", html_count(standing->scored, text));
    if (section->classes)
        html_tile(out, "Accuracy", html_share(1 - standing->error, figure), remark);
    else
        html_tile(out, "Mean absolute error", html_number(standing->error, figure), remark);
    const double baseline = standing->baselines[standing->best];
    html_tile(out, "Best baseline",
              error_text(section, section->classes ? 1 - baseline : baseline, figure),
              baseline_name(standing->best, section->classes));
    if (!section->classes) {
        html_tile(out, "RMS error", html_number(standing->rmse, figure), "stresses large misses");
        snprintf(remark, sizeof remark, "aim %.4g%%, mean width %s",
                 100 * section->model->train.coverage, html_number(standing->interval, text));
        html_tile(out, "Interval coverage", html_share(standing->coverage, figure), remark);
    }
    fputs("</div>\n", out);
}

static void write_course(const struct section *section)
{
    const int64_t horizon = section->model->rows->horizon;
    char text[UNITS_TEXT_SIZE];
    if (horizon > 0)
        html_element(section->out, "h3", "Measured, and as predicted %s before",
                     duration_format(horizon, text));
    else
        html_element(section->out, "h3", "Predicted against measured");
    target_plot_draw(section->out, &section->target->plot, section->model->rows,
                     &section->target->marks, PLOT_TALL);
}

static void write_baselines(const struct section *section)
{
    struct plot_bar bars[1 + BASELINES] = {{"the model", section->standing.error, false}};
    size_t count = 1;
    for (enum baseline each = 0; each < BASELINES; each++)
        if (!isnan(section->standing.baselines[each]))
            bars[count++] = (struct plot_bar){baseline_name(each, section->classes),
                                              section->standing.baselines[each], true};
    html_element(section->out, "h3", "Beside the baselines");
    plot_bars_draw(section->out, bars, count, section->classes);
    html_element(section->out, "p class='note'", "%s, on the same labels. Shorter is better.",
                 section->classes ? "The share of wrong classes" : "Mean absolute error");
}

/* Keeps the MOST_INPUTS largest in order, with one spare place behind them. */
static void insert_bar(struct plot_bar *bars, size_t *count, struct plot_bar bar)
{
    size_t at = *count;
    for (; at > 0 && bars[at - 1].value < bar.value; at--)
        bars[at] = bars[at - 1];
    bars[at] = bar;
    *count += *count < MOST_INPUTS;
}

static void write_importance(const struct section *section)
{
    const struct importance *importance = section->report_data->importance;
    struct plot_bar bars[MOST_INPUTS + 1];
    size_t count = 0;
    for (size_t i = 0; i < importance_inputs(importance); i++) {
        const double rise = importance_rise(importance, i, section->index);
        if (!isnan(rise))
            insert_bar(bars, &count,
                       (struct plot_bar){importance_name(importance, i), rise, false});
    }
    /* An estimate from random draws is not worth more digits. */
    const double unit = count > 0 ? pow(10, floor(log10(bars[0].value)) - 2) : NAN;
    for (size_t i = 0; unit > 0 && i < count; i++)
        bars[i].value = round(bars[i].value / unit) * unit + 0; /* Not -0. */
    html_element(section->out, "h3", "How much each input matters");
    plot_bars_draw(section->out, bars, count, section->classes);
    fputs("<p class='note'>", section->out);
    if (count < importance_inputs(importance))
        fprintf(section->out, "The top %zu of %zu. ", count, importance_inputs(importance));
    fprintf(section->out,
            "Permutation importance: what is added to the %s on unseen rows when one input, with "
            "all its lags, is taken from a random training row. It shows what the model relies on, "
            "not causes; inputs that move together can stand in for each other.</p>\n",
            section->classes ? "share of wrong classes" : "mean absolute error");
}

static void write_confusion(const struct section *section)
{
    const struct word_list *categories = &section->model->rows->targets[0].categories;
    html_element(section->out, "h3", "Confusion matrix");
    plot_confusion_draw(section->out, section->report_data->confusion, categories->items,
                        categories->count);
}

static void write_comparisons(const struct section *section)
{
    const bool is_narrow = feature_spec_labels(section->model->rows) <= NARROW_CLASSES;
    fputs("<div class='columns'><div>", section->out);
    write_baselines(section);
    if (section->classes && is_narrow)
        write_confusion(section);
    fputs("</div><div>", section->out);
    write_importance(section);
    fputs("</div></div>\n", section->out);
    if (section->classes && !is_narrow)
        write_confusion(section);
}

static void write_errors(const struct section *section)
{
    const char *heading =
        section->classes ? "Wrong classes over time" : "Mean absolute error over time";
    const struct plot_means plot = {
        .description = heading,
        .model = &section->target->errors,
        .model_name = "the model",
        .baseline = &section->target->baseline_errors[section->standing.best],
        .baseline_name = baseline_name(section->standing.best, section->classes),
        .shares = section->classes,
    };
    html_element(section->out, "h3", "%s", heading);
    plot_means_draw(section->out, &plot);
}

static void write_coverage(const struct section *section)
{
    const struct plot_means plot = {
        .description = "Coverage over time",
        .model = &section->target->covered,
        .model_name = "labels within their interval",
        .goal = section->model->train.coverage,
        .goal_name = "the aim",
        .shares = true,
    };
    html_element(section->out, "h3", "%s", plot.description);
    plot_means_draw(section->out, &plot);
}

static int write_stretch(const struct section *section, const char *heading,
                         const struct stretch *stretch, struct error *err)
{
    if (stretch->count == 0)
        return 0;
    union target_plot *plot = malloc(sizeof *plot);
    if (!plot)
        return error_no_memory(err);
    const struct feature_spec *rows = section->model->rows;
    const struct plot_span span = {stretch_row(stretch, 0)->time,
                                   stretch_row(stretch, stretch->count - 1)->time};
    target_plot_init(plot, rows, span);
    for (size_t i = 0; i < stretch->count; i++)
        target_plot_add(plot, rows, stretch_row(stretch, i)->time,
                        &stretch_row(stretch, i)->outcome);
    char from[HTML_FIGURE_SIZE];
    fprintf(section->out, "<h3>%s <span class='note'>from %s</span></h3>", heading,
            html_time(span.from, from));
    target_plot_draw(section->out, plot, rows, NULL, PLOT_SHORT);
    free(plot);
    return 0;
}

static int write_close_ups(const struct section *section, struct error *err)
{
    const struct stretch *worst = &section->target->stretches.worst,
                         *last = &section->target->stretches.last;
    if (write_stretch(section, "Close-up of the worst stretch", worst, err))
        return -1;
    if (worst->count == last->count && stretch_row(worst, 0)->time == stretch_row(last, 0)->time)
        return 0;
    return write_stretch(section, "Close-up of the end", last, err);
}

int page_write_target(FILE *out, const struct backtest *backtest, const json_t *result,
                      size_t target, struct error *err)
{
    const struct feature_spec *rows = backtest->model->rows;
    const struct section section = {
        .out = out,
        .model = backtest->model,
        .report_data = backtest->report_data,
        .index = target,
        .target = &backtest->report_data->targets[target],
        .classes = feature_spec_classifies(rows),
        .standing = page_standing(backtest, result, target),
    };
    fputs("<section>", out);
    html_element(out, "h2", "%s", rows->targets[target].name);
    if (section.standing.scored > 0) {
        write_conclusion(&section);
        write_tiles(&section);
        write_course(&section);
        write_errors(&section);
        if (!section.classes)
            write_coverage(&section);
        write_comparisons(&section);
    } else {
        html_element(out, "p class='lead warn'",
                     "None of the predicted rows has a label, so nothing can be scored. Shorten "
                     "the warm-up, or add files with later labels.");
        write_course(&section);
    }
    const bool is_crowded = page_integer(result, "rows") > 2L * STRETCH_STEPS;
    const int status = is_crowded ? write_close_ups(&section, err) : 0;
    fputs("</section>\n", out);
    return status;
}
