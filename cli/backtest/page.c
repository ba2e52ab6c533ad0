#include "backtest/page.h"

#include <math.h>

#include "backtest/page_parts.h"
#include "base/times.h"
#include "base/units.h"

#define MOST_LISTED 24 /* Inputs, lags or files. */

const char *page_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t page_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

const char *page_time(const json_t *object, const char *key, char text[HTML_FIGURE_SIZE])
{
    int64_t time;
    struct error unused;
    return time_parse(page_text(object, key), &time, &unused) ? html_number(NAN, text)
                                                              : html_time(time, text);
}

static double number_in(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    return json_is_number(number) ? json_number_value(number) : NAN;
}

struct standing page_standing(const struct backtest *backtest, const json_t *result, size_t target)
{
    const struct feature_spec *rows = backtest->model->rows;
    const bool classes = feature_spec_classifies(rows);
    const json_t *figures =
        json_object_get(json_object_get(result, "targets"), rows->targets[target].name);
    struct standing standing = {
        .scored = page_integer(figures, "scored"),
        .error = classes ? 1 - number_in(figures, "accuracy") : number_in(figures, "mae"),
        .rmse = number_in(figures, "rmse"),
        .coverage = number_in(figures, "coverage"),
        .interval = number_in(figures, "interval"),
    };
    for (enum baseline each = 0; each < BASELINES; each++) {
        const double score =
            number_in(json_object_get(figures, "baselines"), baseline_key(each, classes));
        standing.baselines[each] = classes ? 1 - score : score;
        if (standing.baselines[each] < standing.baselines[standing.best])
            standing.best = each;
    }
    return standing;
}

static void write_labels(FILE *out, int64_t delay)
{
    char text[UNITS_TEXT_SIZE];
    if (delay == BACKTEST_AT_NEXT_ROUND)
        fputs("Labels became known only at the next round.", out);
    else if (delay == 0)
        fputs("Each label became known just after its prediction.", out);
    else
        html_textf(out, "Labels became known %s late.", duration_format(delay, text));
}

static void write_heading(FILE *out, const struct backtest *backtest, const json_t *result)
{
    char count[HTML_FIGURE_SIZE], from[HTML_FIGURE_SIZE], to[HTML_FIGURE_SIZE];
    html_element(out, "h1", "Backtest of %s", backtest->model->name);
    fputs("<p class='note'>", out);
    html_textf(out,
               "%s rows from %s to %s UTC, each predicted by the version that would have been "
               "serving. ",
               html_count(page_integer(result, "rows"), count), page_time(result, "from", from),
               page_time(result, "to", to));
    write_labels(out, backtest->label_delay);
    if (page_integer(result, "skipped") > 0)
        html_textf(out, " Rows skipped for lack of an input: %s.",
                   html_count(page_integer(result, "skipped"), count));
    fputs("</p>\n", out);
}

static void write_overview(FILE *out, const struct backtest *backtest, const json_t *result)
{
    const struct feature_spec *rows = backtest->model->rows;
    fputs("<section><h2>All targets</h2><div class='scroll'><table>\n<tr><th>Target</th>"
          "<th class='number'>Error</th><th class='number'>Baseline</th>"
          "<th class='number'>Coverage</th><th class='number wide'>Labels</th></tr>\n",
          out);
    for (size_t t = 0; t < rows->target_count; t++) {
        const struct standing standing = page_standing(backtest, result, t);
        const double baseline = standing.baselines[standing.best];
        char text[HTML_FIGURE_SIZE];
        fputs("<tr>", out);
        html_element(out, "td class='name'", "%s", rows->targets[t].name);
        html_element(out, standing.error > baseline ? "td class='number bad'" : "td class='number'",
                     "%s", html_number(standing.error, text));
        html_element(out, "td class='number'", "%s", html_number(baseline, text));
        html_element(out, "td class='number'", "%s", html_share(standing.coverage, text));
        html_element(out, "td class='number wide'", "%s", html_count(standing.scored, text));
        fputs("</tr>\n", out);
    }
    fputs("</table></div><p class='note'>Mean absolute errors, beside the best baseline's.", out);
    if (rows->target_count > backtest->report_data->target_count)
        fprintf(out, " Only the first %zu targets are drawn.", backtest->report_data->target_count);
    fputs("</p></section>\n", out);
}

