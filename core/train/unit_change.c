/* This is sensor recalibration by a model. For each suspect channel, a search finds the gain and
 * offset with which the reference model best predicts the odd rows: first on a grid, since the loss
 * is flat far from the answer, and then by compass search. Few rows pin one number down much better
 * than two, so a pure gain and a pure offset are tried first, and both together must do clearly
 * better. The answer stands only if the converted rows are in every way like the usual ones. */
#include "train/unit_change.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "model/score.h"

#define CLASS_PROBES 512 /* A class says less than a number does. */
#define PROBES 64        /* Rows that a conversion is tried on. */
#define SUSPECTS 4       /* Channels to try: those whose values have moved most. */
#define GRID_PLACES 12   /* Quantiles of the usual values, at which the rows' mean is tried. */
#define HALVINGS 10      /* Of the compass search's stride. */
#define MOST_MOVES 60
#define MUST_GAIN 0.85 /* Of the loss, for two numbers over one, and one channel over another. */
#define MOST_LEFT 0.5  /* Of the loss with no change. Any poor model gains a little from one. */
#define USUAL_LEVELS 1.2
#define NEWEST_ROWS 256 /* A stretch that is going on is judged by its end. */

/* After the conversion, at most this share of rows may be far, as those are whose lags reach back
 * to before the change. The others' mean error must be within MOST_LEVELS, and below MOST_OF_SPREAD
 * times that of a constant, or a sensor that has frozen would pass for one with an offset. */
#define MOST_FAR 0.25
#define MOST_LEVELS 2
#define MOST_OF_SPREAD 0.7

/* A channel's roughness is its change over one row, as a part of that over FAR_ROWS. It is 1 for
 * white noise, and 0.5 for values with a correlation of 0.8 from row to row. */
#define FAR_ROWS 8
#define ROUGH 0.7
#define SMOOTH 0.55

#define FEWEST_WITNESSES 16
#define RESTING_PART 0.3 /* Labels rest if they vary by less than this part of what others do. */

struct unit_change unit_change_inverse(struct unit_change change)
{
    return (struct unit_change){change.source, 1 / change.gain, -change.offset / change.gain};
}

static void convert_column(const struct unit_change *change, enum transform transform,
                           double *values, size_t stride, size_t first, size_t end)
{
    const bool is_spread = transform == TRANSFORM_STD;
    for (size_t at = first * stride; at < end * stride; at += stride) {
        const double value = is_spread ? values[at] * fabs(change->gain)
                                       : values[at] * change->gain + change->offset;
        values[at] = fmax(-1e300, fmin(value, 1e300));
    }
}

void unit_change_apply(const struct unit_change *change, const struct feature_spec *spec,
                       const struct dataset *dataset, size_t first, size_t end)
{
    for (const struct feature_source *source = spec->sources;
         source < spec->sources + spec->channel_count; source++) {
        if (!name_equal(source->name, change->source->name))
            continue;
        for (size_t c = 0; c < spec->feature_count; c++) {
            const struct feature *feature = &spec->features[c];
            const bool is_difference = feature->derived && feature->derived->less.count > 0;
            const struct unit_change own = {change->source, change->gain,
                                            is_difference ? 0 : change->offset};
            if (feature->source == source)
                convert_column(&own, feature->transform, dataset->features + c, dataset->inputs,
                               first, end);
        }
        for (size_t o = 0; o < spec->output_count; o++)
            if (spec->outputs[o].source == source)
                convert_column(change, TRANSFORM_MEAN, dataset->labels + o, dataset->outputs, first,
                               end);
    }
}

size_t unit_change_column(const struct feature_spec *spec, const struct feature_source *source)
{
    if (source->channel->categories.count > 0)
        return SIZE_MAX;
    for (size_t o = 0; o < spec->output_count; o++)
        if (spec->outputs[o].source == source)
            return spec->feature_count + o;
    for (size_t c = source->first; c < source->first + source->count; c++)
        if (spec->features[c].transform != TRANSFORM_STD)
            return c;
    return SIZE_MAX;
}

