#include "backtest/monitor_page.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "base/units.h"
#include "report/html.h"

#define MOST_LISTED 500 /* Alarms, and faults. */
#define FEW_FAULTS 10   /* The table of more is folded. */

static const char *format_share(int64_t part, int64_t whole, char text[HTML_FIGURE_SIZE])
{
    return html_share(whole > 0 ? (double)part / (double)whole : NAN, text);
}

static void write_overview(FILE *out, const struct monitor_page *page)
{
    const struct monitor_result *result = page->result;
    const int64_t *states = result->states;
    char text[HTML_FIGURE_SIZE];
    fputs("<section><h2>The score</h2>", out);
    html_element(
        out, "p class='note'",
        "Above 1, the sensors are unlike those of a well machine. An alarm is raised after "
        "%" PRIu32 " such rows in a row, and ends after %" PRIu32 " calm ones.",
        page->backtest->model->monitor.raise_after, page->backtest->model->monitor.clear_after);
    fputs("<div class='tiles'>", out);
    const bool ends_open =
        result->alarm_count > 0 && result->alarms[result->alarm_count - 1].to == ALARM_OPEN;
    html_tile(out, "Alarms", html_count((int64_t)result->alarm_count, text),
              ends_open ? "one is open at the end" : "none is open at the end");
    html_tile(out, "In alarm", format_share(states[MONITOR_ALARM], result->rows, text),
              "of the rows");
    if (page->backtest->spec->input_count > page->backtest->spec->watched_count)
        html_tile(out, "Unfamiliar", format_share(states[MONITOR_UNFAMILIAR], result->rows, text),
                  "had inputs beyond those learned");
    html_tile(out, "Rounds", html_count((int64_t)result->history_count, text),
              page->baseline ? "on the baseline" : "on quiet rows");
    fputs("</div><h3>Over time</h3>\n", out);
    const struct score_plot *plot = page->backtest->data->plot;
    plot_scores_draw(out, &plot->scores, &plot->lanes, PLOT_TALL);
    fputs("</section>\n", out);
}

static void write_faults(FILE *out, const struct monitor_result *result)
{
    fprintf(out,
            "<details%s><summary>Each fault</summary><div class='scroll'><table class='faults'>"
            "<tr><th>From</th><th>To</th><th>In alarm</th></tr>\n",
            result->fault_count <= FEW_FAULTS ? " open" : "");
    for (size_t i = 0; i < result->fault_count && i < MOST_LISTED; i++) {
        const struct fault *fault = &result->faults[i];
        char time[HTML_FIGURE_SIZE], delay[UNITS_TEXT_SIZE];
        fputs("<tr>", out);
        html_element(out, "td class='time'", "%s", html_time(fault->from, time));
        html_element(out, "td class='time'", "%s", html_time(fault->to, time));
        if (fault->caught_at == INT64_MAX)
            html_element(out, "td class='bad'", "never");
        else if (fault->caught_at == fault->from)
            html_element(out, "td", "from its start");
        else
            html_element(out, "td", "after %s",
                         duration_format(time_add(fault->caught_at, -fault->from), delay));
        fputs("</tr>\n", out);
    }
    fputs("</table></div>", out);
    if (result->fault_count > MOST_LISTED)
        html_element(out, "p class='note'", "These are the first %d; --json lists all.",
                     MOST_LISTED);
    fputs("</details>\n", out);
}

static void write_detection(FILE *out, const struct monitor_result *result, const char *truth)
{
    const struct detection *rows = &result->detection;
    char text[HTML_FIGURE_SIZE], remark[2 * HTML_FIGURE_SIZE];
    fputs("<section><h2>Against the truth</h2>", out);
    html_element(out, "p class='note'",
                 "A row is faulty where %s is not 0. Each row counts for itself, so an alarm that "
                 "comes late misses the rows before it.",
                 truth);
    fputs("<div class='tiles'>", out);
    snprintf(remark, sizeof remark, "of %s faulty rows", html_count(rows->faulty, text));
    html_tile(out, "Caught", format_share(rows->caught, rows->faulty, text), remark);
    snprintf(remark, sizeof remark, "of %s healthy rows", html_count(rows->healthy, text));
    html_tile(out, "False alarms", format_share(rows->false_alarms, rows->healthy, text), remark);
    if (rows->faulty > 0) {
        snprintf(text, sizeof text, "%.3f", detection_f1(rows));
        html_tile(out, "F1", text, "1 is perfect");
        int64_t found = 0;
        for (size_t i = 0; i < result->fault_count; i++)
            found += result->faults[i].caught_at != INT64_MAX;
        snprintf(remark, sizeof remark, "of %s", html_count((int64_t)result->fault_count, text));
        html_tile(out, "Faults found", html_count(found, text), remark);
    }
    fputs("</div>\n", out);
    if (result->fault_count > 0)
        write_faults(out, result);
    fputs("</section>\n", out);
}

