/* The status page's section on one model. */
#include <inttypes.h>

#include "base/array.h"
#include "base/units.h"
#include "publish/page_parts.h"

/* On the overview, and on a model's own page. */
#define FEW_TARGETS 1
#define MOST_TARGETS 12
#define FEW_ROUNDS 3
#define MOST_ROUNDS 50

static void write_now(const struct sheet *sheet, const json_t *model, const char *target,
                      int64_t horizon)
{
    const json_t *output = json_object_get(value_at(model, "prediction.outputs"), target);
    const json_t *probability =
        json_object_get(value_at(output, "probabilities"), text_at(output, "value"));
    char name[2 * UNITS_TEXT_SIZE] = "Predicted now", remark[3 * HTML_FIGURE_SIZE];
    char text[HTML_FIGURE_SIZE], high[HTML_FIGURE_SIZE];
    if (horizon > 0)
        snprintf(name, sizeof name, "Forecast for %s from now", duration_format(horizon, text));
    if (probability)
        snprintf(remark, sizeof remark, "%s likely",
                 html_share(json_number_value(probability), text));
    else if (output)
        snprintf(remark, sizeof remark, "from %s to %s",
                 html_number(number_at(output, "low"), text),
                 html_number(number_at(output, "high"), high));
    else
        snprintf(remark, sizeof remark, "%s",
                 value_at(model, "prediction.error") ? "it lacks a fresh input"
                                                     : "see tanhctl predict");
    html_tile(sheet->out, name, sheet_prediction(model, target, text), remark);
}

static void write_tiles(const struct sheet *sheet, const json_t *model, const char *target,
                        int64_t horizon)
{
    const json_t *live = json_object_get(value_at(model, "live"), target);
    const json_t *comparison = deciding_comparison(model, target);
    const bool classes = text_at_is(comparison, "metric", "error_rate");
    char text[HTML_FIGURE_SIZE], remark[3 * HTML_FIGURE_SIZE];
    fputs("<div class='tiles'>", sheet->out);
    write_now(sheet, model, target, horizon);
    const char *metric = classes ? "wrong classes" : "mean absolute";
    if (comparison == live)
        snprintf(remark, sizeof remark, "%s, last %" PRId64 " labels", metric,
                 integer_at(live, "labels"));
    else
        snprintf(remark, sizeof remark, "%s, held-back rows", metric);
    html_tile(sheet->out, comparison == live ? "Live error" : "Expected error",
              sheet_error(comparison, "error", text), remark);
    html_tile(sheet->out, "Baseline's error", sheet_error(comparison, "baseline_error", text),
              baseline_words(comparison));
    if (comparison == live && !classes)
        html_tile(sheet->out, "Coverage", html_share(number_at(live, "coverage"), text),
                  "of labels within their interval");
    fputs("</div>\n", sheet->out);
}

/* `failure` says why there are no plots, or is NULL. */
static void write_targets(const struct sheet *sheet, const struct plotted_model *model,
                          const char *failure)
{
    const size_t most = sheet->snapshot->is_of_one_model ? MOST_TARGETS : FEW_TARGETS;
    const struct model_bundle *serving = model->material->versions[0].bundle;
    json_t *targets = value_at(model->status, "expected"), *expected;
    const char *target;
    size_t index = 0;
    json_object_foreach (targets, target, expected) {
        if (index == most)
            break;
        if (json_object_size(targets) > 1)
            html_element(sheet->out, "h3", "%s", target);
        write_tiles(sheet, model->status, target, serving ? serving->rows->horizon : 0);
        if (!failure)
            sheet_write_plots(sheet, model, index);
        index++;
    }
    if (failure)
        html_element(sheet->out, "p class='note warn'", "There is no plot: %s.", failure);
    if (json_object_size(targets) > most)
        html_element(sheet->out, "p class='note'", "It has %zu targets in all. %s",
                     json_object_size(targets),
                     most == FEW_TARGETS ? "Its name leads to its own page, which shows more."
                                         : "The metrics have the errors of all.");
}

static void write_evidence(const struct sheet *sheet, struct plotted_model model, int64_t samples)
{
    const json_t *status = sheet->snapshot->status;
    const int64_t until = flag_at(status, "clock.trusted") ? sheet->now : INT64_MAX;
    struct ration ration = {store_reader_source(sheet->reader), samples};
    struct material material = {0};
    struct replay replay = {0};
    struct error err = {.message = "the store cannot be read"};
    bool has_plots =
        sheet->reader && material_read(&material, sheet->reader, &ration, model.name,
                                       integer_at(model.status, "version"), until, &err) == 0;
    if (has_plots && material.rows.count == 0)
        has_plots = !error_set(&err, ERROR_MISSING_INPUT, "the store has no labelled row for it");
    has_plots = has_plots && replay_run(&replay, &material, &ration, until, &err) == 0;
    model.material = &material;
    model.replay = &replay;
    write_targets(sheet, &model, has_plots ? NULL : err.message);
    replay_free(&replay);
    material_free(&material);
}

