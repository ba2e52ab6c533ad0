/* Which rows a round trains on, and which it judges by. */
#include "row_fixture.h"
#include "train/round.h"

#define FORECAST "inputs = a\ntarget = y\nstep = 1s\nhorizon = 10s\nsteps = 100\nmembers = 4\n"

/* Leaves the members as they start, and notes what it was asked to do. */
struct spy {
    size_t calls, rows[2];
    uint32_t steps[2];
    float first_start[4]; /* Of the first call: one parameter of each member. */
    float poison;         /* Added to every parameter. */
};

static int pretend_to_train(void *context, const struct training *training, struct error *err)
{
    const struct tanhd_job *job = training->job;
    const float *start = training->start;
    float *parameters = training->result;
    (void)err;
    struct spy *spy = context;
    const size_t size = tanhd_graph_parameters(job->graph);
    assert_true(spy->calls < 2);
    for (size_t m = 0; spy->calls == 0 && m < job->member_count; m++)
        spy->first_start[m] = start[m * size];
    spy->rows[spy->calls] = job->features.rows;
    spy->steps[spy->calls++] = training->steps;
    for (size_t i = 0; i < job->member_count * size; i++)
        parameters[i] = start[i] + (i % size == 0 ? 0.001F : 0) + spy->poison;
    return 0;
}

static struct fixture *open_with_rows(const char *text)
{
    struct fixture *fixture = fixture_open(text);
    for (int second = 1; second <= 2000; second++) {
        add_number(fixture, "a", second, sin(second));
        add_number(fixture, "y", second + 10, 3 * sin(second));
    }
    return fixture;
}

/* Runs a round on the first `rows` rows. Returns NULL for a refusal. */
static struct model_bundle *run(struct fixture *fixture, int rows,
                                const struct model_bundle *incumbent, struct spy *spy,
                                struct verdict *verdict)
{
    const struct round_task task = {
        .config = &fixture->settings->models[0].train,
        .spec = fixture->spec,
        .dataset = build_window(fixture, (struct window_size){0}, (rows + 10) * SECOND),
        .incumbent = incumbent,
        .trainer = {pretend_to_train, spy},
    };
    struct tanhd_model *model;
    assert_int_equal(task.dataset->count, rows);
    struct round_report report = ROUND_REPORT_EMPTY;
    expect_success(round_run(&task, &model, &report, &fixture->err), &fixture->err);
    if (verdict)
        *verdict = report.verdict;
    round_report_free(&report);
    return model ? model_bundle_open(model, &fixture->err) : NULL;
}

static void the_shadow_stays_a_horizon_short_and_the_model_learns_every_row(void **state)
{
    (void)state;
    struct fixture *fixture = open_with_rows(FORECAST);
    struct spy spy = {0};
    struct model_bundle *first = run(fixture, 1000, NULL, &spy, NULL);
    assert_int_equal(spy.rows[0], 1000 - 150 - 9);
    assert_int_equal(spy.rows[1], 1000);
    assert_int_equal(spy.steps[0] + spy.steps[1], 100);
    assert_int_equal(first->stats->through, 1000 * SECOND);
    model_bundle_free(first);
    fixture_close(fixture);
}

static void the_verdict_rests_on_rows_a_horizon_past_both_sides(void **state)
{
    (void)state;
    struct fixture *fixture = open_with_rows(FORECAST);
    struct model_bundle *first = run(fixture, 1000, NULL, &(struct spy){0}, NULL);
    static const struct {
        size_t new_rows, judged;
    } cases[] = {{16, 0}, {17, 8}, {109, 50}, {1000, 300}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const size_t rows = 1000 + cases[i].new_rows, judged = cases[i].judged;
        struct spy spy = {0};
        struct verdict verdict;
        struct model_bundle *next = run(fixture, (int)rows, first, &spy, &verdict);
        assert_non_null(next);
        assert_int_equal(verdict.scores.rows, judged);
        assert_int_equal(spy.rows[0], judged ? rows - judged - 9 : rows);
        model_bundle_free(next);
    }
    model_bundle_free(first);
    fixture_close(fixture);
}

static void members_continue_only_when_there_is_something_newer(void **state)
{
    (void)state;
    struct fixture *fixture = open_with_rows(FORECAST);
    struct spy cold = {0}, repeated = {0}, warm = {0}, outgrown = {0};
    struct model_bundle *first = run(fixture, 500, NULL, &cold, NULL);
    model_bundle_free(run(fixture, 500, first, &repeated, NULL));
    model_bundle_free(run(fixture, 2000, first, &outgrown, NULL));
    model_bundle_free(run(fixture, 501, first, &warm, NULL));
    assert_memory_equal(repeated.first_start, cold.first_start, sizeof cold.first_start);
    assert_memory_equal(outgrown.first_start, cold.first_start, sizeof cold.first_start);
    for (size_t m = 0; m < 4; m++)
        assert_int_equal(warm.first_start[m] != cold.first_start[m],
                         member_presets[member_preset(m, 4)].continues);
    model_bundle_free(first);
    fixture_close(fixture);
}

static void a_plain_run_is_one_call_on_all_rows(void **state)
{
    (void)state;
    struct fixture *fixture = open_with_rows(FORECAST "recipe = plain\n");
    struct spy spy = {0};
    model_bundle_free(run(fixture, 1000, NULL, &spy, NULL));
    assert_true(spy.calls == 1 && spy.rows[0] == 1000 && spy.steps[0] == 100);
    fixture_close(fixture);
}

static void a_run_is_refused_if_it_blows_up_even_to_finite_numbers(void **state)
{
    (void)state;
    static const char *const recipes[] = {FORECAST, FORECAST "recipe = plain\n"};
    static const float poisons[] = {NAN, 1e38F, 50};
    for (size_t i = 0; i < 6; i++) {
        struct fixture *fixture = open_with_rows(recipes[i % 2]);
        struct verdict verdict;
        assert_null(run(fixture, 100, NULL, &(struct spy){.poison = poisons[i / 2]}, &verdict));
        expect_text_has(verdict.reason, "diverged");
        fixture_close(fixture);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shadow_stays_a_horizon_short_and_the_model_learns_every_row),
        cmocka_unit_test(the_verdict_rests_on_rows_a_horizon_past_both_sides),
        cmocka_unit_test(members_continue_only_when_there_is_something_newer),
        cmocka_unit_test(a_plain_run_is_one_call_on_all_rows),
        cmocka_unit_test(a_run_is_refused_if_it_blows_up_even_to_finite_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
