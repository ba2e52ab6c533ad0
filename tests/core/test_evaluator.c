/* What following labels costs, and that a stored checkpoint of an earlier format still counts. */
#include "evaluate/evaluator.h"
#include "row_fixture.h"
#include "train/round.h"

#define LEARNED 200

static void add_row(struct fixture *f, int second, double b)
{
    add_number(f, "a", second, sin(second));
    if (!isnan(b))
        add_number(f, "b", second, b);
    add_number(f, "y", second, 3 * sin(second) + sin(second / 9.0));
}

static struct model_bundle *train_model(struct fixture *f)
{
    for (int second = 1; second <= LEARNED; second++)
        add_row(f, second, cos(second));
    struct runner runner = {.device = RUNNER_CPU, .engine = {.threads = 1}};
    const struct round_task task = {
        .config = &f->settings->models[0].train,
        .spec = f->spec,
        .dataset = build_window(f, (struct window_size){0}, INT64_MAX),
        .trainer = {runner_train, &runner},
    };
    struct tanhd_model *model;
    struct round_report report = ROUND_REPORT_EMPTY;
    expect_success(round_run(&task, &model, &report, &f->err), &f->err);
    round_report_free(&report);
    return model_bundle_open(model, &f->err);
}

#define MODEL "inputs = a, b\ntarget = y\nstep = 1s\nsteps = 50\nmembers = 1\n[channel b]\nmax = 9"

static void update(struct evaluator *evaluator, struct fixture *f, int second)
{
    expect_success(evaluator_update(evaluator, &f->source, second * SECOND, EVALUATOR_NO_CHANGE,
                                    NULL, &f->err),
                   &f->err);
}

static void an_input_without_values_costs_no_more_with_each_step(void **state)
{
    (void)state;
    static const double silent_or_rejected[] = {NAN, 99};
    for (size_t i = 0; i < 2; i++) {
        struct fixture *f = fixture_open(MODEL);
        struct model_bundle *bundle = train_model(f);
        const struct evaluator_models models = {bundle, NULL, true, NULL};
        struct evaluator *stepwise =
            evaluator_start(models, NULL, &f->source, LEARNED * SECOND, &f->err);
        struct evaluator *at_once =
            evaluator_start(models, NULL, &f->source, LEARNED * SECOND, &f->err);
        for (int second = LEARNED + 1; second <= 2000; second++) {
            add_row(f, second, second > 220 && second < 1990 ? silent_or_rejected[i] : 0);
            f->visits = 0;
            update(stepwise, f, second);
            assert_in_range(f->visits, 1, 100);
        }
        update(at_once, f, 2000);
        const struct error_tracker_target *a = evaluator_snapshot(stepwise)->after->targets;
        const struct error_tracker_target *b = evaluator_snapshot(at_once)->after->targets;
        assert_in_range((int)a->newer.labels, 31, 45);
        assert_memory_equal(&a->newer, &b->newer, sizeof a->newer);
        evaluator_free(stepwise);
        evaluator_free(at_once);
        model_bundle_free(bundle);
        fixture_close(f);
    }
}

static void a_checkpoint_of_an_earlier_format_keeps_its_figures(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(MODEL);
    struct model_bundle *bundle = train_model(f);
    const size_t size =
        sizeof(struct error_tracker) + offsetof(struct error_tracker_target, recent_errors);
    assert_int_equal(size, 2304); /* As it was released. */
    struct error_tracker *stored = calloc(1, error_tracker_size(bundle));
    struct error_tracker *loaded = calloc(1, error_tracker_size(bundle));
    stored->format = 1;
    stored->targets[0].newer.labels = 77;
    assert_true(error_tracker_load(loaded, bundle, stored, size));
    expect_near(loaded->targets[0].newer.labels, 77);
    assert_true(error_tracker_corrects(loaded));
    assert_false(error_tracker_load(loaded, bundle, stored, size + 8));

    stored->format = 2;
    assert_true(error_tracker_load(loaded, bundle, stored, 2520));
    expect_near(loaded->targets[0].newer.labels, 77);
    free(stored);
    free(loaded);
    model_bundle_free(bundle);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_input_without_values_costs_no_more_with_each_step),
        cmocka_unit_test(a_checkpoint_of_an_earlier_format_keeps_its_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
