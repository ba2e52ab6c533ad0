#include "backtest/page.h"

#include <inttypes.h>
#include <math.h>

#include "backtest/page_target.h"
#include "base/times.h"
#include "base/units.h"
#include "report/html.h"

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

static void write_heading(FILE *out, const struct backtest *backtest,
                          const struct backtest_result *result)
{
    char count[HTML_FIGURE_SIZE], from[HTML_FIGURE_SIZE], to[HTML_FIGURE_SIZE];
    html_element(out, "h1", "Backtest of %s", backtest->model->name);
    fputs("<p class='note'>", out);
    html_textf(out,
               "%s rows from %s to %s UTC, each predicted by the version that would have been "
               "serving. ",
               html_count(result->rows, count), html_time(result->from, from),
               html_time(result->to, to));
    write_labels(out, backtest->label_delay);
    if (result->skipped > 0)
        html_textf(out, " Rows skipped for lack of an input: %s.",
                   html_count(result->skipped, count));
    fputs("</p>\n", out);
    char delays[DELAYS_TEXT_SIZE];
    if (*delays_describe(result->spec, delays))
        html_element(out, "p", "Delays found: %s.", delays);
    if (result->spec->known_count > 0)
        html_element(out, "p class='note warn'", "The %s.", BACKTEST_KNOWN_CAVEAT);
    if (*result->advice)
        html_element(out, "p class='warn'", "%s", result->advice);
}

static void write_overview(FILE *out, const struct backtest *backtest,
                           const struct backtest_result *result)
{
    const struct feature_spec *spec = backtest->model->spec;
    fputs("<section><h2>All targets</h2><div class='scroll'><table>\n<tr><th>Target</th>"
          "<th class='number'>Error</th><th class='number'>Baseline</th>"
          "<th class='number'>Coverage</th><th class='number wide'>Labels</th></tr>\n",
          out);
    for (size_t t = 0; t < spec->target_count; t++) {
        const struct figure_means means = figures_means(&result->figures[t], 1, spec);
        const double baseline = means.baselines[means.best];
        char text[HTML_FIGURE_SIZE];
        fputs("<tr>", out);
        html_element(out, "td class='name'", "%s", spec->targets[t].name);
        html_element(out, means.error > baseline ? "td class='number bad'" : "td class='number'",
                     "%s", html_number(means.error, text));
        html_element(out, "td class='number'", "%s", html_number(baseline, text));
        html_element(out, "td class='number'", "%s", html_share(means.coverage, text));
        html_element(out, "td class='number wide'", "%s", html_count(means.scored, text));
        fputs("</tr>\n", out);
    }
    fputs("</table></div><p class='note'>Mean absolute errors, beside the best baseline's.", out);
    if (spec->target_count > backtest->report_data->target_count)
        fprintf(out, " Only the first %zu targets are drawn.", backtest->report_data->target_count);
    fputs("</p></section>\n", out);
}

static void write_rounds(FILE *out, const struct backtest *backtest,
                         const struct backtest_result *result)
{
    char text[HTML_FIGURE_SIZE], remark[2 * HTML_FIGURE_SIZE];
    fputs("<section><h2>Rounds and events</h2><div class='tiles'>", out);
    snprintf(remark, sizeof remark, "%s refused by the gate",
             html_count(result->verdicts[VERDICT_REFUSED], text));
    html_tile(out, "Rounds", html_count(result->rounds, text), remark);
    snprintf(remark, sizeof remark, "%s rolled back",
             html_count(result->verdicts[VERDICT_ROLLED_BACK], text));
    html_tile(out, "Versions", html_count(result->verdicts[VERDICT_PROMOTED], text), remark);
    html_tile(out, "Drift", html_count(result->finding_counts[FINDING_DRIFT], text),
              "lasting rises in error");
    if (!output_type(backtest->model->spec)->is_categorical)
        html_tile(out, "Anomalies", html_count(result->finding_counts[FINDING_ANOMALY], text),
                  "labels far outside their interval");
    fputs("</div>\n", out);
    if (backtest->label_delay == BACKTEST_AT_NEXT_ROUND)
        html_element(out, "p class='note'",
                     "When many thousands of labels come at one round, only the newest raise "
                     "events. With --label-delay, all do.");
    page_write_history(out, result->history, result->history_count);
    fputs("</section>\n", out);
}

