/* What a [waveform] section says: how fast samples are cut into blocks, and which features each
 * block gives. Frequencies are in hertz. */
#ifndef WAVEFORM_SPEC_H
#define WAVEFORM_SPEC_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define WAVEFORM_MOST 64 /* Sections. */
#define WAVEFORM_NAME_BYTES 64
#define WAVEFORM_CHANNEL_SIZE (WAVEFORM_NAME_BYTES + 64)
#define WAVEFORM_MOST_FEATURES 128
#define WAVEFORM_SHORTEST_BLOCK 16 /* Samples. */
#define WAVEFORM_LONGEST_BLOCK (1 << 20)

enum waveform_measure {
    WAVEFORM_RMS,
    WAVEFORM_PEAK,
    WAVEFORM_CREST,
    WAVEFORM_KURTOSIS,
    WAVEFORM_BAND,
    WAVEFORM_ENVELOPE,
};

/* From `low` up to, but without, `high`. One that reaches half the rate includes that. */
struct band {
    double low, high;
};

struct waveform_feature {
    enum waveform_measure measure;
    struct band band;    /* Of the signal or, for an envelope, of that. */
    struct band carrier; /* For an envelope: the part of the signal that it is taken of. */
    char channel[WAVEFORM_CHANNEL_SIZE];
};

/* Holds no pointers. */
struct waveform_spec {
    char name[WAVEFORM_NAME_BYTES + 1];
    double rate, scale;
    size_t length; /* Of a block, in samples. */
    size_t feature_count;
    struct waveform_feature features[WAVEFORM_MOST_FEATURES];
};

/* Makes a spec with no features. `block` is a duration. These two fail with ERROR_CONFIG. */
int waveform_spec_init(struct waveform_spec *spec, const char *name, double rate, int64_t block,
                       double scale, struct error *err);

/* Adds those of a list such as "rms, band(10-1000)". */
int waveform_spec_add_features(struct waveform_spec *spec, const char *list, struct error *err);

struct waveform_list {
    struct waveform_spec *items;
    size_t count;
};

struct waveform_choice {
    const struct waveform_spec *items[WAVEFORM_MOST];
    size_t count;
};

/* Finds those that a list such as "ax,ay" names, in its order. Fails with ERROR_BAD_REQUEST. */
int waveform_choose(const struct waveform_list *all, const char *names,
                    struct waveform_choice *choice, struct error *err);

/* How long so many samples last. It does not lose a nanosecond in years of them. */
int64_t waveform_duration(double rate, uint64_t samples);

/* The lines of a block's spectrum that lie in a band. Line k is at k * rate / length. */
struct line_range {
    size_t first, end;
};

struct line_range waveform_lines(const struct waveform_spec *spec, struct band band);

#endif
