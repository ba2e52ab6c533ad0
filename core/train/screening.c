/* A robust loss bears single wrong labels, but not a run of them: that spoils the scaling, and the
 * members that favour recent rows learn it. So runs are found before training.
 *
 * Each row is near to or far from what a reference model expects. A hidden Markov model with two
 * states, decoded by the Viterbi algorithm, joins far rows into *odd stretches*. Being odd is no
 * fault, for a machine in a new state is odd too, and must be learned. So each stretch is examined:
 *
 * - If one channel has another unit there, the window is converted to its newest rows' unit.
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
#include "train/unit_change.h"

/* The chance of a far row within an odd stretch, and outside one; a classifier's are WRONG_IF_ODD
 * and twice its usual error. A change of state costs SWITCH_COST in log-likelihood, which three far
 * rows repay. */
#define FAR_IF_ODD 0.7
#define WRONG_IF_ODD 0.4
#define FAR_IF_USUAL 0.02
#define SWITCH_COST 5
#define SHORTEST_STRETCH 4 /* Shorter runs are outliers, which the scaling deals with. */

#define FIRST_LOOK_STRIDE 4 /* Rows between two near ones this far apart count as near. */
#define MOST_EXAMINED 64    /* Of the newest stretches. Older ones must be lasting to be. */

/* In spans of the learned range beyond that. A feature that is outside makes its row far at an
 * error of only OUTSIDE_LEVELS, and one that is wild at any. A classifier is often right by chance,
 * so there a displaced one does too. */
#define OUTSIDE_SPANS 0.25
#define DISPLACED_SPANS 1.5
#define WILD_SPANS 10
#define OUTSIDE_LEVELS 2

/* In spreads of the usual labels: an error that is gross, and labels that are erratic or at rest.
 */
#define GROSS_SPREADS 3
#define ERRATIC_SPREADS 5
#define RESTING_SPREADS 0.1

/* A column is frozen if it repeats itself in this share of a stretch's rows, and elsewhere in less
 * than half. */
#define FROZEN_REPEATS 0.8
/* Classes repeat themselves anyway. They are frozen if so many changes were due, and hardly any
 * came. */
#define FROZEN_CHANGES 8

/* By row_profile_label_noise(): labels that follow the inputs, and labels that do not. To give up
 * all older rows for a new law takes LAW_ROWS. */
#define LAWFUL_NOISE 0.6
#define RANDOM_NOISE 0.8
#define LAW_ROWS 128

#define NEWEST_ROWS 256 /* A stretch that is going on is judged by its end. */
#define CONVERTED_PART                                                                             \
    8 /* One that is over is worth converting if it is this part of the window. */

enum nature {
    NATURE_HARMLESS,
    NATURE_FAULT,
    NATURE_CONFLICT,
    NATURE_NEW_LAW, /* A conflict in which the reference does worse than a constant. */
    NATURE_NEW_UNIT,
};

struct stretch {
    size_t first, end;
    enum nature nature;
    struct unit_change change; /* To the reference's unit. */
};

