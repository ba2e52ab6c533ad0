/* A robust loss bears single wrong labels, but not a run of them: that spoils the scaling, and the
 * members that favour recent rows learn it. So runs are found before training.
 *
 * Changes of unit are undone first (conversion.h), and what a reference model still mispredicts
 * makes *odd stretches* (odd_rows.h). Being odd is no fault, for a machine in a new state is odd
 * too, and must be learned. So each stretch is examined:
 *
 * - If a sensor was plainly broken, the stretch is set aside.
 * - If its inputs are unlike those of the other rows, it contradicts nothing, and stays.
 * - Otherwise the same inputs have had two outcomes, and the newer one wins.
 *
 * Nothing is remembered. What a round has set aside its model has not learned, so the next round
 * finds the same stretch again. */
#include "train/screening.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "model/score.h"
#include "train/conversion.h"
#include "train/odd_rows.h"

#define SHORTEST_STRETCH 4 /* Shorter runs are outliers, which the scaling deals with. */
#define MOST_EXAMINED 64   /* Of the newest stretches. Older ones must be lasting to be. */

#define ERRATIC_SPANS 3 /* The spread of an input that is erratic, in spans of its usual range. */

#define DISPLACED_LABEL_SPANS 0.25 /* Of their usual range, beyond that. */

/* In spreads of the usual labels: an error that is gross, and labels that are erratic or at rest.
 */
#define GROSS_SPREADS 3
#define ERRATIC_SPREADS 5
#define RESTING_SPREADS 0.1

/* A column is frozen if it repeats itself in this share of a stretch's rows, and elsewhere in less
 * than half. */
#define FROZEN_REPEATS 0.8
/* Classes repeat themselves anyway. They are frozen if so many changes were due, and hardly any
 * came. They are erratic if as many too many came, and ERRATIC_DEVIATIONS of a Poisson count. */
#define FROZEN_CHANGES 8
#define ERRATIC_DEVIATIONS 4

/* By row_profile_label_noise(): labels that follow the inputs, and labels that do not. To give up
 * all older rows for a new law takes LAW_ROWS. */
#define LAWFUL_NOISE 0.6
#define RANDOM_NOISE 0.8
#define LAW_ROWS 128

#define NEWEST_ROWS 256 /* A stretch that is going on is judged by its end. */

enum nature {
    NATURE_HARMLESS,
    NATURE_NOISE, /* A fault that shows whatever the machine does. */
    NATURE_FAULT,
    NATURE_CONFLICT,
    NATURE_NEW_LAW, /* A conflict in which the reference does worse than a constant. */
};

struct stretch {
    size_t first, end;
    enum nature nature;
    bool has_unusual_labels;
};

struct screener {
    struct conversion conversion;
    const struct dataset *window; /* Its rows, which are in the reference's units. */
    struct reference reference;
    int64_t seen_until;
    struct row_profile usual;  /* The rows outside all stretches. */
    bool *is_odd;              /* [rows] */
    bool *is_own;              /* [features]. It is the past of a target. */
    bool *is_other;            /* [features]. Room for is_noise(). */
    struct stretch *stretches; /* Newest first. */
    size_t count, capacity;
};

static size_t length_of(const struct stretch *stretch)
{
    return stretch->end - stretch->first;
}

static bool is_going_on(const struct screener *screener, const struct stretch *stretch)
{
    return stretch->end == screener->window->count;
}

/* What sets a stretch apart from the usual rows. */
struct symptoms {
    size_t displaced_inputs, frozen_inputs; /* Channels. */
    size_t erratic_inputs;
    const struct feature_source *erratic_input; /* One of those. */
    bool has_displaced_past;                    /* Of a target, among the features. */
    bool labels_are_ordinary, labels_rest, labels_are_frozen, labels_are_erratic;
    bool labels_are_displaced, has_rare_class;
    double error; /* The median, in spreads of the usual labels. */
};

static bool is_frozen(const struct column_profile *odd, const struct column_profile *usual)
{
    return odd->repeats > FROZEN_REPEATS && usual->repeats < 0.5;
}

