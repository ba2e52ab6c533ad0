#include "publish/page_range.h"

#include "base/array.h"
#include "base/times.h"
#include "base/units.h"
#include "report/html.h"

#define SHORTEST SECOND
#define LONGEST (3660 * DAY)

int page_range_parse(struct page_range *range, const char *length, const char *end, int64_t now,
                     struct error *err)
{
    *range = (struct page_range){.has_end = end != NULL};
    if (length && duration_parse(length, &range->length, err))
        return error_prefix(err, "range");
    if (length && (range->length < SHORTEST || range->length > LONGEST))
        return error_set(err, ERROR_BAD_REQUEST, "range: expected 1s to %dd", (int)(LONGEST / DAY));
    if (end && time_parse_relative(end, now, &range->end, err))
        return error_prefix(err, "to");
    return 0;
}

int64_t page_range_end_or_now(struct page_range range, int64_t end, int64_t length, int64_t now)
{
    return !range.has_end && now > end && now <= time_add(end, length) ? now : end;
}

void page_range_write_span(FILE *out, struct plot_span span)
{
    char from[HTML_FIGURE_SIZE], to[HTML_FIGURE_SIZE];
    html_textf(out, "from %s to %s", html_time(time_step_ended(span.from, SECOND), from),
               html_time(time_step_ended(span.to, SECOND), to));
}

static void write_parameter(FILE *out, bool *is_first, const char *name, const char *value)
{
    fprintf(out, "%s%s=", *is_first ? "" : "&amp;", name);
    html_query_value(out, value);
    *is_first = false;
}

void page_range_write_href(FILE *out, struct page_range range, const char *model,
                           size_t channel_page)
{
    char length[UNITS_TEXT_SIZE], end[TIME_TEXT_SIZE];
    bool is_first = channel_page == 0;
    fputs("href='?", out);
    if (channel_page > 0)
        fprintf(out, "page=%zu", channel_page);
    if (model)
        write_parameter(out, &is_first, "model", model);
    if (range.length > 0)
        write_parameter(out, &is_first, "range", duration_format(range.length, length));
    if (range.has_end)
        write_parameter(out, &is_first, "to", time_format(range.end, end));
    fputs(channel_page > 0 ? "#channels'" : "'", out);
}

static void write_link(FILE *out, struct page_range range, const char *model, const char *words,
                       bool is_current)
{
    fputs("<a ", out);
    page_range_write_href(out, range, model, 0);
    fprintf(out, "%s>%s</a>", is_current ? " aria-current='true'" : "", words);
}

/* In whole seconds, and within what page_range_parse() takes. */
static int64_t length_of(struct plot_span span)
{
    if (span.to >= time_add(span.from, LONGEST))
        return LONGEST;
    return span.to > span.from ? time_step_end(span.to - span.from, SHORTEST) : SHORTEST;
}

void page_range_write_picker(FILE *out, struct page_range range, const char *model,
                             struct plot_span shown, int64_t now)
{
    static const struct {
        const char *words;
        int64_t length;
    } choices[] = {
        {"Auto", 0},       {"Hour", HOUR},      {"Day", DAY},
        {"Week", 7 * DAY}, {"Month", 30 * DAY}, {"Year", 365 * DAY},
    };
    fputs("<nav class='ranges' aria-label='Range of the plots'><span>", out);
    for (size_t i = 0; i < ARRAY_LENGTH(choices); i++)
        write_link(out, (struct page_range){choices[i].length, range.has_end, range.end}, model,
                   choices[i].words, choices[i].length == range.length);
    fputs("</span><span>", out);
    const int64_t length = length_of(shown), later = time_add(shown.to, length);
    if (time_is_in_range(shown.from))
        write_link(out, (struct page_range){length, true, shown.from}, model, "Earlier", false);
    if (range.has_end && later < now)
        write_link(out, (struct page_range){length, true, later}, model, "Later", false);
    if (range.has_end)
        write_link(out, (struct page_range){.length = range.length}, model, "Newest", false);
    fputs("</span></nav>\n", out);
}
