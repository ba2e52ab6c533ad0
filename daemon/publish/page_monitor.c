#include "publish/page_monitor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "report/html.h"
#include "store/mark_table.h"

#define MOST_OPEN_ALARMS 12
#define MOST_IN_LANE 1000 /* The newest so many alarms of a range are read. */

/* How much a monitor's section shows. */
struct extent {
    size_t alarms, close_ups, channels;
};

static const struct extent on_overview = {5, 1, 5}, on_own_page = {100, 6, 50};

/* Too large for the stack. */
struct drawing {
    FILE *out;
    const struct status *status;
    const struct model_status *model;
    const struct extent *extent;
    struct page_scores_request request;
    struct plot_span span;
    struct alarm_list alarms; /* Within the span, oldest first. */
    struct mark_list marks;

    struct score_plot scores;
    struct alarm_plots close_up;
};

static void write_acknowledgement(FILE *out, const struct stored_alarm *stored)
{
    if (stored->is_acknowledged)
        html_textf(out, "Acknowledged%s%s", *stored->note ? ": " : ".", stored->note);
    else
        fprintf(out, "Not yet acknowledged; <code>tanhctl ack %" PRId64 "</code> does that.",
                stored->number);
}

static void write_open_alarm(FILE *out, const struct status *status,
                             const struct model_status *model)
{
    const struct stored_alarm *stored = model->monitor.alarm;
    const struct alarm_channel *worst = stored->alarm.channels;
    char time[HTML_FIGURE_SIZE], age[STATUS_AGE_SIZE];
    fputs("<div><h2><a ", out);
    page_range_write_href(out, (struct page_range){0}, model->name, 0);
    fputs(">", out);
    html_textf(out, "%s is in alarm", model->name);
    fputs("</a> ", out);
    html_element(out, "span class='note'", "alarm %" PRId64 ", which began %s, at %s",
                 stored->number, status_format_age(status, stored->alarm.from, age),
                 html_time(stored->alarm.from, time));
    fputs("</h2><p>", out);
    html_element(out, "b", "%s", worst->name);
    html_textf(out, " was %.5g, where %.5g was expected.", worst->actual, worst->expected);
    for (size_t i = 1; i < alarm_blamed_count(&stored->alarm); i++)
        html_textf(out, "%s%s", i == 1 ? " Also suspect: " : ", ", worst[i].name);
    fputs("</p><p class='note'>", out);
    write_acknowledgement(out, stored);
    fputs("</p></div>\n", out);
}

void page_monitor_write_open_alarms(FILE *out, const struct status *status)
{
    size_t count = 0;
    for (size_t i = 0; i < status->model_count; i++) {
        if (!status->models[i].monitor.alarm)
            continue;
        if (count == 0)
            fputs("<section class='open-alarms'>", out);
        if (++count <= MOST_OPEN_ALARMS)
            write_open_alarm(out, status, &status->models[i]);
    }
    if (count > MOST_OPEN_ALARMS)
        fprintf(out, "<p>And %zu more. <code>tanhctl alarms --open</code> lists all.</p>",
                count - MOST_OPEN_ALARMS);
    if (count > 0)
        fputs("</section>\n", out);
}

static const char *explain_state(const struct model_status *model)
{
    static const char *const meanings[MONITOR_STATES] = {
        [MONITOR_NORMAL] = "no alarm is open",
        [MONITOR_ALARM] = "until the machine is well",
        [MONITOR_IDLE] = "its condition does not hold",
        [MONITOR_UNFAMILIAR] = "its inputs are new to it, so it raises no alarm",
    };
    if (model->monitor.is_learning)
        return "it can raise no alarm yet";
    if (model->is_silent && !model->monitor.alarm)
        return "no samples come";
    return meanings[model->monitor.state];
}

static void write_tiles(FILE *out, const struct status *status, const struct model_status *model)
{
    const struct row_score *row = model->monitor.row;
    char text[HTML_FIGURE_SIZE], age[STATUS_AGE_SIZE], remark[2 * STATUS_AGE_SIZE];
    fputs("<div class='tiles'>", out);
    html_tile(out, "State", model_status_state(model), explain_state(model));
    if (row) {
        snprintf(text, sizeof text, "%.2f", row->score);
        snprintf(remark, sizeof remark, "%s; up to 1 is normal",
                 status_format_age(status, row->time, age));
        html_tile(out, "Score", row->score < 100 ? text : html_number(row->score, text), remark);
        snprintf(remark, sizeof remark, "%zu of %zu", row->channel_count,
                 model->version->spec->watched_count);
        html_tile(out, "Channels", remark, "were scored then");
    }
    fputs("</div>\n", out);
}

