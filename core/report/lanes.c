#include "report/lanes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report/frame.h"
#include "report/html.h"

#define LANE_HEIGHT 16

/* The share of a plot's width that a version's number needs. */
#define ROOM_ON_A_DESK 0.055
#define ROOM_ON_A_PHONE 0.13

#define NARROWEST_BAR 0.003

#define CIRCLE "M-3.5 0a3.5 3.5 0 107 0a3.5 3.5 0 10-7 0"

enum lane {
    ALARMS,
    TRUE_FAULTS,
    UNFAMILIAR,
    ROUNDS,
    DRIFT,
    ANOMALIES,
    MARKS,
    LANES
};

static const char *const lane_names[LANES] = {"alarms", "faults",  "unfamiliar", "rounds",
                                              "drift",  "anomaly", "marks"};

struct bar_style {
    const char *words, *style;
};

static const struct bar_style period_kinds[PLOT_PERIODS] = {
    [PLOT_ALARM] = {"alarm", "solid bad"},
    [PLOT_TRUE_FAULT] = {"true fault", "solid c7"},
    [PLOT_UNFAMILIAR] = {"unfamiliar inputs", "solid baseline"},
};

static const enum lane period_lanes[PLOT_PERIODS] = {ALARMS, TRUE_FAULTS, UNFAMILIAR};

static const struct bar_style mark_kinds[MARK_KINDS] = {
    [MARK_FAULT] = {"marked as a fault", "solid bad"},
    [MARK_MAINTENANCE] = {"marked as maintenance", "solid warn"},
    [MARK_BAD_DATA] = {"marked as bad data", "solid plain"},
    [MARK_NORMAL] = {"marked as normal", "solid good"},
};

static const struct {
    const char *words, *style, *shape;
    enum lane lane;
} kinds[PLOT_EVENT_KINDS] = {
    [PLOT_PROMOTED] = {"new version", "solid good", "M-1-5H1V5H-1Z", ROUNDS},
    [PLOT_REFUSED] = {"refused", "hollow warn", CIRCLE, ROUNDS},
    [PLOT_FAILED] = {"failed", "line bad", "M-4-4L4 4M-4 4L4-4", ROUNDS},
    [PLOT_ROLLED_BACK] = {"rolled back", "solid bad", "M-5 0L4-5V5Z", ROUNDS},
    [PLOT_DRIFT] = {"drift", "solid baseline", "M0-5L5 4H-5Z", DRIFT},
    [PLOT_ANOMALY] = {"anomaly", "solid bad", "M0-4L3 0 0 4-3 0Z", ANOMALIES},
};

void plot_lanes_init(struct plot_lanes *lanes, struct plot_span span)
{
    lanes->grid = plot_grid_over(span, PLOT_LANE_COLUMNS);
    memset(lanes->events, 0, sizeof lanes->events);
    memset(lanes->stretches, 0, sizeof lanes->stretches);
    memset(lanes->periods, 0, sizeof lanes->periods);
    memset(lanes->fits, 0, sizeof lanes->fits);
}

static void add(struct plot_lanes *lanes, enum plot_event_kind kind, int64_t time, int64_t version)
{
    size_t column;
    if (!plot_grid_find(&lanes->grid, time, &column))
        return;
    struct plot_event *event = &lanes->events[kind][column];
    if (event->count++ == 0 || time < event->time) {
        event->time = time;
        event->version = version;
    }
}

void plot_lanes_add_verdict(struct plot_lanes *lanes, enum verdict_outcome outcome, int64_t time,
                            int64_t version)
{
    static const enum plot_event_kind shown_as[VERDICT_OUTCOMES] = {
        [VERDICT_PROMOTED] = PLOT_PROMOTED,
        [VERDICT_REFUSED] = PLOT_REFUSED,
        [VERDICT_ROLLED_BACK] = PLOT_ROLLED_BACK,
        [VERDICT_FAILED] = PLOT_FAILED,
    };
    add(lanes, shown_as[outcome], time, version);
}

void plot_lanes_add_finding(struct plot_lanes *lanes, enum finding_kind kind, int64_t time,
                            int64_t version)
{
    add(lanes, kind == FINDING_DRIFT ? PLOT_DRIFT : PLOT_ANOMALY, time, version);
}

