/* Which rows a mark takes away. */
#include "row_fixture.h"

#define PLAIN "inputs = x\ntarget = y\nstep = 10s\n"

/* x and y at every step from 0 s to 200 s. */
static struct fixture *open_ramp(const char *text)
{
    struct fixture *f = fixture_open(text);
    f->source = sample_set_source(f->set);
    f->source.model = "m";
    for (int seconds = 0; seconds <= 200; seconds += 10) {
        add_number(f, "x", seconds, seconds);
        add_number(f, "y", seconds, -seconds);
    }
    return f;
}

static void add_mark(struct fixture *f, struct mark mark)
{
    expect_success(sample_set_add_mark(f->set, &mark, &f->err), &f->err);
}

/* Gives the times, in seconds, of the rows that there would be without marks but are not. */
static void expect_marked(struct fixture *f, const char *expected)
{
    struct sample_source unmarked = f->source;
    unmarked.list_marks = NULL;
    struct dataset all;
    const struct window_size size = {0};
    expect_success(dataset_build(&all, f->spec, &size, &unmarked, INT64_MAX, &f->err), &f->err);
    const struct dataset *rest = build_window(f, size, INT64_MAX);
    char text[200] = "";
    for (size_t row = 0, kept = 0; row < all.count; row++) {
        if (kept < rest->count && rest->times[kept] == all.times[row])
            kept++;
        else
            text_append(text, sizeof text, "%s%d", *text ? " " : "",
                        (int)(all.times[row] / SECOND));
    }
    assert_string_equal(text, expected);
    assert_int_equal(rest->marked, all.count - rest->count);
    dataset_free(&all);
    fixture_close(f);
}

static void a_mark_takes_the_steps_that_it_overlaps(void **state)
{
    (void)state;
    struct fixture *f = open_ramp(PLAIN);
    add_mark(f, (struct mark){.kind = MARK_FAULT, .from = 50 * SECOND, .to = 61 * SECOND});
    add_mark(f, (struct mark){.kind = MARK_BAD_DATA, .from = 55 * SECOND, .to = 56 * SECOND});
    add_mark(f, (struct mark){.kind = MARK_MAINTENANCE, .from = 181 * SECOND, .to = MARK_OPEN});
    expect_marked(f, "50 60 70 190 200");
}

static void marks_of_other_models_channels_and_kinds_take_nothing(void **state)
{
    (void)state;
    struct fixture *f = open_ramp(PLAIN);
    add_mark(f, (struct mark){.kind = MARK_NORMAL, .to = MARK_OPEN});
    add_mark(f, (struct mark){.to = MARK_OPEN, .model = "other"});
    add_mark(f, (struct mark){.to = MARK_OPEN, .model = "other", .channel = "x"});
    add_mark(f, (struct mark){.to = MARK_OPEN, .channel = "z"});
    add_mark(f, (struct mark){.to = 10 * SECOND, .model = "M", .channel = "X"});
    expect_marked(f, "0 10");
}

static void a_forecast_loses_the_rows_that_read_the_mark(void **state)
{
    (void)state;
    static const struct {
        const char *channel, *rows;
    } cases[] = {{"x", "100 110 120"}, {"y", "70 100"}, {NULL, "70 80 90 100 110 120"}};
    for (size_t i = 0; i < 3; i++) {
        struct fixture *f = open_ramp(PLAIN "horizon = 30s\nlags = 0, 2\ntarget_lags = 0");
        add_mark(f, (struct mark){
                        .from = 100 * SECOND, .to = 100 * SECOND, .channel = cases[i].channel});
        expect_marked(f, cases[i].rows);
    }
}

static void a_marked_sample_counts_for_as_long_as_it_is_held(void **state)
{
    (void)state;
    for (int is_named = 0; is_named < 2; is_named++) {
        struct fixture *f = open_ramp("inputs = x, set\ntarget = y\nstep = 10s\n"
                                      "[channel set]\nhold = 60d");
        add_number(f, "set", 0, 1);
        add_number(f, "set", 50, 2);
        add_number(f, "set", 120, 3);
        add_mark(f, (struct mark){.from = 45 * SECOND,
                                  .to = 50 * SECOND,
                                  .channel = is_named ? "set" : NULL});
        expect_marked(f, is_named ? "50 60 70 80 90 100 110" : "50");
    }
}

static void the_window_reaches_back_past_a_long_mark(void **state)
{
    (void)state;
    struct fixture *f = open_ramp(PLAIN);
    for (int seconds = 210; seconds < 400000; seconds += 10)
        add_number(f, "y", seconds, 0);
    add_mark(f, (struct mark){.from = 195 * SECOND, .to = MARK_OPEN});
    const struct dataset *dataset = build_window(f, (struct window_size){.rows = 2}, INT64_MAX);
    assert_int_equal(dataset->count, 2);
    expect_values(dataset->features, 180, 190);
    assert_in_range(dataset->marked, 20000, 30000);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mark_takes_the_steps_that_it_overlaps),
        cmocka_unit_test(marks_of_other_models_channels_and_kinds_take_nothing),
        cmocka_unit_test(a_forecast_loses_the_rows_that_read_the_mark),
        cmocka_unit_test(a_marked_sample_counts_for_as_long_as_it_is_held),
        cmocka_unit_test(the_window_reaches_back_past_a_long_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