static void write_provenance(const struct drawing *drawing, const struct provenance *provenance,
                             const struct error *failure)
{
    FILE *out = drawing->out;
    if (provenance->fitted > 0)
        html_element(
            out, "p class='note provenance'",
            "Nothing was recorded in the part shaded as a fit, so it shows what version %" PRId64
            " makes of those rows now. It may have learned them, and they raise no alarm.%s",
            model_version_number(drawing->model->version),
            provenance->is_thinned ? " They are too many to score, so short runs of them are shown."
                                   : "");
    else if (provenance->is_thinned)
        html_element(out, "p class='note provenance'",
                     "Rows that have no record are left out, since they would take long to read.");
    if (provenance->met_damage)
        html_element(out, "p class='note warn'", "Some records are damaged, and are left out.");
    if (failure)
        html_element(out, "p class='note warn'", "Rows are missing: %s.", failure->message);
}

static void write_scores(struct drawing *drawing, const struct page_history *history)
{
    FILE *out = drawing->out;
    const struct feature_spec *spec = drawing->model->version->spec;
    struct score_plot *plot = &drawing->scores;
    struct provenance provenance = {0};
    struct error err;
    const bool has_failed =
        page_scores_read(&drawing->request, drawing->span, plot, &provenance, &err);
    page_plots_add_history(&plot->lanes, drawing->model, history, &drawing->marks);
    for (size_t i = 0; i < drawing->alarms.count; i++) {
        const struct alarm *alarm = &drawing->alarms.items[i].alarm;
        plot_lanes_add_period(&plot->lanes, PLOT_ALARM, (struct plot_span){alarm->from, alarm->to});
    }
    fputs("<h3>The score <span class='note'>", out);
    page_range_write_span(out, drawing->span);
    fputs("</span></h3>", out);
    plot_scores_draw(out, &plot->scores, &plot->lanes, PLOT_TALL);
    if (provenance.recorded > 0 && spec->input_count > spec->watched_count)
        html_element(
            out, "p class='note'",
            "A high score raises no alarm if it is brief, or while the inputs are unfamiliar.");
    write_provenance(drawing, &provenance, has_failed ? &err : NULL);
}

/* The number of one that is not drawn leads to a range that ends with it, where it is. */
static void write_alarm_row(const struct drawing *drawing, const struct stored_alarm *stored,
                            bool is_drawn)
{
    FILE *out = drawing->out;
    const struct alarm *alarm = &stored->alarm;
    fputs("<tr><td><a ", out);
    if (is_drawn)
        fprintf(out, "href='#alarm-%" PRId64 "'", stored->number);
    else
        page_range_write_href(out, (struct page_range){0, alarm->to != ALARM_OPEN, alarm->to},
                              drawing->model->name, 0);
    fprintf(out, ">%" PRId64 "</a></td>", stored->number);
    alarm_write_cells(out, alarm);
    html_element(out, "td class='name wide'", "%s%s%s", stored->is_acknowledged ? "yes" : "no",
                 *stored->note ? ": " : "", stored->note);
    fputs("</tr>\n", out);
}

static void write_close_up(struct drawing *drawing, const struct stored_alarm *stored)
{
    struct alarm_plots *plots = &drawing->close_up;
    struct provenance provenance = {0};
    struct error err;
    const bool has_failed =
        page_scores_read_alarm(&drawing->request, &stored->alarm, plots, &provenance, &err);
    alarm_plots_draw(drawing->out, plots, &stored->alarm, stored->number);
    write_provenance(drawing, &provenance, has_failed ? &err : NULL);
}

