#include <math.h>
#include <stdlib.h>

#include "backtest/page_target.h"
#include "base/units.h"
#include "report/chart.h"
#include "report/classes.h"
#include "report/html.h"

#define MOST_INPUTS 12
#define MOST_HORIZONS 12
#define CLEAR_DIFFERENCE 0.05 /* Of the baseline's error. */
#define FEW_LABELS 30
#define WILD_RMSE 10     /* Times the mean absolute error. Normal errors give 1.25. */
#define NARROW_CLASSES 3 /* Their confusion matrix fits in half the page. */

struct section {
    FILE *out;
    const struct model_settings *model;
    const struct report_data *report_data;
    size_t index;
    const struct target_data *target;
    const struct output_type *type;
    struct figure_means means;
};

static const char *score_text(const struct section *section, double error,
                              char text[HTML_FIGURE_SIZE])
{
    const double score = output_score(section->type, error);
    return section->type->is_categorical ? html_share(score, text) : html_number(score, text);
}

static void write_conclusion(const struct section *section)
{
    FILE *out = section->out;
    const struct figure_means *means = &section->means;
    const double error = means->error, baseline = means->baselines[means->best];
    const char *rival = section->type->words->baselines[means->best].name;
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
    if (means->scored < FEW_LABELS)
        html_element(out, "p class='note warn'", "There are too few labels to rely on that.");
    if (!section->type->is_categorical && means->rmse > WILD_RMSE * error)
        html_element(out, "p class='note warn'",
                     "A few very large errors weigh on these figures. If they are a sensor's "
                     "glitches, rule them out with the channel's min, max or missing.");
}

static void write_tiles(const struct section *section)
{
    FILE *out = section->out;
    const struct figure_means *means = &section->means;
    char figure[HTML_FIGURE_SIZE], text[HTML_FIGURE_SIZE], remark[3 * HTML_FIGURE_SIZE];
    fputs("<div class='tiles'>", out);
    snprintf(remark, sizeof remark, "on %s labels", html_count(means->scored, text));
    html_tile(out, section->type->words->score_title, score_text(section, means->error, figure),
              remark);
    const double baseline = means->baselines[means->best];
    html_tile(out, "Best baseline", score_text(section, baseline, figure),
              section->type->words->baselines[means->best].name);
    if (!section->type->is_categorical) {
        html_tile(out, "RMS error", html_number(means->rmse, figure), "stresses large misses");
        snprintf(remark, sizeof remark, "aim %.4g%%, mean width %s",
                 100 * section->model->train.coverage, html_number(means->interval, text));
        html_tile(out, "Interval coverage", html_share(means->coverage, figure), remark);
    }
    fputs("</div>\n", out);
}

static void write_predictions(const struct section *section)
{
    const int64_t horizon = section->model->spec->horizon;
    char text[UNITS_TEXT_SIZE];
    if (horizon > 0)
        html_element(section->out, "h3", "Measured, and as predicted %s before",
                     duration_format(horizon, text));
    else
        html_element(section->out, "h3", "Predicted against measured");
    target_plot_draw(section->out, &section->target->plot, section->model->spec,
                     &section->target->lanes, PLOT_TALL);
}

static void write_baselines(const struct section *section)
{
    struct plot_bar bars[1 + BASELINES] = {{"the model", section->means.error, false}};
    size_t count = 1;
    for (enum baseline each = 0; each < BASELINES; each++)
        if (!isnan(section->means.baselines[each]))
            bars[count++] = (struct plot_bar){section->type->words->baselines[each].name,
                                              section->means.baselines[each], true};
    html_element(section->out, "h3", "Beside the baselines");
    plot_bars_draw(section->out, bars, count, section->type->is_categorical);
    html_element(section->out, "p class='note'", "The %s, on the same labels. Shorter is better.",
                 section->type->words->error_name);
}

/* Draws the groups that are whole inputs, or else those that are delays. Returns how many there
 * are.
 */
static size_t draw_importance(const struct section *section, bool by_delay, const char *heading)
{
    const struct importance *importance = section->report_data->importance;
    struct plot_bar bars[MOST_INPUTS + 1];
    size_t groups[MOST_INPUTS + 1], count = 0, all = 0;
    for (size_t i = 0; i < importance_groups(importance); i++) {
        const double rise = importance_rise(importance, i, section->index);
        if ((*importance_group(importance, i)->delay != '\0') != by_delay)
            continue;
        all++;
        size_t at = count;
        for (; !isnan(rise) && at > 0 && bars[at - 1].value < rise; at--) {
            bars[at] = bars[at - 1];
            groups[at] = groups[at - 1];
        }
        bars[at] = (struct plot_bar){.value = rise};
        groups[at] = i;
        count += !isnan(rise) && count < MOST_INPUTS;
    }
    if (all == 0)
        return 0;
    /* An estimate from random draws is not worth more digits. */
    const double unit = count > 0 ? pow(10, floor(log10(bars[0].value)) - 2) : NAN;
    char names[MOST_INPUTS][sizeof(struct importance_group) + 2];
    for (size_t i = 0; i < count; i++) {
        const struct importance_group *group = importance_group(importance, groups[i]);
        snprintf(names[i], sizeof names[i], "%s%s%s", group->input, by_delay ? ", " : "",
                 group->delay);
        const double value = unit > 0 ? round(bars[i].value / unit) * unit + 0 /* Not -0. */
                                      : bars[i].value;
        bars[i] = (struct plot_bar){names[i], value, false};
    }
    html_element(section->out, "h3", "%s", heading);
    plot_bars_draw(section->out, bars, count, section->type->is_categorical);
    fputs("<p class='note'>", section->out);
    if (count < all)
        fprintf(section->out, "The top %zu of %zu. ", count, all);
    return all;
}

