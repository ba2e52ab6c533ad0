#include "publish/page.h"

#include <math.h>

#include "base/times.h"
#include "base/units.h"
#include "publish/page_parts.h"

#define REFRESH_SECONDS 15
#define MOST_SAMPLES 2000000 /* Read for all models of one page together. */
#define MOST_PROBLEMS 12

const char *sheet_age(const struct sheet *sheet, const json_t *object, const char *path,
                      char text[SHEET_AGE_SIZE])
{
    int64_t time;
    if (!time_at(object, path, &time))
        return html_number(NAN, text);
    const int64_t age = time_add(sheet->now, -time);
    char duration[UNITS_TEXT_SIZE];
    if (age <= -SECOND)
        snprintf(text, SHEET_AGE_SIZE, "in %s",
                 duration_format_rounded(time_add(time, -sheet->now), duration));
    else if (age < SECOND)
        snprintf(text, SHEET_AGE_SIZE, "just now");
    else
        snprintf(text, SHEET_AGE_SIZE, "%s ago",
                 duration_format_rounded(age - age % SECOND, duration));
    return text;
}

void sheet_link_model(const struct sheet *sheet, const char *name)
{
    fputs("<a href='?model=", sheet->out);
    html_query_value(sheet->out, name);
    fputs("'>", sheet->out);
    html_text(sheet->out, name);
    fputs("</a>", sheet->out);
}

const char *sheet_error(const json_t *comparison, const char *key, char text[HTML_FIGURE_SIZE])
{
    const double error = number_at(comparison, key);
    return text_at_is(comparison, "metric", "error_rate") ? html_share(error, text)
                                                          : html_number(error, text);
}

const char *sheet_prediction(const json_t *model, const char *target, char text[HTML_FIGURE_SIZE])
{
    const json_t *output = json_object_get(value_at(model, "prediction.outputs"), target);
    const char *class = text_at(output, "value");
    return *class ? class : html_number(number_at(output, "value"), text);
}

/* On a model's own page, those of other models are left out. */
static bool is_shown(const struct snapshot *snapshot, const json_t *problem)
{
    return !snapshot->is_of_one_model || !value_at(problem, "model") ||
           json_object_get(snapshot->journals, text_at(problem, "model"));
}

static void write_problems(const struct sheet *sheet)
{
    const json_t *status = sheet->snapshot->status, *problems = value_at(status, "problems");
    const json_t *worst = json_array_get(problems, 0);
    html_element(sheet->out,
                 text_at_is(worst, "level", "error") ? "p class='lead bad'"
                 : worst                             ? "p class='lead warn'"
                                                     : "p class='lead good'",
                 "%s", text_at(status, "summary"));
    size_t count = 0;
    fputs("<ul class='problems'>", sheet->out);
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        if (is_shown(sheet->snapshot, problem) && ++count <= MOST_PROBLEMS)
            html_element(sheet->out,
                         text_at_is(problem, "level", "error") ? "li class='bad'" : "li", "%s",
                         text_at(problem, "message"));
    }
    if (count > MOST_PROBLEMS)
        html_element(sheet->out, "li", "And %zu more. Each model's page has its own.",
                     count - MOST_PROBLEMS);
    fputs("</ul>\n", sheet->out);
}

static void write_next_steps(const struct sheet *sheet)
{
    const json_t *status = sheet->snapshot->status;
    const bool has_samples = integer_at(status, "samples") > 0,
               has_models = json_object_size(value_at(status, "models")) > 0;
    if (has_samples && has_models)
        return;
    fputs("<section><h2>What to do next</h2>", sheet->out);
    if (!has_samples)
        fputs("<p>Send some samples: a file of history, or single values. For live sensors, add an "
              "<code>[mqtt NAME]</code> or a <code>[sysfs]</code> section to tanhd.ini.</p>"
              "<pre>tanhctl import history.csv\ntanhctl write flow=3.5 level=0.8</pre>",
              sheet->out);
    if (!has_models)
        fputs("<p>Say in tanhd.ini which channel to predict from which, and run <code>tanhctl "
              "reload</code>.</p>"
              "<pre>[model level]\ninputs = flow, pressure\ntarget = level\nstep = 1m</pre>",
              sheet->out);
    fputs("<p>A model trains by itself once it has enough labelled rows, and its plots appear "
          "here.</p></section>\n",
          sheet->out);
}

/* Its figures are those of its first target. */
static void write_model_row(const struct sheet *sheet, const char *name, const json_t *model)
{
    FILE *out = sheet->out;
    const char *first = json_object_iter_key(json_object_iter(value_at(model, "expected")));
    const char *target = first ? first : "";
    const json_t *live = json_object_get(value_at(model, "live"), target);
    char text[SHEET_AGE_SIZE];
    fputs("<tr><td class='name'>", out);
    sheet_link_model(sheet, name);
    fputs("</td>", out);
    html_element(out, "td class='number'", "%s", html_count(integer_at(model, "version"), text));
    html_element(out, "td class='number wide'", "%s", sheet_age(sheet, model, "trained_at", text));
    html_element(out, "td class='number'", "%s", sheet_prediction(model, target, text));
    html_element(out, flag_at(model, "no_better") ? "td class='number warn'" : "td class='number'",
                 "%s", sheet_error(live, "error", text));
    html_element(out, "td class='number wide'", "%s", sheet_error(live, "baseline_error", text));
    fputs("</tr>\n", out);
}

