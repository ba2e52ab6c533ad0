#include "report/alarms.h"

#include <inttypes.h>

#include "base/times.h"
#include "base/units.h"
#include "report/html.h"

#define LEAST_BLAME 0.3 /* Of the worst channel's. */

size_t alarm_blamed_count(const struct alarm *alarm)
{
    size_t count = alarm->channel_count > 0;
    while (count < alarm->channel_count && count < ALARM_MOST_BLAMED &&
           alarm->channels[count].score >= LEAST_BLAME * alarm->channels[0].score)
        count++;
    return count;
}

void alarm_write_headings(FILE *out)
{
    fputs("<th>From</th><th class='number'>Lasted</th><th class='number'>Peak</th>"
          "<th>To blame</th>",
          out);
}

void alarm_write_cells(FILE *out, const struct alarm *alarm)
{
    char text[HTML_FIGURE_SIZE], length[UNITS_TEXT_SIZE];
    html_element(out, "td class='time'", "%s", html_time(alarm->from, text));
    if (alarm->to == ALARM_OPEN)
        html_element(out, "td class='number bad'", "open");
    else
        html_element(out, "td class='number'", "%s",
                     duration_format_rounded(time_add(alarm->to, -alarm->from), length));
    html_element(out, "td class='number'", "%s", html_number(alarm->score, text));
    fputs("<td class='name'>", out);
    for (size_t i = 0; i < alarm_blamed_count(alarm); i++)
        html_textf(out, "%s%s", i > 0 ? ", " : "", alarm->channels[i].name);
    fputs("</td>", out);
}

void score_plot_init(struct score_plot *plot, struct plot_span span, int64_t gap)
{
    plot_trace_init(&plot->scores, plot_grid_over(span, PLOT_COLUMNS), gap);
    plot_lanes_init(&plot->lanes, span);
}

void alarm_plots_init(struct alarm_plots *plots, const struct alarm *alarm, struct plot_span span,
                      int64_t gap)
{
    const struct plot_grid grid = plot_grid_over(span, PLOT_COLUMNS);
    for (size_t i = 0; i < ALARM_MOST_BLAMED; i++) {
        plot_trace_init(&plots->measured[i], grid, gap);
        plot_trace_init(&plots->expected[i], grid, gap);
    }
    plot_lanes_init(&plots->lanes, span);
    plot_lanes_add_period(&plots->lanes, PLOT_ALARM, (struct plot_span){alarm->from, alarm->to});
}

void alarm_plots_draw(FILE *out, const struct alarm_plots *plots, const struct alarm *alarm,
                      int64_t number)
{
    char from[HTML_FIGURE_SIZE], to[HTML_FIGURE_SIZE], score[HTML_FIGURE_SIZE];
    const bool is_open = alarm->to == ALARM_OPEN;
    fprintf(out, "<h3 id='alarm-%" PRId64 "'>Alarm %" PRId64 " ", number, number);
    html_element(out, "span class='note'", "from %s%s%s, with a peak score of %s",
                 html_time(alarm->from, from), is_open ? " and still open" : " to ",
                 is_open ? "" : html_time(alarm->to, to), html_number(alarm->score, score));
    fputs("</h3>\n<div class='columns'>", out);
    for (size_t i = 0; i < alarm_blamed_count(alarm); i++) {
        const struct alarm_channel *channel = &alarm->channels[i];
        fputs("<div><h4>", out);
        html_textf(out, "%s ", channel->name);
        html_element(out, "span class='note'", "at its worst was %.5g, where %.5g was expected",
                     channel->actual, channel->expected);
        fputs("</h4>", out);
        plot_expected_draw(out, &plots->measured[i], &plots->expected[i], &plots->lanes);
        fputs("</div>\n", out);
    }
    fputs("</div>\n", out);
}
