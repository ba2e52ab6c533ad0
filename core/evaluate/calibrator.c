#include "evaluate/calibrator.h"

#include <math.h>
#include <string.h>

/* The weight of the newest error in each running mean: from that error alone to about 80 of them.
 */
static const double rates[CALIBRATOR_RATES] = {1, 0.3, 0.06, 0.012};

/* How many labels the choices' scores and the spread remember. An age remembers at least
 * MEMORY_IN_AGES times its own length. */
#define SCORE_MEMORY 200
#define SPREAD_MEMORY 50
#define MEMORY_IN_AGES 4
#define PRIOR_LABELS 20 /* How many labels the model's own figures count for at the start. */

/* The part of the error that a correction must have saved, and how much more for each older age,
 * whose record rests on fewer separate stretches. */
#define LEAST_GAIN 0.02
#define GAIN_OF_AGE 0.02

#define MOST_SPREADS 10 /* That one error counts for. */

/* The step of the multiple's logarithm, once there are many labels, and the multiple's range. */
#define MULTIPLE_RATE 0.02
#define LEAST_MULTIPLE 0.01
#define MOST_MULTIPLE 50

#define UPSET_FACTOR 3
#define STALE_FACTOR 2 /* A snapshot is stale once the spread has grown this much. */

#define SEED_FAR_WIDTHS 4 /* In seeding, an error this many widths from the recent ones is far. */

struct estimate correction_apply(struct correction correction, double value)
{
    value += correction.bias;
    return (struct estimate){value, value - correction.width, value + correction.width};
}

static double correction_by(const double means[CALIBRATOR_RATES], size_t choice)
{
    return choice == 0 ? 0 : means[(choice - 1) / 2] * (choice % 2 ? 1 : 0.5);
}

static struct calibrator_snapshot snapshot_of(const struct calibrator *calibrator, size_t age)
{
    const double *scores = calibrator->ages[age].scores;
    struct calibrator_snapshot snapshot = {.spread = calibrator->ages[age].spread};
    if (age == CALIBRATOR_AGES - 1)
        return snapshot;
    size_t best = 1;
    for (size_t choice = 2; choice < CALIBRATOR_CHOICES; choice++)
        best = scores[choice] < scores[best] ? choice : best;
    memcpy(snapshot.means, calibrator->means, sizeof snapshot.means);
    if (scores[best] < (1 - LEAST_GAIN - GAIN_OF_AGE * (double)age) * scores[0])
        snapshot.correction = correction_by(calibrator->means, best);
    return snapshot;
}

static void renew_snapshots(struct calibrator *calibrator)
{
    for (size_t age = 0; age < CALIBRATOR_AGES; age++)
        calibrator->ages[age].older = calibrator->ages[age].newer = snapshot_of(calibrator, age);
}

void calibrator_init(struct calibrator *calibrator, const struct target_stats *expected,
                     bool is_off)
{
    *calibrator = (struct calibrator){.is_off = is_off};
    for (struct calibrator_age *age = calibrator->ages; age < calibrator->ages + CALIBRATOR_AGES;
         age++) {
        for (size_t choice = 0; choice < CALIBRATOR_CHOICES; choice++)
            age->scores[choice] = expected->error;
        age->spread = expected->error;
        age->multiple = expected->width / expected->error;
    }
    renew_snapshots(calibrator);
}

bool calibrator_is_upset(const struct calibrator *calibrator, const struct target_stats *expected)
{
    double most = fabs(calibrator->means[CALIBRATOR_RATES - 1]);
    for (size_t age = 0; age < CALIBRATOR_AGES; age++)
        most = fmax(most, fmax(calibrator->ages[age].spread, calibrator->ages[age].scores[0]));
    return most > UPSET_FACTOR * fmax(expected->error, expected->typical_error);
}

static void follow_error(struct calibrator *calibrator, const struct target_stats *expected,
                         double error, bool is_far)
{
    const double limit = model_stats_wild_error(expected);
    const bool is_spike = is_far && !calibrator->was_far;
    calibrator->was_far = is_far;
    for (size_t i = 0; !is_spike && !calibrator->is_off && i < CALIBRATOR_RATES; i++)
        calibrator->means[i] +=
            rates[i] * (fmax(-limit, fmin(error, limit)) - calibrator->means[i]);
}

