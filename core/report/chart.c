#include "report/chart.h"

#include <math.h>
#include <string.h>

#include "base/units.h"
#include "report/frame.h"
#include "report/html.h"

#define MOST_TRACES 3
#define DIGIT_WIDTH 7 /* In pixels. */
#define ABOVE_LANES 4 /* Likewise. */
#define LONG_NAME 22  /* On a phone, names stand above their bars if one is longer. */
/* The least that an axis shows around a goal, as a share of it, so that noise looks small. */
#define AROUND_GOAL 0.2

/* Columns with no gap between them. The first and the last have values. Start from {0}. */
struct segment {
    size_t first, last;
    size_t next;
};

static bool next_segment(const struct plot_trace *trace, struct segment *segment)
{
    const struct plot_bin *bins = trace->bins;
    size_t i = segment->next;
    while (i < trace->grid.columns && bins[i].count == 0)
        i++;
    if (i == trace->grid.columns)
        return false;
    segment->first = segment->last = i;
    for (i++; i < trace->grid.columns; i++) {
        if (bins[i].count == 0)
            continue;
        if (plot_grid_is_gap(&trace->grid, trace->step, bins[segment->last].last, bins[i].first))
            break;
        segment->last = i;
    }
    segment->next = i;
    return true;
}

/* Where a column's values are drawn, from 0 to 1. */
static double bin_place(const struct plot_trace *trace, size_t column)
{
    const struct plot_bin *bin = &trace->bins[column];
    return plot_span_place(trace->grid.span, bin->first + (bin->last - bin->first) / 2);
}

static void write_point(FILE *out, char command, const struct plot_trace *trace, size_t column,
                        struct axis_range range, double value)
{
    if (trace->bins[column].count == 0)
        return;
    fprintf(out, "%c%ld,%d", command, lround(FRAME_WIDTH * bin_place(trace, column)),
            frame_y(range, value));
}

static void write_segments(FILE *out, const struct plot_trace *trace, struct axis_range range,
                           const char *colour, bool dots)
{
    bool has_begun = false;
    for (struct segment segment = {0}; next_segment(trace, &segment);) {
        if ((segment.first == segment.last) != dots)
            continue;
        if (!has_begun)
            fprintf(out, "<path class='%s %s' d='", dots ? "dots" : "line", colour);
        has_begun = true;
        for (size_t i = segment.first; i <= segment.last; i++)
            write_point(out, i == segment.first ? 'M' : ' ', trace, i, range, trace->bins[i].mean);
        if (dots)
            fputs("h.1", out);
    }
    if (has_begun)
        fputs("'/>\n", out);
}

/* Through the columns' means. `range` is that of the canvas, and `colour` a class of the style
 * sheet. A segment of one column is a dot. */
static void draw_line(FILE *out, const struct plot_trace *trace, struct axis_range range,
                      const char *colour)
{
    write_segments(out, trace, range, colour, false);
    write_segments(out, trace, range, colour, true);
}

/* From the lowest of `lower` to the highest of `upper`, which have values in the same columns. */
static void draw_area(FILE *out, const struct plot_trace *lower, const struct plot_trace *upper,
                      struct axis_range range, const char *colour)
{
    fprintf(out, "<path class='area %s' d='", colour);
    for (struct segment segment = {0}; next_segment(upper, &segment);) {
        for (size_t i = segment.first; i <= segment.last; i++)
            write_point(out, i == segment.first ? 'M' : ' ', upper, i, range, upper->bins[i].high);
        for (size_t i = segment.last + 1; i-- > segment.first;)
            write_point(out, ' ', lower, i, range, lower->bins[i].low);
        putc('Z', out);
    }
    fputs("'/>\n", out);
}

/* What a plot's axis must hold, and how high it is drawn. */
struct chart {
    const struct plot_grid *grid;
    const struct plot_trace *traces[MOST_TRACES]; /* On that grid. The last may be NULL. */
    bool means_only, shares;
    int height;
    struct axis_range range;
    const struct axis_ticks *ticks; /* NULL for round numbers within the range. */
};

/* Of all traces in one column. False if it is empty. */
static bool column_extent(const struct chart *chart, size_t column, struct axis_range *extent)
{
    *extent = (struct axis_range){INFINITY, -INFINITY};
    for (size_t t = 0; t < MOST_TRACES && chart->traces[t]; t++) {
        const struct plot_bin *bin = &chart->traces[t]->bins[column];
        if (bin->count > 0) {
            extent->low = fmin(extent->low, chart->means_only ? bin->mean : bin->low);
            extent->high = fmax(extent->high, chart->means_only ? bin->mean : bin->high);
        }
    }
    return extent->low <= extent->high;
}

