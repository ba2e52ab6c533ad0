#include "report/marks.h"

#include <inttypes.h>
#include <string.h>

#include "report/frame.h"
#include "report/html.h"

#define LANE_HEIGHT 16

/* The share of a plot's width that a version's number needs. */
#define ROOM_ON_A_DESK 0.055
#define ROOM_ON_A_PHONE 0.13

#define CIRCLE "M-3.5 0a3.5 3.5 0 107 0a3.5 3.5 0 10-7 0"

enum lane {
    ROUNDS,
    DRIFT,
    ANOMALIES,
    LANES
};

static const char *const lane_names[LANES] = {"rounds", "drift", "anomaly"};

static const struct {
    const char *words, *style, *shape;
    enum lane lane;
} kinds[PLOT_MARK_KINDS] = {
    [PLOT_PROMOTED] = {"new version", "solid good", "M-1-5H1V5H-1Z", ROUNDS},
    [PLOT_REFUSED] = {"refused", "hollow warn", CIRCLE, ROUNDS},
    [PLOT_FAILED] = {"failed", "line bad", "M-4-4L4 4M-4 4L4-4", ROUNDS},
    [PLOT_ROLLED_BACK] = {"rolled back", "solid bad", "M-5 0L4-5V5Z", ROUNDS},
    [PLOT_DRIFT] = {"drift", "solid baseline", "M0-5L5 4H-5Z", DRIFT},
    [PLOT_ANOMALY] = {"anomaly", "solid bad", "M0-4L3 0 0 4-3 0Z", ANOMALIES},
};

void plot_marks_init(struct plot_marks *marks, struct plot_span span)
{
    marks->grid = plot_grid_over(span, PLOT_MARK_COLUMNS);
    memset(marks->marks, 0, sizeof marks->marks);
    marks->learned_until = INT64_MIN;
}

static void add(struct plot_marks *marks, enum plot_mark_kind kind, int64_t time, int64_t version)
{
    size_t column;
    if (!plot_grid_find(&marks->grid, time, &column))
        return;
    struct plot_mark *mark = &marks->marks[kind][column];
    if (mark->count++ == 0 || time < mark->time) {
        mark->time = time;
        mark->version = version;
    }
}

void plot_marks_add_verdict(struct plot_marks *marks, enum verdict_outcome outcome, int64_t time,
                            int64_t version)
{
    static const enum plot_mark_kind marked_as[VERDICT_OUTCOMES] = {
        [VERDICT_PROMOTED] = PLOT_PROMOTED,
        [VERDICT_REFUSED] = PLOT_REFUSED,
        [VERDICT_ROLLED_BACK] = PLOT_ROLLED_BACK,
        [VERDICT_FAILED] = PLOT_FAILED,
    };
    add(marks, marked_as[outcome], time, version);
}

void plot_marks_add_finding(struct plot_marks *marks, enum finding_kind kind, int64_t time,
                            int64_t version)
{
    add(marks, kind == FINDING_DRIFT ? PLOT_DRIFT : PLOT_ANOMALY, time, version);
}

static bool has_kind(const struct plot_marks *marks, size_t kind)
{
    for (size_t i = 0; marks && i < marks->grid.columns; i++)
        if (marks->marks[kind][i].count > 0)
            return true;
    return false;
}

static bool has_lane(const struct plot_marks *marks, enum lane lane)
{
    for (size_t kind = 0; kind < PLOT_MARK_KINDS; kind++)
        if (kinds[kind].lane == lane && has_kind(marks, kind))
            return true;
    return false;
}

static bool is_shaded(const struct plot_marks *marks)
{
    return marks && marks->learned_until != INT64_MIN;
}

void plot_marks_keys(FILE *out, const struct plot_marks *marks)
{
    if (is_shaded(marks))
        frame_key(out, "learned", FRAME_KEY_AREA, "training rows");
    for (size_t kind = 0; kind < PLOT_MARK_KINDS; kind++)
        if (has_kind(marks, kind))
            frame_key(out, kinds[kind].style, kinds[kind].shape, kinds[kind].words);
}

int plot_marks_height(const struct plot_marks *marks)
{
    int height = 0;
    for (enum lane lane = 0; lane < LANES; lane++)
        height += has_lane(marks, lane) ? LANE_HEIGHT : 0;
    return height;
}

/* From a new version's mark to the next in its lane, or to the edge. */
static double room_after(const struct plot_marks *marks, const struct plot_mark *mark,
                         struct plot_span span)
{
    int64_t next = span.to;
    for (size_t kind = 0; kind < PLOT_MARK_KINDS; kind++)
        for (size_t i = 0; kinds[kind].lane == ROUNDS && i < marks->grid.columns; i++) {
            const struct plot_mark *other = &marks->marks[kind][i];
            if (other != mark && other->count > 0 && other->time >= mark->time &&
                other->time < next)
                next = other->time;
        }
    return plot_span_place(span, next) - plot_span_place(span, mark->time);
}

static void draw_mark(FILE *out, const struct plot_marks *marks, size_t kind,
                      const struct plot_mark *mark, struct plot_span span, int y)
{
    char time[HTML_FIGURE_SIZE];
    frame_symbol_begin(out, plot_span_place(span, mark->time), y, kinds[kind].style,
                       kinds[kind].shape);
    fprintf(out, "<title>%s: %s (v%" PRId64 ")", html_time(mark->time, time), kinds[kind].words,
            mark->version);
    if (mark->count > 1)
        fprintf(out, ", and %" PRId64 " more", mark->count - 1);
    fputs("</title>", out);
    const double room =
        kind == PLOT_PROMOTED && mark->count == 1 ? room_after(marks, mark, span) : 0;
    if (room >= ROOM_ON_A_DESK)
        fprintf(out, "<text%s x='4' y='4'>v%" PRId64 "</text>",
                room < ROOM_ON_A_PHONE ? " class='wide'" : "", mark->version);
    frame_symbol_end(out);
}

static void draw_kind(FILE *out, const struct plot_marks *marks, size_t kind, struct plot_span span,
                      int y)
{
    for (size_t i = 0; i < marks->grid.columns; i++) {
        const struct plot_mark *mark = &marks->marks[kind][i];
        if (mark->count > 0 && mark->time >= span.from && mark->time <= span.to)
            draw_mark(out, marks, kind, mark, span, y);
    }
}

void plot_marks_draw(FILE *out, const struct plot_marks *marks, struct plot_span span, int top)
{
    if (is_shaded(marks))
        fprintf(out, "<rect class='learned' width='%.2f%%' height='%d'/>\n",
                100 * plot_span_place(span, marks->learned_until), top);
    int y = top + LANE_HEIGHT / 2;
    for (enum lane lane = 0; lane < LANES; lane++) {
        if (!has_lane(marks, lane))
            continue;
        frame_gutter_label(out, y, lane_names[lane]);
        for (size_t kind = 0; kind < PLOT_MARK_KINDS; kind++)
            if (kinds[kind].lane == lane)
                draw_kind(out, marks, kind, span, y);
        y += LANE_HEIGHT;
    }
}
