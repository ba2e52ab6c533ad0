/* unit_change.h can tell whether given rows have another unit. This module finds those rows.
 *
 * The reference's errors alone are a poor guide to them. An input that has shrunk into its own old
 * range leaves many rows right by chance, above all a classifier's, and a round may have learned
 * some of them. So the window is cut into *pieces* wherever any channel has a break (breaks.h), and
 * a unit is sought for each piece that fits poorly. It then holds from break to break of its own
 * channel, also through rows that some other fault has spoilt. Pieces are taken newest first, so
 * two channels that have changed at different times are found one after the other.
 *
 * A small offset makes no break. So the odd stretches are tried too.
 *
 * A machine that stops every night cuts the window into many short pieces, and its sensors then
 * read 0 in any unit. So short pieces count if they are recent or many, and a unit holds on through
 * rows that cannot show it. */
#include "train/conversion.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "train/breaks.h"

#define PROBES 32 /* Rows that tell how a range fits. */
#define CLASS_PROBES 256
#define POOR_LEVELS 2

/* A classifier's mistakes come in bursts, and some unit or other would mend a few. So there must be
 * several bursts, unless a feature is so many spans outside its learned range. */
#define FEWEST_MISTAKES 14
#define FEWEST_BURSTS 4
#define OUTSIDE_SPANS 0.25

/* A search takes thousands of predictions. So there are at most MOST_SEARCHES. A piece must be
 * PIECE_PART of the window, or end within its newest such part, unless the poor pieces together are
 * STRETCH_PART of it. An odd stretch must be that much alone, or go on. */
#define MOST_SEARCHES 8
#define PIECE_PART 64
#define STRETCH_PART 8

/* A value is the same in two units if they differ by this part of its channel's learned scale. */
#define SAME_PART 0.05

struct converter {
    struct conversion *conversion;
    const struct dataset *window; /* As it came. */
    struct dataset probe;         /* REFERENCE_ROWS rows. */
    bool *is_break;               /* [rows]. For one channel at a time. */
    bool *is_suspect;             /* [rows] */
    bool *has_break;              /* [channels] */
    size_t poor_rows;             /* In all pieces that fit poorly. */
    int searches;
};

int conversion_own_rows(struct conversion *conversion, struct error *err)
{
    struct dataset *rows = &conversion->rows;
    if (!conversion->owns_rows) {
        rows->features = array_copy(rows->features, rows->count, rows->inputs * sizeof(double));
        rows->labels = array_copy(rows->labels, rows->count, rows->outputs * sizeof(double));
        rows->times = array_copy(rows->times, rows->count, sizeof *rows->times);
    }
    conversion->owns_rows = true;
    return rows->features && rows->labels && rows->times ? 0 : error_no_memory(err);
}

void conversion_free(struct conversion *conversion)
{
    if (conversion->owns_rows)
        dataset_free(&conversion->rows);
    free(conversion->is_cut);
    free(conversion->ranges);
}

/* The typical error on some rows, in levels, after a change that may be NULL. */
static double error_of(const struct converter *converter, size_t first, size_t end,
                       const struct unit_change *change)
{
    const struct reference *reference = converter->conversion->reference;
    const struct dataset *rows = &converter->conversion->rows, *probe = &converter->probe;
    const bool has_classes = reference->type->is_categorical;
    const size_t most = has_classes ? CLASS_PROBES : PROBES;
    const size_t count = end - first < most ? end - first : most;
    double mean = 0;
    for (size_t done = 0, taken; done < count; done += taken) {
        struct misfit misfits[REFERENCE_ROWS];
        taken = count - done < REFERENCE_ROWS ? count - done : REFERENCE_ROWS;
        for (size_t i = 0; i < taken; i++)
            row_copy(probe, i, rows, first + (done + i) * (end - first) / count);
        if (change)
            unit_change_apply(change, reference->spec, probe, 0, taken);
        reference_misfits(reference, probe, 0, 1, taken, misfits);
        for (size_t i = 0; i < taken; i++)
            mean += (has_classes ? misfits[i].error : misfits[i].loss) / (double)count;
    }
    return has_classes ? mean : expm1(mean);
}

static bool fits(const struct converter *converter, size_t first, size_t end,
                 const struct unit_change *change)
{
    return error_of(converter, first, end, change) <= POOR_LEVELS;
}

