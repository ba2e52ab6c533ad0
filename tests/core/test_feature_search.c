/* What `features = auto` chooses, and what becomes of a model when the choice changes. */
#include "evaluate/evaluator.h"
#include "features/delays.h"
#include "row_fixture.h"
#include "train/feature_search.h"
#include "train/round.h"

#define SOFT_SENSOR "inputs = a, b, c\ntarget = y\nstep = 1m\nfeatures = auto\n"
#define FORECAST "target = y\nstep = 1h\nfeatures = auto\n"
#define MINUTES 20000

struct plant {
    unsigned short random[3];
    double a[MINUTES], b[MINUTES], c[MINUTES];
};

static double noise(struct plant *plant)
{
    return 2 * (erand48(plant->random) + erand48(plant->random) + erand48(plant->random)) - 3;
}

/* Three inputs that wander by themselves, with a deviation of 1. Release it with free(). */
static struct plant *add_inputs(struct fixture *f, unsigned short seed)
{
    struct plant *plant = calloc(1, sizeof *plant);
    assert_non_null(plant);
    plant->random[1] = seed;
    double *const series[] = {plant->a, plant->b, plant->c};
    for (int minute = 1; minute < MINUTES; minute++) {
        for (size_t i = 0; i < 3; i++) {
            series[i][minute] = 0.95 * series[i][minute - 1] + 0.31 * noise(plant);
            add_number(f, (const char[]){(char)('a' + i), 0}, 60.0 * minute, series[i][minute]);
        }
    }
    return plant;
}

/* The spec that a search from `spec` comes to, or NULL if that stays. */
static struct feature_spec *search(struct fixture *f, const struct feature_spec *spec)
{
    struct dataset rows;
    struct feature_finding finding;
    expect_success(
        dataset_build(&rows, spec, &(struct window_size){0}, &f->source, INT64_MAX, &f->err),
        &f->err);
    expect_success(
        feature_search_run(&finding, spec, &rows, &f->source, sample_set_last(f->set), &f->err),
        &f->err);
    dataset_free(&rows);
    return finding.spec;
}

static bool has_feature(const struct feature_spec *spec, const char *name)
{
    for (size_t i = 0; i < spec->feature_count; i++)
        if (strcmp(spec->features[i].name, name) == 0)
            return true;
    return false;
}

static void few_labels_show_dead_times_and_a_mean_and_that_choice_stays(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(SOFT_SENSOR);
    struct plant *plant = add_inputs(f, 1);
    for (int minute = 400; minute < MINUTES; minute += 200) {
        double mean = 0;
        for (int lag = 0; lag < 20; lag++)
            mean += plant->c[minute - lag] / 20;
        const double y = plant->a[minute - 300] - plant->b[minute - 300] + 2 * mean;
        add_number(f, "y", 60.0 * minute, minute == 5000 ? 1e9 : y + 0.01 * noise(plant));
    }
    struct feature_spec *chosen = search(f, f->spec);
    char text[DELAYS_TEXT_SIZE];
    assert_non_null(chosen);
    expect_text_has(delays_describe(chosen, text),
                    "y follows a and b by 5h, and the mean of c over");
    assert_int_equal(chosen->feature_count, 6);
    assert_true(has_feature(chosen, "a[-300]") && has_feature(chosen, "b[-300]"));
    assert_int_equal(chosen->choice.derived[2].window.lag, 0);
    assert_in_range(chosen->choice.derived[2].window.count, 19, 21);
    assert_null(search(f, chosen));
    feature_spec_free(chosen);
    free(plant);
    fixture_close(f);
}

static void neither_chance_nor_drift_passes_for_a_delay(void **state)
{
    (void)state;
    for (unsigned short seed = 1; seed <= 6; seed++) {
        struct fixture *f = fixture_open(SOFT_SENSOR);
        struct plant *plant = add_inputs(f, seed);
        double drift = 0;
        for (int minute = 1; minute < MINUTES / 4; minute += seed % 2 ? 1 : 100) {
            drift += 0.05 * noise(plant);
            add_number(f, "y", 60.0 * minute, plant->a[minute] + drift + 0.3 * noise(plant));
        }
        if (search(f, f->spec))
            fail_msg("seed %d chose features", seed);
        free(plant);
        fixture_close(f);
    }
}