/* False if there is nothing to draw. */
static bool find_range(struct chart *chart)
{
    double values[2 * PLOT_COLUMNS];
    size_t count = 0;
    for (size_t i = 0; i < chart->grid->columns; i++) {
        struct axis_range extent;
        if (column_extent(chart, i, &extent)) {
            values[count++] = extent.low;
            values[count++] = extent.high;
        }
    }
    if (count > 0)
        chart->range = axis_range_of(values, count);
    return count > 0;
}

/* Follows the legend, and leaves the canvas open. */
static void begin(FILE *out, const struct chart *chart, const char *description,
                  const struct plot_lanes *lanes)
{
    const struct plot_span span = chart->grid->span;
    const struct axis_ticks ticks =
        chart->ticks ? *chart->ticks : axis_value_ticks(chart->range, chart->shares);
    int gutter = FRAME_GUTTER;
    for (size_t i = 0; i < ticks.count; i++) {
        const int width = DIGIT_WIDTH * ((int)strlen(ticks.items[i].label) + 1);
        if (width > gutter)
            gutter = width;
    }
    const int lanes_height = plot_lanes_height(lanes);
    const int bottom = chart->height + (lanes_height > 0 ? ABOVE_LANES + lanes_height : 0);
    frame_begin(out, description, gutter, bottom + FRAME_TIME_AXIS);
    frame_time_axis(out, span, bottom);
    for (size_t i = 0; i < ticks.count; i++) {
        const double y = chart->height * (1 - ticks.items[i].place);
        fprintf(out, "<line class='grid' x2='100%%' y1='%.1f' y2='%.1f'/>", y, y);
        frame_gutter_label(out, y, ticks.items[i].label);
    }
    plot_lanes_draw(out, lanes, span, chart->height + ABOVE_LANES);
    frame_canvas_begin(out, 0, chart->height);
}

/* Of a column that is not empty. */
static double column_place(const struct chart *chart, size_t column)
{
    for (size_t t = 0; t < MOST_TRACES && chart->traces[t]; t++)
        if (chart->traces[t]->bins[column].count > 0)
            return bin_place(chart->traces[t], column);
    return 0;
}

/* Flags the columns that pass one edge, and returns the furthest value, or NaN. */
static double flag_beyond(FILE *out, const struct chart *chart, bool above)
{
    double furthest = NAN;
    for (size_t i = 0; i < chart->grid->columns; i++) {
        struct axis_range extent;
        if (!column_extent(chart, i, &extent) ||
            (above ? extent.high <= chart->range.high : extent.low >= chart->range.low))
            continue;
        furthest = above ? fmax(furthest, extent.high) : fmin(furthest, extent.low);
        char text[HTML_FIGURE_SIZE];
        frame_symbol_begin(out, column_place(chart, i), above ? 0 : chart->height, "line bad",
                           above ? "M-4 1L0-4 4 1" : "M-4-1L0 4 4-1");
        html_element(out, "title", "%s", html_number(above ? extent.high : extent.low, text));
        frame_symbol_end(out);
    }
    return furthest;
}

static void end(FILE *out, const struct chart *chart)
{
    frame_canvas_end(out);
    const double highest = flag_beyond(out, chart, true), lowest = flag_beyond(out, chart, false);
    frame_end(out);
    char text[HTML_FIGURE_SIZE];
    const char *(*format)(double, char[HTML_FIGURE_SIZE]) =
        chart->shares ? html_share : html_number;
    if (!isnan(highest))
        html_element(out, "p class='note'", "Arrows mark values above the scale, up to %s.",
                     format(highest, text));
    if (!isnan(lowest))
        html_element(out, "p class='note'", "Arrows mark values below the scale, down to %s.",
                     format(lowest, text));
}

static bool is_decimated(const struct plot_trace *trace)
{
    for (size_t i = 0; i < trace->grid.columns; i++)
        if (trace->bins[i].count > 1)
            return true;
    return false;
}

void plot_predictions_init(struct plot_predictions *plot, struct plot_span span, int64_t step)
{
    plot_trace_init(&plot->measured, plot_grid_over(span, PLOT_COLUMNS), step);
    plot->predicted = plot->low = plot->high = plot->measured;
}

void plot_predictions_add(struct plot_predictions *plot, int64_t time, double measured,
                          double predicted, double low, double high)
{
    /* The band is what keeps a prediction's spikes, so it holds one that has no interval too. */
    const bool has_interval = !isnan(low) && !isnan(high);
    plot_trace_add(&plot->measured, time, measured);
    plot_trace_add(&plot->predicted, time, predicted);
    plot_trace_add(&plot->low, time, has_interval ? low : predicted);
    plot_trace_add(&plot->high, time, has_interval ? high : predicted);
}