size_t unit_change_first_unmixed(const struct feature_spec *spec,
                                 const struct feature_source *source, const struct dataset *rows,
                                 size_t first, size_t end)
{
    int64_t span = 0;
    for (const struct feature_source *each = spec->sources;
         each < spec->sources + spec->channel_count; each++) {
        if (each->count == 0 || (source && !name_equal(each->name, source->name)))
            continue;
        const int64_t own = time_add(each->reach - channel_spec_reach(each->channel, spec->step),
                                     each->role == SOURCE_TARGET ? spec->horizon : 0);
        span = own > span ? own : span;
    }
    size_t row = first;
    while (row < end && rows->times[row] < time_add(rows->times[first], span))
        row++;
    return row;
}

struct search {
    const struct reference *reference;
    const struct row_profile *usual, *odd;
    const struct unit_query *query;
    struct dataset probes; /* As they were last converted. */
    const struct feature_source *source;
    size_t column;
};

enum form {
    FORM_GAIN,
    FORM_OFFSET,
    FORM_BOTH
};

/* A conversion, in terms in which the loss has no narrow diagonal valley. */
struct guess {
    enum form form;
    double mean; /* Of the odd rows, once they are converted. */
    double gain; /* For FORM_BOTH. */
    double loss;
};

static struct unit_change change_of(const struct search *search, const struct guess *guess)
{
    const double mean = search->odd->columns[search->column].mean;
    if (guess->form == FORM_GAIN)
        return (struct unit_change){search->source, guess->mean / mean, 0};
    const double gain = guess->form == FORM_BOTH ? guess->gain : 1;
    return (struct unit_change){search->source, gain, guess->mean - gain * mean};
}

static void convert_probes(struct search *search, const struct unit_change *change)
{
    const struct dataset *from = search->odd->dataset, *to = &search->probes;
    for (size_t i = 0; i < to->count; i++)
        row_copy(to, i, from, row_profile_probe(search->odd, i, to->count));
    unit_change_apply(change, search->reference->spec, to, 0, to->count);
}

/* Makes the guess the best one if it is better, and says whether it was. */
static bool try_guess(struct search *search, struct guess guess, struct guess *best)
{
    const struct unit_change change = change_of(search, &guess);
    if (!isnormal(change.gain) || !isfinite(change.offset))
        return false;
    convert_probes(search, &change);
    /* Labels are judged in their own unit, or shrinking them would pass for predicting them. An
     * unusual error counts twice over, or stretching them would. */
    const bool is_label = search->column >= search->probes.inputs;
    const double unit = is_label ? fabs(change.gain) : 1, count = (double)search->probes.count;
    const double most = count * log1p(best->loss * unit);
    double sum = 0;
    for (size_t row = 0, taken; row < search->probes.count && sum <= most; row += taken) {
        struct misfit misfits[REFERENCE_ROWS];
        taken = search->probes.count - row < REFERENCE_ROWS ? search->probes.count - row
                                                            : REFERENCE_ROWS;
        reference_misfits(search->reference, &search->probes, row, 1, taken, misfits);
        for (size_t i = 0; i < taken; i++)
            sum += misfits[i].loss;
    }
    const double error = expm1(sum / count);
    guess.loss = error * fmax(1, error / USUAL_LEVELS) / unit;
    if (!(guess.loss < best->loss))
        return false;
    *best = guess;
    return true;
}

/* The usual rows may all be of a standstill, while the reference's scaling is of the machine at
 * work. */
static double learned_mean(const struct search *search)
{
    const struct tanhd_model_parts *parts = search->reference->parts;
    const size_t inputs = search->probes.inputs;
    return search->column < inputs ? parts->input_offset[search->column]
                                   : parts->output_offset[search->column - inputs];
}

