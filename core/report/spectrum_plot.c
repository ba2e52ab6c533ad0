#include "report/spectrum_plot.h"

#include <math.h>

#include "base/array.h"
#include "report/frame.h"
#include "report/html.h"

#define HEIGHT 180
#define DEEPEST 100 /* Decibels below the highest peak. A dead line would flatten all the rest. */

static double decibels(double density)
{
    return 10 * log10(density);
}

static double place_of(struct band span, double frequency)
{
    return log(fmax(frequency, span.low) / span.low) / log(span.high / span.low);
}

static void widen(struct axis_range *range, const struct spectrum *spectrum)
{
    for (size_t i = 0; spectrum && i < SPECTRUM_COLUMNS; i++) {
        range->low = fmin(range->low, decibels(spectrum->density[i]));
        range->high = fmax(range->high, decibels(spectrum->density[i]));
    }
}

/* At 1, 2 and 5 times each power of ten. */
static void draw_frequency_axis(FILE *out, struct band span)
{
    static const double multiples[] = {1, 2, 5};
    const bool is_wide = span.high / span.low > 100;
    for (int power = (int)floor(log10(span.low)); pow(10, power) <= span.high; power++) {
        for (size_t i = 0; i < ARRAY_LENGTH(multiples); i++) {
            const double frequency = multiples[i] * pow(10, power);
            const double x = 100 * place_of(span, frequency);
            if (frequency < span.low || frequency > span.high)
                continue;
            fprintf(out, "<line class='grid' x1='%.2f%%' x2='%.2f%%' y2='%d'/>", x, x, HEIGHT + 6);
            if (i == 0 || !is_wide)
                fprintf(out, "<text x='%.2f%%' y='%d' text-anchor='middle'>%g %s</text>\n", x,
                        HEIGHT + 20, frequency < 1000 ? frequency : frequency / 1000,
                        frequency < 1000 ? "Hz" : "kHz");
        }
    }
}

static void draw_level_axis(FILE *out, struct axis_range range)
{
    const struct axis_ticks ticks = axis_value_ticks(range, false);
    for (const struct axis_tick *tick = ticks.items; tick < ticks.items + ticks.count; tick++) {
        const double y = HEIGHT * (1 - tick->place);
        char label[sizeof tick->label + 4];
        snprintf(label, sizeof label, "%s dB", tick->label);
        fprintf(out, "<line class='grid' x2='100%%' y1='%.1f' y2='%.1f'/>", y, y);
        frame_gutter_label(out, y, label);
    }
}

static void draw_line(FILE *out, const struct spectrum *spectrum, struct axis_range range,
                      const char *style)
{
    fprintf(out, "<path class='%s' d='", style);
    for (int i = 0; i < SPECTRUM_COLUMNS; i++)
        fprintf(out, "%c%d,%d", i ? ' ' : 'M', FRAME_WIDTH * (2 * i + 1) / (2 * SPECTRUM_COLUMNS),
                frame_y(range, decibels(spectrum->density[i])));
    fputs("'/>\n", out);
}

void plot_spectrum_draw(FILE *out, const struct spectrum *present, const struct spectrum *usual,
                        struct band marked, const char *description)
{
    struct axis_range range = {INFINITY, -INFINITY};
    widen(&range, present);
    widen(&range, usual);
    if (!isfinite(range.high)) {
        html_element(out, "p class='note warn'", "The signal does not move; check the sensor.");
        return;
    }
    range.low = fmax(range.low, range.high - DEEPEST);
    range = axis_range_padded(range);

    frame_legend(out);
    frame_key(out, "line model", FRAME_KEY_LINE, "now");
    if (usual)
        frame_key(out, "line baseline", FRAME_KEY_LINE, "usual");
    if (marked.high > 0)
        frame_key(out, "area measured", FRAME_KEY_AREA, "the feature's band");
    frame_begin(out, description, FRAME_GUTTER, HEIGHT + FRAME_TIME_AXIS);
    draw_frequency_axis(out, present->span);
    draw_level_axis(out, range);
    frame_canvas_begin(out, 0, HEIGHT);
    if (marked.high > 0)
        fprintf(out, "<path class='area measured' d='M%.0f,0V%dH%.0fV0Z'/>",
                FRAME_WIDTH * place_of(present->span, marked.low), FRAME_HEIGHT,
                FRAME_WIDTH * fmin(place_of(present->span, marked.high), 1));
    if (usual)
        draw_line(out, usual, range, "line baseline");
    draw_line(out, present, range, "line model");
    frame_canvas_end(out);
    frame_end(out);
}
