#include "report/classes.h"

#include <math.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "report/frame.h"
#include "report/html.h"

#define STRIP_HEIGHT 36
#define STRIP_PITCH 42
#define LEAST_SHARE 0.12 /* Of a column's height, for a class that is there at all. */
#define WRONG 1          /* In that strip, where 0 is right. */

static const char *const styles[PLOT_CLASS_COLOURS] = {
    "solid c0", "solid c1", "solid c2", "solid c3", "solid c4", "solid c5", "solid c6", "solid c7"};

void plot_classes_init(struct plot_classes *plot, struct plot_span span, int64_t step)
{
    plot->grid = plot_grid_over(span, PLOT_COLUMNS);
    plot->step = step;
    memset(plot->strips, 0, sizeof plot->strips);
}

static void add_to_bin(struct plot_class_bin *bin, int64_t time, double index)
{
    if (!(index >= 0))
        return;
    if (bin->count == 0 || time < bin->first)
        bin->first = time;
    if (bin->count == 0 || time > bin->last)
        bin->last = time;
    bin->count++;
    bin->counts[(size_t)fmin(index, PLOT_CLASS_COLOURS - 1)]++;
}

void plot_classes_add(struct plot_classes *plot, int64_t time, double measured, double predicted)
{
    size_t column;
    if (!plot_grid_find(&plot->grid, time, &column))
        return;
    add_to_bin(&plot->strips[PLOT_STRIP_MEASURED][column], time, measured);
    add_to_bin(&plot->strips[PLOT_STRIP_PREDICTED][column], time, predicted);
    if (!isnan(measured) && !isnan(predicted))
        add_to_bin(&plot->strips[PLOT_STRIP_WRONG][column], time, measured != predicted);
}

/* The top of a class, which lies on all later ones. */
static long top_of(const struct plot_class_bin *bin, size_t colour)
{
    double below = 0, all = 0;
    for (size_t i = 0; i < PLOT_CLASS_COLOURS; i++) {
        const double share = (double)bin->counts[i] / (double)bin->count;
        const double height = share > 0 ? fmax(share, LEAST_SHARE) : 0;
        all += height;
        below += i >= colour ? height : 0;
    }
    return lround(FRAME_HEIGHT * (1 - below / all));
}

/* One outline for each run between gaps, since shapes that touch show seams. Later classes are
 * painted over it. */
static void draw_class(FILE *out, const struct plot_classes *plot,
                       const struct plot_class_bin *bins, size_t colour, const char *style)
{
    const struct plot_span span = plot->grid.span;
    const int64_t half = (plot->step > plot->grid.width ? plot->step : plot->grid.width) / 2;
    const struct plot_class_bin *before = NULL;
    fprintf(out, "<path class='%s' d='", style);
    for (const struct plot_class_bin *bin = bins; bin < bins + plot->grid.columns; bin++) {
        if (bin->count == 0)
            continue;
        const long top = top_of(bin, colour);
        if (before && !plot_grid_is_gap(&plot->grid, plot->step, before->last, bin->first)) {
            if (top != top_of(before, colour))
                fprintf(out, "H%dV%ld",
                        frame_x(span, before->last + (bin->first - before->last) / 2), top);
        } else {
            if (before)
                fprintf(out, "H%dV%dZ", frame_x(span, time_add(before->last, half)), FRAME_HEIGHT);
            fprintf(out, "M%d,%dV%ld", frame_x(span, time_add(bin->first, -half)), FRAME_HEIGHT,
                    top);
        }
        before = bin;
    }
    if (before)
        fprintf(out, "H%dV%dZ", frame_x(span, time_add(before->last, half)), FRAME_HEIGHT);
    fputs("'/>\n", out);
}

static int64_t fullest_column(const struct plot_classes *plot, enum plot_class_strip strip)
{
    int64_t most = 0;
    for (size_t i = 0; i < plot->grid.columns; i++)
        if (plot->strips[strip][i].count > most)
            most = plot->strips[strip][i].count;
    return most;
}

static void draw_strip(FILE *out, const struct plot_classes *plot, enum plot_class_strip strip,
                       size_t colours)
{
    static const char *const names[PLOT_STRIPS] = {"measured", "predicted", "wrong"};
    const int top = (int)strip * STRIP_PITCH;
    frame_gutter_label(out, top + STRIP_HEIGHT / 2.0, names[strip]);
    fprintf(out, "<line class='grid' x2='100%%' y1='%d' y2='%d'/>", top + STRIP_HEIGHT,
            top + STRIP_HEIGHT);
    frame_canvas_begin(out, top, STRIP_HEIGHT);
    if (strip == PLOT_STRIP_WRONG)
        draw_class(out, plot, plot->strips[strip], WRONG, "solid bad");
    else
        for (size_t colour = 0; colour < colours; colour++)
            draw_class(out, plot, plot->strips[strip], colour, styles[colour]);
    frame_canvas_end(out);
}

