/* All features are of the block less its mean.
 *
 * A band's level comes from the periodogram with a Hann window. Without a window, the shaft's
 * strong tone would leak into every other band, by an amount that changes with its phase.
 *
 * Envelope analysis finds the impacts of a damaged bearing. Each makes the housing ring at some
 * kilohertz, far above the machine's own tones. The carrier band keeps only that ringing. The
 * magnitude of its analytic signal (the Hilbert envelope) then rises and falls with the impacts,
 * and the feature is a band of that envelope's own periodogram. Moving the carrier band down to 0
 * Hz leaves the magnitude as it is, so a shorter transform will do for the way back. */
#include "waveform/analyzer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "waveform/fft.h"

#define HANN_MEAN_SQUARE 0.375

/* The samples have no more, and short decimals take less room in the store. */
#define FEATURE_DIGITS 7

/* An envelope gets so many points for each line of its carrier band. A magnitude has harmonics
 * without end, and with fewer points they would fold back into its spectrum. */
#define ENVELOPE_OVERSAMPLING 4

#define SPECTRUM_SPAN 2000 /* The ratio of the signal's highest frequency to the lowest shown. */
#define SHOWN_AROUND_IMPACTS 5 /* An envelope is shown from this ratio below its band to above. */

struct analyzer {
    const struct waveform_spec *spec;
    struct fft *fft, *envelope_fft;
    size_t envelope_length;
    float complex *input;
    float complex *lines;          /* The block's transform, for a root mean square of 1. */
    float complex *envelope_lines; /* That of its envelope in the band `carrier`. */
    struct band carrier;
};

struct analyzer *analyzer_create(const struct waveform_spec *spec, struct error *err)
{
    struct analyzer *analyzer = calloc_or_error(1, sizeof *analyzer, err);
    if (!analyzer)
        return NULL;
    size_t points = 0;
    for (size_t i = 0; i < spec->feature_count; i++) {
        const struct line_range lines = waveform_lines(spec, spec->features[i].carrier);
        const size_t wanted = ENVELOPE_OVERSAMPLING * (lines.end - lines.first + 1);
        if (spec->features[i].measure == WAVEFORM_ENVELOPE && wanted > points)
            points = wanted < spec->length ? wanted : spec->length;
    }
    points = points > 0 ? fft_quick_length(points) : 0;
    analyzer->spec = spec;
    analyzer->envelope_length = points;
    analyzer->lines = calloc_or_error(2 * (spec->length + points), sizeof(float complex), err);
    if (!analyzer->lines || !(analyzer->fft = fft_create(spec->length, err)) ||
        (points > 0 && !(analyzer->envelope_fft = fft_create(points, err)))) {
        analyzer_free(analyzer);
        return NULL;
    }
    analyzer->envelope_lines = analyzer->lines + spec->length;
    analyzer->input = analyzer->envelope_lines + points;
    return analyzer;
}

void analyzer_free(struct analyzer *analyzer)
{
    if (!analyzer)
        return;
    fft_free(analyzer->fft);
    fft_free(analyzer->envelope_fft);
    free(analyzer->lines);
    free(analyzer);
}

/* A real signal's line counts for its mirror image too, but for the two that are their own. */
static double sides_of(size_t line, size_t length)
{
    return line == 0 || 2 * line == length ? 1 : 2;
}

/* The mean square in some lines of a transform. Multiplying by a Hann window is the same as mixing
 * each line with its two neighbours, so one transform serves both this and the envelope. */
static double mean_square(const float complex *lines, size_t length, struct line_range range)
{
    double sum = 0;
    for (size_t k = range.first; k < range.end; k++) {
        const float complex mixed =
            0.5F * lines[k] - 0.25F * (lines[k ? k - 1 : length - 1] + lines[k + 1]);
        const double re = crealf(mixed), im = cimagf(mixed);
        sum += sides_of(k, length) * (re * re + im * im);
    }
    return sum / ((double)length * (double)length * HANN_MEAN_SQUARE);
}

static void transform_envelope(struct analyzer *analyzer, struct band carrier)
{
    if (carrier.low == analyzer->carrier.low && carrier.high == analyzer->carrier.high)
        return;
    analyzer->carrier = carrier;
    const size_t length = analyzer->spec->length, points = analyzer->envelope_length;
    const struct line_range range = waveform_lines(analyzer->spec, carrier);
    float complex *input = analyzer->input, *output = analyzer->envelope_lines;
    memset(input, 0, points * sizeof *input);
    /* With the conjugate, the forward transform gives the magnitudes that the inverse would. */
    for (size_t k = range.first; k < range.end; k++)
        input[k - range.first] =
            conjf(analyzer->lines[k]) * (float)(sides_of(k, length) / (double)length);
    fft_run(analyzer->envelope_fft, input, output);
    for (size_t j = 0; j < points; j++)
        input[j] =
            sqrtf(crealf(output[j]) * crealf(output[j]) + cimagf(output[j]) * cimagf(output[j]));
    fft_run(analyzer->envelope_fft, input, output);
    output[0] = 0; /* Its mean. */
}

