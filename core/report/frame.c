#include "report/frame.h"

#include <math.h>

#include "report/html.h"

void frame_legend(FILE *out)
{
    fputs("<figure><figcaption class='legend'>", out);
}

void frame_key(FILE *out, const char *style, const char *shape, const char *name)
{
    fprintf(out,
            "<span><svg width='16' height='12' viewBox='-8 -6 16 12' aria-hidden='true'>"
            "<path class='%s' d='%s'/></svg>",
            style, shape);
    html_text(out, name);
    fputs("</span>", out);
}

void frame_begin(FILE *out, const char *description, int gutter, int height)
{
    fprintf(out,
            "</figcaption>\n<div style='padding:6px 10px 0 %dpx'>"
            "<svg class='chart' height='%d' role='img' aria-label='",
            gutter, height);
    html_text(out, description);
    fputs("'>\n", out);
}

void frame_end(FILE *out)
{
    fputs("</svg></div></figure>\n", out);
}

void frame_nothing(FILE *out)
{
    html_element(out, "p class='note'", "There is nothing to draw in this span.");
}

void frame_time_axis(FILE *out, struct plot_span span, int height)
{
    const struct axis_ticks ticks = axis_time_ticks(span);
    for (const struct axis_tick *tick = ticks.items; tick < ticks.items + ticks.count; tick++) {
        const double x = 100 * tick->place;
        fprintf(out, "<line class='grid' x1='%.2f%%' x2='%.2f%%' y2='%d'/>", x, x, height + 6);
        fprintf(out, "<text%s x='%.2f%%' y='%d' text-anchor='middle'>%s</text>\n",
                tick->is_minor ? " class='wide'" : "", x, height + 20, tick->label);
    }
}

void frame_gutter_label(FILE *out, double y, const char *text)
{
    fprintf(out, "<text x='-7' y='%.1f' text-anchor='end'>", y + 4);
    html_text(out, text);
    fputs("</text>\n", out);
}

void frame_canvas_begin(FILE *out, int top, int height)
{
    fprintf(out, "<svg y='%d' height='%d' viewBox='0 0 %d %d' preserveAspectRatio='none'>\n", top,
            height, FRAME_WIDTH, FRAME_HEIGHT);
}

void frame_canvas_end(FILE *out)
{
    fputs("</svg>\n", out);
}

int frame_x(struct plot_span span, int64_t time)
{
    return (int)lround(FRAME_WIDTH * plot_span_place(span, time));
}

int frame_y(struct axis_range range, double value)
{
    const double depth = (range.high - value) / (range.high - range.low);
    return (int)lround(FRAME_HEIGHT * fmin(fmax(depth, 0), 1));
}

void frame_symbol_begin(FILE *out, double place, int y, const char *style, const char *shape)
{
    fprintf(out, "<svg x='%.2f%%' y='%d'><path class='%s' d='%s'/>", 100 * place, y, style, shape);
}

void frame_symbol_end(FILE *out)
{
    fputs("</svg>\n", out);
}
