/* The layers beyond dense, on every back end. `test_layers [VARIANT [TEST-PATTERN]]` runs a part.
 * tests/e2e/test_torch.py compares them with PyTorch. */
#include <stdlib.h>
#include <string.h>

#include <tanhd/model.h>

#include "exact.h"
#include "variants.h"

#define BRANCHED "dense(3, tanh), batchnorm, add(dense(2), dense(2)), softmax"
#define IMAGE "reshape(16, 16, 3), conv(3x3, 1, relu), flatten, dense(2)"
#define SERIES "series(12), conv(5, 8, tanh), flatten, dense(3)"

/* Between them, each layer is first, last and in the middle, and of widths that fill no vector. */
static const struct shape small[] = {
    {BRANCHED, 2, 19, 19, TANHD_CROSS_ENTROPY, 2},
    {BRANCHED, 2, 19, 19, TANHD_SQUARED, 2},
    {SERIES, 36, 11, 11, TANHD_CROSS_ENTROPY, 2},
    {"reshape(5, 4, 2), conv(2x3, 11, sigmoid), conv(3x1, 2, tanh), flatten", 40, 11, 11,
     TANHD_HUBER, 2},
    {"dense(12, tanh), series(4), conv(2, 3, tanh), batchnorm, flatten, dense(9)", 3, 9, 9,
     TANHD_SQUARED, 2},
    {"batchnorm, dense(35, tanh), softmax, dense(2, tanh), batchnorm", 5, 7, 7, TANHD_SQUARED, 2},
    {"dense(5, tanh), add(identity, (dense(9, tanh), dense(5))), add(dense(5), identity)", 3, 7, 7,
     TANHD_SQUARED, 2},
    {"add(add(dense(4), identity), (dense(3, tanh), dense(4, sigmoid))), dense(1)", 4, 7, 7,
     TANHD_SQUARED, 2},
    {"reshape(9, 1), add(conv(9, 2), (conv(4, 3, tanh), conv(6, 2))), flatten", 9, 3, 3,
     TANHD_SQUARED, 2},
};

/* More rows than one pass takes on a CPU. */
static const struct shape large[] = {
    {IMAGE, 768, 100, 32, TANHD_SQUARED, 2},
    {SERIES, 36, 700, 301, TANHD_CROSS_ENTROPY, 2},
    {BRANCHED, 2, 700, 301, TANHD_CROSS_ENTROPY, 3},
};

static void gradients_match_finite_differences(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    for (size_t i = 0; i < COUNT_OF(small); i++) {
        struct problem problem = problem_create(&small[i]);
        struct tanhd_run *run = open_advanced(&problem.job, 1);
        for (size_t member = 0; member < small[i].members; member++)
            ASSERT_AT_MOST(gradient_error(run, &problem, member), variant_rounds() ? 5e-3 : 2e-5,
                           small[i].layers);
        tanhd_run_close(run);
        problem_free(&problem);
    }
}

static void check_against_reference(const struct shape *shape, uint32_t steps)
{
    struct problem problem = problem_create(shape);
    struct tanhd_run *run = open_advanced(&problem.job, steps);
    assert_like_reference(run, &problem, variant_rounds() ? 0.1 : 2e-3);
    tanhd_run_close(run);
    problem_free(&problem);
}

static void training_matches_the_reference(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    for (size_t i = 0; i < COUNT_OF(small); i++)
        check_against_reference(&small[i], 12);
    for (size_t i = 0; i < COUNT_OF(large); i++)
        check_against_reference(&large[i], 9);
}

static void slices_add_up_and_statistics_rest_with_their_member(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    struct tanhd_error err;
    struct problem problem = problem_create(&small[4]);
    problem.members[1].steps = 5;
    struct tanhd_run *whole = open_advanced(&problem.job, 21),
                     *sliced = open_advanced(&problem.job, 5);
    float *at_end = state_of(sliced, &problem, 1), *later = state_of(whole, &problem, 1);
    assert_memory_equal(at_end, later, 3 * problem.size * sizeof *later);
    ASSERT_OK(tanhd_run_advance(sliced, 16, &err) == 0);
    assert_same_states(whole, sliced, &problem);
    free(at_end);
    free(later);
    tanhd_run_close(whole);
    tanhd_run_close(sliced);
    problem_free(&problem);
}