void plot_classes_draw(FILE *out, const struct plot_classes *plot, char *const *names, size_t count,
                       const struct plot_lanes *lanes)
{
    const int64_t measured = fullest_column(plot, PLOT_STRIP_MEASURED),
                  predicted = fullest_column(plot, PLOT_STRIP_PREDICTED);
    if (measured == 0 && predicted == 0) {
        frame_nothing(out);
        return;
    }
    const size_t colours = count < PLOT_CLASS_COLOURS ? count : PLOT_CLASS_COLOURS;
    frame_legend(out);
    for (size_t i = 0; i < colours; i++)
        frame_key(out, styles[i], FRAME_KEY_AREA,
                  i + 1 == colours && count > colours ? "any other" : names[i]);
    plot_lanes_keys(out, lanes);

    const int strips = PLOT_STRIPS * STRIP_PITCH, bottom = strips + plot_lanes_height(lanes);
    frame_begin(out, "Predicted and measured classes over time", FRAME_GUTTER,
                bottom + FRAME_TIME_AXIS);
    frame_time_axis(out, plot->grid.span, bottom);
    for (enum plot_class_strip strip = 0; strip < PLOT_STRIPS; strip++)
        draw_strip(out, plot, strip, colours);
    plot_lanes_draw(out, lanes, plot->grid.span, strips);
    frame_end(out);

    char width[UNITS_TEXT_SIZE];
    if (measured > 1 || predicted > 1)
        html_element(out, "p class='note'",
                     "Heights are shares of %s. A rare class or mistake is drawn larger, so that "
                     "none is lost.",
                     duration_format(plot->grid.width, width));
}

/* A row and a column of the confusion matrix. */
struct class_sums {
    size_t index;
    int64_t measured, predicted;
};

struct matrix {
    const int64_t *counts;
    char *const *names;
    size_t classes;
    struct class_sums shown[PLOT_CONFUSION_CLASSES + 1]; /* One spare, for choosing. */
    size_t shown_count;
};

static int64_t count_at(const struct matrix *matrix, size_t measured, size_t predicted)
{
    return matrix->counts[measured * matrix->classes + predicted];
}

static void drop_rarest(struct matrix *matrix)
{
    struct class_sums *rarest = matrix->shown, *end = matrix->shown + matrix->shown_count;
    for (struct class_sums *each = matrix->shown; each < end; each++)
        if (each->measured + each->predicted <= rarest->measured + rarest->predicted)
            rarest = each;
    memmove(rarest, rarest + 1, (size_t)(end - rarest - 1) * sizeof *rarest);
    matrix->shown_count--;
}

static void draw_share(FILE *out, int64_t part, int64_t whole)
{
    char text[HTML_FIGURE_SIZE];
    html_element(out, "td", "%s", html_share(whole > 0 ? (double)part / (double)whole : NAN, text));
}

static void draw_row(FILE *out, const struct matrix *matrix, const struct class_sums *row)
{
    fputs("<tr>", out);
    html_element(out, "th scope='row'", "%s", matrix->names[row->index]);
    for (size_t i = 0; i < matrix->shown_count; i++) {
        const size_t column = matrix->shown[i].index;
        const int64_t count = count_at(matrix, row->index, column);
        /* The root lets a small share show, and text stays legible on the darkest. */
        const double shade = count > 0 ? 0.55 * sqrt((double)count / (double)row->measured) : 0;
        char text[HTML_FIGURE_SIZE];
        fprintf(out, "<td class='%s' style='--share:%.2f'>%s</td>",
                count == 0             ? "plain"
                : column == row->index ? "hit"
                                       : "miss",
                shade, html_count(count, text));
    }
    draw_share(out, count_at(matrix, row->index, row->index), row->measured);
    fputs("</tr>\n", out);
}

void plot_confusion_draw(FILE *out, const int64_t *counts, char *const *names, size_t classes)
{
    struct matrix matrix = {.counts = counts, .names = names, .classes = classes};

    for (size_t i = 0; i < matrix.classes; i++) {
        struct class_sums sums = {.index = i};
        for (size_t other = 0; other < matrix.classes; other++) {
            sums.measured += count_at(&matrix, i, other);
            sums.predicted += count_at(&matrix, other, i);
        }
        matrix.shown[matrix.shown_count++] = sums;
        if (matrix.shown_count > PLOT_CONFUSION_CLASSES)
            drop_rarest(&matrix);
    }

    const struct class_sums *end = matrix.shown + matrix.shown_count;
    fprintf(out,
            "<div class='scroll'><table class='confusion'>\n"
            "<tr><th></th><th colspan='%zu'>predicted</th></tr>\n<tr><th>measured</th>",
            matrix.shown_count);
    for (const struct class_sums *each = matrix.shown; each < end; each++)
        html_element(out, "th scope='col'", "%s", names[each->index]);
    fputs("<th>recall</th></tr>\n", out);
    for (const struct class_sums *each = matrix.shown; each < end; each++)
        draw_row(out, &matrix, each);
    fputs("<tr><th>precision</th>", out);
    for (const struct class_sums *each = matrix.shown; each < end; each++)
        draw_share(out, count_at(&matrix, each->index, each->index), each->predicted);
    fputs("</tr></table></div>\n", out);
    if (classes > matrix.shown_count)
        html_element(out, "p class='note'",
                     "These are the %zu commonest of %zu classes. The percentages count all.",
                     matrix.shown_count, classes);
}
