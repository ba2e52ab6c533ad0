#include "publish/page_model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "features/delays.h"
#include "protocol/reports.h"
#include "publish/page_monitor.h"
#include "publish/page_plots.h"
#include "report/html.h"

#define MOST_SECTIONS 4
#define MOST_SAMPLES 2000000 /* Read for all sections together. */

/* On the overview, and on a model's own page. */
#define FEW_TARGETS 1
#define FEW_ROUNDS 3
#define MOST_ROUNDS 50
#define FEW_FEATURES 12
#define MOST_FEATURES 2000

struct section {
    FILE *out;
    const struct status *status;
    const struct model_status *model;
    struct store_reader *reader;
    int64_t most_samples;
    struct page_history history;
};

static void write_link(FILE *out, const struct status *status, const struct model_status *model)
{
    fputs("<a ", out);
    page_range_write_href(out, status->page.range, model->name, 0);
    fputs(">", out);
    html_text(out, model->name);
    fputs("</a>", out);
}

static const char *format_error(const struct model_status *model, double error,
                                char text[HTML_FIGURE_SIZE])
{
    if (model->version && output_type(model->version->spec)->is_categorical)
        return html_share(error, text);
    return html_number(error, text);
}

/* The value that it predicts now, or a dash. The result need not be `text`. */
static const char *format_prediction(const struct model_status *model, size_t target,
                                     char text[HTML_FIGURE_SIZE])
{
    if (model->is_monitor)
        return model_status_state(model);
    if (model_status_is_idle(model))
        return "idle";
    if (!model->prediction)
        return html_number(NAN, text);
    const double value = prediction_estimate(model->prediction, target).value;
    const char *class = output_class(model->version->spec, value);
    return class ? class : html_number(value, text);
}

static void write_prediction_tile(FILE *out, const struct model_status *model, size_t target)
{
    const struct feature_spec *spec = model->version->spec;
    char name[2 * UNITS_TEXT_SIZE] = "Predicted now";
    char remark[3 * HTML_FIGURE_SIZE] = "see tanhctl predict";
    char text[HTML_FIGURE_SIZE], high[HTML_FIGURE_SIZE];
    if (spec->horizon > 0)
        snprintf(name, sizeof name, "Forecast for %s from now",
                 duration_format(spec->horizon, text));
    if (model->prediction) {
        const struct estimate estimate = prediction_estimate(model->prediction, target);
        if (output_type(spec)->is_categorical)
            snprintf(remark, sizeof remark, "%s likely",
                     html_share(model->prediction->outputs[(size_t)estimate.value], text));
        else
            snprintf(remark, sizeof remark, "from %s to %s", html_number(estimate.low, text),
                     html_number(estimate.high, high));
    } else if (model_status_is_idle(model)) {
        snprintf(remark, sizeof remark, "its condition does not hold");
    } else if (!model_status_can_predict(model)) {
        snprintf(remark, sizeof remark, "it lacks a fresh input");
    }
    html_tile(out, name, format_prediction(model, target, text), remark);
}

static void write_tiles(FILE *out, const struct model_status *model, size_t target)
{
    const struct output_type *type = output_type(model->version->spec);
    const struct skill *skill = model_status_skill(model, target);
    const bool is_live = skill == &model->skills[target].live;
    const char *metric = type->is_categorical ? "wrong classes" : "mean absolute";
    char text[HTML_FIGURE_SIZE], remark[3 * HTML_FIGURE_SIZE];
    fputs("<div class='tiles'>", out);
    write_prediction_tile(out, model, target);
    if (is_live)
        snprintf(remark, sizeof remark, "%s, last %" PRId64 " labels", metric,
                 (int64_t)skill->labels);
    else
        snprintf(remark, sizeof remark, "%s, held-back rows", metric);
    html_tile(out, is_live ? "Live error" : "Expected error",
              format_error(model, skill->error, text), remark);
    html_tile(out, "Baseline's error", format_error(model, skill->baseline_error, text),
              type->words->baselines[skill->baseline].method);
    if (is_live && !type->is_categorical)
        html_tile(out, "Coverage", html_share(model->skills[target].coverage, text),
                  "of labels within their interval");
    fputs("</div>\n", out);
}

