#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/times.h"
#include "evaluate/schedule.h"

static const struct schedule_rules rules = {
    .min_rows = 30, .most_rows = 1000, .retrain_every = DAY, .retrains_on_drift = true};

/* A model on a simulated clock. Its rounds take no time, and find `rows` rows. */
struct world {
    struct schedule schedule;
    struct schedule_data data;
    int64_t now, rows;
    bool broken;
    int versions, rounds;
};

static void add_label(struct world *world, bool complete)
{
    world->data.labels++;
    world->data.label_revision++;
    world->data.revision++;
    world->rows += complete && world->rows < rules.most_rows;
}

static struct schedule_plan plan_of(const struct world *world)
{
    return schedule_plan(&world->schedule, &rules, &world->data, world->now);
}

static void pass_a_second(struct world *world)
{
    world->now += SECOND;
    const struct schedule_plan plan = plan_of(world);
    if (plan.at > world->now)
        return;
    world->rounds++;
    schedule_started(&world->schedule, &world->data);
    if (world->broken) {
        schedule_failed(&world->schedule, &plan, world->now);
    } else {
        world->versions += world->rows >= plan.least_rows;
        schedule_ended(&world->schedule, &plan, world->rows, world->versions > 0, world->now);
    }
}

static void pass(struct world *world, int64_t duration)
{
    for (const int64_t end = world->now + duration; world->now < end;)
        pass_a_second(world);
}

static struct world trained_world(void)
{
    struct world world = {0};
    for (int i = 0; i < 100; i++)
        add_label(&world, true);
    pass_a_second(&world);
    assert_int_equal(world.versions, 1);
    return world;
}

static void versions_come_at_min_rows_and_at_each_doubling_until_the_window_is_full(void **state)
{
    (void)state;
    static const int64_t wanted[] = {30, 60, 120, 240, 480, 960, 1920};
    struct world world = {0};
    for (int64_t labels = 1; labels <= 10000; labels++) {
        const int before = world.versions;
        add_label(&world, true);
        pass_a_second(&world);
        if (world.versions > before)
            assert_int_equal(labels, wanted[before % 7]);
    }
    assert_int_equal(world.rounds, 7);
}

static void a_due_round_waits_for_a_new_label(void **state)
{
    (void)state;
    struct world world = trained_world();
    world.data.revision++;
    pass(&world, 2 * DAY);
    assert_int_equal(plan_of(&world).cause, SCHEDULE_NEEDS_LABELS);
    add_label(&world, true);
    pass_a_second(&world);
    assert_int_equal(world.versions, 2);
    add_label(&world, true);
    assert_int_equal(plan_of(&world).at, world.now + DAY);
}

static void labels_that_make_no_rows_are_looked_at_only_now_and_then(void **state)
{
    (void)state;
    struct world world = {0};
    for (int i = 0; i < 3600; i++) {
        add_label(&world, false);
        pass_a_second(&world);
    }
    assert_in_range(world.rounds, 55, 70);
    pass(&world, HOUR);
    assert_int_equal(plan_of(&world).cause, SCHEDULE_NEEDS_ROWS);
}

static void a_doubling_that_was_not_one_gives_no_version(void **state)
{
    (void)state;
    struct world world = trained_world();
    for (int i = 0; i < 100; i++)
        add_label(&world, i < 10);
    pass(&world, HOUR);
    assert_int_equal(world.rounds, 2);
    assert_int_equal(world.versions, 1);
}

static void a_failing_round_is_retried_ever_more_slowly_until_it_works(void **state)
{
    (void)state;
    struct world world = trained_world();
    add_label(&world, true);
    schedule_import_ended(&world.schedule, &world.data);
    world.broken = true;
    pass(&world, 10 * HOUR);
    assert_in_range(world.rounds, 15, 20);
    world.broken = false;
    pass(&world, HOUR);
    assert_int_equal(world.versions, 2);
}

static void a_label_whose_step_was_open_is_new_when_the_step_ends(void **state)
{
    (void)state;
    struct world world = trained_world();
    world.data.open = true;
    world.data.closes_at = 7 * DAY;
    schedule_resume(&world.schedule, &world.data, world.rows, world.now);
    assert_int_equal(plan_of(&world).at, 7 * DAY);
}

static void drift_that_no_round_cures_is_retried_ever_more_slowly(void **state)
{
    (void)state;
    struct world world = trained_world();
    world.data.drifting = true;
    pass(&world, MINUTE);
    assert_int_equal(world.versions, 1); /* There is no new label yet. */
    for (int second = 0; second < 1000; second++) {
        world.data.label_revision++;
        pass_a_second(&world);
        assert_true(world.versions >= 2);
    }
    assert_int_equal(world.versions, 11);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_come_at_min_rows_and_at_each_doubling_until_the_window_is_full),
        cmocka_unit_test(a_due_round_waits_for_a_new_label),
        cmocka_unit_test(labels_that_make_no_rows_are_looked_at_only_now_and_then),
        cmocka_unit_test(a_doubling_that_was_not_one_gives_no_version),
        cmocka_unit_test(a_failing_round_is_retried_ever_more_slowly_until_it_works),
        cmocka_unit_test(a_label_whose_step_was_open_is_new_when_the_step_ends),
        cmocka_unit_test(drift_that_no_round_cures_is_retried_ever_more_slowly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
