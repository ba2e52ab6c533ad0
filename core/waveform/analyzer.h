/* Computes a block's features. Live samples and files both go through it, so they give the same.
 * Use an analyzer from one thread at a time. */
#ifndef WAVEFORM_ANALYZER_H
#define WAVEFORM_ANALYZER_H

#include <stdbool.h>

#include "waveform/spec.h"
#include "waveform/spectrum.h"

struct analyzer;

/* `spec` must outlive the result, which the caller releases with analyzer_free(). Or NULL. */
struct analyzer *analyzer_create(const struct waveform_spec *spec, struct error *err);
void analyzer_free(struct analyzer *analyzer); /* Accepts NULL. */

/* Fills in a value for each feature, or NaN where it has none, and `spectra` unless that is NULL.
 * Returns false, with only NaNs, if `samples` is NULL or holds one that is not finite. */
bool analyzer_run(struct analyzer *analyzer, const float *samples, double *values,
                  struct spectrum spectra[SPECTRUM_KINDS]);

#endif