static int convert(struct conversion *conversion, size_t first, size_t end,
                   struct unit_change change, struct error *err)
{
    struct converted_range *ranges = array_grow(conversion->ranges, &conversion->capacity,
                                                conversion->count + 1, sizeof *ranges);
    if (!ranges)
        return error_no_memory(err);
    conversion->ranges = ranges;
    if (conversion_own_rows(conversion, err))
        return -1;
    ranges[conversion->count++] = (struct converted_range){first, end, change};
    unit_change_apply(&change, conversion->reference->spec, &conversion->rows, first, end);
    return 0;
}

static bool is_converted(const struct conversion *conversion, const char *channel, size_t first,
                         size_t end)
{
    for (size_t i = 0; i < conversion->count; i++) {
        const struct converted_range *range = &conversion->ranges[i];
        if (range->first < end && first < range->end &&
            (!channel || name_equal(channel, range->change.source->name)))
            return true;
    }
    return false;
}

/* The first row of the segment that ends before `end`. */
static size_t segment_start(const bool *is_break, size_t end)
{
    size_t first = end - 1;
    while (first > 0 && !is_break[first])
        first--;
    return first;
}

/* The newest rows decide the whole window's unit. A few will not do for that, nor will rows that
 * still read the unit before, as predictions would. */
static bool is_too_young(const struct converter *converter, const struct unit_change *change,
                         size_t first, size_t end)
{
    const struct dataset *window = converter->window;
    const size_t unmixed = unit_change_first_unmixed(converter->conversion->reference->spec,
                                                     change->source, window, first, end);
    return (end == window->count ? unmixed : first) + UNIT_CHANGE_FEWEST_ROWS > window->count;
}

/* Converts the channel's segment in which the change was found, and all others that it suits. */
static int convert_segments(struct converter *converter, struct unit_change change, size_t found_at,
                            struct error *err)
{
    struct conversion *conversion = converter->conversion;
    const struct dataset *window = converter->window;
    memset(converter->is_break, false, window->count);
    if (breaks_find(window, unit_change_column(conversion->reference->spec, change.source),
                    converter->is_break, err) < 0)
        return -1;
    for (size_t end = window->count, first; end > 0; end = first) {
        first = segment_start(converter->is_break, end);
        if (is_too_young(converter, &change, first, end) ||
            is_converted(conversion, change.source->name, first, end) ||
            fits(converter, first, end, NULL))
            continue;
        const bool is_suited =
            (first <= found_at && found_at < end) || fits(converter, first, end, &change);
        if (is_suited && convert(conversion, first, end, change, err))
            return -1;
    }
    return 0;
}

static bool mistakes_suggest_a_unit(const struct conversion *conversion, size_t first, size_t end)
{
    const struct reference *reference = conversion->reference;
    const struct dataset *rows = &conversion->rows;
    const size_t count = end - first < CLASS_PROBES ? end - first : CLASS_PROBES;
    size_t bursts = 0;
    bool was_wrong = false;
    for (size_t i = 0; i < count && bursts < FEWEST_BURSTS; i++) {
        const size_t row = first + i * (end - first) / count;
        const bool is_wrong = reference_misfit(reference, rows, row).is_far;
        for (size_t c = 0; is_wrong && c < rows->inputs; c++)
            if (reference_is_beyond(reference, c, row_value(rows, row, c), OUTSIDE_SPANS))
                return true;
        bursts += is_wrong && !was_wrong;
        was_wrong = is_wrong;
    }
    return bursts == FEWEST_BURSTS;
}

static bool is_worth_a_search(const struct converter *converter, size_t first, size_t end)
{
    if (converter->searches >= MOST_SEARCHES || end - first < UNIT_CHANGE_FEWEST_ROWS)
        return false;
    const struct reference *reference = converter->conversion->reference;
    const double error = error_of(converter, first, end, NULL);
    if (error <= POOR_LEVELS || !reference->type->is_categorical)
        return error > POOR_LEVELS;
    return error * reference->levels[0] * (double)(end - first) >= FEWEST_MISTAKES &&
           mistakes_suggest_a_unit(converter->conversion, first, end);
}

static bool piece_matters(const struct converter *converter, size_t first, size_t end)
{
    const size_t count = converter->window->count, part = count / PIECE_PART;
    return end - first >= part || end + part >= count ||
           converter->poor_rows >= count / STRETCH_PART;
}