static void write_targets(const struct section *section)
{
    FILE *out = section->out;
    const struct status *status = section->status;
    const struct model_status *model = section->model;
    const size_t most = status->page.only ? PAGE_MOST_TARGETS : FEW_TARGETS;
    const int64_t now = status->is_clock_trusted ? status->time : INT64_MAX;
    struct page_rows_request request = {
        .reader = section->reader,
        .unstored = &status->page.unstored,
        .model = model->name,
        .serving = model->version,
        .targets = model->target_count < most ? model->target_count : most,
        .range = status->page.range,
        .now = now,
        .newest_label = now,
        .most_samples = section->most_samples,
    };
    /* A long standstill would use up all the samples that the page may read. */
    if (model_status_is_idle(model) && model->newest_label != STATUS_NO_TIME)
        request.newest_label = model->newest_label;
    struct page_rows rows = {0};
    struct error err = {.message = "the store cannot be read"};
    const bool has_plots = section->reader && page_rows_read(&rows, &request, &err) == 0;
    const struct plotted_model plotted = {model, &section->history, &request, &rows};

    for (size_t t = 0; t < model->target_count && t < most; t++) {
        if (model->target_count > 1)
            html_element(out, "h3", "%s", model->version->spec->targets[t].name);
        write_tiles(out, model, t);
        if (model->prediction && model->version->spec->horizon_count > 1)
            page_plots_write_curve(out, model, t);
        if (has_plots && t == 0)
            page_range_write_picker(out, request.range, status->page.only ? model->name : NULL,
                                    rows.span, status->time);
        if (has_plots)
            page_plots_write(out, &plotted, t);
    }
    if (!has_plots)
        html_element(out, "p class='note warn'", "There is no plot: %s.", err.message);
    if (model->target_count > most)
        html_element(out, "p class='note'", "It has %zu targets in all. %s", model->target_count,
                     status->page.only ? "The metrics have the errors of all."
                                       : "Its name leads to its own page, which shows more.");
    page_rows_free(&rows);
}

static void write_choice(FILE *out, const struct feature_spec *spec, size_t most)
{
    char delays[DELAYS_TEXT_SIZE];
    if (*delays_describe(spec, delays)) {
        fputs("<dt>Delays</dt>", out);
        html_element(out, "dd", "%s", delays);
    }
    fputs("<dt>Features</dt><dd>", out);
    for (size_t i = 0; i < spec->feature_count && i < most; i++)
        html_textf(out, "%s%s", i > 0 ? ", " : "", spec->features[i].name);
    if (spec->feature_count > most)
        fprintf(out, " and %zu more", spec->feature_count - most);
    fputs("</dd>", out);
}

/* What the serving version reads, where the configuration does not tell. */
static void write_inputs(FILE *out, const struct status *status, const struct model_status *model)
{
    const struct feature_spec *spec = model->version->spec;
    if (!spec->is_auto && spec->known_count == 0)
        return;
    fputs("<h3>What it reads</h3><dl class='inputs'>", out);
    if (spec->is_auto)
        write_choice(out, spec, status->page.only ? MOST_FEATURES : FEW_FEATURES);
    for (size_t i = 0; i < spec->known_count; i++) {
        const char *name = known_input(spec, i)->name;
        char time[HTML_FIGURE_SIZE], age[STATUS_AGE_SIZE];
        html_element(out, "dt", "%s", i == 0 ? "Known" : "");
        if (model->known_until[i] == STATUS_NO_TIME)
            html_element(out, "dd", "%s has no samples", name);
        else
            html_element(out, "dd", "%s until %s, %s", name, html_time(model->known_until[i], time),
                         status_format_age(status, model->known_until[i], age));
    }
    fputs("</dl>\n", out);
}