static void examine_features(const struct screener *screener, const struct row_profile *odd,
                             struct symptoms *symptoms)
{
    const struct feature_spec *spec = screener->reference.spec;
    const struct tanhd_model_parts *parts = screener->reference.parts;
    for (const struct feature_source *source = spec->sources;
         source < spec->sources + spec->channel_count; source++) {
        bool is_displaced = false, has_frozen = false, is_erratic = false;
        for (size_t c = source->first; c < source->first + source->count; c++) {
            const struct column_profile *ours = &odd->columns[c];
            const struct column_profile *usual = &screener->usual.columns[c];
            /* Either range may have been widened by a few wild values. */
            const double low = fmax(usual->low, parts->input_low[c]);
            const double high = fmin(usual->high, parts->input_high[c]);
            is_displaced |=
                row_value_is_beyond(ours->mean - ours->spread, low, high,
                                    ODD_ROWS_DISPLACED_SPANS) ||
                row_value_is_beyond(ours->mean + ours->spread, low, high, ODD_ROWS_DISPLACED_SPANS);
            has_frozen |= is_frozen(ours, usual);
            is_erratic |= low < high && ours->spread > ERRATIC_SPANS * (high - low);
        }
        if (source->role == SOURCE_TARGET) {
            symptoms->has_displaced_past |= is_displaced;
        } else {
            symptoms->displaced_inputs += is_displaced;
            symptoms->frozen_inputs += has_frozen;
            symptoms->erratic_inputs += is_erratic;
            symptoms->erratic_input = is_erratic ? source : symptoms->erratic_input;
        }
    }
}

static void examine_labels(const struct screener *screener, const struct row_profile *odd,
                           struct symptoms *symptoms)
{
    const struct dataset *window = screener->window;
    const bool has_classes = screener->reference.type->is_categorical;
    double spread_in_levels = 0;
    symptoms->labels_are_ordinary = symptoms->labels_rest = true;
    for (size_t o = 0; o < window->outputs; o++) {
        const struct column_profile *ours = &odd->columns[window->inputs + o];
        const struct column_profile *usual = &screener->usual.columns[window->inputs + o];
        const double level = screener->reference.levels[has_classes ? 0 : o];
        spread_in_levels = fmax(spread_in_levels, usual->spread / level);
        symptoms->labels_rest &= ours->spread <= RESTING_SPREADS * usual->spread;
        if (has_classes) {
            const double usual_rows = usual->mean * (double)screener->usual.count;
            symptoms->has_rare_class |=
                ours->mean * (double)odd->count > fmax(usual_rows, 0.5) && usual->mean < level;
            const double due = (1 - usual->repeats) * (double)odd->count;
            const double changes = (1 - ours->repeats) * (double)odd->count - 1;
            symptoms->labels_are_frozen |=
                ours->mean > FROZEN_REPEATS && due >= FROZEN_CHANGES && changes < due / 4;
            symptoms->labels_are_erratic |=
                changes > due + fmax(ERRATIC_DEVIATIONS * sqrt(due), FROZEN_CHANGES);
            continue;
        }
        symptoms->labels_are_ordinary &= usual->low <= ours->mean && ours->mean <= usual->high;
        symptoms->labels_are_displaced |=
            row_value_is_beyond(ours->mean, usual->low, usual->high, DISPLACED_LABEL_SPANS);
        symptoms->labels_are_frozen |= is_frozen(ours, usual);
        symptoms->labels_are_erratic |= ours->spread > ERRATIC_SPREADS * fmax(usual->spread, level);
    }
    double errors[SCREENING_LASTING_ROWS];
    for (size_t i = 0; i < ARRAY_LENGTH(errors); i++)
        errors[i] = reference_misfit(&screener->reference, window,
                                     row_profile_probe(odd, i, ARRAY_LENGTH(errors)))
                        .error;
    score_sort(errors, ARRAY_LENGTH(errors));
    symptoms->error = errors[ARRAY_LENGTH(errors) / 2] / fmax(spread_in_levels, 1);
}

/* Noise is a fault whatever else is going on. But if the labels follow the inputs, it is no noise.
 * A machine that starts has several erratic inputs. */