static void write_training(const struct sheet *sheet, const json_t *model)
{
    FILE *out = sheet->out;
    const json_t *passed_over = value_at(model, "passed_over");
    fputs("<h3>Training</h3><dl><dt>Waiting for</dt>", out);
    html_element(out, "dd", "%s", text_at(model, "waiting_for"));
    if (*text_at(model, "backend")) {
        fputs("<dt>Back end</dt>", out);
        html_element(out, "dd", "%s: %s", text_at(model, "backend"), text_at(model, "details"));
    }
    const char *name;
    json_t *value;
    json_object_foreach (value_at(model, "parameters"), name, value) {
        char number[HTML_FIGURE_SIZE];
        html_element(out, "dt", "Parameter %s", name);
        html_element(out, "dd", "%s", html_number(json_number_value(value), number));
    }
    const char *previous = "";
    for (size_t i = 0; i < json_array_size(passed_over); i++) {
        const json_t *each = json_array_get(passed_over, i);
        html_element(out, "dt", "%s", i == 0 ? "Passed over" : "");
        html_element(out, "dd", "%s: %s", text_at(each, "backend"),
                     text_at_is(each, "reason", previous) ? "the same" : text_at(each, "reason"));
        previous = text_at(each, "reason");
    }
    fputs("</dl>\n", out);
}

static void write_round(const struct sheet *sheet, const json_t *round)
{
    FILE *out = sheet->out;
    const bool is_undone = text_at_is(round, "verdict", "rolled_back");
    const char *failure = text_at(round, "error.message");
    char text[SHEET_AGE_SIZE];
    fputs("<tr>", out);
    html_element(out, "td class='number'", "%s", sheet_age(sheet, round, "time", text));
    html_element(out, "td class='wide'", "%s", text_at(round, "cause"));
    html_element(out, "td class='number'", "v%" PRId64, integer_at(round, "version"));
    fputs("<td class='name'>", out);
    html_element(out,
                 flag_at(round, "promoted") ? "span class='good'"
                 : is_undone || *failure    ? "span class='bad'"
                                            : "span class='warn'",
                 "%s", is_undone ? "rolled back" : text_at(round, "verdict"));
    html_textf(out, ": %s", *failure ? failure : text_at(round, "reason"));
    fputs("</td></tr>\n", out);
}

static void write_rounds(const struct sheet *sheet, const json_t *history)
{
    const size_t count = json_array_size(history),
                 most = sheet->snapshot->is_of_one_model ? MOST_ROUNDS : FEW_ROUNDS;
    if (count == 0)
        return;
    fputs("<h3>The gate's latest verdicts</h3><div class='scroll'><table><tr>"
          "<th class='number'>When</th><th class='wide'>Cause</th><th class='number'>Serving</th>"
          "<th>Verdict</th></tr>\n",
          sheet->out);
    for (size_t i = 0; i < count && i < most; i++)
        write_round(sheet, json_array_get(history, count - 1 - i));
    fputs("</table></div>\n", sheet->out);
}

/* Keeps only what is shown, since a thousand whole entries would take megabytes. */
static void keep_round(void *history, const char *entry)
{
    static const char *const keys[] = {"time",     "cause",  "version", "verdict",
                                       "promoted", "reason", "error"};
    json_t *whole = entry ? json_loads(entry, 0, NULL) : NULL, *kept = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        json_object_set(kept, keys[i], json_object_get(whole, keys[i]));
    json_decref(whole);
    json_array_append_new(history, kept);
}

static void write_heading(const struct sheet *sheet, const char *name, const json_t *model)
{
    char age[SHEET_AGE_SIZE];
    fputs("<h2>", sheet->out);
    sheet_link_model(sheet, name);
    if (integer_at(model, "version") == 0)
        html_element(sheet->out, "span class='note'", "has no version yet");
    else
        html_element(sheet->out, "span class='note'", "version %" PRId64 ", trained %s%s%s",
                     integer_at(model, "version"), sheet_age(sheet, model, "trained_at", age),
                     flag_at(model, "outdated") ? ", outdated" : "",
                     flag_at(model, "pinned")   ? ", pinned"
                     : flag_at(model, "paused") ? ", paused"
                                                : "");
    fputs("</h2>\n", sheet->out);
}

void sheet_write_model(const struct sheet *sheet, const char *name, int64_t samples)
{
    json_t *history = json_array();
    const struct plotted_model model = {
        .name = name,
        .status = json_object_get(value_at(sheet->snapshot->status, "models"), name),
        .journal = json_object_get(sheet->snapshot->journals, name),
        .history = history,
    };
    struct error err;
    const bool lacks_history =
        sheet->reader && store_read_history(sheet->reader, name, keep_round, history, &err);
    fputs("<section class='of-model'>", sheet->out);
    write_heading(sheet, name, model.status);
    if (integer_at(model.status, "version") > 0)
        write_evidence(sheet, model, samples);
    write_training(sheet, model.status);
    write_rounds(sheet, history);
    if (lacks_history)
        html_element(sheet->out, "p class='note warn'", "Its history: %s.", err.message);
    fputs("</section>\n", sheet->out);
    json_decref(history);
}