static struct guess search_grid(struct search *search, enum form form)
{
    static const double gains[] = {1, 2, 0.5, 0.25, 0.08, -1, -0.4};
    const struct row_profile *usual = search->usual;
    double values[PROFILE_SAMPLE];
    for (size_t i = 0; i < usual->sample_count; i++)
        values[i] = row_value(usual->dataset, usual->sample[i], search->column);
    score_sort(values, usual->sample_count);

    const double ratio =
        usual->columns[search->column].spread / search->odd->columns[search->column].spread;
    struct guess best = {form, .loss = INFINITY};
    for (size_t g = 0; g < (form == FORM_BOTH ? ARRAY_LENGTH(gains) : 1); g++)
        for (size_t i = 0; i <= GRID_PLACES; i++) {
            const double mean = i < GRID_PLACES
                                    ? values[(2 * i + 1) * usual->sample_count / GRID_PLACES / 2]
                                    : learned_mean(search);
            try_guess(search, (struct guess){form, mean, .gain = ratio * gains[g]}, &best);
        }
    return best;
}

static void search_compass(struct search *search, struct guess *best)
{
    const double spread = search->usual->columns[search->column].spread;
    double stride = 0.5;
    for (int halvings = 0, moves = 0; halvings < HALVINGS && moves < MOST_MOVES; moves++) {
        bool has_moved = false;
        for (int way = 0; way < (best->form == FORM_BOTH ? 4 : 2); way++) {
            struct guess guess = *best;
            const double move = way % 2 ? -stride : stride;
            if (way < 2)
                guess.mean += move * spread;
            else
                guess.gain *= exp(move);
            has_moved |= try_guess(search, guess, best);
        }
        if (!has_moved) {
            stride /= 2;
            halvings++;
        }
    }
}

/* Shrinking an input to nothing hides its noise, and is no conversion. */
static bool is_informative(struct search *search, const struct guess *guess)
{
    struct guess flat = {.loss = INFINITY};
    try_guess(search, (struct guess){FORM_BOTH, guess->mean, .gain = guess->gain * 1e-6}, &flat);
    return guess->loss < MOST_OF_SPREAD * flat.loss;
}

/* Its loss is infinite if the channel allows no conversion. */
static struct guess search_channel(struct search *search)
{
    struct guess best = {.loss = INFINITY};
    for (enum form form = FORM_GAIN; form <= FORM_BOTH; form++) {
        struct guess guess = search_grid(search, form);
        if (form == FORM_BOTH && isfinite(best.loss))
            try_guess(search,
                      (struct guess){form, best.mean, .gain = change_of(search, &best).gain},
                      &guess);
        if (isfinite(guess.loss))
            search_compass(search, &guess);
        if (guess.loss < (form == FORM_BOTH ? MUST_GAIN : 1) * best.loss &&
            (form != FORM_BOTH || is_informative(search, &guess)))
            best = guess;
    }
    return best;
}

/* Of always predicting the probes' mean or their commonest class, in levels. */
static double constant_error(const struct reference *reference, const struct row_profile *probes)
{
    const struct column_profile *labels = probes->columns + probes->dataset->inputs;
    double error = 0, commonest = 0;
    for (size_t o = 0; o < probes->dataset->outputs; o++) {
        commonest = fmax(commonest, labels[o].mean);
        if (!reference->type->is_categorical)
            error = fmax(error, labels[o].spread / reference->levels[o]);
    }
    /* The share of a class that never changes falls short of 1 by rounding. */
    return reference->type->is_categorical ? fdim(1 - commonest, 1e-9) / reference->levels[0]
                                           : error;
}

/* Old rows fit poorly also if a standstill has spoilt the reference. They are in another unit only
 * if it does fit other rows with such labels. */
static bool has_witnesses(const struct search *search, const struct row_profile *converted)
{
    const struct unit_query *query = search->query;
    const struct dataset *rows = query->rows;
    size_t count = 0;
    for (size_t row = 0; row < rows->count && count < FEWEST_WITNESSES; row++) {
        bool is_alike = !query->is_unusual[row] && (row < query->first || row >= query->end);
        for (size_t c = rows->inputs; is_alike && c < rows->inputs + rows->outputs; c++) {
            const double label = row_value(rows, row, c);
            is_alike = converted->columns[c].low <= label && label <= converted->columns[c].high;
        }
        count += is_alike;
    }
    return count == FEWEST_WITNESSES;
}