static void running_statistics_follow_the_batch(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    struct problem problem =
        problem_create(&(struct shape){"batchnorm", 1, 4, 4, TANHD_SQUARED, 1});
    memcpy(problem.features, (float[]){1, 2, 3, 6}, 4 * sizeof(float));
    struct tanhd_run *run = open_advanced(&problem.job, 2);
    float *state = state_of(run, &problem, 0);
    assert_float_equal(state[2], 0.19 * 3, 1e-6);
    assert_float_equal(state[3], 0.81 + 0.19 * 14 / 3, 1e-6);
    free(state);
    tanhd_run_close(run);
    problem_free(&problem);
}

/* Returns the worst error of a saved and loaded model's predictions for the problem's rows. */
static double prediction_error(const struct problem *problem, const float *parameters)
{
    struct tanhd_error err;
    const bool classifies = problem->job.loss == TANHD_CROSS_ENTROPY;
    struct tanhd_model *made = tanhd_model_create(
        &(struct tanhd_model_parts){problem->graph, 1, parameters, .classifies = classifies}, &err);
    size_t size;
    void *file = made ? tanhd_model_save(made, &size, &err) : NULL;
    struct tanhd_model *model = file ? tanhd_model_load(file, size, &err) : NULL;
    struct tanhd_predictor *predictor = model ? tanhd_predictor_create(model, &err) : NULL;
    ASSERT_OK(predictor);
    double *exact = calloc(problem->size, sizeof *exact), features[64], outputs[16], worst = 0;
    for (size_t i = 0; i < problem->size; i++)
        exact[i] = parameters[i];
    const size_t rows = problem->job.features.rows, inputs = problem->graph->inputs;
    const size_t count = tanhd_graph_outputs(problem->graph);
    double *wanted = exact_batch(problem->graph, exact, problem->features, rows, false);
    for (size_t r = 0; r < rows; r++) {
        for (size_t i = 0; i < inputs; i++)
            features[i] = problem->features[r * inputs + i];
        tanhd_predict(predictor, features, outputs);
        for (size_t o = 0; o < count; o++)
            worst = isnan(outputs[o]) ? INFINITY
                                      : fmax(worst, fabs(outputs[o] - wanted[r * count + o]));
    }
    free(wanted);
    free(exact);
    free(file);
    tanhd_predictor_free(predictor);
    tanhd_model_free(model);
    tanhd_model_free(made);
    return worst;
}

/* The classifier here ends in softmax, which its model must apply once. */
static void a_stored_model_predicts_by_its_running_statistics(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    for (size_t i = 0; i < COUNT_OF(small); i++) {
        if (small[i].loss == TANHD_CROSS_ENTROPY && !strstr(small[i].layers, "softmax"))
            continue;
        struct problem problem = problem_create(&small[i]);
        struct tanhd_run *run = open_advanced(&problem.job, 10);
        float *state = state_of(run, &problem, 0);
        ASSERT_AT_MOST(prediction_error(&problem, state), 1e-5, small[i].layers);
        free(state);
        tanhd_run_close(run);
        problem_free(&problem);
    }
}

static void each_network_learns(void **unused)
{
    (void)unused;
    variant_require_any_graph();
    static const struct shape shapes[] = {
        {BRANCHED, 2, 64, 32, TANHD_CROSS_ENTROPY, 1},
        {IMAGE, 768, 32, 32, TANHD_SQUARED, 1},
        {SERIES, 36, 32, 32, TANHD_CROSS_ENTROPY, 1},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct tanhd_error err;
        struct problem problem = problem_create(&shapes[i]);
        for (size_t r = 0; i == 0 && r < shapes[i].rows; r++) {
            problem.labels[2 * r] =
                problem.features[2 * r] > problem.features[2 * r + 1] ? 1.0F : 0.0F;
            problem.labels[2 * r + 1] = 1 - problem.labels[2 * r];
        }
        problem.members[0].rate = 0.01F;
        struct tanhd_run *run = open_advanced(&problem.job, 0);
        const struct tanhd_job *job = &problem.job;
        double before, after;
        ASSERT_OK(tanhd_run_score(run, &job->features, &job->labels, &before, &err) == 0);
        ASSERT_OK(tanhd_run_advance(run, 150, &err) == 0);
        ASSERT_OK(tanhd_run_score(run, &job->features, &job->labels, &after, &err) == 0);
        ASSERT_AT_MOST(after / before, 0.2, shapes[i].layers);
        tanhd_run_close(run);
        problem_free(&problem);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(training_matches_the_reference),
        cmocka_unit_test(slices_add_up_and_statistics_rest_with_their_member),
        cmocka_unit_test(running_statistics_follow_the_batch),
        cmocka_unit_test(a_stored_model_predicts_by_its_running_statistics),
        cmocka_unit_test(each_network_learns),
    };
    return variants_run(tests, COUNT_OF(tests), argc, argv);
}
