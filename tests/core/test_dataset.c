/* Which rows a round learns from, and what finding them costs. */
#include "row_fixture.h"

#define PLAIN "inputs = x\ntarget = y\nstep = 10s\n"
#define ALL ((struct window_size){0})
#define NO_END INT64_MAX

/* x is the time, and y its negative, at every step from `first` to `last`. */
static void add_ramp(struct fixture *f, int first, int last)
{
    for (int seconds = first; seconds <= last; seconds += 10) {
        add_number(f, "x", seconds, seconds);
        add_number(f, "y", seconds, -seconds);
    }
}

static void a_label_lies_one_horizon_ahead_and_is_never_held(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "horizon = 20s\ntarget_lags = 0");
    add_ramp(f, -20, 10);
    add_number(f, "x", 20, 20);
    const struct dataset *dataset = build_window(f, ALL, NO_END);
    assert_int_equal(dataset->count, 2);
    assert_int_equal(dataset->times[0], -20 * SECOND);
    expect_values(dataset->features, -20, 20, -10, 10);
    expect_values(dataset->labels, 0, -10);
    fixture_close(f);
}

static void only_completed_steps_make_rows(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN);
    add_ramp(f, 5, 45);
    add_number(f, "y", 4070908800, 1); /* 2099 */
    assert_int_equal(build_window(f, ALL, 50 * SECOND - 1)->count, 4);
    assert_int_equal(build_window(f, ALL, 50 * SECOND)->count, 5);
    assert_int_equal(f->dataset.left_out, 0);
    fixture_close(f);
}

static void the_newest_rows_are_taken_by_count_span_or_memory(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN);
    add_ramp(f, 0, 1000);
    add_number(f, "y", 4070908800, 1); /* Makes no row, so the span does not start from it. */
    const struct window_size sizes[] = {{.rows = 3}, {.span = 30 * SECOND}, {.bytes = 3 * 24 + 23}};
    for (size_t i = 0; i < 3; i++) {
        const struct dataset *dataset = build_window(f, sizes[i], NO_END);
        assert_int_equal(dataset->count, 3);
        expect_values(dataset->features, 980, 990, 1000);
        assert_int_equal(dataset->capped, sizes[i].bytes > 0);
    }
    fixture_close(f);
}

static void a_late_sample_of_the_same_time_replaces_the_first(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN);
    add_ramp(f, 0, 20);
    build_window(f, ALL, NO_END);
    add_number(f, "y", 10, 6);
    add_number(f, "y", 10, 7);
    expect_values(build_window(f, ALL, NO_END)->labels, 0, 7, -20);
    fixture_close(f);
}

static void rows_left_out_are_counted_by_cause(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = x\ntarget = y, z\nstep = 10s\nlags = 0, 2");
    add_ramp(f, 0, 90);
    for (int seconds = 0; seconds < 90; seconds += 10)
        add_number(f, "z", seconds, 1);
    const struct dataset *dataset = build_window(f, ALL, NO_END);
    assert_int_equal(dataset->count, 7);
    expect_values(dataset->labels, -20, 1);
    char text[64];
    dataset_describe_losses(dataset, text, sizeof text);
    assert_string_equal(text, "2 lack x, 1 lacks the label z");
    dataset_describe_losses(dataset, text, 20);
    assert_string_equal(text, "2 lack x, ...");
    fixture_close(f);
}

static void a_classifier_gets_one_hot_labels(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "[channel y]\ncategories = 0, -10, -20");
    add_ramp(f, 0, 30);
    const struct dataset *dataset = build_window(f, ALL, NO_END);
    assert_int_equal(dataset->output_kind, OUTPUT_CLASSES);
    assert_int_equal(dataset->count, 3);
    expect_values(dataset->labels, 1, 0, 0, 0, 1, 0, 0, 0, 1);
    fixture_close(f);
}

static void rare_labels_read_only_the_inputs_near_them(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = x\ntarget = y\nstep = 1m\nlags = 0, 5");
    for (int seconds = 1; seconds <= 3 * 86400; seconds++)
        add_number(f, "x", seconds, seconds);
    for (int seconds = 28800; seconds <= 3 * 86400; seconds += 28800)
        add_number(f, "y", seconds, 1);
    const struct dataset *dataset = build_window(f, ALL, NO_END);
    assert_int_equal(dataset->count, 9);
    expect_values(dataset->features, 28800 - 29.5, 28500 - 29.5);
    assert_in_range(f->visits, 9 * 120, 9 * 200);
    fixture_close(f);
}

static void cost_follows_the_window_and_not_the_store(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "lags = 0-15");
    add_ramp(f, 0, 1000000);
    assert_int_equal(build_window(f, (struct window_size){.rows = 100}, NO_END)->count, 100);
    assert_in_range(f->visits, 0, 500);
    assert_int_equal(build_window(f, (struct window_size){.span = HOUR}, NO_END)->count, 360);
    assert_in_range(f->visits, 0, 1500);
    fixture_close(f);
}

