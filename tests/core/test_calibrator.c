/* Corrections and intervals, on errors of known kinds. The random numbers start from SEED. */
#include <stdlib.h>

#include "evaluate/calibrator.h"
#include "expect.h"

#define SEED 7

enum {
    LABELS = 20000
};

static const struct target_stats expected = {.error = 0.8, .width = 1.64, .usual_error = 10};
static double errors[LABELS];

static double normal(void)
{
    return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

/* Each error is `memory` times the last plus noise, with a deviation of `size` in all. */
static void make_errors(double memory, double size)
{
    srand48(SEED);
    double error = 0;
    for (size_t i = 0; i < LABELS; i++)
        errors[i] = error = memory * error + size * sqrt(1 - memory * memory) * normal();
}

struct result {
    double coverage, gain; /* The corrected error over the uncorrected. */
};

/* Predicts each error when the newest one known is `ahead` labels back. */
static struct result replay(size_t ahead, double coverage)
{
    struct calibrator calibrator;
    calibrator_init(&calibrator, &expected, false);
    double covered = 0, corrected = 0, raw = 0;
    for (size_t i = 0; i + ahead < LABELS; i++) {
        calibrator_add(&calibrator, &expected, coverage, errors[i], false);
        const struct correction correction = calibrator_correction(&calibrator, (double)ahead);
        const double left = fabs(errors[i + ahead] - correction.bias);
        covered += left <= correction.width;
        corrected += left;
        raw += fabs(errors[i + ahead]);
    }
    return (struct result){covered / (double)(LABELS - ahead), corrected / raw};
}

static void expect_between(double got, double low, double high)
{
    if (!(got >= low && got <= high))
        fail_msg("got %g, not %g to %g; the seed is %d", got, low, high, SEED);
}

static void intervals_hold_their_share_whatever_the_card_said(void **state)
{
    (void)state;
    static const double sizes[] = {0.05, 1, 20}, coverages[] = {0.5, 0.9, 0.99};
    for (size_t i = 0; i < 9; i++) {
        const double coverage = coverages[i % 3];
        make_errors(0.9, sizes[i / 3]);
        expect_between(replay(1, coverage).coverage, coverage - 0.01, coverage + 0.01);
        expect_between(replay(50, coverage).coverage, coverage - 0.04, coverage + 0.04);
    }
}

static void lasting_errors_are_corrected_only_while_the_labels_are_fresh(void **state)
{
    (void)state;
    make_errors(0.95, 1);
    expect_between(replay(1, 0.9).gain, 0.3, 0.33);  /* The best possible is 0.312. */
    expect_between(replay(8, 0.9).gain, 0.73, 0.83); /* And here 0.748. */
    expect_between(replay(200, 0.9).gain, 0.99, 1.01);
}

static void noise_is_left_alone(void **state)
{
    (void)state;
    make_errors(0, 1);
    expect_between(replay(1, 0.9).gain, 0.999, 1.002);
}

static void a_single_spike_corrects_nothing_but_a_second_does(void **state)
{
    (void)state;
    struct calibrator calibrator;
    calibrator_init(&calibrator, &expected, false);
    for (int i = 0; i < 10; i++)
        calibrator_add(&calibrator, &expected, 0.9, 3, false);
    calibrator_add(&calibrator, &expected, 0.9, 1e30, true);
    expect_near(calibrator_correction(&calibrator, 1).bias, 3);
    calibrator_add(&calibrator, &expected, 0.9, 1e30, true);
    expect_near(calibrator_correction(&calibrator, 1).bias, model_stats_wild_error(&expected));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_hold_their_share_whatever_the_card_said),
        cmocka_unit_test(lasting_errors_are_corrected_only_while_the_labels_are_fresh),
        cmocka_unit_test(noise_is_left_alone),
        cmocka_unit_test(a_single_spike_corrects_nothing_but_a_second_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
