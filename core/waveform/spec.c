#include "waveform/spec.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"

#define ITEM_SIZE 128
#define EDGE_SLACK 1e-6 /* In lines, so that rounding does not move an edge that lies on one. */

/* Unless it is told otherwise, bands(N) starts at a thousandth of the highest frequency, but clear
 * of the first lines, which the block's mean and the window reach into. */
#define BANDS_SPAN 1000
#define BANDS_FIRST_LINE 2

static const char *const measure_names[] = {"rms", "peak", "crest", "kurtosis", "band", "envelope"};

int waveform_spec_init(struct waveform_spec *spec, const char *name, double rate, int64_t block,
                       double scale, struct error *err)
{
    const double length = round(rate * (double)block / SECOND);
    if (strlen(name) > WAVEFORM_NAME_BYTES || strchr(name, ','))
        return error_set(err, ERROR_CONFIG, "its name may have at most %d bytes, and no comma",
                         WAVEFORM_NAME_BYTES);
    if (!(length >= WAVEFORM_SHORTEST_BLOCK && length <= WAVEFORM_LONGEST_BLOCK))
        return error_set(err, ERROR_CONFIG,
                         "at this rate a block has %.0f samples; it must have %d to %d", length,
                         WAVEFORM_SHORTEST_BLOCK, WAVEFORM_LONGEST_BLOCK);
    *spec = (struct waveform_spec){.rate = rate, .scale = scale, .length = (size_t)length};
    snprintf(spec->name, sizeof spec->name, "%s", name);
    return 0;
}

static const struct waveform_spec *find_spec(const struct waveform_list *all, const char *name,
                                             struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < all->count; i++) {
        if (name_equal(all->items[i].name, name))
            return &all->items[i];
        nearest_name_offer(&nearest, all->items[i].name);
    }
    error_set(err, ERROR_BAD_REQUEST, "there is no section [waveform %s]", name);
    nearest_name_suggest(&nearest, err);
    return NULL;
}

int waveform_choose(const struct waveform_list *all, const char *names,
                    struct waveform_choice *choice, struct error *err)
{
    choice->count = 0;
    for (const char *next = names; next;) {
        char name[NAME_SIZE];
        const size_t size = strcspn(next, ",");
        snprintf(name, sizeof name, "%.*s", (int)size, next);
        next = next[size] ? next + size + 1 : NULL;
        const struct waveform_spec *spec = find_spec(all, name, err);
        if (!spec)
            return -1;
        for (size_t i = 0; i < choice->count; i++)
            if (choice->items[i] == spec)
                return error_set(err, ERROR_BAD_REQUEST, "the waveform %s is named twice", name);
        choice->items[choice->count++] = spec;
    }
    return 0;
}

int64_t waveform_duration(double rate, uint64_t samples)
{
    return llroundl((long double)samples * SECOND / rate);
}

static double line_spacing(const struct waveform_spec *spec)
{
    return spec->rate / (double)spec->length;
}

struct line_range waveform_lines(const struct waveform_spec *spec, struct band band)
{
    const double spacing = line_spacing(spec);
    const size_t end = band.high >= spec->rate / 2 ? spec->length / 2 + 1
                                                   : (size_t)ceil(band.high / spacing - EDGE_SLACK);
    return (struct line_range){(size_t)ceil(band.low / spacing - EDGE_SLACK), end};
}

static int check_band(const struct waveform_spec *spec, struct band band, struct error *err)
{
    if (band.low >= band.high)
        return error_set(err, ERROR_CONFIG, "the lower frequency comes first");
    if (band.high > spec->rate / 2)
        return error_set(err, ERROR_CONFIG, "this rate shows nothing above %g Hz", spec->rate / 2);
    const struct line_range lines = waveform_lines(spec, band);
    if (lines.first >= lines.end)
        return error_set(err, ERROR_CONFIG,
                         "the spectrum has a line only every %g Hz; widen the band, or lengthen "
                         "the block",
                         line_spacing(spec));
    return 0;
}

static int add_feature(struct waveform_spec *spec, struct waveform_feature feature,
                       struct error *err)
{
    const struct band band = feature.band, carrier = feature.carrier;
    if ((feature.measure >= WAVEFORM_BAND && check_band(spec, band, err)) ||
        (feature.measure == WAVEFORM_ENVELOPE && check_band(spec, carrier, err)))
        return -1;
    if (feature.measure == WAVEFORM_ENVELOPE && band.high > carrier.high - carrier.low)
        return error_set(err, ERROR_CONFIG,
                         "the envelope of a band %g Hz wide has nothing above that frequency; the "
                         "resonance comes first, and the rate of the impacts second",
                         carrier.high - carrier.low);
    if (spec->feature_count == WAVEFORM_MOST_FEATURES)
        return error_set(err, ERROR_CONFIG, "the limit is %d features", WAVEFORM_MOST_FEATURES);

