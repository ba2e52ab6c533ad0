/* Likeness is told by nearest neighbours. The distance between two rows is the largest difference
 * of a feature, in units of its spread (Chebyshev's), so that one unusual feature is not drowned by
 * many usual ones. Rows that are close in time are alike whatever the machine does, so they are
 * never each other's neighbours. */
#include "train/row_profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/score.h"

#define PROBES 64       /* Rows whose neighbour is searched for. */
#define SHUFFLE 27      /* Has no factor in common with PROBES, so it pairs each with another. */
#define APART_PART 16   /* Neighbours lie at least this part of the sample apart in time. */
#define NEAR_FACTOR 1.5 /* Near is this many times what nine in ten of the rows' own have. */

bool row_value_is_beyond(double value, double low, double high, double spans)
{
    return low < high &&
           (value < low - spans * (high - low) || value > high + spans * (high - low));
}

void row_copy(const struct dataset *to, size_t to_row, const struct dataset *from, size_t row)
{
    memmove(to->features + to_row * to->inputs, from->features + row * to->inputs,
            to->inputs * sizeof(double));
    memmove(to->labels + to_row * to->outputs, from->labels + row * to->outputs,
            to->outputs * sizeof(double));
}

static void describe_column(struct row_profile *profile, size_t index, const size_t *rows)
{
    struct column_profile column = {.low = INFINITY, .high = -INFINITY};
    const double part = 1 / (double)profile->count;
    double before = NAN;
    for (size_t i = 0; i < profile->count; i++) {
        const double value = row_value(profile->dataset, rows[i], index);
        column.mean += part * value;
        column.low = value < column.low ? value : column.low;
        column.high = value > column.high ? value : column.high;
        column.repeats += part * (value == before);
        before = value;
    }
    for (size_t i = 0; column.low < column.high && i < profile->count; i++)
        column.spread += part * fabs(row_value(profile->dataset, rows[i], index) - column.mean);
    column.inverse_spread = 1 / column.spread;
    profile->columns[index] = column;
}

int row_profile_make(struct row_profile *profile, const struct dataset *dataset, size_t first,
                     size_t end, const bool *skipped, struct error *err)
{
    const size_t width = dataset->inputs + dataset->outputs;
    *profile = (struct row_profile){dataset, .columns = calloc(width, sizeof *profile->columns)};
    size_t *rows = calloc(end - first, sizeof *rows);
    if (!profile->columns || !rows) {
        free(rows);
        return error_no_memory(err);
    }
    for (size_t row = first; row < end; row++)
        if (!skipped || !skipped[row])
            rows[profile->count++] = row;
    for (size_t column = 0; column < width; column++)
        describe_column(profile, column, rows);
    profile->sample_count = profile->count < PROFILE_SAMPLE ? profile->count : PROFILE_SAMPLE;
    for (size_t i = 0; i < profile->sample_count; i++)
        profile->sample[i] = rows[i * profile->count / profile->sample_count];
    free(rows);
    return 0;
}

void row_profile_free(struct row_profile *profile)
{
    free(profile->columns);
    profile->columns = NULL;
}

size_t row_profile_probe(const struct row_profile *profile, size_t probe, size_t probes)
{
    return profile->sample[probe * profile->sample_count / probes];
}

struct neighbour {
    size_t row;
    double distance;
};

/* `own` is the place of these features in the sample, or SIZE_MAX. Any row that is nearer than
 * `enough` will do. */
static struct neighbour find_neighbour(const struct row_profile *profile, const double *features,
                                       size_t own, const bool *ignored, double enough)
{
    const struct dataset *dataset = profile->dataset;
    struct neighbour best = {profile->sample[0], INFINITY};
    for (size_t i = 0; i < profile->sample_count && best.distance >= enough; i++) {
        if ((i > own ? i - own : own - i) <= profile->sample_count / APART_PART)
            continue;
        const double *other = dataset->features + profile->sample[i] * dataset->inputs;
        double distance = 0;
        for (size_t c = 0; c < dataset->inputs && distance < best.distance; c++) {
            const double apart = fabs(features[c] - other[c]) * profile->columns[c].inverse_spread;
            distance = apart > distance && !(ignored && ignored[c]) ? apart : distance;
        }
        if (distance < best.distance)
            best = (struct neighbour){profile->sample[i], distance};
    }
    return best;
}

static const double *probe_features(const struct row_profile *profile, size_t probe)
{
    const struct dataset *dataset = profile->dataset;
    return dataset->features + row_profile_probe(profile, probe, PROBES) * dataset->inputs;
}

static struct neighbour own_neighbour(const struct row_profile *profile, size_t probe,
                                      const bool *ignored, double enough)
{
    return find_neighbour(profile, probe_features(profile, probe),
                          probe * profile->sample_count / PROBES, ignored, enough);
}

/* Nine in ten of the rows' own neighbours lie within the distance d, and the others' rows are near
 * if their median distance m is at most NEAR_FACTOR times that. So it is enough to count the rows
 * that have any neighbour within m / NEAR_FACTOR, and each of those searches ends at the first. */
bool row_profile_is_familiar(const struct row_profile *profile, const struct row_profile *others,
                             const bool *ignored)
{
    double theirs[PROBES];
    for (size_t i = 0; i < PROBES; i++)
        theirs[i] =
            find_neighbour(profile, probe_features(others, i), SIZE_MAX, ignored, 0).distance;
    const double near = score_select(theirs, PROBES, PROBES / 2) / NEAR_FACTOR;
    size_t lonely = 0;
    for (size_t i = 0; i < PROBES && lonely < PROBES - PROBES * 9 / 10; i++)
        lonely += own_neighbour(profile, i, ignored, near).distance >= near;
    return lonely == PROBES - PROBES * 9 / 10;
}

static double label_distance(const struct row_profile *profile, size_t a, size_t b)
{
    const struct dataset *dataset = profile->dataset;
    double distance = 0;
    for (size_t c = dataset->inputs; c < dataset->inputs + dataset->outputs; c++)
        if (profile->columns[c].spread > 0)
            distance += fabs(row_value(dataset, a, c) - row_value(dataset, b, c)) /
                        profile->columns[c].spread;
    return distance;
}

double row_profile_label_noise(const struct row_profile *profile, const bool *ignored)
{
    double near[PROBES], any[PROBES];
    for (size_t i = 0; i < PROBES; i++) {
        const size_t row = row_profile_probe(profile, i, PROBES);
        near[i] = label_distance(profile, row, own_neighbour(profile, i, ignored, 0).row);
        any[i] = label_distance(profile, row,
                                row_profile_probe(profile, (i * SHUFFLE + 1) % PROBES, PROBES));
    }
    /* Without the largest eighth, or a few wild labels would decide. */
    score_sort(near, PROBES);
    score_sort(any, PROBES);
    double near_sum = 0, any_sum = 0;
    for (size_t i = 0; i < PROBES - PROBES / 8; i++) {
        near_sum += near[i];
        any_sum += any[i];
    }
    return any_sum > 0 ? near_sum / any_sum : 1;
}