static void add_days(struct fixture *f, int days, int every)
{
    unsigned short random[3] = {1};
    for (int hour = 1; hour <= 24 * days; hour++) {
        add_number(f, "a", 3600.0 * hour, erand48(random));
        if (hour % every == 0)
            add_number(f, "y", 3600.0 * hour,
                       hour * 7 % 24 + 9 * sin(hour * M_PI / 12) + erand48(random));
    }
}

static void a_forecast_gets_its_present_value_and_its_season(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(FORECAST "inputs = a\nhorizon = 2h");
    add_days(f, 40, 1);
    struct feature_spec *chosen = search(f, f->spec);
    assert_non_null(chosen);
    assert_true(has_feature(chosen, "y"));
    assert_true(has_feature(chosen, "y[-166..-22:24] - y[-168..-24:24]"));
    feature_spec_free(chosen);
    fixture_close(f);
}

static void a_forecast_of_rare_or_late_labels_never_needs_a_present_one(void **state)
{
    (void)state;
    enum {
        RARE,
        LATE,
        SAID_TO_BE_LATE
    };
    for (int labels = RARE; labels <= SAID_TO_BE_LATE; labels++) {
        struct fixture *f =
            fixture_open(labels == SAID_TO_BE_LATE ? FORECAST "horizon = 8h\ntarget_lags = 9"
                                                   : FORECAST "horizon = 8h\ninputs = a");
        add_days(f, 40, labels == RARE ? 8 : 1);
        if (labels == LATE)
            add_number(f, "a", 41 * 86400.0, 0);
        struct feature_spec *chosen = search(f, f->spec);
        assert_true(has_feature(chosen, "day.sin") && !has_feature(chosen, "y"));
        assert_int_equal(chosen->choice.derived_count, 0);
        feature_spec_free(chosen);
        fixture_close(f);
    }
}

static struct feature_spec *choose(struct fixture *f, struct derived_feature *derived, size_t count)
{
    const struct feature_choice choice = {.derived = derived, .derived_count = count};
    return feature_spec_with_choice(f->spec, &choice, &f->err);
}

static void a_long_delay_beside_a_season_is_not_called_a_dead_time(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(FORECAST "inputs = a\nhorizon = 2h\ntarget_lags = 0");
    struct derived_feature derived[] = {{0, .window = {3, 1, 1}},
                                        {0, .window = {290, 1, 1}},
                                        {1, .window = {22, 1, 1}, .less = {24, 1, 1}}};
    const char *const expected[] = {"y follows a by 5h, and a by 292h", "y follows a by 5h"};
    for (size_t seasons = 0; seasons < 2; seasons++) {
        char text[DELAYS_TEXT_SIZE];
        struct feature_spec *spec = choose(f, derived, 2 + seasons);
        assert_non_null(spec);
        assert_string_equal(delays_describe(spec, text), expected[seasons]);
        feature_spec_free(spec);
    }
    fixture_close(f);
}

static void derived_features_skip_gaps_and_bear_short_history(void **state)
{
    (void)state;
    struct fixture *f =
        fixture_open("inputs = a, mode\ntarget = y\nstep = 1s\nfeatures = auto\n"
                     "[channel *]\nhold = 0s\n[channel mode]\ncategories = on, off");
    struct derived_feature derived[] = {{0, .window = {3, 1, 1}},
                                        {0, .window = {0, 2, 1}, .less = {0, 4, 1}},
                                        {0, .window = {2, 3, 4}},
                                        {1, 1, .window = {0, 4, 1}}};
    struct feature_spec *spec = choose(f, derived, 4);
    assert_true(has_feature(spec, "a[-1..0] - a[-3..0]") && has_feature(spec, "a[-10..-2:4]") &&
                has_feature(spec, "mode=off[-3..0]"));
    struct live_row *live = live_row_create(spec, &f->err);
    double rows[21][7];
    for (int second = 1; second <= 20; second++) {
        add_number(f, "a", second, second == 10 ? GAP : (double)second);
        add_word(f, "mode", second, second % 4 ? "on" : "off");
        add_number(f, "y", second, 0);
        const double *row = live_row_build(live, &f->source, second * SECOND, NULL, 0, &f->err);
        assert_true((row != NULL) == (second != 10));
        if (row)
            memcpy(rows[second], row, sizeof rows[0]);
    }
    expect_values(rows[1], 1, 1, 0, 1, 0, 1, 0);
    expect_values(rows[12], 12, 0, 1, 9, 11.5 - 32 / 3.0, 4, 0.25);
    expect_values(rows[13], 13, 1, 0, 13, 0.5, 7, 0.25);

    /* Each live row was made before any later sample had come. */
    struct dataset all;
    expect_success(
        dataset_build(&all, spec, &(struct window_size){0}, &f->source, INT64_MAX, &f->err),
        &f->err);
    assert_int_equal(all.count, 19);
    for (size_t row = 0; row < all.count; row++)
        assert_memory_equal(all.features + 7 * row, rows[all.times[row] / SECOND], sizeof rows[0]);
    dataset_free(&all);
    live_row_free(live);
    feature_spec_free(spec);
    fixture_close(f);
}