    snprintf(feature.channel, sizeof feature.channel, "%s.%s", spec->name,
             measure_names[feature.measure]);
    if (feature.measure >= WAVEFORM_BAND)
        text_append(feature.channel, sizeof feature.channel, ".%.10g-%.10g", band.low, band.high);
    for (size_t i = 0; i < spec->feature_count; i++)
        if (strcmp(spec->features[i].channel, feature.channel) == 0)
            return error_set(err, ERROR_CONFIG, "an earlier feature is the channel %s already",
                             feature.channel);
    spec->features[spec->feature_count++] = feature;
    return 0;
}

/* The edges are round numbers, since they name channels. A band that would be narrower than the
 * spacing of the lines is widened, and those above share what is left. */
static int add_bands(struct waveform_spec *spec, double count, struct band all, struct error *err)
{
    if (count < 1 || count > WAVEFORM_MOST_FEATURES || count != floor(count))
        return error_set(err, ERROR_CONFIG, "expected 1 to %d bands", WAVEFORM_MOST_FEATURES);
    if (check_band(spec, all, err))
        return -1;
    if (all.low == 0)
        return error_set(err, ERROR_CONFIG, "bands that are spaced by ratio cannot start at 0");
    struct band band = {.high = all.low};
    for (int left = (int)count; left > 0; left--) {
        band.low = band.high;
        band.high = number_round(band.low * pow(all.high / band.low, 1.0 / left), 3);
        if (band.high < band.low + line_spacing(spec))
            band.high = number_round(band.low + 1.01 * line_spacing(spec), 6);
        if (left == 1)
            band.high = all.high;
        else if (band.high >= all.high)
            return error_set(err, ERROR_CONFIG,
                             "the spectrum has too few lines for so many; lengthen the block");
        if (add_feature(spec, (struct waveform_feature){WAVEFORM_BAND, .band = band}, err))
            return -1;
    }
    return 0;
}

/* Matches text without spaces against a form in which # is a number that is not negative. */
static bool match(const char *text, const char *form, double *numbers)
{
    for (; *form; form++) {
        if (*form != '#') {
            if (*text++ != *form)
                return false;
            continue;
        }
        char digits[ITEM_SIZE];
        const size_t size = strspn(text, "0123456789.");
        snprintf(digits, sizeof digits, "%.*s", (int)size, text);
        if (!number_parse(digits, numbers++))
            return false;
        text += size;
    }
    return *text == '\0';
}

static int add_item(struct waveform_spec *spec, const char *item, struct error *err)
{
    double n[4];
    const double highest = spec->rate / 2;
    for (enum waveform_measure measure = 0; measure < WAVEFORM_BAND; measure++)
        if (strcmp(item, measure_names[measure]) == 0)
            return add_feature(spec, (struct waveform_feature){.measure = measure}, err);
    if (match(item, "band(#-#)", n))
        return add_feature(spec, (struct waveform_feature){WAVEFORM_BAND, .band = {n[0], n[1]}},
                           err);
    if (match(item, "envelope(#-#,#-#)", n))
        return add_feature(
            spec, (struct waveform_feature){WAVEFORM_ENVELOPE, {n[2], n[3]}, {n[0], n[1]}, ""},
            err);
    if (match(item, "bands(#,#-#)", n))
        return add_bands(spec, n[0], (struct band){n[1], n[2]}, err);
    if (match(item, "bands(#)", n)) {
        const double lowest = fmax(highest / BANDS_SPAN, BANDS_FIRST_LINE * line_spacing(spec));
        return add_bands(spec, n[0], (struct band){number_round(lowest, 3), highest}, err);
    }
    return error_set(err, ERROR_CONFIG,
                     "expected rms, peak, crest, kurtosis, band(10-1000), bands(8), bands(8, "
                     "10-1000) or envelope(2000-6000, 100-115), with frequencies in Hz");
}

int waveform_spec_add_features(struct waveform_spec *spec, const char *list, struct error *err)
{
    while (*list) {
        char item[ITEM_SIZE] = "", key[NAME_SIZE];
        size_t size = 0;
        for (bool is_inside = false; *list && (is_inside || *list != ','); list++) {
            is_inside = *list == '(' || (is_inside && *list != ')');
            const bool is_repeated_comma = *list == ',' && size > 0 && item[size - 1] == ',';
            if (!strchr(" \t", *list) && !is_repeated_comma && size < sizeof item - 1)
                item[size++] = *list;
        }
        list += *list == ',';
        name_key(item, key);
        if (size > 0 && add_item(spec, key, err))
            return error_prefix(err, "%.*s", (int)text_cut(item, size, size), item);
    }
    return spec->feature_count > 0 ? 0 : error_set(err, ERROR_CONFIG, "it needs features");
}
