#include "suggest/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "base/times.h"
#include "model/score.h"

/* What loggers and transmitters write for no reading. One counts as that only if it lies further
 * from all other readings than MARKER_RANGES times their range. */
static const double markers[PROFILE_MOST_MARKERS] = {-99.9,  -127,   -200, -999, -999.9, -9999,
                                                     -99999, -32768, 999,  9999, 32767,  65535};
#define MARKER_RANGES 1

#define FEWEST_RISES 20 /* Of a counter. */

struct gathering {
    struct profile *profile;
    double *numbers;
    size_t time_capacity, number_capacity;
    bool failed;
};

static bool note_value(struct profile *profile, const char *text)
{
    for (size_t i = 0; i < profile->value_count; i++)
        if (name_equal(profile->values[i], text))
            return true;
    char *copy = strdup(text);
    if (copy)
        profile->values[profile->value_count++] = copy;
    return copy != NULL;
}

static bool gather(void *context, const struct sample *sample)
{
    struct gathering *gathering = context;
    struct profile *profile = gathering->profile;
    if (sample->kind == SAMPLE_GAP)
        return true;
    int64_t *times =
        array_grow(profile->times, &gathering->time_capacity, profile->readings + 1, sizeof *times);
    profile->times = times ? times : profile->times;
    double *numbers = array_grow(gathering->numbers, &gathering->number_capacity,
                                 profile->readings + 1, sizeof *numbers);
    gathering->numbers = numbers ? numbers : gathering->numbers;
    gathering->failed = !times || !numbers;
    if (gathering->failed)
        return false;
    const bool is_word = sample->kind == SAMPLE_WORD;
    times[profile->readings] = sample->time;
    numbers[profile->readings++] = is_word ? NAN : sample->number;
    profile->is_text |= is_word;
    if (is_word && profile->value_count <= PROFILE_MOST_VALUES)
        gathering->failed = !note_value(profile, sample->word);
    return !gathering->failed;
}

static bool is_among(double number, const double *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* The range leaves out all that could be markers, or one would hide another. */
static void find_markers(struct profile *profile, const double *numbers)
{
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < profile->readings; i++) {
        if (is_among(numbers[i], markers, ARRAY_LENGTH(markers)))
            continue;
        low = fmin(low, numbers[i]);
        high = fmax(high, numbers[i]);
    }
    for (size_t m = 0; high > low && m < ARRAY_LENGTH(markers); m++)
        if (fmax(low - markers[m], markers[m] - high) > MARKER_RANGES * (high - low) &&
            is_among(markers[m], numbers, profile->readings))
            profile->markers[profile->marker_count++] = markers[m];
}

/* `numbers` are newest first, and NaN for a word. */
static int describe_numbers(struct profile *profile, const double *numbers, struct error *err)
{
    find_markers(profile, numbers);
    profile->is_whole = true;
    size_t rises = 0, falls = 0;
    double later = NAN;
    for (size_t i = 0; i < profile->readings; i++) {
        char text[UNITS_TEXT_SIZE];
        if (isnan(numbers[i]) || is_among(numbers[i], profile->markers, profile->marker_count))
            continue;
        rises += later > numbers[i];
        falls += later < numbers[i];
        later = numbers[i];
        profile->is_whole &= numbers[i] == trunc(numbers[i]);
        if (profile->value_count <= PROFILE_MOST_VALUES &&
            !note_value(profile, number_format(numbers[i] + 0.0, text))) /* -0 is 0. */
            return error_no_memory(err);
    }
    profile->is_counter = falls == 0 && rises >= FEWEST_RISES;
    return 0;
}

/* Also puts the times in order. `gaps` is room for one number each. */
static void describe_times(struct profile *profile, double *gaps)
{
    const size_t count = profile->readings;
    for (size_t i = 0; i < count / 2; i++) {
        const int64_t time = profile->times[i];
        profile->times[i] = profile->times[count - 1 - i];
        profile->times[count - 1 - i] = time;
    }
    if (count < 2)
        return;
    for (size_t i = 1; i < count; i++)
        gaps[i - 1] =
            fmin((double)time_add(profile->times[i], -profile->times[i - 1]), 3650.0 * DAY);
    profile->spacing = (int64_t)score_select(gaps, count - 1, (count - 2) / 2);
    profile->long_gap = (int64_t)score_select(gaps, count - 1, (count - 2) * 95 / 100);
}

static int compare_values(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

int profile_make(struct profile *profile, const char *name, const struct sample_source *source,
                 struct error *err)
{
    *profile = (struct profile){.name = name};
    struct gathering gathering = {.profile = profile};
    int result = source->scan(source->context, name, INT64_MIN, INT64_MAX, gather, &gathering, err);
    if (gathering.failed)
        result = error_no_memory(err);
    if (result == 0 && gathering.numbers)
        result = describe_numbers(profile, gathering.numbers, err);
    if (result == 0 && gathering.numbers)
        describe_times(profile, gathering.numbers);
    qsort((void *)profile->values, profile->value_count, sizeof *profile->values, compare_values);
    free(gathering.numbers);
    return result;
}

void profile_free(struct profile *profile)
{
    free(profile->times);
    for (size_t i = 0; i < profile->value_count; i++)
        free(profile->values[i]);
}

double profile_coverage(const struct profile *profile, int64_t hold)
{
    double sum = 0;
    for (size_t i = 1; i < profile->readings; i++)
        sum += fmin((double)time_add(profile->times[i], -profile->times[i - 1]), (double)hold);
    return sum;
}