static int convert_pieces(struct converter *converter, const bool *is_odd, struct error *err)
{
    const struct conversion *conversion = converter->conversion;
    for (size_t end = converter->window->count, first; end > 0; end = first) {
        first = segment_start(converter->conversion->is_cut, end);
        if (!piece_matters(converter, first, end) || !is_worth_a_search(converter, first, end))
            continue;
        converter->searches++;
        struct unit_change change;
        const struct unit_query query = {
            conversion->reference,           &conversion->rows, first, end, converter->is_suspect,
            .is_tried = converter->has_break};
        const int found = unit_change_find(&change, &query, err);
        if (found < 0 || (found && convert_segments(converter, change, first, err)))
            return -1;
        /* A fault may be all that is wrong with it. Its other rows then vouch for the units. */
        memcpy(converter->is_suspect + first, is_odd + first, end - first);
    }
    return 0;
}

static int convert_stretches(struct converter *converter, const bool *is_odd, struct error *err)
{
    struct conversion *conversion = converter->conversion;
    converter->searches = 0;
    for (size_t end = converter->window->count, first; end > 0; end = first) {
        for (first = end - 1; first > 0 && is_odd[first - 1] == is_odd[first];)
            first--;
        const size_t count = converter->window->count;
        if (!is_odd[first] || (end < count && end - first < count / STRETCH_PART) ||
            is_converted(conversion, NULL, first, end) || !is_worth_a_search(converter, first, end))
            continue;
        converter->searches++;
        struct unit_change change;
        const struct unit_query query = {conversion->reference, &conversion->rows, first, end,
                                         .is_unusual = is_odd};
        const int found = unit_change_find(&change, &query, err);
        if (found < 0 || (found && !is_too_young(converter, &change, first, end) &&
                          convert(conversion, first, end, change, err)))
            return -1;
    }
    return 0;
}

/* Returns 1 if there is more than one piece, or 0, or -1. */
static int cut_into_pieces(struct converter *converter, const bool *is_odd, struct error *err)
{
    const struct feature_spec *spec = converter->conversion->reference->spec;
    const struct dataset *window = converter->window;
    bool has_any = false;
    for (size_t i = 0; i < spec->channel_count; i++) {
        const size_t column = unit_change_column(spec, &spec->sources[i]);
        const int found = column == SIZE_MAX
                              ? 0
                              : breaks_find(window, column, converter->conversion->is_cut, err);
        if (found < 0)
            return -1;
        has_any |= converter->has_break[i] = found;
    }
    memcpy(converter->is_suspect, is_odd, window->count);
    for (size_t end = window->count, first; has_any && end > 0; end = first) {
        first = segment_start(converter->conversion->is_cut, end);
        if (!is_worth_a_search(converter, first, end))
            continue;
        memset(converter->is_suspect + first, true, end - first);
        converter->poor_rows += end - first;
    }
    return has_any;
}

static bool is_latest(const struct conversion *conversion, const struct converted_range *range)
{
    return !is_converted(conversion, range->change.source->name, range->end, SIZE_MAX);
}

/* Whether the rows after a range are the same in both units, but for a few at the end that speak
 * for the range's. */
static bool goes_on_at_rest(const struct converter *converter, const struct converted_range *range)
{
    const struct reference *reference = converter->conversion->reference;
    const struct dataset *rows = &converter->conversion->rows;
    const struct unit_change *change = &range->change;
    const size_t column = unit_change_column(reference->spec, change->source), end = rows->count;
    const double scale = column < rows->inputs
                             ? reference->parts->input_scale[column]
                             : reference->parts->output_scale[column - rows->inputs];
    size_t moved = 0;
    for (size_t row = range->end; row < end && moved < UNIT_CHANGE_FEWEST_ROWS; row++) {
        const double value = row_value(rows, row, column);
        moved += fabs(value * change->gain + change->offset - value) > SAME_PART * scale;
    }
    if (moved == 0 || moved == UNIT_CHANGE_FEWEST_ROWS)
        return moved == 0;
    return error_of(converter, end - moved, end, change) <
           error_of(converter, end - moved, end, NULL);
}