/* A machine in a new state must not pass for a sensor with an offset. The usual rows tell best
 * which states are known. But after a change of unit they may be few, and after a standstill they
 * may all be at rest. The reference's ranges then have to do. */
static bool is_known_state(const struct search *search, const struct row_profile *converted)
{
    const struct reference *reference = search->reference;
    const bool is_newest = search->query->end == search->query->rows->count;
    if (is_newest && constant_error(reference, search->usual) >
                         RESTING_PART * constant_error(reference, converted))
        return row_profile_is_familiar(search->usual, converted, NULL);
    for (size_t c = 0; c < search->probes.inputs; c++)
        if (reference_is_beyond(reference, c, converted->columns[c].mean, 0))
            return false;
    return is_newest || has_witnesses(search, converted);
}

/* The sum of the searched channel's changes over so many rows, less the largest quarter, which may
 * be starts, stops and glitches. */
static double sum_changes(const struct search *search, const struct row_profile *profile,
                          size_t apart)
{
    double changes[PROFILE_SAMPLE], sum = 0;
    size_t count = 0;
    for (size_t i = 0; i + FAR_ROWS < profile->sample_count; i++) {
        const size_t row = profile->sample[i];
        changes[count++] = fabs(row_value(profile->dataset, row + apart, search->column) -
                                row_value(profile->dataset, row, search->column));
    }
    score_sort(changes, count);
    for (size_t i = 0; i < count * 3 / 4; i++)
        sum += changes[i];
    return sum;
}

/* Noise that is scaled into the usual range spoils a prediction only as much as that channel
 * matters, which may be little. But no unit makes a smooth channel rough. */
static bool has_become_noise(const struct search *search)
{
    const struct row_profile *odd = search->odd, *usual = search->usual;
    return sum_changes(search, odd, 1) > ROUGH * sum_changes(search, odd, FAR_ROWS) &&
           sum_changes(search, usual, 1) < SMOOTH * sum_changes(search, usual, FAR_ROWS);
}

/* Returns 1 if the change makes the odd rows like the usual ones, or 0, or -1. */
static int explains(struct search *search, const struct unit_change *change, struct error *err)
{
    convert_probes(search, change);
    const size_t count = search->probes.count;
    bool is_far[CLASS_PROBES];
    double far = 0, error = 0;
    for (size_t row = 0; row < count; row++) {
        const struct misfit misfit = reference_misfit(search->reference, &search->probes, row);
        is_far[row] = misfit.is_far && !search->reference->type->is_categorical;
        far += is_far[row];
        error += is_far[row] ? 0 : misfit.error;
    }
    if (far > MOST_FAR * (double)count)
        return 0;
    error /= (double)count - far;
    struct row_profile near;
    int result = row_profile_make(&near, &search->probes, 0, count, is_far, err);
    if (result == 0)
        result = error <= MOST_LEVELS &&
                 error < MOST_OF_SPREAD * constant_error(search->reference, &near) &&
                 is_known_state(search, &near);
    row_profile_free(&near);
    return result;
}

/* How far a channel's values have moved, or -1 if no unit could explain them. Targets come first,
 * since any error may be theirs. */
static double suspicion(const struct search *search, const struct feature_source *source)
{
    const size_t column = unit_change_column(search->reference->spec, source);
    if (column == SIZE_MAX)
        return -1;
    const struct column_profile *usual = &search->usual->columns[column];
    const struct column_profile *odd = &search->odd->columns[column];
    if (usual->spread == 0 || odd->spread == 0)
        return -1;
    const double moved =
        fabs(odd->mean - usual->mean) / usual->spread + fabs(log(odd->spread / usual->spread));
    return source->role == SOURCE_TARGET ? moved + 1 : moved;
}

