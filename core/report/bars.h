/* Named figures, side by side. html.h has the rules for drawing. */
#ifndef REPORT_BARS_H
#define REPORT_BARS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

struct plot_bar {
    const char *name;
    double value; /* Has no bar, but still its figure, unless it is finite and above 0. */
    bool is_baseline;
};

/* In the order given, from 0 to the largest. Shares are shown as percentages. */
void plot_bars_draw(FILE *out, const struct plot_bar *bars, size_t count, bool shares);

#endif