/* To the one of `stretches` in whose column it begins. */
static void add_stretch(const struct plot_grid *grid, struct plot_stretch *stretches,
                        struct plot_span added, const char *note)
{
    size_t column;
    if (added.to < grid->span.from ||
        !plot_grid_find(grid, added.from > grid->span.from ? added.from : grid->span.from, &column))
        return;
    struct plot_stretch *stretch = &stretches[column];
    if (stretch->count++ == 0) {
        memcpy(stretch->note, note, text_cut(note, strlen(note), sizeof stretch->note - 1));
        stretch->from = added.from;
        stretch->to = added.to;
    }
    stretch->from = added.from < stretch->from ? added.from : stretch->from;
    stretch->to = added.to > stretch->to ? added.to : stretch->to;
}

void plot_lanes_add_mark(struct plot_lanes *lanes, const struct mark *mark)
{
    add_stretch(&lanes->grid, lanes->stretches[mark->kind],
                (struct plot_span){mark->from, mark->to}, mark->note ? mark->note : "");
}

void plot_lanes_add_period(struct plot_lanes *lanes, enum plot_period kind, struct plot_span period)
{
    add_stretch(&lanes->grid, lanes->periods[kind], period, "");
}

void plot_lanes_add_fit(struct plot_lanes *lanes, struct plot_span fit)
{
    add_stretch(&lanes->grid, lanes->fits, fit, "");
}

static bool has_any(const struct plot_lanes *lanes, const struct plot_stretch *stretches)
{
    for (size_t i = 0; i < lanes->grid.columns; i++)
        if (stretches[i].count > 0)
            return true;
    return false;
}

static bool has_marks(const struct plot_lanes *lanes, enum mark_kind kind)
{
    return lanes && has_any(lanes, lanes->stretches[kind]);
}

static bool has_periods(const struct plot_lanes *lanes, enum plot_period kind)
{
    return lanes && has_any(lanes, lanes->periods[kind]);
}

static bool has_kind(const struct plot_lanes *lanes, size_t kind)
{
    for (size_t i = 0; lanes && i < lanes->grid.columns; i++)
        if (lanes->events[kind][i].count > 0)
            return true;
    return false;
}

static bool has_lane(const struct plot_lanes *lanes, enum lane lane)
{
    for (enum plot_period kind = 0; kind < PLOT_PERIODS; kind++)
        if (period_lanes[kind] == lane)
            return has_periods(lanes, kind);
    for (enum mark_kind kind = 0; lane == MARKS && kind < MARK_KINDS; kind++)
        if (has_marks(lanes, kind))
            return true;
    for (size_t kind = 0; kind < PLOT_EVENT_KINDS; kind++)
        if (kinds[kind].lane == lane && has_kind(lanes, kind))
            return true;
    return false;
}

void plot_lanes_keys(FILE *out, const struct plot_lanes *lanes)
{
    if (lanes && has_any(lanes, lanes->fits))
        frame_key(out, "fit", FRAME_KEY_AREA, "fit, not recorded");
    for (enum plot_period kind = 0; kind < PLOT_PERIODS; kind++)
        if (has_periods(lanes, kind))
            frame_key(out, period_kinds[kind].style, FRAME_KEY_AREA, period_kinds[kind].words);
    for (size_t kind = 0; kind < PLOT_EVENT_KINDS; kind++)
        if (has_kind(lanes, kind))
            frame_key(out, kinds[kind].style, kinds[kind].shape, kinds[kind].words);
    for (enum mark_kind kind = 0; kind < MARK_KINDS; kind++)
        if (has_marks(lanes, kind))
            frame_key(out, mark_kinds[kind].style, FRAME_KEY_AREA, mark_kinds[kind].words);
}

int plot_lanes_height(const struct plot_lanes *lanes)
{
    int height = 0;
    for (enum lane lane = 0; lane < LANES; lane++)
        height += has_lane(lanes, lane) ? LANE_HEIGHT : 0;
    return height;
}

/* From a new version's event to the next in its lane, or to the edge. */
static double room_after(const struct plot_lanes *lanes, const struct plot_event *event,
                         struct plot_span span)
{
    int64_t next = span.to;
    for (size_t kind = 0; kind < PLOT_EVENT_KINDS; kind++)
        for (size_t i = 0; kinds[kind].lane == ROUNDS && i < lanes->grid.columns; i++) {
            const struct plot_event *other = &lanes->events[kind][i];
            if (other != event && other->count > 0 && other->time >= event->time &&
                other->time < next)
                next = other->time;
        }
    return plot_span_place(span, next) - plot_span_place(span, event->time);
}