static void choose_channel(struct search *search, const struct feature_source *source)
{
    search->source = source;
    search->column = unit_change_column(search->reference->spec, source);
}

/* Chooses the most suspect channel of those that are less so than *bound, and lowers that. */
static bool choose_next_suspect(struct search *search, double *bound)
{
    const struct feature_spec *spec = search->reference->spec;
    double most = -1;
    for (size_t i = 0; i < spec->channel_count; i++) {
        const double each = suspicion(search, &spec->sources[i]);
        if (each > most && each < *bound &&
            (!search->query->is_tried || search->query->is_tried[i])) {
            most = each;
            choose_channel(search, &spec->sources[i]);
        }
    }
    *bound = most;
    return most >= 0;
}

/* Release `probes` with dataset_free(), also after a failure. */
static int begin_search(struct search *search, struct error *err)
{
    const struct dataset *dataset = search->odd->dataset;
    const size_t most = search->reference->type->is_categorical ? CLASS_PROBES : PROBES;
    const size_t count = search->odd->count < most ? search->odd->count : most;
    search->probes = (struct dataset){count, dataset->inputs, dataset->outputs,
                                      .features = calloc(count, dataset->inputs * sizeof(double)),
                                      .labels = calloc(count, dataset->outputs * sizeof(double))};
    return search->probes.features && search->probes.labels ? 0 : error_no_memory(err);
}

/* The loss of leaving the rows as they are. */
static double unchanged_loss(struct search *search)
{
    struct guess none = {.loss = INFINITY};
    try_guess(search,
              (struct guess){FORM_OFFSET, .mean = search->odd->columns[search->column].mean},
              &none);
    return none.loss;
}

static int search_suspects(struct search *search, struct unit_change *change, struct error *err)
{
    int result = begin_search(search, err);
    double bound = INFINITY, least_loss = INFINITY;
    for (int i = 0; result >= 0 && i < SUSPECTS && choose_next_suspect(search, &bound); i++) {
        if (i == 0)
            least_loss =
                unchanged_loss(search) * (search->query->refines ? 1 : MOST_LEFT) / MUST_GAIN;
        if (has_become_noise(search))
            continue;
        const struct guess guess = search_channel(search);
        if (!(guess.loss < MUST_GAIN * least_loss))
            continue;
        const struct unit_change tried = change_of(search, &guess);
        const int fits = explains(search, &tried, err);
        if (fits != 0) {
            result = fits;
            *change = tried;
            least_loss = guess.loss;
        }
    }
    dataset_free(&search->probes);
    return result;
}

static size_t count_left(const bool *skipped, size_t first, size_t end)
{
    size_t count = 0;
    for (size_t row = first; row < end; row++)
        count += !skipped || !skipped[row];
    return count;
}

int unit_change_find(struct unit_change *change, const struct unit_query *query, struct error *err)
{
    const struct dataset *rows = query->rows;
    const bool *skipped = query->refines ? query->is_unusual : NULL;
    size_t first =
        unit_change_first_unmixed(query->reference->spec, NULL, rows, query->first, query->end);
    if (count_left(skipped, first, query->end) < UNIT_CHANGE_FEWEST_ROWS)
        first = query->first;
    if (query->end == rows->count && query->end - first > NEWEST_ROWS)
        first = query->end - NEWEST_ROWS;
    if (count_left(query->is_unusual, 0, rows->count) < UNIT_CHANGE_FEWEST_ROWS ||
        count_left(skipped, first, query->end) < UNIT_CHANGE_FEWEST_ROWS)
        return 0;
    struct row_profile usual = {0}, odd = {0};
    struct search search = {query->reference, &usual, &odd, query,
                            .source = query->reference->spec->sources};
    int result = -1;
    if (row_profile_make(&usual, rows, 0, rows->count, query->is_unusual, err) == 0 &&
        row_profile_make(&odd, rows, first, query->end, skipped, err) == 0)
        result = search_suspects(&search, change, err);
    row_profile_free(&usual);
    row_profile_free(&odd);
    return result;
}