static void write_training(FILE *out, const struct model_status *model)
{
    const struct runner_result *backend = model_status_backend(model);
    fputs("<h3>Training</h3><dl><dt>Waiting for</dt>", out);
    html_element(out, "dd", "%s", model->waiting.text);
    if (backend) {
        fputs("<dt>Back end</dt>", out);
        html_element(out, "dd", "%s: %s", tanhd_backend_name(backend->used), backend->details);
    }
    for (size_t i = 0; i < model->parameters.count; i++) {
        char number[HTML_FIGURE_SIZE];
        html_element(out, "dt", "Parameter %s", model->parameters.items[i].name);
        html_element(out, "dd", "%s", html_number(model->parameters.items[i].value, number));
    }
    const char *previous = NULL;
    for (enum tanhd_backend each = 0; each < TANHD_BACKENDS; each++) {
        const struct tanhd_error *reason = &model_status_passed_over(model)->of[each];
        if (reason->code == TANHD_OK || runner_reason_is_setting(reason->message))
            continue;
        const bool repeats = previous && strcmp(reason->message, previous) == 0;
        html_element(out, "dt", "%s", previous ? "" : "Passed over");
        html_element(out, "dd", "%s: %s", tanhd_backend_name(each),
                     repeats ? "the same" : reason->message);
        previous = reason->message;
    }
    fputs("</dl>\n", out);
}

/* If memory is short, the page goes without the entry. */
static void keep_round(void *context, const char *entry)
{
    struct page_history *history = context;
    struct page_round *rounds =
        array_grow(history->rounds, &history->capacity, history->count + 1, sizeof *rounds);
    if (!rounds)
        return;
    history->rounds = rounds;

    json_t *json = entry ? json_loads(entry, 0, NULL) : NULL;
    struct round_report report;
    struct error unused;
    round_report_from_json(&report, json, &unused);
    json_decref(json);
    struct page_round *round = &rounds[history->count];
    *round = (struct page_round){
        .time = *report.cause ? report.time : STATUS_NO_TIME,
        .version = report.version == REPORT_NONE ? 0 : report.version,
        .outcome = report.verdict.outcome,
        .reason = strdup(report.failure ? report.failure->message : report.verdict.reason),
    };
    snprintf(round->cause, sizeof round->cause, "%s", report.cause);
    history->count += round->reason != NULL;
    round_report_free(&report);
}

static void write_round(const struct section *section, const struct page_round *round)
{
    static const char *const tags[VERDICT_OUTCOMES] = {
        [VERDICT_PROMOTED] = "span class='good'",
        [VERDICT_REFUSED] = "span class='warn'",
        [VERDICT_ROLLED_BACK] = "span class='bad'",
        [VERDICT_FAILED] = "span class='bad'",
    };
    FILE *out = section->out;
    char age[STATUS_AGE_SIZE];
    fputs("<tr>", out);
    html_element(out, "td class='number'", "%s",
                 status_format_age(section->status, round->time, age));
    html_element(out, "td class='wide'", "%s", round->cause);
    html_element(out, "td class='number'", "v%" PRId64, round->version);
    fputs("<td class='name'>", out);
    if (round->time != STATUS_NO_TIME) {
        html_element(out, tags[round->outcome], "%s",
                     round->outcome == VERDICT_ROLLED_BACK ? "rolled back"
                                                           : verdict_names[round->outcome]);
        html_textf(out, ": %s", round->reason);
    }
    fputs("</td></tr>\n", out);
}

static void write_rounds(const struct section *section)
{
    const struct page_history *history = &section->history;
    const size_t most = section->status->page.only ? MOST_ROUNDS : FEW_ROUNDS;
    if (history->count == 0)
        return;
    fputs("<h3>The gate's latest verdicts</h3><div class='scroll'><table><tr>"
          "<th class='number'>When</th><th class='wide'>Cause</th><th class='number'>Serving</th>"
          "<th>Verdict</th></tr>\n",
          section->out);
    for (size_t i = 0; i < history->count && i < most; i++)
        write_round(section, &history->rounds[history->count - 1 - i]);
    fputs("</table></div>\n", section->out);
}