static void draw_event(FILE *out, const struct plot_lanes *lanes, size_t kind,
                       const struct plot_event *event, struct plot_span span, int y)
{
    char time[HTML_FIGURE_SIZE];
    frame_symbol_begin(out, plot_span_place(span, event->time), y, kinds[kind].style,
                       kinds[kind].shape);
    fprintf(out, "<title>%s: %s (v%" PRId64 ")", html_time(event->time, time), kinds[kind].words,
            event->version);
    if (event->count > 1)
        fprintf(out, ", and %" PRId64 " more", event->count - 1);
    fputs("</title>", out);
    const double room =
        kind == PLOT_PROMOTED && event->count == 1 ? room_after(lanes, event, span) : 0;
    if (room >= ROOM_ON_A_DESK)
        fprintf(out, "<text%s x='4' y='4'>v%" PRId64 "</text>",
                room < ROOM_ON_A_PHONE ? " class='wide'" : "", event->version);
    frame_symbol_end(out);
}

static void draw_kind(FILE *out, const struct plot_lanes *lanes, size_t kind, struct plot_span span,
                      int y)
{
    for (size_t i = 0; i < lanes->grid.columns; i++) {
        const struct plot_event *event = &lanes->events[kind][i];
        if (event->count > 0 && event->time >= span.from && event->time <= span.to)
            draw_event(out, lanes, kind, event, span, y);
    }
}

/* Shades the plot from its top down to `shade`, unless that is 0. */
static void draw_stretch(FILE *out, const struct plot_stretch *stretch, struct bar_style kind,
                         struct plot_span span, int shade, int y)
{
    if (stretch->count == 0 || stretch->to < span.from || stretch->from > span.to)
        return;
    const double left =
        plot_span_place(span, stretch->from > span.from ? stretch->from : span.from);
    const double right = plot_span_place(span, stretch->to < span.to ? stretch->to : span.to);
    const double width = fmax(right - left, NARROWEST_BAR);
    char from[HTML_FIGURE_SIZE], to[HTML_FIGURE_SIZE];
    fprintf(out, "<g class='%s'><title>%s %s%s: %s", kind.style, html_time(stretch->from, from),
            stretch->to == MARK_OPEN ? "on" : "to ",
            stretch->to == MARK_OPEN ? "" : html_time(stretch->to, to), kind.words);
    if (*stretch->note)
        html_textf(out, " (%s)", stretch->note);
    if (stretch->count > 1)
        fprintf(out, ", and %" PRId64 " more", stretch->count - 1);
    fprintf(out, "</title><rect x='%.2f%%' width='%.2f%%' y='%d' height='8'/>", 100 * left,
            100 * width, y - 4);
    if (shade > 0)
        fprintf(out, "<rect x='%.2f%%' width='%.2f%%' height='%d' opacity='.12'/>", 100 * left,
                100 * width, shade);
    fputs("</g>\n", out);
}

void plot_lanes_draw(FILE *out, const struct plot_lanes *lanes, struct plot_span span, int top)
{
    if (!lanes)
        return;
    for (size_t i = 0; i < lanes->grid.columns; i++) {
        const struct plot_stretch *fit = &lanes->fits[i];
        const double left = span.to > span.from ? plot_span_place(span, fit->from) : 0;
        const double right = span.to > span.from ? plot_span_place(span, fit->to) : 1;
        if (fit->count > 0)
            fprintf(out, "<rect class='fit' x='%.2f%%' width='%.2f%%' height='%d'/>\n", 100 * left,
                    100 * fmax(right - left, NARROWEST_BAR), top);
    }
    int y = top + LANE_HEIGHT / 2;
    for (enum lane lane = 0; lane < LANES; lane++) {
        if (!has_lane(lanes, lane))
            continue;
        frame_gutter_label(out, y, lane_names[lane]);
        for (size_t kind = 0; kind < PLOT_EVENT_KINDS; kind++)
            if (kinds[kind].lane == lane)
                draw_kind(out, lanes, kind, span, y);
        for (enum mark_kind kind = 0; lane == MARKS && kind < MARK_KINDS; kind++)
            for (size_t i = 0; i < lanes->grid.columns; i++)
                draw_stretch(out, &lanes->stretches[kind][i], mark_kinds[kind], span,
                             mark_excludes_rows(&(struct mark){.kind = kind}) ? top : 0, y);
        for (enum plot_period kind = 0; kind < PLOT_PERIODS; kind++)
            for (size_t i = 0; period_lanes[kind] == lane && i < lanes->grid.columns; i++)
                draw_stretch(out, &lanes->periods[kind][i], period_kinds[kind], span,
                             kind == PLOT_ALARM ? top : 0, y);
        y += LANE_HEIGHT;
    }
}