void calibrator_reseed(struct calibrator *calibrator, const struct target_stats *expected,
                       const double *errors, size_t count, size_t stride)
{
    memset(calibrator->means, 0, sizeof calibrator->means);
    calibrator->was_far = false;
    for (size_t i = 0; i < count; i++) {
        const double error = errors[i * stride];
        if (fabs(error) > model_stats_gross_error(expected))
            continue;
        follow_error(calibrator, expected, error,
                     fabs(error - calibrator->means[1]) > SEED_FAR_WIDTHS * expected->width);
    }
    renew_snapshots(calibrator);
}

static size_t age_of(double labels_ahead)
{
    size_t age = 0;
    while (age < CALIBRATOR_AGES - 1 && labels_ahead > 1 << age)
        age++;
    return age;
}

static struct correction correction_of(const struct calibrator_age *age,
                                       const struct calibrator_snapshot *snapshot)
{
    return (struct correction){snapshot->correction, age->multiple * snapshot->spread};
}

struct correction calibrator_correction(const struct calibrator *calibrator, double labels_ahead)
{
    const size_t age = age_of(labels_ahead);
    const struct calibrator_snapshot snapshot = snapshot_of(calibrator, age);
    return correction_of(&calibrator->ages[age], &snapshot);
}

struct correction calibrator_past_correction(const struct calibrator *calibrator,
                                             double labels_ahead)
{
    const struct calibrator_age *age = &calibrator->ages[age_of(labels_ahead)];
    return correction_of(age, &age->older);
}

/* The weight of the newest label in a running mean, which is a plain mean while it is young. */
static double weight_in(const struct calibrator *calibrator, double memory, size_t age)
{
    return 1 / fmin(fmax(memory, MEMORY_IN_AGES << age), (double)calibrator->labels + PRIOR_LABELS);
}

/* The width grows on a miss and shrinks on a hit, by steps that balance at the coverage asked. */
static void calibrate(struct calibrator *calibrator, size_t index, double coverage, double size)
{
    struct calibrator_age *age = &calibrator->ages[index];
    const bool missed = size > correction_of(age, &age->older).width;
    /* Anti-windup. The spread has answered these misses already, and will be used in its turn. */
    if (missed && age->spread > STALE_FACTOR * age->older.spread &&
        size <= age->multiple * age->spread)
        return;
    const double rate =
        fmax(MULTIPLE_RATE / sqrt(1 << index), 2 / ((double)calibrator->labels + 2 * PRIOR_LABELS));
    age->multiple *= exp(rate * (missed - (1 - coverage)));
    age->multiple = fmax(LEAST_MULTIPLE, fmin(age->multiple, MOST_MULTIPLE));
}

static void try_age(struct calibrator *calibrator, size_t index,
                    const struct target_stats *expected, double coverage, double error)
{
    struct calibrator_age *age = &calibrator->ages[index];
    const double most = MOST_SPREADS * fmax(age->spread, expected->error);
    const double size = fabs(error - age->older.correction);
    for (size_t choice = 0; choice < CALIBRATOR_CHOICES; choice++) {
        const double tried = fmin(fabs(error - correction_by(age->older.means, choice)), most);
        age->scores[choice] +=
            weight_in(calibrator, SCORE_MEMORY, index) * (tried - age->scores[choice]);
    }
    calibrate(calibrator, index, coverage, size);
    /* A sensor that rests on one value for days must not shrink the interval to nothing. */
    const double counted = fmax(fmin(size, most), expected->error / 100);
    age->spread += weight_in(calibrator, SPREAD_MEMORY, index) * (counted - age->spread);
}

void calibrator_add(struct calibrator *calibrator, const struct target_stats *expected,
                    double coverage, double error, bool is_far)
{
    for (size_t age = 0; age < CALIBRATOR_AGES; age++)
        try_age(calibrator, age, expected, coverage, error);
    follow_error(calibrator, expected, error, is_far);
    calibrator->labels++;

    /* Renewed at half its age, the older of two snapshots is always within that age's span. */
    calibrator->ages[0].older = snapshot_of(calibrator, 0);
    for (size_t age = 1; age < CALIBRATOR_AGES && calibrator->labels % (1U << (age - 1)) == 0;
         age++) {
        calibrator->ages[age].older = calibrator->ages[age].newer;
        calibrator->ages[age].newer = snapshot_of(calibrator, age);
    }
}