static bool is_noise(const struct screener *screener, const struct row_profile *odd,
                     const struct symptoms *symptoms)
{
    const bool lasts = odd->count >= SCREENING_LASTING_ROWS;
    if (symptoms->labels_are_erratic && lasts && row_profile_label_noise(odd, NULL) > RANDOM_NOISE)
        return true;
    if (symptoms->erratic_inputs != 1)
        return false;
    for (size_t c = 0; c < screener->window->inputs; c++)
        screener->is_other[c] =
            screener->reference.spec->features[c].source != symptoms->erratic_input;
    return !lasts || row_profile_label_noise(odd, screener->is_other) > RANDOM_NOISE;
}

/* Unusual labels may be in a new unit, which shows only once the lags no longer read the old one.
 */
static bool is_young_stretch(const struct screener *screener, const struct stretch *stretch)
{
    const struct feature_spec *spec = screener->reference.spec;
    size_t first = stretch->first;
    if (stretch->has_unusual_labels && is_going_on(screener, stretch))
        first = unit_change_first_unmixed(spec, &spec->sources[spec->input_count], screener->window,
                                          first, stretch->end);
    return stretch->end - first < LAW_ROWS;
}

static enum nature nature_of(const struct screener *screener, const struct stretch *stretch,
                             const struct row_profile *odd, struct symptoms symptoms)
{
    const bool lasts = length_of(stretch) >= SCREENING_LASTING_ROWS;
    const bool has_classes = screener->reference.type->is_categorical;
    if (is_noise(screener, odd, &symptoms))
        return NATURE_NOISE;
    if (symptoms.has_rare_class)
        return NATURE_HARMLESS;

    /* The machine works as ever, so an input that says otherwise is wrong. At a standstill, several
     * inputs say so and the labels agree. */
    const size_t broken_inputs = symptoms.displaced_inputs + symptoms.frozen_inputs;
    const bool may_stand_still = symptoms.labels_rest && (!has_classes || broken_inputs > 2);
    if (broken_inputs > 0 && symptoms.labels_are_ordinary && !may_stand_still)
        return NATURE_FAULT;

    /* Wrong labels make a forecast's features unfamiliar too. */
    const bool is_young = is_young_stretch(screener, stretch);
    /* Its inputs, such as the weather, are often unfamiliar by chance, and explain no such leap. */
    if (is_young && symptoms.labels_are_displaced && broken_inputs == 0 &&
        screener->reference.spec->horizon > 0)
        return NATURE_FAULT;
    const bool doubts_past = is_young || symptoms.has_displaced_past || symptoms.labels_are_frozen;
    if (!row_profile_is_familiar(&screener->usual, odd, doubts_past ? screener->is_own : NULL)) {
        /* A new state would have been learned by now. These rows were converted or set aside. */
        const bool was_passed_over =
            lasts && !is_going_on(screener, stretch) &&
            screener->window->times[stretch->end - 1] <= screener->seen_until;
        return was_passed_over && symptoms.error > 1 ? NATURE_CONFLICT : NATURE_HARMLESS;
    }
    if (!is_young && symptoms.error > 1 && !symptoms.labels_are_frozen &&
        row_profile_label_noise(odd, NULL) < LAWFUL_NOISE)
        return NATURE_NEW_LAW;
    /* New values wait until there are enough to tell a change of unit. Short peaks within the usual
     * range may be real, and the loss bears them if they are not. */
    if (is_young && !symptoms.labels_are_ordinary)
        return NATURE_FAULT;
    if (!lasts && !symptoms.has_displaced_past)
        return NATURE_HARMLESS;
    if (symptoms.labels_are_frozen || symptoms.has_displaced_past ||
        (!has_classes && symptoms.error > GROSS_SPREADS))
        return NATURE_FAULT;
    /* One disputed spell of a class gives many wrong rows, and so does one move that a forecast
     * could not foresee. Without those rows, a model would expect too small an error. */
    const bool errs_in_runs = has_classes || screener->reference.spec->horizon > 0;
    return errs_in_runs && is_young ? NATURE_HARMLESS : NATURE_CONFLICT;
}