static void no_stored_choice_reads_ahead_or_without_end(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(SOFT_SENSOR);
    struct derived_feature bad[] = {{0, .window = {-1, 1, 1}},
                                    {0, .window = {5, 3, -4}},
                                    {0, .window = {1, 1, 1}, .less = {-2, 1, 1}},
                                    {0, .window = {0, 1000000, 1}},
                                    {0, .window = {0, 3, INT64_MAX / 2}},
                                    {3, .window = {1, 1, 1}},
                                    {9, .window = {1, 1, 1}},
                                    {0, 1, .window = {1, 1, 1}}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_null(choose(f, &bad[i], 1));
        expect_text_has(f->err.message, "a derived feature is malformed");
    }
    const struct feature_choice own_label = {.has_present = true};
    assert_null(feature_spec_with_choice(f->spec, &own_label, &f->err));
    expect_text_has(f->err.message, "its own label");
    fixture_close(f);
}

static void a_mark_takes_the_rows_that_read_it_through_a_delay(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = a\ntarget = y\nstep = 1s\nfeatures = auto");
    f->source = sample_set_source(f->set);
    for (int second = 1; second <= 100; second++) {
        add_number(f, "a", second, second);
        add_number(f, "y", second, second);
    }
    const struct mark mark = {.from = 10 * SECOND, .to = 11 * SECOND, .kind = MARK_BAD_DATA};
    expect_success(sample_set_add_mark(f->set, &mark, &f->err), &f->err);
    struct feature_spec *spec = choose(f, &(struct derived_feature){.window = {50, 3, 1}}, 1);
    struct dataset rows;
    expect_success(
        dataset_build(&rows, spec, &(struct window_size){0}, &f->source, INT64_MAX, &f->err),
        &f->err);
    assert_int_equal(rows.marked, 2 + 4);
    assert_int_equal(dataset_rows_until(&rows, 63 * SECOND),
                     dataset_rows_until(&rows, 59 * SECOND));
    dataset_free(&rows);
    feature_spec_free(spec);
    fixture_close(f);
}

static int leave_untrained(void *context, const struct training *training, struct error *err)
{
    (void)context, (void)err;
    const struct tanhd_job *job = training->job;
    memcpy(training->result, training->start,
           job->member_count * tanhd_graph_parameters(job->graph) * sizeof(float));
    return 0;
}

static struct model_bundle *run(struct fixture *f, const struct model_bundle *incumbent, int minute,
                                bool trains, struct verdict *verdict)
{
    struct runner runner = {.device = RUNNER_CPU, .engine = {.threads = 1}};
    const struct window_size size = {.rows = 1000};
    struct dataset rows;
    const struct round_task task = {
        .config = &f->settings->models[0].train,
        .spec = round_spec(f->spec, incumbent),
        .dataset = &rows,
        .incumbent = incumbent,
        .window = &size,
        .source = &f->source,
        .trainer = {trains ? runner_train : leave_untrained, &runner},
    };
    struct tanhd_model *model;
    struct round_report report = ROUND_REPORT_EMPTY;
    expect_success(dataset_build(&rows, task.spec, &size, &f->source, minute * MINUTE, &f->err),
                   &f->err);
    expect_success(round_run(&task, &model, &report, &f->err), &f->err);
    *verdict = report.verdict;
    round_report_free(&report);
    dataset_free(&rows);
    assert_non_null(model);
    return model_bundle_open(model, &f->err);
}