/* Writes what comes before an item of a list, and says whether the item should follow. */
static bool list_goes_on(FILE *out, size_t index, size_t count)
{
    if (index < count && index == MOST_LISTED)
        fprintf(out, " and %zu more", count - index);
    if (index == count || index == MOST_LISTED)
        return false;
    fputs(index > 0 ? ", " : "", out);
    return true;
}

static void write_lags(FILE *out, const char *key, const struct lag_list *lags)
{
    if (lags->count == 0)
        return;
    fprintf(out, "<dt>%s</dt><dd>", key);
    for (size_t i = 0; list_goes_on(out, i, lags->count); i++)
        fprintf(out, "%u", lags->items[i]);
    fputs("</dd>\n", out);
}

static void write_choices(FILE *out, const char *key, unsigned bits, const char *const *names)
{
    if (bits == 0)
        return;
    fprintf(out, "<dt>%s</dt><dd>", key);
    for (; bits; bits &= bits - 1)
        fprintf(out, "%s%s", names[__builtin_ctz(bits)], bits & (bits - 1) ? ", " : "");
    fputs("</dd>\n", out);
}

static void write_item(FILE *out, const char *key, const char *value)
{
    html_element(out, "dt", "%s", key);
    html_element(out, "dd", "%s", value);
}

static void write_model(FILE *out, const struct model_settings *model)
{
    const struct feature_spec *rows = model->rows;
    char text[UNITS_TEXT_SIZE], count[HTML_FIGURE_SIZE];
    if (rows->input_count > 0) {
        fputs("<dt>inputs</dt><dd>", out);
        for (size_t i = 0; list_goes_on(out, i, rows->input_count); i++)
            html_text(out, rows->inputs[i].name);
        fputs("</dd>\n", out);
        write_lags(out, "lags", &rows->lags);
        write_choices(out, "summary", rows->summaries, row_summary_names);
    }
    write_lags(out, "target_lags", &rows->target_lags);
    write_choices(out, "calendar", rows->calendar, row_cycle_names);
    write_item(out, "step", duration_format(rows->step, text));
    if (rows->horizon > 0)
        write_item(out, "horizon", duration_format(rows->horizon, text));
    write_item(out, "window",
               model->window.span > 0 ? duration_format(model->window.span, text)
                                      : html_count((int64_t)model->window.rows, count));
    write_item(out, "retrain_every", duration_format(model->retrain_every, text));
    if (model->train.states)
        write_item(out, "states", model->train.states);
    if (model->train.equations)
        write_item(out, "equations", model->train.equations);
    if (model->train.layers)
        write_item(out, "layers", model->train.layers);
}

static void write_setup(FILE *out, const struct backtest *backtest, const json_t *result)
{
    char text[UNITS_TEXT_SIZE];
    fputs("<section><h2>What was run</h2><dl>\n", out);
    write_model(out, backtest->model);
    write_item(out, "warm-up", duration_format(backtest->warm_up, text));
    const json_t *files = json_object_get(result, "files");
    fputs("<dt>files</dt><dd>", out);
    for (size_t i = 0; list_goes_on(out, i, json_array_size(files)); i++)
        html_text(out, page_text(json_array_get(files, i), "file"));
    fputs("</dd>\n", out);
    write_item(out, "back end", page_text(result, "backend"));
    write_item(out, "tanhd", TANHD_VERSION);
    fputs("</dl></section>\n", out);
}

int page_write(FILE *out, const struct backtest *backtest, const json_t *result, struct error *err)
{
    char title[NAME_SIZE + sizeof "Backtest of "];
    snprintf(title, sizeof title, "Backtest of %s", backtest->model->name);
    html_begin(out, title, 0);
    write_heading(out, backtest, result);
    if (backtest->model->rows->target_count > 1)
        write_overview(out, backtest, result);
    for (size_t t = 0; t < backtest->report_data->target_count; t++)
        if (page_write_target(out, backtest, result, t, err))
            return -1;
    page_write_rounds(out, backtest, result);
    write_setup(out, backtest, result);
    html_end(out);
    return 0;
}
