#include "learn/track.h"

#include <math.h>
#include <string.h>

static const double rates[TRACK_RATES] = {1, 0.3, 0.06, 0.012};

/* In labels. An age must remember several times its own length, or it judges by one stretch. */
#define SCORE_MEMORY 200
#define SPREAD_MEMORY 50
#define MEMORY_IN_AGES 4
#define CARD_WORTH 20 /* What the card's figures count for at the start. */

/* The part of the error that a correction must have saved, and how much more for each older age,
 * whose record rests on fewer separate stretches. */
#define LEAST_GAIN 0.02
#define GAIN_OF_AGE 0.02

#define MOST_SPREADS 10 /* That one error counts for. */
#define MULTIPLE_RATE 0.02
#define LEAST_MULTIPLE 0.01
#define MOST_MULTIPLE 50

#define SEED_FAR_WIDTHS 4

static double correction_by(const double means[TRACK_RATES], size_t choice)
{
    return choice == 0 ? 0 : means[(choice - 1) / 2] * (choice % 2 ? 1 : 0.5);
}

static struct track_snapshot snapshot_of(const struct track *track, size_t age)
{
    const double *scores = track->ages[age].scores;
    struct track_snapshot snapshot = {.spread = track->ages[age].spread};
    if (age == TRACK_AGES - 1)
        return snapshot;
    size_t best = 1;
    for (size_t choice = 2; choice < TRACK_CHOICES; choice++)
        best = scores[choice] < scores[best] ? choice : best;
    memcpy(snapshot.means, track->means, sizeof snapshot.means);
    if (scores[best] < (1 - LEAST_GAIN - GAIN_OF_AGE * (double)age) * scores[0])
        snapshot.correction = correction_by(track->means, best);
    return snapshot;
}

static void renew_snapshots(struct track *track)
{
    for (size_t age = 0; age < TRACK_AGES; age++)
        track->ages[age].older = track->ages[age].newer = snapshot_of(track, age);
}

void track_init(struct track *track, const struct card_target *expected)
{
    *track = (struct track){0};
    for (struct track_age *age = track->ages; age < track->ages + TRACK_AGES; age++) {
        for (size_t choice = 0; choice < TRACK_CHOICES; choice++)
            age->scores[choice] = expected->error;
        age->spread = expected->error;
        age->multiple = expected->width / expected->error;
    }
    renew_snapshots(track);
}

static void follow_error(struct track *track, const struct card_target *expected, double error,
                         bool is_far)
{
    const double limit = card_wild_error(expected);
    const bool is_spike = is_far && !track->was_far;
    track->was_far = is_far;
    for (size_t i = 0; !is_spike && i < TRACK_RATES; i++)
        track->means[i] += rates[i] * (fmax(-limit, fmin(error, limit)) - track->means[i]);
}

void track_reseed(struct track *track, const struct card_target *expected, const double *errors,
                  size_t count, size_t stride)
{
    memset(track->means, 0, sizeof track->means);
    track->was_far = false;
    for (size_t i = 0; i < count; i++) {
        const double error = errors[i * stride];
        follow_error(track, expected, error,
                     fabs(error - track->means[1]) > SEED_FAR_WIDTHS * expected->width);
    }
    renew_snapshots(track);
}

static size_t age_of(double labels_ahead)
{
    size_t age = 0;
    while (age < TRACK_AGES - 1 && labels_ahead > 1 << age)
        age++;
    return age;
}

static struct advice advice_of(const struct track_age *age, const struct track_snapshot *snapshot)
{
    return (struct advice){snapshot->correction, age->multiple * snapshot->spread};
}

struct advice track_advise(const struct track *track, double labels_ahead)
{
    const size_t age = age_of(labels_ahead);
    const struct track_snapshot snapshot = snapshot_of(track, age);
    return advice_of(&track->ages[age], &snapshot);
}

struct advice track_advised(const struct track *track, double labels_ahead)
{
    const struct track_age *age = &track->ages[age_of(labels_ahead)];
    return advice_of(age, &age->older);
}

/* The weight of the newest label in a running mean, which is a plain mean while it is young. */
static double weight_in(const struct track *track, double memory, size_t age)
{
    return 1 / fmin(fmax(memory, MEMORY_IN_AGES << age), (double)track->labels + CARD_WORTH);
}

/* The width grows on a miss and shrinks on a hit, by steps that balance at the coverage asked. */
static void calibrate(struct track *track, size_t index, double coverage, double size)
{
    struct track_age *age = &track->ages[index];
    const bool missed = size > advice_of(age, &age->older).width;
    const double rate =
        fmax(MULTIPLE_RATE / sqrt(1 << index), 2 / ((double)track->labels + 2 * CARD_WORTH));
    age->multiple *= exp(rate * (missed - (1 - coverage)));
    age->multiple = fmax(LEAST_MULTIPLE, fmin(age->multiple, MOST_MULTIPLE));
}

static void try_age(struct track *track, size_t index, const struct card_target *expected,
                    double coverage, double error)
{
    struct track_age *age = &track->ages[index];
    const double most = MOST_SPREADS * fmax(age->spread, expected->error);
    const double size = fabs(error - age->older.correction);
    for (size_t choice = 0; choice < TRACK_CHOICES; choice++) {
        const double tried = fmin(fabs(error - correction_by(age->older.means, choice)), most);
        age->scores[choice] +=
            weight_in(track, SCORE_MEMORY, index) * (tried - age->scores[choice]);
    }
    calibrate(track, index, coverage, size);
    /* A sensor that rests on one value for days must not shrink the interval to nothing. */
    const double counted = fmax(fmin(size, most), expected->error / 100);
    age->spread += weight_in(track, SPREAD_MEMORY, index) * (counted - age->spread);
}

void track_add(struct track *track, const struct card_target *expected, double coverage,
               double error, bool is_far)
{
    for (size_t age = 0; age < TRACK_AGES; age++)
        try_age(track, age, expected, coverage, error);
    follow_error(track, expected, error, is_far);
    track->labels++;

    /* Renewed at half its age, the older of two snapshots is always within that age's span. */
    track->ages[0].older = snapshot_of(track, 0);
    for (size_t age = 1; age < TRACK_AGES && track->labels % (1U << (age - 1)) == 0; age++) {
        track->ages[age].older = track->ages[age].newer;
        track->ages[age].newer = snapshot_of(track, age);
    }
}