static void write_lags(FILE *out, const char *key, const struct lag_list *lags)
{
    if (lags->count == 0)
        return;
    fprintf(out, "<dt>%s</dt><dd>", key);
    for (size_t i = 0; page_list_goes_on(out, i, lags->count); i++)
        fprintf(out, "%" PRId64, lags->items[i]);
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

static void write_features(FILE *out, const struct backtest_result *result)
{
    fprintf(out, "<dt>features</dt><dd>auto, changed %" PRId64 " %s. At the end: ",
            result->feature_changes, result->feature_changes == 1 ? "time" : "times");
    for (size_t i = 0; page_list_goes_on(out, i, result->spec->feature_count); i++)
        html_text(out, result->spec->features[i].name);
    fputs("</dd>\n", out);
}

static void write_model(FILE *out, const struct model_settings *model)
{
    const struct feature_spec *spec = model->spec;
    const size_t unknown = spec->input_count - spec->known_count;
    char text[UNITS_TEXT_SIZE];
    page_write_channels(out, "inputs", spec->inputs, unknown);
    page_write_channels(out, "known", spec->inputs + unknown, spec->known_count);
    if (spec->input_count > 0) {
        write_lags(out, "lags", &spec->lags);
        write_choices(out, "summary", spec->summaries, row_summary_names);
    }
    write_lags(out, "target_lags", &spec->target_lags);
    write_choices(out, "calendar", spec->calendar, row_cycle_names);
    page_write_item(out, "step", duration_format(spec->step, text));
    if (spec->horizon > 0) {
        fputs("<dt>horizon</dt><dd>", out);
        if (spec->horizon_count > 1)
            fprintf(out, "%s-", duration_format(spec->nearest_horizon, text));
        fprintf(out, "%s</dd>\n", duration_format(spec->horizon, text));
    }
    page_write_schedule(out, model);
    if (model->correction == SETTINGS_CORRECTION_OFF)
        page_write_item(out, "correction", "off");
    if (model->train.states)
        page_write_item(out, "states", model->train.states);
    if (model->train.equations)
        page_write_item(out, "equations", model->train.equations);
    if (model->train.layers)
        page_write_item(out, "layers", model->train.layers);
}

static void write_setup(FILE *out, const struct backtest_page *page)
{
    const struct backtest *backtest = page->backtest;
    char text[UNITS_TEXT_SIZE];
    fputs("<section><h2>What was run</h2><dl>\n", out);
    write_model(out, backtest->model);
    if (backtest->model->spec->is_auto)
        write_features(out, page->result);
    page_write_item(out, "warm-up", duration_format(backtest->warm_up, text));

    page_write_origin(out, &page->origin);
    fputs("</dl></section>\n", out);
}

int page_write(FILE *out, const struct backtest_page *page, struct error *err)
{
    const struct backtest *backtest = page->backtest;
    const struct backtest_result *result = page->result;
    char title[NAME_SIZE + sizeof "Backtest of "];
    snprintf(title, sizeof title, "Backtest of %s", backtest->model->name);
    html_begin(out, title, 0);
    write_heading(out, backtest, result);
    if (backtest->model->spec->target_count > 1)
        write_overview(out, backtest, result);
    for (size_t t = 0; t < backtest->report_data->target_count; t++)
        if (page_write_target(out, backtest, result, t, err))
            return -1;
    write_rounds(out, backtest, result);
    write_setup(out, page);
    html_end(out);
    return 0;
}