struct screener {
    const struct dataset *window;
    struct reference reference;
    int64_t seen_until;
    struct row_profile usual;  /* The rows outside all stretches. */
    bool *is_odd;              /* [rows] */
    bool *is_own;              /* [features]. It is the past of a target. */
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

static bool is_beyond(double value, double low, double high, double spans)
{
    return low < high &&
           (value < low - spans * (high - low) || value > high + spans * (high - low));
}

static struct misfit row_misfit(const struct screener *screener, const struct dataset *rows,
                                size_t row)
{
    return reference_misfit(&screener->reference, rows->features + row * rows->inputs,
                            rows->labels + row * rows->outputs);
}

static bool is_far(const struct screener *screener, const struct dataset *rows, size_t row)
{
    const struct tanhd_model_parts *parts = screener->reference.parts;
    const struct misfit misfit = row_misfit(screener, rows, row);
    double spans = screener->reference.type->is_categorical ? DISPLACED_SPANS : WILD_SPANS;
    if (misfit.error > OUTSIDE_LEVELS)
        spans = OUTSIDE_SPANS;
    for (size_t c = 0; c < rows->inputs; c++)
        if (is_beyond(row_value(rows, row, c), parts->input_low[c], parts->input_high[c], spans))
            return true;
    return misfit.is_far;
}

/* Sets far[row] for the rows from `first` up to `end`, which start as false. */
static void find_far_rows(const struct screener *screener, const struct dataset *rows, size_t first,
                          size_t end, bool *far)
{
    far[first] = is_far(screener, rows, first);
    for (size_t row = first, next; row + 1 < end; row = next) {
        next = row + FIRST_LOOK_STRIDE < end ? row + FIRST_LOOK_STRIDE : end - 1;
        far[next] = is_far(screener, rows, next);
        for (size_t between = row + 1; (far[row] || far[next]) && between < next; between++)
            far[between] = is_far(screener, rows, between);
    }
}

/* Turns `is_odd` from the far rows into the likeliest states. With two states, it is enough to
 * follow by how much the best path into the odd one leads. */
static int decode_states(const struct screener *screener, struct error *err)
{
    const size_t count = screener->window->count;
    double *leads = calloc(count, sizeof *leads);
    if (!leads)
        return error_no_memory(err);
    const bool has_classes = screener->reference.type->is_categorical;
    const double if_usual =
        has_classes ? fmin(2 * screener->reference.levels[0], WRONG_IF_ODD) : FAR_IF_USUAL;
    const double if_odd = has_classes ? fmax(WRONG_IF_ODD, 2 * if_usual) : FAR_IF_ODD;
    const double for_far = log(if_odd / if_usual), for_near = log((1 - if_odd) / (1 - if_usual));
    double lead = -SWITCH_COST;
    for (size_t row = 0; row < count; row++) {
        lead = fmax(-SWITCH_COST, fmin(lead, SWITCH_COST));
        leads[row] = lead += screener->is_odd[row] ? for_far : for_near;
    }
    bool is_odd = lead > SWITCH_COST / 2.0;
    for (size_t row = count; row-- > 0;) {
        is_odd = fabs(leads[row]) > SWITCH_COST ? leads[row] > 0 : is_odd;
        screener->is_odd[row] = is_odd;
    }
    free(leads);
    return 0;
}

static int find_stretches(struct screener *screener, struct error *err)
{
    const struct dataset *window = screener->window;
    find_far_rows(screener, window, 0, window->count, screener->is_odd);
    if (decode_states(screener, err))
        return -1;
    for (size_t end = window->count; end > 0;) {
        size_t first = end;
        while (first > 0 && screener->is_odd[first - 1])
            first--;
        const size_t shortest =
            screener->count < MOST_EXAMINED ? SHORTEST_STRETCH : SCREENING_LASTING_ROWS;
        if (end - first >= shortest) {
            struct stretch *stretches = array_grow(screener->stretches, &screener->capacity,
                                                   screener->count + 1, sizeof *stretches);
            if (!stretches)
                return error_no_memory(err);
            screener->stretches = stretches;
            stretches[screener->count++] = (struct stretch){first, .end = end};
        }
        end = first > 0 ? first - 1 : 0;
    }
    return 0;
}

/* What sets a stretch apart from the usual rows. */
struct symptoms {
    size_t displaced_inputs, frozen_inputs; /* Channels. */
    bool has_displaced_past;                /* Of a target, among the features. */
    bool labels_are_ordinary, labels_rest, labels_are_frozen, labels_are_erratic;
    bool has_rare_class;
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
        bool is_displaced = false, has_frozen = false;
        for (size_t c = source->first; c < source->first + source->count; c++) {
            const struct column_profile *ours = &odd->columns[c];
            const struct column_profile *usual = &screener->usual.columns[c];
            /* Either range may have been widened by a few wild values. */
            const double low = fmax(usual->low, parts->input_low[c]);
            const double high = fmin(usual->high, parts->input_high[c]);
            is_displaced |= is_beyond(ours->mean - ours->spread, low, high, DISPLACED_SPANS) ||
                            is_beyond(ours->mean + ours->spread, low, high, DISPLACED_SPANS);
            has_frozen |= is_frozen(ours, usual);
        }
        if (source->role == SOURCE_TARGET) {
            symptoms->has_displaced_past |= is_displaced;
        } else {
            symptoms->displaced_inputs += is_displaced;
            symptoms->frozen_inputs += has_frozen;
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
            continue;
        }
        symptoms->labels_are_ordinary &= usual->low <= ours->mean && ours->mean <= usual->high;
        symptoms->labels_are_frozen |= is_frozen(ours, usual);
        symptoms->labels_are_erratic |= ours->spread > ERRATIC_SPREADS * fmax(usual->spread, level);
    }
    double errors[SCREENING_LASTING_ROWS];
    for (size_t i = 0; i < ARRAY_LENGTH(errors); i++)
        errors[i] =
            row_misfit(screener, window, row_profile_probe(odd, i, ARRAY_LENGTH(errors))).error;
    score_sort(errors, ARRAY_LENGTH(errors));
    symptoms->error = errors[ARRAY_LENGTH(errors) / 2] / fmax(spread_in_levels, 1);
}