static void write_importance(const struct section *section)
{
    if (draw_importance(section, false, "How much each input matters"))
        fprintf(section->out,
                "Permutation importance: what is added to the %s on unseen rows when one input, "
                "with all its lags, is taken from a random training row. It shows what the model "
                "relies on, not causes; inputs that move together can stand in for each "
                "other.</p>\n",
                section->type->words->error_name);
    if (draw_importance(section, true, "How much each delay matters"))
        fputs("The same for one delay of an input at a time, while a version had it. Delays that "
              "lie close together can overstate each other.</p>\n",
              section->out);
}

static void write_curve(const struct section *section, const struct figures *figures)
{
    const struct feature_spec *spec = section->model->spec;
    const size_t stride = (spec->horizon_count - 1) / MOST_HORIZONS + 1;
    FILE *out = section->out;
    html_element(out, "h3", "Error by horizon");
    fputs("<div class='scroll'><table>\n<tr><th>Horizon</th><th class='number'>Error</th>"
          "<th class='number'>Baseline</th><th class='wide'></th><th class='number'>Coverage</th>"
          "<th class='number wide'>Interval</th></tr>\n",
          out);
    for (size_t back = spec->horizon_count; back-- > 0;) {
        const size_t value = back * spec->target_count + section->index;
        const struct figure_means means = figures_means(&figures[value], 1, spec);
        const double baseline = means.baselines[means.best];
        char horizon[UNITS_TEXT_SIZE], text[HTML_FIGURE_SIZE];
        if (back % stride != 0 && back != spec->horizon_count - 1)
            continue;
        fputs("<tr>", out);
        html_element(out, "td", "%s", duration_format(spec->outputs[value].horizon, horizon));
        html_element(out, means.error > baseline ? "td class='number bad'" : "td class='number'",
                     "%s", html_number(means.error, text));
        html_element(out, "td class='number'", "%s", html_number(baseline, text));
        html_element(out, "td class='wide'", "%s",
                     section->type->words->baselines[means.best].name);
        html_element(out, "td class='number'", "%s", html_share(means.coverage, text));
        html_element(out, "td class='number wide'", "%s", html_number(means.interval, text));
        fputs("</tr>\n", out);
    }
    fputs("</table></div><p class='note'>Mean absolute errors, beside the best baseline's at each "
          "horizon. The rest of this section is of the farthest.</p>\n",
          out);
}

static void write_confusion(const struct section *section)
{
    const struct word_list *categories = &section->model->spec->targets[0].categories;
    html_element(section->out, "h3", "Confusion matrix");
    plot_confusion_draw(section->out, section->report_data->confusion, categories->items,
                        categories->count);
}

static void write_comparisons(const struct section *section)
{
    const bool is_narrow = section->model->spec->output_count <= NARROW_CLASSES;
    fputs("<div class='columns'><div>", section->out);
    write_baselines(section);
    if (section->report_data->confusion && is_narrow)
        write_confusion(section);
    fputs("</div><div>", section->out);
    write_importance(section);
    fputs("</div></div>\n", section->out);
    if (section->report_data->confusion && !is_narrow)
        write_confusion(section);
}

static void write_errors(const struct section *section)
{
    char heading[64];
    snprintf(heading, sizeof heading, "%s over time", section->type->words->error_title);
    const struct plot_means plot = {
        .description = heading,
        .model = &section->target->errors,
        .model_name = "the model",
        .baseline = &section->target->baseline_errors[section->means.best],
        .baseline_name = section->type->words->baselines[section->means.best].name,
        .shares = section->type->is_categorical,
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
    const struct feature_spec *spec = section->model->spec;
    const struct plot_span span = {stretch_row(stretch, 0)->time,
                                   stretch_row(stretch, stretch->count - 1)->time};
    target_plot_init(plot, spec, span);
    for (size_t i = 0; i < stretch->count; i++)
        target_plot_add(plot, spec, stretch_row(stretch, i)->time,
                        &stretch_row(stretch, i)->outcome);
    char from[HTML_FIGURE_SIZE];
    fprintf(section->out, "<h3>%s <span class='note'>from %s</span></h3>", heading,
            html_time(span.from, from));
    target_plot_draw(section->out, plot, spec, NULL, PLOT_SHORT);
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

int page_write_target(FILE *out, const struct backtest *backtest,
                      const struct backtest_result *result, size_t target, struct error *err)
{
    const struct feature_spec *spec = backtest->model->spec;
    const struct section section = {
        .out = out,
        .model = backtest->model,
        .report_data = backtest->report_data,
        .index = target,
        .target = &backtest->report_data->targets[target],
        .type = output_type(spec),
        .means = figures_means(&result->figures[target], 1, spec),
    };
    fputs("<section>", out);
    html_element(out, "h2", "%s", spec->targets[target].name);
    if (section.means.scored > 0) {
        write_conclusion(&section);
        write_tiles(&section);
        if (spec->horizon_count > 1)
            write_curve(&section, result->figures);
        write_predictions(&section);
        write_errors(&section);
        if (!section.type->is_categorical)
            write_coverage(&section);
        write_comparisons(&section);
    } else {
        html_element(out, "p class='lead warn'",
                     "None of the predicted rows has a label, so nothing can be scored. Shorten "
                     "the warm-up, or add files with later labels.");
        write_predictions(&section);
    }
    const bool is_crowded = result->rows > 2L * STRETCH_STEPS;
    const int status = is_crowded ? write_close_ups(&section, err) : 0;
    fputs("</section>\n", out);
    return status;
}