static void write_alarm_table(FILE *out, const struct monitor_result *result,
                              const struct monitor_data *data)
{
    fputs("<div class='scroll'><table class='alarms'><tr><th>No.</th>", out);
    alarm_write_headings(out);
    fputs("</tr>\n", out);
    size_t next = 0;
    for (size_t number = 1; number <= result->alarm_count && number <= MOST_LISTED; number++) {
        if (next < data->close_up_count && data->close_ups[next]->number == (int64_t)number) {
            fprintf(out, "<tr><td><a href='#alarm-%zu'>%zu</a></td>", number, number);
            next++;
        } else {
            fprintf(out, "<tr><td>%zu</td>", number);
        }
        alarm_write_cells(out, &result->alarms[number - 1]);
        fputs("</tr>\n", out);
    }
    fputs("</table></div>\n", out);
    if (result->alarm_count > MOST_LISTED)
        html_element(out, "p class='note'", "These are the first %d; --json lists all.",
                     MOST_LISTED);
    if (result->alarm_count > data->close_up_count)
        html_element(out, "p class='note'", "The %zu with the highest peaks are drawn below.",
                     data->close_up_count);
}

static void write_close_up(FILE *out, const struct monitor_page *page,
                           const struct close_up *close_up, struct alarm_plots *plots)
{
    alarm_plots_init(plots, &close_up->alarm, close_up->span, page->backtest->spec->step);
    for (size_t i = 0; i < ALARM_MOST_BLAMED; i++)
        for (size_t bin = 0; bin < CLOSE_UP_BINS; bin++) {
            plot_trace_add_many(&plots->measured[i], &close_up->blamed[i].measured[bin]);
            plot_trace_add_many(&plots->expected[i], &close_up->blamed[i].expected[bin]);
        }
    const struct monitor_result *result = page->result;
    for (size_t i = 0; i < result->fault_count; i++)
        plot_lanes_add_period(&plots->lanes, PLOT_TRUE_FAULT,
                              (struct plot_span){result->faults[i].from, result->faults[i].to});
    alarm_plots_draw(out, plots, &close_up->alarm, close_up->number);
}

static int write_alarms(FILE *out, const struct monitor_page *page, struct error *err)
{
    const struct monitor_data *data = page->backtest->data;
    struct alarm_plots *plots = malloc(sizeof *plots);
    if (!plots)
        return error_no_memory(err);
    fputs("<section><h2>Alarms</h2>", out);
    if (page->result->alarm_count == 0)
        html_element(out, "p", "There was no alarm.");
    else
        write_alarm_table(out, page->result, data);
    for (size_t i = 0; i < data->close_up_count; i++)
        write_close_up(out, page, data->close_ups[i], plots);
    fputs("</section>\n", out);
    free(plots);
    return 0;
}

static void write_setup(FILE *out, const struct monitor_page *page)
{
    const struct monitor_backtest *backtest = page->backtest;
    const struct feature_spec *spec = backtest->spec;
    const size_t inputs = spec->input_count - spec->watched_count;
    char text[UNITS_TEXT_SIZE], number[HTML_FIGURE_SIZE];
    fputs("<section><h2>What was run</h2><dl>\n", out);
    page_write_channels(out, "channels", spec->inputs + inputs, spec->watched_count);
    page_write_channels(out, "inputs", spec->inputs, inputs);
    page_write_item(out, "step", duration_format(spec->step, text));
    page_write_item(out, "sensitivity", html_number(backtest->model->monitor.sensitivity, number));
    if (page->baseline)
        page_write_item(out, "baseline", page->baseline);
    else
        page_write_schedule(out, backtest->model);
    if (backtest->warm_up > 0)
        page_write_item(out, "warm-up", duration_format(backtest->warm_up, text));
    page_write_origin(out, &page->origin);
    fputs("</dl>\n", out);
    page_write_history(out, page->result->history, page->result->history_count);
    fputs("</section>\n", out);
}

int monitor_page_write(FILE *out, const struct monitor_page *page, struct error *err)
{
    const struct monitor_backtest *backtest = page->backtest;
    const struct monitor_result *result = page->result;
    char title[NAME_SIZE + sizeof "Backtest of "];
    char count[HTML_FIGURE_SIZE], from[HTML_FIGURE_SIZE], to[HTML_FIGURE_SIZE];
    snprintf(title, sizeof title, "Backtest of %s", backtest->model->name);
    html_begin(out, title, 0);
    html_element(out, "h1", "%s", title);
    html_element(out, "p class='note'",
                 "%s rows from %s to %s UTC, each scored by the version that would have been "
                 "serving.",
                 html_count(result->rows, count), html_time(result->from, from),
                 html_time(result->to, to));
    write_overview(out, page);
    if (backtest->truth)
        write_detection(out, result, backtest->truth);
    if (write_alarms(out, page, err))
        return -1;
    write_setup(out, page);
    html_end(out);
    return 0;
}
