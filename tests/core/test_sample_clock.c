/* The dates of samples from a pipe, on a simulated clock. */
#include "../expect.h"

#include <stdlib.h>

#include "waveform/sample_clock.h"

#define RATE 25600
#define POLL (100 * MILLISECOND)

/* A sensor, the pipe from it, and what has become of its frames. */
struct rig {
    struct sample_clock clock;
    int64_t now;
    int64_t measured;    /* The true time of the next frame. */
    int64_t held_from;   /* That of the first one held. */
    bool has_lost;       /* Frames, since the last read. */
    bool holds_a_hole;   /* Frames have been lost among those held, or just before them. */
    int64_t worst_error; /* Of any date given. */
    int64_t sent, dropped, breaks;
    bool is_refused;
};

static struct rig start(void)
{
    return (struct rig){.clock.rate = RATE, .now = DAY, .measured = DAY, .held_from = DAY};
}

static void decide(struct rig *rig)
{
    const int64_t frames = (int64_t)rig->clock.held;
    const struct sample_verdict verdict = sample_clock_decide(&rig->clock, rig->now, false);
    rig->is_refused |= verdict.action == SAMPLES_TOO_FAST;
    if (verdict.action == SAMPLES_SEND) {
        assert_false(rig->holds_a_hole);
        rig->worst_error = time_later(rig->worst_error, llabs(verdict.time - rig->held_from));
        rig->sent += frames;
        rig->breaks += !verdict.follows;
    }
    if (verdict.action == SAMPLES_DROP)
        rig->dropped += frames;
    if (verdict.action != SAMPLES_HOLD) {
        rig->held_from = rig->measured;
        rig->holds_a_hole = false;
    }
}

static void wait_until(struct rig *rig, int64_t time)
{
    for (; rig->now + POLL < time; decide(rig))
        rig->now += POLL;
    rig->now = time_later(rig->now, time);
}

/* Reads of `frames` each, from a sensor whose clock runs at `speed`, up to 4 ms late. */
static void run(struct rig *rig, int64_t duration, uint64_t frames, double speed)
{
    const int64_t period = (int64_t)((double)frames * SECOND / (RATE * speed));
    for (int64_t i = 0; i < duration / period && !rig->is_refused; i++) {
        wait_until(rig, rig->measured + period + i * 7 % 5 * MILLISECOND);
        rig->measured += period;
        rig->holds_a_hole |= rig->has_lost;
        rig->has_lost = false;
        sample_clock_note(&rig->clock, frames, rig->now);
        decide(rig);
    }
}

static void a_drifting_sensor_keeps_right_times_for_months(void **state)
{
    (void)state;
    struct rig rig = start();
    run(&rig, 60 * DAY, INT64_C(2) * RATE, 1.0002);
    assert_true(rig.sent > INT64_C(60) * 86400 * RATE && rig.dropped == 0 && rig.breaks == 1);
    assert_in_range(rig.worst_error, 0, 20 * MILLISECOND);
}

static void a_sensor_that_is_some_percent_off_has_no_gaps(void **state)
{
    (void)state;
    static const double speeds[] = {0.97, 0.999, 1.001, 1.03};
    for (size_t i = 0; i < 8; i++) {
        struct rig rig = start();
        run(&rig, HOUR, i < 4 ? 256 : 3200, speeds[i % 4]);
        assert_true(!rig.is_refused && rig.dropped == 0 && rig.breaks == 1);
        assert_in_range(rig.worst_error, 0, 100 * MILLISECOND);
    }
}

static void a_delay_loses_nothing_even_at_the_start(void **state)
{
    (void)state;
    struct rig rig = start();
    for (int i = 0; i < 3; i++) {
        wait_until(&rig, rig.now + 5 * SECOND);
        run(&rig, MINUTE, 3200, 1);
    }
    assert_true(rig.sent > INT64_C(178) * RATE && rig.dropped == 0 && rig.breaks == 1);
    assert_in_range(rig.worst_error, 0, 20 * MILLISECOND);
}

static void a_loss_is_never_bridged_even_within_a_backlog(void **state)
{
    (void)state;
    static const int64_t losses[] = {300 * MILLISECOND, 3 * SECOND, DAY};
    for (size_t i = 0; i < 6; i++) {
        struct rig rig = start();
        run(&rig, MINUTE, 3200, 1);
        if (i >= 3) { /* The reader was held up, and the pipe has kept the first two seconds. */
            rig.now += 2 * SECOND + losses[i % 3];
            run(&rig, 2 * SECOND, 3200, 1);
        }
        wait_until(&rig, rig.measured + losses[i % 3]);
        rig.measured += losses[i % 3];
        rig.has_lost = true;
        run(&rig, MINUTE, 3200, 1);
        assert_true(rig.breaks == 2 && rig.sent > INT64_C(117) * RATE);
        assert_in_range(rig.worst_error, 0, 20 * MILLISECOND);
    }
}

static void a_loss_in_the_first_half_second_is_not_bridged_either(void **state)
{
    (void)state;
    for (int64_t lost = 0; lost < 2; lost++) { /* A delay first. */
        struct rig rig = start();
        run(&rig, 50 * MILLISECOND, 256, 1);
        wait_until(&rig, rig.measured + 300 * MILLISECOND);
        rig.measured += lost * 300 * MILLISECOND;
        rig.has_lost = lost;
        run(&rig, MINUTE, 256, 1);
        assert_true(rig.sent > INT64_C(58) * RATE && (rig.dropped > 0) == lost);
        assert_in_range(rig.worst_error, 0, 20 * MILLISECOND);
    }
}

static void twice_the_rate_is_refused(void **state)
{
    (void)state;
    struct rig rig = start();
    run(&rig, 20 * SECOND, 3200, 2);
    assert_true(rig.is_refused);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drifting_sensor_keeps_right_times_for_months),
        cmocka_unit_test(a_sensor_that_is_some_percent_off_has_no_gaps),
        cmocka_unit_test(a_delay_loses_nothing_even_at_the_start),
        cmocka_unit_test(a_loss_is_never_bridged_even_within_a_backlog),
        cmocka_unit_test(a_loss_in_the_first_half_second_is_not_bridged_either),
        cmocka_unit_test(twice_the_rate_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