static enum nature nature_of(const struct screener *screener, const struct stretch *stretch,
                             const struct row_profile *odd)
{
    struct symptoms symptoms = {0};
    examine_features(screener, odd, &symptoms);
    examine_labels(screener, odd, &symptoms);
    const bool lasts = length_of(stretch) >= SCREENING_LASTING_ROWS;
    const bool has_classes = screener->reference.type->is_categorical;
    if (symptoms.has_rare_class)
        return NATURE_HARMLESS;

    /* The machine works as ever, so an input that says otherwise is wrong. At a standstill, several
     * inputs say so and the labels agree. */
    const size_t broken_inputs = symptoms.displaced_inputs + symptoms.frozen_inputs;
    const bool may_stand_still = symptoms.labels_rest && (!has_classes || broken_inputs > 2);
    if (broken_inputs > 0 && symptoms.labels_are_ordinary && !may_stand_still)
        return NATURE_FAULT;

    const double noise = lasts ? row_profile_label_noise(odd) : 1;
    if (symptoms.labels_are_erratic && lasts && noise > RANDOM_NOISE)
        return NATURE_FAULT;

    /* Wrong labels make a forecast's features unfamiliar too. */
    const bool is_young = length_of(stretch) < LAW_ROWS;
    const bool doubts_past = is_young || symptoms.has_displaced_past || symptoms.labels_are_frozen;
    if (!row_profile_is_familiar(&screener->usual, odd, doubts_past ? screener->is_own : NULL)) {
        /* A new state would have been learned by now. These rows were converted or set aside. */
        const bool was_passed_over =
            lasts && !is_going_on(screener, stretch) &&
            screener->window->times[stretch->end - 1] <= screener->seen_until;
        return was_passed_over && symptoms.error > 1 ? NATURE_CONFLICT : NATURE_HARMLESS;
    }
    if (!is_young && symptoms.error > 1 && noise < LAWFUL_NOISE && !symptoms.labels_are_frozen)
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
    /* A class lasts, so one disputed spell of it gives many wrong rows. */
    return has_classes && is_young ? NATURE_HARMLESS : NATURE_CONFLICT;
}

static int examine(const struct screener *screener, struct stretch *stretch, struct error *err)
{
    const size_t length = length_of(stretch);
    const bool is_newest = is_going_on(screener, stretch);
    const size_t first =
        is_newest && length > NEWEST_ROWS ? stretch->end - NEWEST_ROWS : stretch->first;
    struct row_profile odd;
    int result = row_profile_make(&odd, screener->window, first, stretch->end, NULL, err);
    if (result == 0 && length >= SCREENING_LASTING_ROWS &&
        (is_newest || length >= screener->window->count / CONVERTED_PART))
        result =
            unit_change_find(&stretch->change, &screener->reference, &screener->usual, &odd, err);
    if (result >= 0)
        stretch->nature = result ? NATURE_NEW_UNIT : nature_of(screener, stretch, &odd);
    row_profile_free(&odd);
    return result < 0 ? -1 : 0;
}

static int copy_window(struct screening *screening, const struct dataset *window, struct error *err)
{
    struct dataset *rows = &screening->rows;
    screening->owns_rows = true;
    rows->features = array_copy(window->features, window->count, window->inputs * sizeof(double));
    rows->labels = array_copy(window->labels, window->count, window->outputs * sizeof(double));
    rows->times = array_copy(window->times, window->count, sizeof *rows->times);
    return rows->features && rows->labels && rows->times ? 0 : error_no_memory(err);
}

static void drop_rows(struct dataset *rows, const bool *dropped)
{
    size_t kept = 0;
    for (size_t row = 0; row < rows->count; row++) {
        if (dropped[row])
            continue;
        memmove(rows->features + kept * rows->inputs, rows->features + row * rows->inputs,
                rows->inputs * sizeof(double));
        memmove(rows->labels + kept * rows->outputs, rows->labels + row * rows->outputs,
                rows->outputs * sizeof(double));
        rows->times[kept++] = rows->times[row];
    }
    rows->count = kept;
}

/* The reference's unit is only an estimate of the newest rows', made when those were fewer. So once
 * all rows are in that unit, they are converted on by what the rows since `latest` show now. */
