#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/timeline.h"
#include "base/times.h"

#define YEAR (365 * DAY)
#define BUILT (56 * YEAR)
#define TODAY (BUILT + 100 * DAY)

/* A board's two clocks, and the daemon's timeline on it. */
static struct clock_reading clocks;
static struct timeline timeline;

static void boot(int64_t wall, struct timeline_marks marks)
{
    clocks = (struct clock_reading){wall, 20 * SECOND};
    timeline_start(&timeline, &marks, BUILT, clocks);
}

static void reboot(int64_t wall)
{
    boot(wall, (struct timeline_marks){timeline.time - 30 * SECOND, timeline.steps});
}

static int64_t pass(int64_t duration)
{
    clocks.wall += duration;
    clocks.monotonic += duration;
    return timeline_advance(&timeline, clocks);
}

static int64_t step_by(int64_t duration)
{
    clocks.wall += duration;
    return pass(0);
}

static bool is_wall_time(int64_t time)
{
    return time == clocks.wall;
}

static bool doubt_says(const char *words)
{
    char text[256];
    return timeline_describe_doubt(&timeline, text, sizeof text) && strstr(text, words);
}

static int boot_today(void **state)
{
    (void)state;
    boot(TODAY, (struct timeline_marks){0});
    pass(HOUR);
    return 0;
}

static void a_steady_clock_is_followed_exactly_also_over_a_restart(void **state)
{
    (void)state;
    assert_true(is_wall_time(pass(DAY + 1)));
    reboot(clocks.wall + 7 * DAY);
    assert_true(is_wall_time(pass(1)));
    assert_true(timeline_is_trusted(&timeline) && !doubt_says(""));
    assert_int_equal(timeline.ages_known_from, INT64_MIN);
}

static void after_a_step_back_it_runs_on_until_the_clock_has_caught_up(void **state)
{
    (void)state;
    const int64_t before = timeline.time;
    assert_int_equal(step_by(-2 * HOUR), before);
    assert_true(!timeline_is_trusted(&timeline) && doubt_says("2h before"));
    assert_int_equal(pass(20 * MINUTE), before + 19 * MINUTE);
    assert_true(is_wall_time(pass(40 * HOUR)));
    assert_true(timeline_is_trusted(&timeline));
}

static void in_1970_it_keeps_the_true_pace_and_a_correction_needs_no_jump(void **state)
{
    (void)state;
    const int64_t before = timeline.time;
    step_by(-before);
    assert_int_equal(pass(DAY), before + DAY);
    assert_int_equal(step_by(before), before + DAY);
    assert_true(timeline.jumps == 0 && !doubt_says(""));
}

static void boots_in_1970_follow_on_from_each_other_and_ages_start_anew(void **state)
{
    (void)state;
    boot(SECOND, (struct timeline_marks){0});
    assert_true(doubt_says("before this tanhd was built"));
    for (int i = 0; i < 3; i++) {
        const int64_t last = pass(DAY);
        reboot(SECOND);
        assert_in_range(timeline.time, last + 1, last + MINUTE);
        assert_int_equal(timeline.ages_known_from, timeline.time);
    }
    assert_true(is_wall_time(step_by(TODAY)));
    assert_false(doubt_says(""));
}

static void a_leap_that_is_undone_is_followed_back_and_its_times_are_not_used_again(void **state)
{
    (void)state;
    const int64_t stranded = step_by(3 * HOUR);
    assert_true(timeline_is_trusted(&timeline) && doubt_says("ahead by 3h"));
    const int64_t last = pass(10 * MINUTE);
    assert_true(is_wall_time(step_by(-3 * HOUR)));
    assert_true(!timeline_is_trusted(&timeline) && doubt_says("back by 3h"));
    for (int minute = 0; minute < 12 * 60; minute++)
        assert_not_in_range(pass(MINUTE), stranded, last);
    assert_int_equal(timeline.time, clocks.wall);
}

static void a_boot_in_2099_is_undone_even_after_more_boots(void **state)
{
    (void)state;
    reboot(129 * YEAR);
    for (int i = 0; i < 2 * TIMELINE_LEAPS; i++)
        reboot(pass(HOUR) + 10 * MINUTE);
    reboot(TODAY + 3 * DAY);
    assert_int_equal(timeline.time, clocks.wall);

    boot(129 * YEAR, (struct timeline_marks){0});
    assert_int_equal(step_by(TODAY - 129 * YEAR), TODAY);
}

static void a_boot_some_days_ahead_is_undone_but_a_first_one_is_not(void **state)
{
    (void)state;
    const int64_t before = timeline.time;
    assert_int_equal(step_by(-80 * DAY), before);
    reboot(before + 200 * DAY);
    pass(MINUTE);
    assert_true(is_wall_time(step_by(-200 * DAY + HOUR)));
}

static void each_of_several_undone_leaps_is_skipped(void **state)
{
    (void)state;
    int64_t stranded[2];
    for (int i = 0; i < 2; i++) {
        step_by((i + 1) * DAY);
        stranded[i] = pass(5 * MINUTE);
        step_by(-(i + 1) * DAY);
    }
    for (int minute = 0; minute < 3 * 24 * 60; minute++) {
        assert_not_in_range(pass(MINUTE), stranded[0] - 5 * MINUTE, stranded[0]);
        assert_not_in_range(timeline.time, stranded[1] - 5 * MINUTE, stranded[1]);
    }
}

static void downtime_never_adds_to_an_age_however_often_it_comes(void **state)
{
    (void)state;
    const int64_t sampled = timeline.time;
    for (int i = 0; i < 3 * TIMELINE_LEAPS; i++)
        reboot(pass(MINUTE) + DAY);
    assert_true(timeline_before(&timeline, 2 * HOUR) < sampled);
    assert_true(timeline_before(&timeline, MINUTE) > sampled);
}

static void no_leap_makes_a_sample_older(void **state)
{
    (void)state;
    const int64_t sampled = timeline.time;
    pass(HOUR);
    step_by(10 * YEAR);
    pass(HOUR);
    assert_int_equal(timeline_before(&timeline, 2 * HOUR), sampled);
    assert_int_equal(timeline_before(&timeline, MINUTE), timeline.time - MINUTE);
    reboot(clocks.wall + YEAR);
    assert_in_range(timeline_before(&timeline, 2 * HOUR), sampled, sampled + MINUTE);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, boot_today)
    const struct CMUnitTest tests[] = {
        TEST(a_steady_clock_is_followed_exactly_also_over_a_restart),
        TEST(after_a_step_back_it_runs_on_until_the_clock_has_caught_up),
        TEST(in_1970_it_keeps_the_true_pace_and_a_correction_needs_no_jump),
        TEST(boots_in_1970_follow_on_from_each_other_and_ages_start_anew),
        TEST(a_leap_that_is_undone_is_followed_back_and_its_times_are_not_used_again),
        TEST(a_boot_in_2099_is_undone_even_after_more_boots),
        TEST(a_boot_some_days_ahead_is_undone_but_a_first_one_is_not),
        TEST(each_of_several_undone_leaps_is_skipped),
        TEST(downtime_never_adds_to_an_age_however_often_it_comes),
        TEST(no_leap_makes_a_sample_older),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