static void write_heading(FILE *out, const struct status *status, const struct model_status *model)
{
    const char *hold = "";
    if (model->pinned)
        hold = ", pinned";
    else if (model->paused)
        hold = ", paused";
    char age[STATUS_AGE_SIZE];
    fputs("<h2>", out);
    write_link(out, status, model);
    if (model_status_is_borrowed(model))
        html_element(out, "span class='note'", "has no version yet, so its model is borrowed");
    else if (model->version)
        html_element(out, "span class='note'", "version %" PRId64 ", trained %s%s%s",
                     model_version_number(model->version),
                     status_format_age(status, model->trained_at, age),
                     model->outdated ? ", outdated" : "", hold);
    else
        html_element(out, "span class='note'", "has no version yet");
    fputs("</h2>\n", out);
}

static void write_section(struct section *section)
{
    FILE *out = section->out;
    const struct model_status *model = section->model;
    struct page_history *history = &section->history;
    struct error err;
    const bool lacks_history = section->reader && store_read_history(section->reader, model->name,
                                                                     keep_round, history, &err);
    fputs("<section class='of-model'>", out);
    write_heading(out, section->status, model);
    if (model->is_monitor) {
        const struct page_scores_request request = {
            section->reader, &section->status->page.unstored, model, section->most_samples};
        page_monitor_write(out, section->status, &request, history);
    } else if (model->version) {
        write_targets(section);
        write_inputs(out, section->status, model);
    }
    fleet_summary_draw(out, &model->peers, section->status->time);
    write_training(out, model);
    write_rounds(section);
    if (lacks_history)
        html_element(out, "p class='note warn'", "Its history: %s.", err.message);
    fputs("</section>\n", out);
    for (size_t i = 0; i < history->count; i++)
        free(history->rounds[i].reason);
    free(history->rounds);
}

/* Its figures are those of its first target. */
static void write_table_row(FILE *out, const struct status *status,
                            const struct model_status *model)
{
    struct skill live = {.error = NAN, .baseline_error = NAN};
    if (model->target_count > 0 && model->skills[0].live.labels > 0)
        live = model->skills[0].live;
    char text[STATUS_AGE_SIZE];
    fputs("<tr><td class='name'>", out);
    write_link(out, status, model);
    fputs("</td>", out);
    html_element(out, "td class='number'", "%s",
                 html_count(model_version_number(model->version), text));
    html_element(out, "td class='number wide'", "%s",
                 status_format_age(status, model->trained_at, text));
    html_element(out, model->monitor.alarm ? "td class='number bad'" : "td class='number'", "%s",
                 format_prediction(model, 0, text));
    html_element(out, model->no_better ? "td class='number warn'" : "td class='number'", "%s",
                 format_error(model, live.error, text));
    html_element(out, "td class='number wide'", "%s",
                 format_error(model, live.baseline_error, text));
    fputs("</tr>\n", out);
}

static void write_table(FILE *out, const struct status *status)
{
    fputs("<section><h2>Models</h2><div class='scroll'><table><tr><th>Model</th>"
          "<th class='number'>Version</th><th class='number wide'>Trained</th>"
          "<th class='number'>Now</th><th class='number'>Live error</th>"
          "<th class='number wide'>Baseline's</th></tr>\n",
          out);
    for (size_t i = 0; i < status->model_count; i++)
        write_table_row(out, status, &status->models[i]);
    fprintf(out,
            "</table></div><p class='note'>A name leads to that model's own page. Up to %d "
            "that have a version are drawn below.</p></section>\n",
            MOST_SECTIONS);
}

void page_models_write(FILE *out, const struct status *status, struct store_reader *reader)
{
    const struct model_status *drawn[MOST_SECTIONS];
    size_t count = 0;
    if (status->page.only) {
        drawn[count++] = status->page.only;
    } else {
        const bool all_fit = status->model_count <= MOST_SECTIONS;
        for (size_t i = 0; i < status->model_count && count < MOST_SECTIONS; i++)
            if (status->models[i].monitor.alarm)
                drawn[count++] = &status->models[i];
        for (size_t i = 0; i < status->model_count && count < MOST_SECTIONS; i++)
            if (!status->models[i].monitor.alarm && (all_fit || status->models[i].version))
                drawn[count++] = &status->models[i];
        if (!all_fit)
            write_table(out, status);
    }
    for (size_t i = 0; i < count; i++)
        write_section(&(struct section){out, status, drawn[i], reader,
                                        .most_samples = MOST_SAMPLES / (int64_t)count});
}