static int follow_newest_unit(const struct screener *screener, struct screening *screening,
                              const struct stretch *latest, const bool *dropped, struct error *err)
{
    const struct dataset *window = screener->window, *rows = &screening->rows;
    const struct feature_spec *spec = screener->reference.spec;
    struct unit_change change = latest->change;
    size_t end = window->count;
    screening->starts_over = is_going_on(screener, latest);
    snprintf(screening->channel, sizeof screening->channel, "%s", change.channel);
    if (!screening->starts_over) {
        size_t usual = 0;
        for (size_t row = end = latest->end; row < window->count; row++)
            usual += !dropped[row];
        if (usual < SCREENING_LASTING_ROWS)
            return 0;
        struct row_profile since;
        const bool failed =
            row_profile_make(&since, window, end, window->count, dropped, err) ||
            unit_change_fit(&change, &screener->reference, &screener->usual, &since, err);
        row_profile_free(&since);
        if (failed)
            return -1;
    }
    change = unit_change_inverse(change);
    unit_change_apply(&change, spec, rows, 0, end);
    return 0;
}

static bool is_set_aside(const struct screener *screener, const struct stretch *stretch,
                         bool trusts_newest)
{
    if (is_going_on(screener, stretch))
        return stretch->nature == NATURE_FAULT && !trusts_newest;
    if (stretch->nature != NATURE_CONFLICT && stretch->nature != NATURE_NEW_LAW)
        return stretch->nature == NATURE_FAULT;
    /* Classes tell a unit only roughly, so the conflict may lie in the reference's idea of it. */
    for (const struct stretch *older = stretch; older < screener->stretches + screener->count;
         older++)
        if (older->nature == NATURE_NEW_UNIT && screener->reference.type->is_categorical)
            return false;
    /* While the newest rows contradict the reference too, older ones may well agree with them. */
    const struct stretch *newest = screener->stretches;
    return !is_going_on(screener, newest) || newest->nature != NATURE_CONFLICT;
}

static int apply(const struct screener *screener, struct screening *screening, bool trusts_newest,
                 struct error *err)
{
    const struct dataset *window = screener->window;
    bool *dropped = calloc(window->count, sizeof *dropped);
    if (!dropped || copy_window(screening, window, err)) {
        free(dropped);
        return error_no_memory(err);
    }
    const struct stretch *latest_unit = NULL;
    for (const struct stretch *each = screener->stretches;
         each < screener->stretches + screener->count; each++) {
        if (each->nature == NATURE_NEW_LAW && is_going_on(screener, each)) {
            memset(dropped, true, each->first);
            screening->starts_over = true;
            break;
        }
        if (is_set_aside(screener, each, trusts_newest))
            memset(dropped + each->first, true, length_of(each));
        if (each->nature != NATURE_NEW_UNIT)
            continue;
        latest_unit = latest_unit ? latest_unit : each;
        unit_change_apply(&each->change, screener->reference.spec, &screening->rows, each->first,
                          each->end);
        if (!screener->reference.type->is_categorical)
            find_far_rows(screener, &screening->rows, each->first, each->end, dropped);
        screening->converted += is_going_on(screener, each) ? each->first : length_of(each);
    }
    const int result =
        latest_unit ? follow_newest_unit(screener, screening, latest_unit, dropped, err) : 0;
    drop_rows(&screening->rows, dropped);
    screening->set_aside = window->count - screening->rows.count;
    if (screening->converted > screening->rows.count)
        screening->converted = screening->rows.count;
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
    if (!screener->is_odd || !screener->is_own)
        return error_no_memory(err);
    for (size_t c = 0; c < window->inputs; c++)
        screener->is_own[c] = spec->features[c].source->role == SOURCE_TARGET;
    if (find_stretches(screener, err))
        return -1;

    size_t usual = 0;
    for (size_t row = 0; row < window->count; row++)
        usual += !screener->is_odd[row];
    screening->is_done = usual >= SCREENING_LASTING_ROWS;
    if (!screening->is_done || screener->count == 0)
        return 0;
    if (row_profile_make(&screener->usual, window, 0, window->count, screener->is_odd, err))
        return -1;
    bool is_harmless = true;
    for (size_t i = 0; i < screener->count; i++) {
        if (examine(screener, &screener->stretches[i], err))
            return -1;
        is_harmless &= screener->stretches[i].nature == NATURE_HARMLESS;
    }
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
    struct screener screener = {.window = window, .seen_until = seen_until};
    int result = reference_open(&screener.reference, reference, window, err);
    if (result == 0)
        result = screen(&screener, screening, trusts_newest, err);
    reference_free(&screener.reference);
    row_profile_free(&screener.usual);
    free(screener.is_odd);
    free(screener.is_own);
    free(screener.stretches);
    return result;
}

void screening_free(struct screening *screening)
{
    if (screening->owns_rows)
        dataset_free(&screening->rows);
    *screening = (struct screening){0};
}