void plot_predictions_add_many(struct plot_predictions *plot, const struct plot_bin *predictions)
{
    plot_trace_add_many(&plot->predicted, predictions);
    plot_trace_add_many(&plot->low, predictions);
    plot_trace_add_many(&plot->high, predictions);
}

void plot_predictions_set_step(struct plot_predictions *plot, int64_t step)
{
    plot->predicted.step = plot->low.step = plot->high.step = step;
}

void plot_predictions_draw(FILE *out, const struct plot_predictions *plot,
                           const struct plot_lanes *lanes, int height)
{
    struct chart chart = {
        &plot->measured.grid, {&plot->measured, &plot->low, &plot->high}, .height = height};
    if (!find_range(&chart)) {
        frame_nothing(out);
        return;
    }
    chart.range = axis_range_padded(chart.range);
    const bool has_measured = plot_trace_count(&plot->measured) > 0;
    const bool has_spread = is_decimated(&plot->measured);
    frame_legend(out);
    if (has_measured)
        frame_key(out, "line measured", FRAME_KEY_LINE, "measured");
    if (has_spread)
        frame_key(out, "area measured", FRAME_KEY_AREA, "its range");
    if (plot_trace_count(&plot->predicted) > 0) {
        frame_key(out, "line model", FRAME_KEY_LINE, "predicted");
        frame_key(out, "area model", FRAME_KEY_AREA, "its interval");
    }
    plot_lanes_keys(out, lanes);
    begin(out, &chart,
          has_measured ? "Predicted and measured values over time" : "Predicted values over time",
          lanes);
    draw_area(out, &plot->low, &plot->high, chart.range, "model");
    if (has_spread)
        draw_area(out, &plot->measured, &plot->measured, chart.range, "measured");
    draw_line(out, &plot->predicted, chart.range, "model");
    draw_line(out, &plot->measured, chart.range, "measured");
    end(out, &chart);

    char width[UNITS_TEXT_SIZE];
    if (has_spread || is_decimated(&plot->predicted))
        html_element(out, "p class='note'",
                     "Lines are means over %s. The shading reaches the extremes of that time, so "
                     "no spike is lost.",
                     duration_format(plot->measured.grid.width, width));
}

static struct axis_range range_of_means(const struct plot_means *plot, struct axis_range values)
{
    const double goal = plot->goal_name ? plot->goal : 0, around = AROUND_GOAL * fabs(goal);
    const double above = plot->shares ? fmin(goal + around, 1) : goal + around;
    values = (struct axis_range){fmin(values.low, goal - around), fmax(values.high, above)};
    struct axis_range range = axis_range_padded(values);
    if (values.low >= 0)
        range.low = fmax(range.low, 0);
    if (plot->shares && values.high <= 1)
        range.high = fmin(range.high, 1);
    return range;
}

void plot_means_draw(FILE *out, const struct plot_means *plot)
{
    struct chart chart = {&plot->model->grid,
                          {plot->model, plot->baseline},
                          .means_only = true,
                          .shares = plot->shares,
                          .height = PLOT_SHORT};
    if (!find_range(&chart)) {
        frame_nothing(out);
        return;
    }
    chart.range = range_of_means(plot, chart.range);
    frame_legend(out);
    frame_key(out, "line model", FRAME_KEY_LINE, plot->model_name);
    if (plot->baseline)
        frame_key(out, "line baseline", FRAME_KEY_LINE, plot->baseline_name);
    if (plot->goal_name)
        frame_key(out, "goal", FRAME_KEY_LINE, plot->goal_name);
    char width[UNITS_TEXT_SIZE];
    if (is_decimated(plot->model))
        html_element(out, "span", "(means over %s)",
                     duration_format(plot->model->grid.width, width));
    begin(out, &chart, plot->description, NULL);
    if (plot->goal_name)
        fprintf(out, "<path class='goal' d='M0,%dH%d'/>", frame_y(chart.range, plot->goal),
                FRAME_WIDTH);
    if (plot->baseline)
        draw_line(out, plot->baseline, chart.range, "baseline");
    draw_line(out, plot->model, chart.range, "model");
    end(out, &chart);
}

