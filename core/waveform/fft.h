/* The discrete Fourier transform of any length, through KISS FFT. Use a plan from one thread at a
 * time. */
#ifndef WAVEFORM_FFT_H
#define WAVEFORM_FFT_H

#include <complex.h>
#include <stddef.h>

#include "base/error.h"

struct fft;

/* Returns a plan that the caller releases with fft_free(), or NULL. */
struct fft *fft_create(size_t length, struct error *err);
void fft_free(struct fft *fft); /* Accepts NULL. */

/* The forward transform, not scaled. The two arrays do not overlap. */
void fft_run(struct fft *fft, const float complex *in, float complex *out);

/* The first length from this one on that has only small prime factors, and so is quick. */
size_t fft_quick_length(size_t length);

#endif