static void long_silence_of_an_input_is_skipped_without_losing_rows(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "horizon = 10s\nlags = 1");
    for (int seconds = 0; seconds <= 3000000; seconds += 10)
        add_number(f, "y", seconds, 1);
    add_number(f, "x", 500000, 1);
    add_number(f, "x", 1000003, 2);
    const struct dataset *dataset = build_window(f, ALL, NO_END);
    assert_int_equal(dataset->count, 7);
    expect_values(dataset->features, 1, 1, 1, 1, 2, 2, 2);
    assert_in_range(f->visits, 0, 60000);
    fixture_close(f);
}

static void times_at_the_ends_of_the_range_do_not_overflow(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = x\ntarget = y\nstep = 3000d\nlags = 0, 12\n"
                                     "horizon = 36000d\n[channel *]\nstamp = start");
    add_ramp(f, 0, 0);
    add_number(f, "y", -9.2e9, 1);
    add_number(f, "y", 9.2e9, 1);
    assert_int_equal(build_window(f, ALL, NO_END)->count, 0);
    assert_null(features_at(f, -9.2e9));
    fixture_close(f);
}

/* The rule for a value, as the manual words it, on one sample a second at most. */
enum {
    SPAN = 3000,
    STEP = 10,
    HOLD = 25
};
#define NO_SAMPLE (-1.0)

static double plain_value(const double *samples, int time, bool holds)
{
    double sum = 0;
    int count = 0;
    for (int at = time; at > time - STEP && at >= 0; at--) {
        sum += samples[at] >= 0 ? samples[at] : 0;
        count += samples[at] >= 0;
    }
    for (int at = time; count == 0 && holds && at >= time - HOLD && at >= 0; at--)
        if (samples[at] != NO_SAMPLE)
            return samples[at];
    return count ? sum / count : NAN;
}

static void add_random(struct fixture *f, const char *name, double *samples, unsigned *seed)
{
    const int rarity = 1 + rand_r(seed) % 40;
    for (int at = 0; at <= SPAN; at++) {
        const double value = rand_r(seed) % 99;
        samples[at] = rand_r(seed) % rarity ? NO_SAMPLE : value < 12 ? GAP : value;
        if (samples[at] != NO_SAMPLE)
            add_number(f, rand_r(seed) % 2 && *name == 'x' ? "other" : name, at, samples[at]);
    }
}

static void check_random_case(unsigned seed)
{
    static double x[SPAN + 1];
    static double y[SPAN + 1];
    struct fixture *f = fixture_open(PLAIN "lags = 0, 1, 7\nhorizon = 10s\n"
                                           "[channel x]\nhold = 25s\nfrom = other");
    add_random(f, "x", x, &seed);
    add_random(f, "y", y, &seed);
    const struct dataset *dataset = build_window(f, ALL, NO_END);
    size_t row = 0;
    for (int t = 0; t < SPAN; t += STEP) {
        const double want[] = {plain_value(x, t, true), plain_value(x, t - STEP, true),
                               plain_value(x, t - 7 * STEP, true)};
        const double label = plain_value(y, t + STEP, false);
        const double *live = features_at(f, t);
        assert_int_equal(live == NULL, isnan(want[0] + want[1] + want[2]) != 0);
        if (!live || isnan(label))
            continue;
        assert_in_range(row + 1, 1, dataset->count);
        expect_all_near(live, want, 3);
        assert_memory_equal(dataset->features + 3 * row, live, sizeof want);
        expect_near(dataset->labels[row++], label);
    }
    assert_int_equal(dataset->count, row);
    fixture_close(f);
}

static void training_and_live_rows_follow_the_plain_rule_on_random_samples(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 100; seed++) {
        print_message("seed %u\r", seed);
        check_random_case(seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_lies_one_horizon_ahead_and_is_never_held),
        cmocka_unit_test(only_completed_steps_make_rows),
        cmocka_unit_test(the_newest_rows_are_taken_by_count_span_or_memory),
        cmocka_unit_test(a_late_sample_of_the_same_time_replaces_the_first),
        cmocka_unit_test(rows_left_out_are_counted_by_cause),
        cmocka_unit_test(a_classifier_gets_one_hot_labels),
        cmocka_unit_test(rare_labels_read_only_the_inputs_near_them),
        cmocka_unit_test(cost_follows_the_window_and_not_the_store),
        cmocka_unit_test(long_silence_of_an_input_is_skipped_without_losing_rows),
        cmocka_unit_test(times_at_the_ends_of_the_range_do_not_overflow),
        cmocka_unit_test(training_and_live_rows_follow_the_plain_rule_on_random_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