static void write_models(const struct sheet *sheet)
{
    json_t *models = value_at(sheet->snapshot->status, "models"), *each;
    const size_t drawn = json_object_size(sheet->snapshot->journals);
    const char *name;
    if (!sheet->snapshot->is_of_one_model && json_object_size(models) > drawn) {
        fputs("<section><h2>Models</h2><div class='scroll'><table><tr><th>Model</th>"
              "<th class='number'>Version</th><th class='number wide'>Trained</th>"
              "<th class='number'>Now</th><th class='number'>Live error</th>"
              "<th class='number wide'>Baseline's</th></tr>\n",
              sheet->out);
        json_object_foreach (models, name, each)
            write_model_row(sheet, name, each);
        fprintf(sheet->out,
                "</table></div><p class='note'>A name leads to that model's own page. Up to %d "
                "that have a version are drawn below.</p></section>\n",
                PAGE_MOST_MODELS);
    }
    json_object_foreach (sheet->snapshot->journals, name, each) {
        sheet_write_model(sheet, name, MOST_SAMPLES / (int64_t)drawn);
    }
}

static void write_source(const struct sheet *sheet, const char *name, const json_t *source)
{
    FILE *out = sheet->out;
    char text[SHEET_AGE_SIZE], age[SHEET_AGE_SIZE];
    fputs("<tr>", out);
    html_element(out, "td", "%s", name);
    fputs("<td class='name'>", out);
    html_element(out, text_at_is(source, "state", "failed") ? "span class='bad'" : "span", "%s: %s",
                 text_at(source, "state"), text_at(source, "detail"));
    if (integer_at(source, "rejects") > 0)
        html_element(out, "p class='note warn'", "%s rejected; the last %s: %s",
                     html_count(integer_at(source, "rejects"), text),
                     sheet_age(sheet, source, "last_reject.time", age),
                     text_at(source, "last_reject.message"));
    fputs("</td>", out);
    html_element(out, "td class='number'", "%s", html_count(integer_at(source, "samples"), text));
    html_element(out, "td class='number wide'", "%s", sheet_age(sheet, source, "last_sample", age));
    fputs("</tr>\n", out);
}

static void write_store(const struct sheet *sheet)
{
    FILE *out = sheet->out;
    const json_t *status = sheet->snapshot->status;
    char figure[HTML_FIGURE_SIZE], text[HTML_FIGURE_SIZE], remark[2 * HTML_FIGURE_SIZE];
    fputs("<section><h2>Store and sources</h2><div class='tiles'>", out);
    snprintf(remark, sizeof remark, "of %s channels",
             html_count(integer_at(status, "channels"), text));
    html_tile(out, "Samples", html_count(integer_at(status, "samples"), figure), remark);
    snprintf(remark, sizeof remark, "of at most %s",
             size_format(integer_at(status, "store.max_size"), text));
    html_tile(out, "Size", size_format(integer_at(status, "store.bytes"), figure), remark);
    html_tile(out, "Disk", size_format(integer_at(status, "store.disk_free"), figure), "free");
    html_tile(out, "Pruned", html_count(integer_at(status, "store.pruned"), figure),
              "old samples, since the start");
    fputs("</div><h3>Sources</h3><div class='scroll'><table><tr><th>Source</th><th>State</th>"
          "<th class='number'>Samples</th><th class='number wide'>The last</th></tr>\n",
          out);
    const char *name;
    json_t *source;
    json_object_foreach (value_at(status, "sources"), name, source)
        write_source(sheet, name, source);
    fputs("</table></div></section>\n", out);
}

void status_page_write(FILE *out, const struct snapshot *snapshot)
{
    const json_t *status = snapshot->status;
    struct error err;
    struct sheet sheet = {out, snapshot, store_reader_open(text_at(status, "store.folder"), &err),
                          0};
    time_at(status, "clock.time", &sheet.now);
    char text[HTML_FIGURE_SIZE];
    html_begin(out, "tanhd", REFRESH_SECONDS);
    fputs(snapshot->is_of_one_model ? "<h1><a href='?'>tanhd</a></h1>" : "<h1>tanhd</h1>", out);
    html_element(out, "p class='note'", "Release %s, at %s. Times are in UTC.",
                 text_at(status, "release"), html_time(sheet.now - sheet.now % SECOND, text));
    write_problems(&sheet);
    if (!sheet.reader)
        html_element(out, "p class='lead bad'", "There are no plots: %s", err.message);
    write_next_steps(&sheet);
    write_models(&sheet);
    sheet_write_channels(&sheet);
    write_store(&sheet);
    html_end(out);
    store_reader_close(sheet.reader);
}