void plot_scores_draw(FILE *out, const struct plot_trace *scores, const struct plot_lanes *lanes,
                      int height)
{
    if (plot_trace_count(scores) == 0) {
        frame_nothing(out);
        return;
    }
    double highest = 0;
    for (size_t i = 0; i < scores->grid.columns; i++)
        if (scores->bins[i].count > 0)
            highest = fmax(highest, scores->bins[i].high);
    const struct score_axis axis = axis_for_scores(highest);
    const struct axis_ticks ticks = axis_score_ticks(axis);
    struct plot_trace places = *scores;
    for (struct plot_bin *bin = places.bins; bin < places.bins + places.grid.columns; bin++) {
        bin->low = axis_score_place(axis, bin->low);
        bin->mean = axis_score_place(axis, bin->mean);
        bin->high = axis_score_place(axis, bin->high);
    }
    const struct chart chart = {
        &places.grid, {&places}, .height = height, .range = {0, 1}, .ticks = &ticks};
    const bool has_spread = is_decimated(scores);
    frame_legend(out);
    frame_key(out, "line model", FRAME_KEY_LINE, "score");
    if (has_spread)
        frame_key(out, "area model", FRAME_KEY_AREA, "its range");
    frame_key(out, "goal limit", FRAME_KEY_LINE, "limit");
    plot_lanes_keys(out, lanes);
    begin(out, &chart, "The score over time", lanes);
    if (has_spread)
        draw_area(out, &places, &places, chart.range, "model");
    draw_line(out, &places, chart.range, "model thin");
    fprintf(out, "<path class='goal limit' d='M0,%dH%d'/>", frame_y(chart.range, axis.limit),
            FRAME_WIDTH);
    end(out, &chart);

    char text[HTML_FIGURE_SIZE], width[UNITS_TEXT_SIZE];
    fprintf(out, "<p class='note'>The highest score is %s. Above 1 the scale is logarithmic.",
            html_number(highest, text));
    if (has_spread)
        fprintf(out, " The line is the mean over %s, and the shading reaches the extremes.",
                duration_format(scores->grid.width, width));
    fputs("</p>\n", out);
}

void plot_expected_draw(FILE *out, const struct plot_trace *measured,
                        const struct plot_trace *expected, const struct plot_lanes *lanes)
{
    struct chart chart = {&measured->grid, {measured, expected}, .height = PLOT_SHORT};
    if (!find_range(&chart)) {
        frame_nothing(out);
        return;
    }
    chart.range = axis_range_padded(chart.range);
    const bool has_spread = is_decimated(measured);
    frame_legend(out);
    frame_key(out, "line measured", FRAME_KEY_LINE, "measured");
    if (has_spread)
        frame_key(out, "area measured", FRAME_KEY_AREA, "its range");
    frame_key(out, "line model", FRAME_KEY_LINE, "expected");
    begin(out, &chart, "Measured and expected values over time", lanes);
    if (has_spread)
        draw_area(out, measured, measured, chart.range, "measured");
    draw_line(out, expected, chart.range, "model");
    draw_line(out, measured, chart.range, "measured");
    end(out, &chart);
}

void plot_sparkline_draw(FILE *out, const struct plot_trace *trace)
{
    struct chart chart = {&trace->grid, .traces = {trace}};
    fprintf(out,
            "<svg class='spark' viewBox='0 0 %d %d' preserveAspectRatio='none' role='img' "
            "aria-label='Values over time'>",
            FRAME_WIDTH, FRAME_HEIGHT);
    if (find_range(&chart)) {
        const struct axis_range range = axis_range_padded(chart.range);
        if (is_decimated(trace))
            draw_area(out, trace, trace, range, "model");
        draw_line(out, trace, range, "model");
    }
    fputs("</svg>", out);
}

static double length_of(const struct plot_bar *bar)
{
    return isfinite(bar->value) && bar->value > 0 ? bar->value : 0;
}

void plot_bars_draw(FILE *out, const struct plot_bar *bars, size_t count, bool shares)
{
    double longest = 0;
    bool has_long_name = false;
    for (size_t i = 0; i < count; i++) {
        longest = fmax(longest, length_of(&bars[i]));
        has_long_name = has_long_name || strlen(bars[i].name) > LONG_NAME;
    }
    fprintf(out, "<div class='bars%s'>\n", has_long_name ? " long" : "");
    for (const struct plot_bar *bar = bars; bar < bars + count; bar++) {
        char text[HTML_FIGURE_SIZE];
        html_element(out, "span class='name'", "%s", bar->name);
        fprintf(out,
                "<svg aria-hidden='true'><rect class='solid %s' width='%.1f%%' height='14' rx='2'/>"
                "</svg>",
                bar->is_baseline ? "baseline" : "model",
                longest > 0 ? 100 * (length_of(bar) / longest) : 0);
        html_element(out, "span class='number'", "%s",
                     shares ? html_share(bar->value, text) : html_number(bar->value, text));
        putc('\n', out);
    }
    fputs("</div>\n", out);
}
