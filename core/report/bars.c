#include "report/bars.h"

#include <math.h>
#include <string.h>

#include "report/html.h"

#define LONG_NAME 22 /* On a phone, names stand above their bars if one is longer. */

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
