/* KISS FFT takes time in proportion to a length's largest prime factor: seconds for one block of a
 * prime length. Such a length goes through Bluestein's algorithm instead. Since
 * jk = (j² + k² - (k - j)²) / 2, the transform is a convolution with the chirp exp(iπ j² / n),
 * between two multiplications by its conjugate. The convolution may be padded to a quick length. */
#include "waveform/fft.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/library.h"

#define LARGEST_QUICK_FACTOR 7

size_t fft_quick_length(size_t length)
{
    for (;; length++) {
        size_t rest = length;
        for (size_t factor = 2; factor <= LARGEST_QUICK_FACTOR; factor++)
            while (rest > 1 && rest % factor == 0)
                rest /= factor;
        if (rest == 1)
            return length;
    }
}

#if TANHD_HAS_KISSFFT

#include <kiss_fft.h>

_Static_assert(sizeof(kiss_fft_cpx) == sizeof(float complex), "KISS FFT works in single precision");

#define FUNCTIONS(X) X(kiss_fft_alloc) X(kiss_fft)

struct fft {
    struct {
        FUNCTIONS(LIBRARY_POINTER)
    } lib;
    kiss_fft_cfg plan;
    size_t length, padded; /* They differ only for Bluestein's algorithm, which needs the rest. */
    float complex *chirp;  /* [length] */
    float complex *kernel, *signal, *spectrum; /* [padded]. The kernel is the chirp's transform. */
};

static void transform(const struct fft *fft, const float complex *in, float complex *out)
{
    fft->lib.kiss_fft(fft->plan, (const kiss_fft_cpx *)in, (kiss_fft_cpx *)out);
}

static int prepare_chirp(struct fft *fft, struct error *err)
{
    const size_t n = fft->length, padded = fft->padded;
    fft->chirp = calloc_or_error(n + 3 * padded, sizeof *fft->chirp, err);
    if (!fft->chirp)
        return -1;
    fft->kernel = fft->chirp + n;
    fft->signal = fft->kernel + padded;
    fft->spectrum = fft->signal + padded;
    for (size_t j = 0; j < n; j++) {
        const double angle = M_PI * (double)((uint64_t)j * j % (2 * n)) / (double)n;
        fft->chirp[j] = (float)cos(angle) + (float)sin(angle) * I;
        fft->signal[j] = fft->signal[j ? padded - j : 0] = fft->chirp[j] / (float)padded;
    }
    transform(fft, fft->signal, fft->kernel);
    return 0;
}

struct fft *fft_create(size_t length, struct error *err)
{
    static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
    struct fft *fft = calloc_or_error(1, sizeof *fft, err);
    if (!fft ||
        library_load("libkissfft-float.so.131", "libkissfft-float131", names, &fft->lib, err))
        goto fail;
    fft->length = length;
    fft->padded = fft_quick_length(length) == length ? length : fft_quick_length(2 * length - 1);
    fft->plan = fft->lib.kiss_fft_alloc((int)fft->padded, 0, NULL, NULL);
    if (!fft->plan)
        error_no_memory(err);
    else if (fft->padded == length || prepare_chirp(fft, err) == 0)
        return fft;
fail:
    fft_free(fft);
    return NULL;
}

void fft_free(struct fft *fft)
{
    if (!fft)
        return;
    free(fft->plan);
    free(fft->chirp);
    free(fft);
}

void fft_run(struct fft *fft, const float complex *in, float complex *out)
{
    if (!fft->chirp) {
        transform(fft, in, out);
        return;
    }
    for (size_t j = 0; j < fft->padded; j++)
        fft->signal[j] = j < fft->length ? in[j] * conjf(fft->chirp[j]) : 0;
    transform(fft, fft->signal, fft->spectrum);
    /* The inverse transform is the forward one between two conjugations. */
    for (size_t k = 0; k < fft->padded; k++)
        fft->spectrum[k] = conjf(fft->spectrum[k] * fft->kernel[k]);
    transform(fft, fft->spectrum, fft->signal);
    for (size_t k = 0; k < fft->length; k++)
        out[k] = conjf(fft->signal[k] * fft->chirp[k]);
}

#else /* No plan can be made, so nothing calls the rest. */

struct fft *fft_create(size_t length, struct error *err)
{
    (void)length;
    library_refuse("waveforms", "libkissfft-dev", err);
    return NULL;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

void fft_free(struct fft *fft)
{
}
void fft_run(struct fft *fft, const float complex *in, float complex *out)
{
}

#endif