/* Newest first. */
static void write_alarms(struct drawing *drawing)
{
    FILE *out = drawing->out;
    const struct extent *extent = drawing->extent;
    const struct alarm_list *alarms = &drawing->alarms;
    fputs("<h3>Alarms in this range</h3>", out);
    if (alarms->count == 0) {
        html_element(out, "p class='note'", "There was none.");
        return;
    }
    fputs("<div class='scroll'><table class='alarms'><tr><th>No.</th>", out);
    alarm_write_headings(out);
    fputs("<th class='wide'>Acknowledged</th></tr>\n", out);
    for (size_t i = 0; i < alarms->count && i < extent->alarms; i++)
        write_alarm_row(drawing, &alarms->items[alarms->count - 1 - i], i < extent->close_ups);
    fputs("</table></div>\n", out);
    if (alarms->count > extent->alarms)
        fprintf(
            out,
            "<p class='note'>These are the newest %zu. <code>tanhctl alarms</code> lists all.</p>",
            extent->alarms);
    for (size_t i = 0; i < alarms->count && i < extent->close_ups; i++)
        write_close_up(drawing, &alarms->items[alarms->count - 1 - i]);
}

static int write_plots(struct drawing *drawing, const struct page_history *history,
                       struct error *err)
{
    const struct status *status = drawing->status;
    struct page_scores_request *request = &drawing->request;
    struct plot_span *span = &drawing->span;
    if (!request->reader)
        return error_set(err, ERROR_STORAGE, "the store cannot be read");
    if (page_scores_find_span(request, status->page.range,
                              status->is_clock_trusted ? status->time : INT64_MAX, span, err))
        return -1;
    const struct alarm_query query = {drawing->model->name, span->from, span->to, MOST_IN_LANE};
    if (store_read_alarms(request->reader, &query, &drawing->alarms, err) ||
        store_read_marks(request->reader, span->from, span->to, &drawing->marks, err))
        return -1;
    page_range_write_picker(drawing->out, status->page.range,
                            status->page.only ? drawing->model->name : NULL, *span, status->time);
    request->most_samples /= 2;
    write_scores(drawing, history);
    request->most_samples /= (int64_t)drawing->extent->close_ups;
    write_alarms(drawing);
    return 0;
}

static void write_channels(FILE *out, const struct row_score *row, size_t most)
{
    char text[HTML_FIGURE_SIZE];
    fputs("<h3>The newest row ", out);
    html_element(out, "span class='note'", "at %s, worst first", html_time(row->time, text));
    fputs("</h3><div class='scroll'><table class='scores'><tr><th>Channel</th><th "
          "class='number'>Measured</th>"
          "<th class='number'>Expected</th><th class='number'>Score</th></tr>\n",
          out);
    for (size_t i = 0; i < row->channel_count && i < most; i++) {
        const struct channel_score *channel = &row->channels[i];
        fputs("<tr>", out);
        html_element(out, "td class='name'", "%s", channel->name);
        html_element(out, "td class='number'", "%.5g", channel->actual);
        html_element(out, "td class='number'", "%.5g", channel->expected);
        html_element(out, channel->score > 1 ? "td class='number bad'" : "td class='number'",
                     "%.2f", channel->score);
        fputs("</tr>\n", out);
    }
    for (size_t i = 0; i < row->missing_count && i < most; i++) {
        fputs("<tr>", out);
        html_element(out, "td class='name'", "%s", row->missing[i]);
        fputs("<td class='number warn'>missing</td><td></td><td></td></tr>\n", out);
    }
    fputs("</table></div>\n", out);
    if (row->channel_count > most)
        html_element(out, "p class='note'", "These are the worst %zu of %zu.", most,
                     row->channel_count);
}

void page_monitor_write(FILE *out, const struct status *status,
                        const struct page_scores_request *request,
                        const struct page_history *history)
{
    const struct model_status *model = request->model;
    const struct extent *extent = status->page.only ? &on_own_page : &on_overview;
    write_tiles(out, status, model);
    if (!model->version)
        return;
    struct error err;
    struct drawing *drawing = calloc_or_error(1, sizeof *drawing, &err);
    if (drawing) {
        drawing->out = out;
        drawing->status = status;
        drawing->model = model;
        drawing->extent = extent;
        drawing->request = *request;
    }
    if (!drawing || write_plots(drawing, history, &err))
        html_element(out, "p class='note warn'", "There is no plot: %s.", err.message);
    if (drawing) {
        free(drawing->alarms.items);
        mark_list_free(&drawing->marks);
        free(drawing);
    }
    if (model->monitor.row)
        write_channels(out, model->monitor.row, extent->channels);
}
