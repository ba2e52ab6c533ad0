/* What runs do alike on every back end: checking jobs, scoring, and threads. */
#include <stdlib.h>
#include <string.h>

#include "exact.h"

static const struct shape small = {"dense(5, tanh), dense(3)", 2, 300, 8, TANHD_SQUARED, 5};

static void assert_refused(struct problem *problem, const char *message)
{
    struct tanhd_error err;
    assert_null(tanhd_run_open(&problem->job, TANHD_CPU_REFERENCE, NULL, &err));
    assert_int_equal(err.code, TANHD_INVALID);
    assert_string_equal(err.message, message);
    problem_free(problem);
    *problem = problem_create(&small);
}

static void a_bad_job_is_refused_with_the_cause(void **unused)
{
    (void)unused;
    struct problem p = problem_create(&small);
    p.features[7] = NAN;
    assert_refused(&p, "feature 1 of row 3 is not a finite 32-bit number");
    p.labels[0] = INFINITY;
    assert_refused(&p, "label 0 of row 0 is not a finite 32-bit number");
    p.job.labels.rows = 299;
    assert_refused(&p, "300 rows of features but 299 of labels");
    p.job.features.rows = 0;
    assert_refused(&p, "there are no rows");
    p.job.features.columns = 1;
    assert_refused(&p, "1 features for a network with 2 inputs");
    p.job.labels.columns = 2;
    assert_refused(&p, "2 labels a row for a network with 3 outputs");
    p.job.batch = 0;
    assert_refused(&p, "the batch size must be at least 1");
    p.job.member_count = 2049;
    assert_refused(&p, "2049 members; expected 1 to 2048");
    p.members[2].rate = -1;
    assert_refused(&p, "member 2: rates and decay must be finite and at least 0");
    p.job.loss = TANHD_HUBER;
    p.members[0].threshold = 0;
    assert_refused(&p, "member 0: the Huber threshold must be above 0");
    p.row_weights[5] = -1;
    assert_refused(&p, "member 1: the weight of row 4 must be finite and at least 0");
    p.job.loss = TANHD_CROSS_ENTROPY;
    p.labels[0] = p.labels[1] = p.labels[2] = 1;
    assert_refused(&p, "the labels of row 0 sum to 3; cross-entropy needs 1");
    problem_free(&p);
}

static void a_bad_request_leaves_the_run_usable(void **unused)
{
    (void)unused;
    struct tanhd_error err;
    struct problem problem = problem_create(&small);
    struct tanhd_run *run = tanhd_run_open(&problem.job, TANHD_CPU_REFERENCE, NULL, &err);
    ASSERT_OK(run && tanhd_run_advance(run, 1, &err) == 0);
    assert_int_equal(tanhd_run_get(run, 5, &(struct tanhd_state){0}, &err), -1);
    assert_string_equal(err.message, "no member 5 in a run of 5");
    assert_int_equal(tanhd_run_advance(run, UINT32_MAX, &err), -1);
    ASSERT_OK(tanhd_run_advance(run, 1, &err) == 0);
    assert_int_equal(tanhd_run_step(run), 2);
    tanhd_run_close(run);
    problem_free(&problem);
}

static void scores_are_the_losses_as_defined(void **unused)
{
    (void)unused;
    for (enum tanhd_loss loss = TANHD_SQUARED; loss <= TANHD_CROSS_ENTROPY; loss++) {
        struct shape shape = small;
        shape.loss = loss;
        struct problem problem = problem_create(&shape);
        struct tanhd_error err;
        struct tanhd_run *run = tanhd_run_open(&problem.job, TANHD_CPU_REFERENCE, NULL, &err);
        double losses[5] = {0};
        ASSERT_OK(run && tanhd_run_score(run, &problem.job.features, &problem.job.labels, losses,
                                         &err) == 0);
        for (size_t member = 0; member < shape.members; member++) {
            double *parameters = exact_start(&problem, member);
            problem.members[member].row_weights = NULL;
            ASSERT_AT_MOST(fabs(losses[member] - exact_loss(&problem, member, parameters)), 1e-6,
                           "a score");
            free(parameters);
        }
        tanhd_run_close(run);
        problem_free(&problem);
    }
}

static void results_do_not_depend_on_the_number_of_threads(void **unused)
{
    (void)unused;
    struct problem problem = problem_create(&small);
    struct tanhd_run *runs[2];
    for (unsigned i = 0; i < 2; i++) {
        struct tanhd_error err;
        const struct tanhd_options options = {.threads = 1 + 2 * i};
        runs[i] = tanhd_run_open(&problem.job, TANHD_CPU_REFERENCE, &options, &err);
        ASSERT_OK(runs[i] && tanhd_run_advance(runs[i], 200, &err) == 0);
    }
    assert_string_equal(tanhd_run_details(runs[1]), "FP32 on 3 threads");
    for (size_t member = 0; member < small.members; member++) {
        float *alone = state_of(runs[0], &problem, member);
        float *shared = state_of(runs[1], &problem, member);
        assert_memory_equal(alone, shared, 3 * problem.size * sizeof *alone);
        free(alone);
        free(shared);
    }
    tanhd_run_close(runs[0]);
    tanhd_run_close(runs[1]);
    problem_free(&problem);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_job_is_refused_with_the_cause),
        cmocka_unit_test(a_bad_request_leaves_the_run_usable),
        cmocka_unit_test(scores_are_the_losses_as_defined),
        cmocka_unit_test(results_do_not_depend_on_the_number_of_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