static int examine(const struct screener *screener, struct stretch *stretch, struct error *err)
{
    const size_t length = length_of(stretch);
    const bool is_newest = is_going_on(screener, stretch);
    const size_t first =
        is_newest && length > NEWEST_ROWS ? stretch->end - NEWEST_ROWS : stretch->first;
    struct row_profile odd;
    const int result = row_profile_make(&odd, screener->window, first, stretch->end, NULL, err);
    if (result == 0) {
        struct symptoms symptoms = {0};
        examine_features(screener, &odd, &symptoms);
        examine_labels(screener, &odd, &symptoms);
        stretch->has_unusual_labels =
            !screener->reference.type->is_categorical && !symptoms.labels_are_ordinary;
        stretch->nature = nature_of(screener, stretch, &odd, symptoms);
    }
    row_profile_free(&odd);
    return result;
}

static int add_stretch(struct screener *screener, size_t first, size_t end, struct error *err)
{
    const size_t shortest =
        screener->count < MOST_EXAMINED ? SHORTEST_STRETCH : SCREENING_LASTING_ROWS;
    if (end - first < shortest)
        return 0;
    struct stretch *stretches = array_grow(screener->stretches, &screener->capacity,
                                           screener->count + 1, sizeof *stretches);
    if (!stretches)
        return error_no_memory(err);
    screener->stretches = stretches;
    stretches[screener->count] = (struct stretch){first, .end = end};
    return examine(screener, &stretches[screener->count++], err);
}

/* The last break that leaves lasting rows on both sides, or else `first`. */
static size_t last_cut(const struct screener *screener, size_t first, size_t end)
{
    for (size_t row = end; row >= first + SCREENING_LASTING_ROWS; row--)
        if (row + SCREENING_LASTING_ROWS <= end && screener->conversion.is_cut[row])
            return row;
    return first;
}

/* Noise may run into a standstill or another mishap, and would be judged with that. So where it
 * lies between breaks, it makes a stretch of its own. */
static int add_run(struct screener *screener, size_t first, size_t end, struct error *err)
{
    const bool has_pieces = last_cut(screener, first, end) > first;
    for (struct stretch piece = {.first = end}; has_pieces && piece.first > first;) {
        piece = (struct stretch){last_cut(screener, first, piece.first), .end = piece.first};
        if (examine(screener, &piece, err))
            return -1;
        if (piece.nature != NATURE_NOISE)
            continue;
        if (add_stretch(screener, piece.end, end, err) ||
            add_stretch(screener, piece.first, piece.end, err))
            return -1;
        end = piece.first;
    }
    return add_stretch(screener, first, end, err);
}

static int find_stretches(struct screener *screener, struct error *err)
{
    for (size_t end = screener->window->count; end > 0;) {
        size_t first = end;
        while (first > 0 && screener->is_odd[first - 1])
            first--;
        if (add_run(screener, first, end, err))
            return -1;
        end = first > 0 ? first - 1 : 0;
    }
    return 0;
}

static void drop_rows(struct dataset *rows, const bool *dropped)
{
    size_t kept = 0;
    for (size_t row = 0; row < rows->count; row++) {
        if (dropped[row])
            continue;
        row_copy(rows, kept, rows, row);
        rows->times[kept++] = rows->times[row];
    }
    rows->count = kept;
}

static bool is_set_aside(const struct screener *screener, const struct stretch *stretch,
                         bool trusts_newest)
{
    const bool is_fault = stretch->nature == NATURE_NOISE || stretch->nature == NATURE_FAULT;
    if (is_going_on(screener, stretch))
        return is_fault && !trusts_newest;
    if (is_fault || stretch->nature == NATURE_HARMLESS)
        return is_fault;
    /* While the newest rows contradict the reference too, older ones may well agree with them. */
    const struct stretch *newest = screener->stretches;
    return !is_going_on(screener, newest) || newest->nature != NATURE_CONFLICT;
}