static void extend_through_rest(const struct converter *converter)
{
    struct conversion *conversion = converter->conversion;
    const struct dataset *rows = &conversion->rows;
    for (size_t i = 0; i < conversion->count; i++) {
        struct converted_range *range = &conversion->ranges[i];
        if (!is_latest(conversion, range) || !goes_on_at_rest(converter, range))
            continue;
        unit_change_apply(&range->change, conversion->reference->spec, rows, range->end,
                          rows->count);
        range->end = rows->count;
    }
}

int conversion_to_reference(struct conversion *conversion, const bool *is_odd, struct error *err)
{
    const struct dataset window = conversion->rows;
    const size_t rows = window.count, channels = conversion->reference->spec->channel_count;
    bool *flags = calloc(2 * rows + channels, sizeof *flags);
    double *values = calloc(REFERENCE_ROWS * (window.inputs + window.outputs), sizeof *values);
    conversion->is_cut = calloc(rows, sizeof *conversion->is_cut);
    int result = -1;
    if (flags && values && conversion->is_cut) {
        struct converter converter = {
            conversion,
            &window,
            {REFERENCE_ROWS, window.inputs, window.outputs, values,
             .labels = values + REFERENCE_ROWS * window.inputs},
            .is_break = flags,
            .is_suspect = flags + rows,
            .has_break = flags + 2 * rows,
        };
        result = cut_into_pieces(&converter, is_odd, err);
        if (result > 0)
            result = convert_pieces(&converter, is_odd, err);
        if (result == 0)
            result = convert_stretches(&converter, is_odd, err);
        if (result == 0)
            extend_through_rest(&converter);
    } else {
        error_no_memory(err);
    }
    free(flags);
    free(values);
    return result;
}

bool conversion_is_at_border(const struct conversion *conversion, size_t row)
{
    const struct feature_spec *spec = conversion->reference->spec;
    const struct dataset *rows = &conversion->rows;
    const int64_t span = time_add(spec->reach, spec->horizon);
    for (size_t i = 0; i < 2 * conversion->count; i++) {
        const size_t border =
            i % 2 ? conversion->ranges[i / 2].end : conversion->ranges[i / 2].first;
        if (border > 0 && border < rows->count &&
            rows->times[row] >= time_add(rows->times[border], -span) &&
            rows->times[row] <= time_add(rows->times[border], span))
            return true;
    }
    return false;
}

/* The reference's unit is only an estimate of the newest rows', made when those were fewer. So the
 * rows since the channel's last change are asked again. */
static int refine(const struct conversion *conversion, const struct converted_range *latest,
                  const bool *dropped, struct error *err)
{
    const struct feature_spec *spec = conversion->reference->spec;
    const struct dataset *rows = &conversion->rows;
    bool *is_tried = calloc(spec->channel_count, sizeof *is_tried);
    if (!is_tried)
        return error_no_memory(err);
    is_tried[latest->change.source - spec->sources] = true;
    const struct unit_query query = {
        conversion->reference, rows, latest->end, rows->count, dropped, is_tried, .refines = true};
    struct unit_change change;
    const int found = unit_change_find(&change, &query, err);
    free(is_tried);
    if (found > 0) {
        change = unit_change_inverse(change);
        unit_change_apply(&change, spec, rows, 0, latest->end);
    }
    return found < 0 ? -1 : 0;
}

int conversion_to_newest(struct conversion *conversion, const bool *dropped,
                         struct conversion_result *result, struct error *err)
{
    const struct dataset *rows = &conversion->rows;
    const struct converted_range *ranges = conversion->ranges, *end = ranges + conversion->count;
    *result = (struct conversion_result){.channel = ranges->change.source->name};
    /* This needs the rows in the reference's units, so it comes first. */
    for (const struct converted_range *range = ranges; range < end; range++)
        if (range->end < rows->count && is_latest(conversion, range) &&
            refine(conversion, range, dropped, err))
            return -1;
    size_t all_before = 0;
    for (const struct converted_range *range = ranges; range < end; range++) {
        if (range->end < rows->count)
            continue;
        const struct unit_change back = unit_change_inverse(range->change);
        unit_change_apply(&back, conversion->reference->spec, rows, 0, rows->count);
        all_before = range->first > all_before ? range->first : all_before;
        result->is_new = true;
    }
    for (size_t row = 0; row < rows->count; row++)
        result->converted +=
            !dropped[row] &&
            (result->is_new ? row < all_before : is_converted(conversion, NULL, row, row + 1));
    return 0;
}