/* The label bends with `a`. It also follows `b`, by one delay and from minute 1,500 on by another.
 */
static struct fixture *open_changing_plant(void)
{
    struct fixture *f = fixture_open(SOFT_SENSOR "members = 1\nsteps = 3000");
    struct plant *plant = add_inputs(f, 3);
    for (int minute = 100; minute < 4000; minute++) {
        const double delayed = plant->b[minute - (minute < 1500 ? 30 : 60)];
        add_number(f, "y", 60.0 * minute,
                   fabs(plant->a[minute]) + 2 * delayed + 0.1 * noise(plant));
    }
    free(plant);
    return f;
}

/* How far the first network is from a straight line in `a`. */
static double bend_of(const struct model_bundle *bundle)
{
    struct tanhd_predictor *predictor = tanhd_predictor_create(bundle->model, NULL);
    double outputs[3][2];
    for (int i = 0; i < 3; i++)
        tanhd_predict_members(predictor, (const double[]){1.5 * (i - 1), 0, 0, 0}, outputs[i]);
    tanhd_predictor_free(predictor);
    return (outputs[0][0] + outputs[2][0]) / 2 - outputs[1][0];
}

static void a_change_faces_the_gate_and_keeps_what_was_learned(void **state)
{
    (void)state;
    struct fixture *f = open_changing_plant();
    struct verdict verdict;
    struct model_bundle *first = run(f, NULL, 1400, true, &verdict);
    struct model_bundle *second = run(f, first, 3000, false, &verdict);
    assert_true(has_feature(first->spec, "b[-30]") && !has_feature(first->spec, "b[-60]"));
    assert_true(has_feature(second->spec, "b[-60]") && !has_feature(second->spec, "b[-30]"));
    expect_text_has(verdict.reason, "better than the serving version");

    /* No step was taken, so the bend can only have been handed on. */
    if (!(bend_of(first) > 0.8 && fabs(bend_of(second) / bend_of(first) - 1) < 0.3))
        fail_msg("a bend of %g has become %g", bend_of(first), bend_of(second));
    model_bundle_free(first);
    model_bundle_free(second);
    fixture_close(f);
}

static void a_version_with_other_features_can_be_rolled_back(void **state)
{
    (void)state;
    struct fixture *f = open_changing_plant();
    struct verdict verdict;
    struct model_bundle *stale = run(f, NULL, 1400, true, &verdict);
    struct model_bundle *right = run(f, NULL, 3000, true, &verdict);
    for (int i = 0; i < 2; i++) {
        const struct evaluator_models models = {i ? stale : right, i ? right : stale, true, NULL};
        struct evaluator *evaluator =
            evaluator_start(models, NULL, &f->source, 3000 * MINUTE, &f->err);
        expect_success(evaluator_update(evaluator, &f->source, 3200 * MINUTE, EVALUATOR_NO_CHANGE,
                                        NULL, &f->err),
                       &f->err);
        assert_int_equal(evaluator_calls_for_rollback(evaluator, &verdict), i);
        evaluator_free(evaluator);
    }
    model_bundle_free(stale);
    model_bundle_free(right);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_labels_show_dead_times_and_a_mean_and_that_choice_stays),
        cmocka_unit_test(neither_chance_nor_drift_passes_for_a_delay),
        cmocka_unit_test(a_forecast_gets_its_present_value_and_its_season),
        cmocka_unit_test(a_forecast_of_rare_or_late_labels_never_needs_a_present_one),
        cmocka_unit_test(a_long_delay_beside_a_season_is_not_called_a_dead_time),
        cmocka_unit_test(derived_features_skip_gaps_and_bear_short_history),
        cmocka_unit_test(no_stored_choice_reads_ahead_or_without_end),
        cmocka_unit_test(a_mark_takes_the_rows_that_read_it_through_a_delay),
        cmocka_unit_test(a_change_faces_the_gate_and_keeps_what_was_learned),
        cmocka_unit_test(a_version_with_other_features_can_be_rolled_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