static int apply(struct screener *screener, struct screening *screening, bool trusts_newest,
                 struct error *err)
{
    struct conversion *conversion = &screener->conversion;
    const size_t count = screener->window->count;
    bool *dropped = calloc(count, sizeof *dropped);
    if (!dropped || conversion_own_rows(conversion, err)) {
        free(dropped);
        return error_no_memory(err);
    }
    for (size_t row = 0; row < count; row++)
        dropped[row] = conversion_is_at_border(conversion, row) &&
                       odd_rows_is_far(&screener->reference, screener->window, row);
    for (const struct stretch *each = screener->stretches;
         each != ARRAY_END(screener->stretches, screener->count); each++) {
        if (each->nature == NATURE_NEW_LAW && is_going_on(screener, each)) {
            memset(dropped, true, each->first);
            memset(dropped + each->first, false, length_of(each));
            screening->starts_over = true;
            break;
        }
        if (!is_set_aside(screener, each, trusts_newest))
            continue;
        memset(dropped + each->first, true, length_of(each));
        screening->doubts_labels |= each->has_unusual_labels && is_going_on(screener, each) &&
                                    length_of(each) >= SCREENING_LASTING_ROWS;
    }
    struct conversion_result converted = {.channel = ""};
    const int result =
        conversion->count > 0 ? conversion_to_newest(conversion, dropped, &converted, err) : 0;
    screening->starts_over |= converted.is_new;
    screening->converted = converted.converted;
    snprintf(screening->channel, sizeof screening->channel, "%s", converted.channel);

    screening->rows = conversion->rows;
    screening->owns_rows = true;
    conversion->owns_rows = false;
    drop_rows(&screening->rows, dropped);
    screening->set_aside = count - screening->rows.count;
    free(dropped);
    return result;
}

static int screen(struct screener *screener, struct screening *screening, bool trusts_newest,
                  struct error *err)
{
    const struct dataset *window = screener->window;
    const struct feature_spec *spec = screener->reference.spec;
    screener->is_odd = calloc(window->count, sizeof *screener->is_odd);
    screener->is_own = calloc(window->inputs, sizeof *screener->is_own);
    screener->is_other = calloc(window->inputs, sizeof *screener->is_other);
    if (!screener->is_odd || !screener->is_own || !screener->is_other)
        return error_no_memory(err);
    for (size_t c = 0; c < window->inputs; c++)
        screener->is_own[c] = spec->features[c].source->role == SOURCE_TARGET;
    struct conversion *conversion = &screener->conversion;
    const struct reference *reference = &screener->reference;
    if (odd_rows_find(reference, window, screener->is_odd, err) ||
        conversion_to_reference(conversion, screener->is_odd, err))
        return -1;
    if (conversion->count > 0 && odd_rows_find(reference, window, screener->is_odd, err))
        return -1;

    size_t usual = 0;
    for (size_t row = 0; row < window->count; row++)
        usual += !screener->is_odd[row];
    screening->is_done = usual >= SCREENING_LASTING_ROWS;
    if (!screening->is_done || (usual == window->count && conversion->count == 0))
        return 0;
    if (row_profile_make(&screener->usual, window, 0, window->count, screener->is_odd, err) ||
        find_stretches(screener, err))
        return -1;
    bool is_harmless = conversion->count == 0;
    for (size_t i = 0; i < screener->count; i++)
        is_harmless &= screener->stretches[i].nature == NATURE_HARMLESS;
    return is_harmless ? 0 : apply(screener, screening, trusts_newest, err);
}

int screening_run(struct screening *screening, const struct dataset *window,
                  const struct model_bundle *reference, int64_t seen_until, bool trusts_newest,
                  struct error *err)
{
    screening_free(screening);
    screening->rows = *window;
    if (!reference)
        return 0;
    screening->rows = dataset_slice(window, 0, window->count);
    struct screener screener = {.conversion = {&screener.reference, .rows = screening->rows},
                                .window = &screener.conversion.rows,
                                .seen_until = seen_until};
    int result = reference_open(&screener.reference, reference, window, err);
    if (result == 0)
        result = screen(&screener, screening, trusts_newest, err);
    conversion_free(&screener.conversion);
    reference_free(&screener.reference);
    row_profile_free(&screener.usual);
    free(screener.is_odd);
    free(screener.is_own);
    free(screener.is_other);
    free(screener.stretches);
    return result;
}

void screening_free(struct screening *screening)
{
    if (screening->owns_rows)
        dataset_free(&screening->rows);
    *screening = (struct screening){0};
}
