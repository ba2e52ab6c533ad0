/* A waveform's present spectrum, beside its usual one. html.h has the rules for drawing. */
#ifndef REPORT_SPECTRUM_PLOT_H
#define REPORT_SPECTRUM_PLOT_H

#include <stdio.h>

#include "waveform/spectrum.h"

/* Both have one span, and `usual` may be NULL. `marked` is shaded, unless it is empty. */
void plot_spectrum_draw(FILE *out, const struct spectrum *present, const struct spectrum *usual,
                        struct band marked, const char *description);

#endif