/* `power` is the block's mean square. A column that is narrower than a line takes the nearest. */
static void summarise(const struct waveform_spec *spec, const float complex *lines, size_t length,
                      double power, struct band span, struct spectrum *spectrum)
{
    const double spacing = spec->rate / (double)spec->length;
    span.low = fmax(span.low, 2 * spacing);
    span.high = fmin(fmax(span.high, 2 * span.low), spacing * floor((double)length / 2));
    spectrum->span = span;
    const double ratio = pow(span.high / span.low, 1.0 / SPECTRUM_COLUMNS);
    double edge = span.low / spacing;
    for (size_t i = 0; i < SPECTRUM_COLUMNS; i++) {
        struct line_range range = {(size_t)lround(edge), (size_t)lround(edge * ratio)};
        range.end += range.end == range.first;
        spectrum->density[i] = power * mean_square(lines, length, range) /
                               (spacing * (double)(range.end - range.first));
        edge *= ratio;
    }
}

struct moments {
    double mean, rms, peak, kurtosis;
};

static struct moments find_moments(const float *samples, size_t count)
{
    double sum = 0, squares = 0, fourths = 0, peak = 0;
    for (size_t j = 0; j < count; j++)
        sum += samples[j];
    const double mean = sum / (double)count;
    for (size_t j = 0; j < count; j++) {
        const double deviation = samples[j] - mean, square = deviation * deviation;
        squares += square;
        fourths += square * square;
        peak = square > peak ? square : peak;
    }
    return (struct moments){mean, sqrt(squares / (double)count), sqrt(peak),
                            squares > 0 ? (double)count * fourths / (squares * squares) : NAN};
}

static double measure(struct analyzer *analyzer, const struct waveform_feature *feature,
                      const struct moments *moments)
{
    const struct waveform_spec *spec = analyzer->spec;
    const struct line_range range = waveform_lines(spec, feature->band);
    const double rms = moments->rms * spec->scale;
    switch (feature->measure) {
    case WAVEFORM_RMS:
        return rms;
    case WAVEFORM_PEAK:
        return moments->peak * spec->scale;
    case WAVEFORM_CREST:
        return moments->rms > 0 ? moments->peak / moments->rms : NAN;
    case WAVEFORM_KURTOSIS:
        return moments->kurtosis;
    case WAVEFORM_BAND:
        return rms * sqrt(mean_square(analyzer->lines, spec->length, range));
    default:
        transform_envelope(analyzer, feature->carrier);
        return rms * sqrt(mean_square(analyzer->envelope_lines, analyzer->envelope_length, range));
    }
}

bool analyzer_run(struct analyzer *analyzer, const float *samples, double *values,
                  struct spectrum spectra[SPECTRUM_KINDS])
{
    const struct waveform_spec *spec = analyzer->spec;
    const struct moments moments =
        samples ? find_moments(samples, spec->length) : (struct moments){.mean = NAN};
    for (size_t i = 0; i < spec->feature_count; i++)
        values[i] = NAN;
    if (!samples || !isfinite(moments.mean))
        return false;
    const double gain = moments.rms > 0 ? 1 / moments.rms : 0; /* So that no float overflows. */
    for (size_t j = 0; j < spec->length; j++)
        analyzer->input[j] = (float)((samples[j] - moments.mean) * gain);
    fft_run(analyzer->fft, analyzer->input, analyzer->lines);
    analyzer->carrier = (struct band){0};

    const double power = pow(moments.rms * spec->scale, 2), highest = spec->rate / 2;
    if (spectra) {
        summarise(spec, analyzer->lines, spec->length, power,
                  (struct band){highest / SPECTRUM_SPAN, highest}, &spectra[SPECTRUM_OF_SIGNAL]);
        spectra[SPECTRUM_OF_ENVELOPE] = (struct spectrum){0};
    }
    for (size_t i = 0; i < spec->feature_count; i++) {
        const struct waveform_feature *feature = &spec->features[i];
        values[i] = number_round(measure(analyzer, feature, &moments), FEATURE_DIGITS);
        if (!spectra || feature->measure != WAVEFORM_ENVELOPE ||
            spectra[SPECTRUM_OF_ENVELOPE].span.high > 0)
            continue;
        const struct band shown = {feature->band.low / SHOWN_AROUND_IMPACTS,
                                   feature->band.high * SHOWN_AROUND_IMPACTS};
        summarise(spec, analyzer->envelope_lines, analyzer->envelope_length, power, shown,
                  &spectra[SPECTRUM_OF_ENVELOPE]);
    }
    return true;
}
