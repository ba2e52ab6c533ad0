/* One suite, run against every back end. `test_backends [VARIANT [TEST-PATTERN]]` runs a part. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exact.h"
#include "variants.h"

#define SENSOR "dense(32, tanh), dense(32, tanh), dense(1)"
#define SINE "dense(20, tanh), dense(40), dense(40), dense(1, tanh)"
#define DEEP "dense(12, tanh), dense(20, tanh), dense(7, tanh), dense(16), dense(9, tanh)"
#define MIXED "dense(20, sigmoid), dense(3, tanh), dense(40, relu), dense(3)"
#define SMOOTH "dense(20, sigmoid), dense(3, tanh), dense(40, tanh), dense(3)"

static void gradients_match_finite_differences(void **unused)
{
    (void)unused;
    variant_require();
    static const struct shape shapes[] = {
        {"dense(1)", 1, 7, 7, TANHD_SQUARED, 2},
        {"dense(20, tanh), dense(3, sigmoid)", 3, 19, 19, TANHD_SQUARED, 2},
        {"dense(3, sigmoid), dense(20, relu), dense(1, tanh)", 5, 19, 19, TANHD_HUBER, 2},
        {"dense(9, tanh), dense(11)", 4, 19, 19, TANHD_CROSS_ENTROPY, 2},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct problem problem = problem_create(&shapes[i]);
        struct tanhd_run *run = open_advanced(&problem.job, 1);
        for (size_t member = 0; member < shapes[i].members; member++)
            ASSERT_AT_MOST(gradient_error(run, &problem, member), variant_rounds() ? 5e-3 : 5e-6,
                           shapes[i].layers);
        tanhd_run_close(run);
        problem_free(&problem);
    }
}

/* The distance from the exact parameters, as a share of the way that those have moved. */
static double training_error(struct tanhd_run *run, const struct problem *problem, size_t member)
{
    float *state = state_of(run, problem, member);
    double *start = exact_start(problem, member), *exact = exact_start(problem, member);
    exact_train(problem, member, exact, tanhd_run_step(run));
    double apart = 0, moved = 0;
    for (size_t i = 0; i < problem->size; i++) {
        apart += pow(state[i] - exact[i], 2);
        moved += pow(start[i] - exact[i], 2);
    }
    free(state);
    free(start);
    free(exact);
    return sqrt(apart / moved);
}

static void check_training(const struct shape *shape, uint32_t steps, bool may_decline)
{
    struct tanhd_error err;
    struct problem problem = problem_create(shape);
    struct tanhd_run *run = variant_open(&problem.job);
    assert_true(run || may_decline);
    ASSERT_OK(!run || tanhd_run_advance(run, steps, &err) == 0);
    /* Rounding can switch a relu unit at its corner, and Adam takes a full step on that alone. */
    const double if_rounded = strstr(shape->layers, "relu") ? 0.2 : 0.05;
    for (size_t member = 0; run && member < shape->members; member += larger(shape->members - 1, 1))
        ASSERT_AT_MOST(training_error(run, &problem, member), variant_rounds() ? if_rounded : 1e-3,
                       shape->layers);
    tanhd_run_close(run);
    problem_free(&problem);
}

static void training_matches_double_precision(void **unused)
{
    (void)unused;
    variant_require();
    check_training(&(struct shape){SENSOR, 16, 1000, 64, TANHD_SQUARED, 2}, 40, false);
    check_training(&(struct shape){SENSOR, 16, 1000, 64, TANHD_HUBER, 2}, 40, false);
    check_training(&(struct shape){SINE, 1, 50, 50, TANHD_SQUARED, 1}, 40, false);
    check_training(&(struct shape){MIXED, 7, 300, 32, TANHD_CROSS_ENTROPY, 2}, 40, false);
    check_training(&(struct shape){SMOOTH, 7, 300, 32, TANHD_CROSS_ENTROPY, 2}, 40, false);
}

static void any_batch_size_trains_exactly(void **unused)
{
    (void)unused;
    variant_require();
    static const size_t batches[] = {1, 2, 50, 127, 129, 257, 300, 5000};
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        check_training(&(struct shape){"dense(20, tanh), dense(3)", 3, 300, batches[i], 0, 2}, 12,
                       false);
}

static void any_width_trains_exactly(void **unused)
{
    (void)unused;
    variant_require();
    static const struct shape shapes[] = {
        {"dense(1, tanh), dense(1)", 1, 100, 50, TANHD_SQUARED, 2},
        {"dense(3, relu), dense(1, sigmoid), dense(2)", 20, 100, 50, TANHD_HUBER, 2},
        {"dense(40, sigmoid), dense(20, tanh), dense(40)", 3, 100, 50, TANHD_SQUARED, 2},
        {"dense(17, tanh), dense(20)", 41, 100, 50, TANHD_CROSS_ENTROPY, 2},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_training(&shapes[i], 12, false);
}

/* The CPU has a kernel for each way that rows and columns are left over from its tiles. */
static void every_remainder_of_a_tile_trains_exactly(void **unused)
{
    (void)unused;
    variant_require();
    if (variant_is_gpu())
        skip(); /* It would compile a kernel for each shape. */
    static const char *const activations[] = {", tanh", "", ", sigmoid", ", tanh", ", relu"};
    for (size_t width = 3; width <= 48; width += 5) {
        for (size_t count = 1; count <= 13; count++) {
            char layers[80];
            snprintf(layers, sizeof layers, "dense(%zu, tanh), dense(%zu%s), dense(%zu)", width,
                     51 - width, activations[count % 5], 1 + width % 2 * (count % 3));
            check_training(&(struct shape){layers, count, 40, count, TANHD_HUBER, 2}, 3, false);
        }
    }
    /* Deeper than one strip of a product, and in several passes. */
    const char *deep = "dense(8, tanh), dense(130, tanh), dense(1)";
    check_training(&(struct shape){deep, 129, 600, 257, TANHD_HUBER, 2}, 3, false);
}

static void large_networks_train_exactly_or_are_declined(void **unused)
{
    (void)unused;
    variant_require();
    static const struct shape shapes[] = {
        {SENSOR, 128, 200, 64, TANHD_SQUARED, 1},
        {"dense(64, tanh), dense(64, tanh), dense(1)", 30, 200, 64, TANHD_SQUARED, 2},
        /* The fused kernel's warps share these out unevenly, and take several layers each. */
        {"dense(40, tanh), dense(104, tanh), dense(2)", 52, 200, 80, TANHD_SQUARED, 2},
        {DEEP ", " DEEP ", " DEEP ", dense(1)", 9, 400, 150, TANHD_HUBER, 2},
        {"dense(8, tanh), dense(2)", 768, 60, 32, TANHD_CROSS_ENTROPY, 1},
        {"dense(300, tanh), dense(128, tanh), dense(8)", 33, 60, 20, TANHD_SQUARED, 2},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_training(&shapes[i], 5, true);
}

static void large_batches_and_populations_train_exactly(void **unused)
{
    (void)unused;
    variant_require();
    const char *layers = "dense(12, tanh), dense(4)";
    check_training(&(struct shape){layers, 4, 5000, 2400, TANHD_SQUARED, 3}, 5, false);
    check_training(&(struct shape){layers, 4, 40, 16, TANHD_SQUARED, 256}, 5, false);
    check_training(&(struct shape){SENSOR, 30, 300, 32, TANHD_HUBER, 256}, 5, false);
    /* More than cuda-blas takes in one pass. */
    check_training(&(struct shape){"dense(1000), dense(1)", 1, 33, 33, TANHD_SQUARED, 256}, 2,
                   true);
}

static void slices_add_up_bit_for_bit(void **unused)
{
    (void)unused;
    variant_require();
    static const struct shape shapes[] = {
        {MIXED, 7, 300, 32, TANHD_CROSS_ENTROPY, 3},
        {"dense(12, tanh), dense(4)", 4, 5000, 2400, TANHD_SQUARED, 3},
    };
    struct tanhd_error err;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct problem problem = problem_create(&shapes[i]);
        struct tanhd_run *whole = open_advanced(&problem.job, 21);
        struct tanhd_run *sliced = open_advanced(&problem.job, 0);
        for (uint32_t steps = 1; steps <= 6; steps++)
            ASSERT_OK(tanhd_run_advance(sliced, steps, &err) == 0);
        assert_same_states(whole, sliced, &problem);
        tanhd_run_close(whole);
        tanhd_run_close(sliced);
        problem_free(&problem);
    }
}

static void another_run_resumes_bit_for_bit(void **unused)
{
    (void)unused;
    variant_require();
    struct tanhd_error err;
    struct problem problem = problem_create(&(struct shape){SENSOR, 16, 500, 64, TANHD_HUBER, 2});
    struct tanhd_run *first = open_advanced(&problem.job, 9);
    struct tanhd_run *second = open_advanced(&problem.job, 2);
    for (size_t member = 0; member < 2; member++) {
        float *all = state_of(first, &problem, member);
        const struct tanhd_state state = {all, all + problem.size, all + 2 * problem.size};
        ASSERT_OK(tanhd_run_set(second, member, &state, &err) == 0);
        free(all);
    }
    tanhd_run_seek(second, tanhd_run_step(first));
    ASSERT_OK(tanhd_run_advance(first, 10, &err) == 0 && tanhd_run_advance(second, 10, &err) == 0);
    assert_same_states(first, second, &problem);
    tanhd_run_close(first);
    tanhd_run_close(second);
    problem_free(&problem);
}

static void a_restarted_run_is_as_good_as_a_new_one(void **unused)
{
    (void)unused;
    variant_require();
    struct tanhd_error err;
    struct problem first = problem_create(&(struct shape){SENSOR, 16, 400, 64, TANHD_HUBER, 2});
    struct tanhd_run *run = open_advanced(&first.job, 9);
    static const size_t rows[] = {500, 100};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct problem next =
            problem_create(&(struct shape){SENSOR, 16, rows[i], 64, TANHD_HUBER, 2});
        next.members[0].seed = 77 + i;
        struct tanhd_run *fresh = open_advanced(&next.job, 20);
        ASSERT_OK(tanhd_run_restart(run, &next.job, &err) == 0 &&
                  tanhd_run_advance(run, 20, &err) == 0);
        assert_same_states(run, fresh, &next);
        tanhd_run_close(fresh);
        problem_free(&next);
    }
    static const struct shape misfits[] = {{SENSOR, 16, 501, 64, TANHD_HUBER, 2},
                                           {SENSOR, 15, 400, 64, TANHD_HUBER, 2},
                                           {SENSOR, 16, 63, 64, TANHD_HUBER, 2},
                                           {SENSOR, 16, 400, 64, TANHD_SQUARED, 2},
                                           {SENSOR, 16, 400, 64, TANHD_HUBER, 1}};
    for (size_t i = 0; i < COUNT_OF(misfits); i++) {
        struct problem other = problem_create(&misfits[i]);
        assert_false(tanhd_run_fits(run, &other.job));
        problem_free(&other);
    }
    tanhd_run_close(run);
    problem_free(&first);
}

static void split_rows_teach_each_member_what_its_part_would_alone(void **unused)
{
    (void)unused;
    variant_require();
    static const size_t parts[] = {100, 64};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct tanhd_error err;
        struct problem problem =
            problem_create(&(struct shape){SENSOR, 16, 3 * parts[i], 64, TANHD_HUBER, 3});
        for (size_t member = 0; member < 3; member++)
            problem.members[member].row_weights = NULL;
        struct tanhd_run *split = open_advanced(&problem.job, 0);
        ASSERT_OK(tanhd_run_split_rows(split, &err) == 0 &&
                  tanhd_run_advance(split, 12, &err) == 0);

        struct tanhd_job last = problem.job;
        last.features.rows = last.labels.rows = parts[i];
        last.features.values += 2 * (ptrdiff_t)parts[i] * last.features.row_stride;
        last.labels.values += 2 * (ptrdiff_t)parts[i] * last.labels.row_stride;
        struct tanhd_run *alone = open_advanced(&last, 12);
        float *got = state_of(split, &problem, 2), *wanted = state_of(alone, &problem, 2);
        assert_memory_equal(got, wanted, 3 * problem.size * sizeof *got);
        free(got);
        free(wanted);
        tanhd_run_close(split);
        tanhd_run_close(alone);
        problem_free(&problem);
    }
}

static void a_member_rests_after_its_steps_while_others_go_on(void **unused)
{
    (void)unused;
    variant_require();
    struct problem problem = problem_create(&(struct shape){SENSOR, 16, 500, 64, TANHD_HUBER, 2});
    problem.members[1].steps = 5;
    struct tanhd_run *brief = open_advanced(&problem.job, 5);
    struct tanhd_run *longer = open_advanced(&problem.job, 11);
    float *at_end = state_of(brief, &problem, 1), *later = state_of(longer, &problem, 1);
    assert_memory_equal(at_end, later, 3 * problem.size * sizeof *later);
    const double tolerance = variant_rounds() ? 5e-2 : 1e-3;
    ASSERT_AT_MOST(training_error(brief, &problem, 1), tolerance, "the member that rests");
    ASSERT_AT_MOST(training_error(longer, &problem, 0), tolerance, "the other member");
    free(at_end);
    free(later);
    tanhd_run_close(brief);
    tanhd_run_close(longer);
    problem_free(&problem);
}

/* Copies a matrix into every other row of a NaN-filled transpose, with the rows reversed. */
static float *scatter(struct tanhd_matrix *matrix)
{
    const size_t rows = matrix->rows, columns = matrix->columns;
    float *storage = new_floats(2 * rows * columns);
    for (size_t i = 0; i < 2 * rows * columns; i++)
        storage[i] = NAN;
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++)
            storage[2 * c * rows + rows - 1 - r] = matrix->values[r * columns + c];
    *matrix = (struct tanhd_matrix){storage + rows - 1, rows, columns, -1, 2 * (ptrdiff_t)rows};
    return storage;
}

static void strided_data_trains_and_scores_like_packed(void **unused)
{
    (void)unused;
    variant_require();
    struct tanhd_error err;
    struct problem problem =
        problem_create(&(struct shape){MIXED, 7, 300, 32, TANHD_CROSS_ENTROPY, 1});
    struct tanhd_job job = problem.job;
    float *features = scatter(&job.features), *labels = scatter(&job.labels);
    struct tanhd_run *packed = open_advanced(&problem.job, 10), *strided = open_advanced(&job, 10);
    assert_same_states(packed, strided, &problem);
    double losses[2];
    ASSERT_OK(tanhd_run_score(packed, &problem.job.features, &problem.job.labels, losses, &err) ==
              0);
    ASSERT_OK(tanhd_run_score(strided, &job.features, &job.labels, losses + 1, &err) == 0);
    assert_true(losses[0] == losses[1]);
    tanhd_run_close(packed);
    tanhd_run_close(strided);
    free(features);
    free(labels);
    problem_free(&problem);
}

static void a_long_run_learns_its_target(void **unused)
{
    (void)unused;
    variant_require();
    struct tanhd_error err;
    struct problem problem =
        problem_create(&(struct shape){"dense(20, tanh), dense(3)", 3, 300, 50, TANHD_SQUARED, 1});
    problem.members[0].rate = 0.02F;
    problem.members[0].steps = 2000;
    struct tanhd_run *run = open_advanced(&problem.job, 2000);
    double loss;
    ASSERT_OK(tanhd_run_score(run, &problem.job.features, &problem.job.labels, &loss, &err) == 0);
    ASSERT_AT_MOST(loss, 1e-4, "after 2000 steps");
    tanhd_run_close(run);
    problem_free(&problem);
}

enum {
    TANH_WIDTH = 64,
    TANH_SIZE = 3 * TANH_WIDTH + 1
};

/* Reads the back end's tanh off a gradient. With zero weights, the hidden layer is the tanh of its
 * biases and the output is 0; so with a label of -5, the mean of the last weights' gradient after
 * one step is the hidden layer. */
static double tanh_error(struct tanhd_run *run, const float x[TANH_WIDTH], const double *expected)
{
    struct tanhd_error err;
    float parameters[TANH_SIZE] = {0}, mean[TANH_SIZE];
    memcpy(parameters + TANH_WIDTH, x, TANH_WIDTH * sizeof *x);
    ASSERT_OK(tanhd_run_set(run, 0, &(struct tanhd_state){.parameters = parameters}, &err) == 0);
    ASSERT_OK(tanhd_run_advance(run, 1, &err) == 0);
    ASSERT_OK(tanhd_run_get(run, 0, &(struct tanhd_state){parameters, mean, NULL}, &err) == 0);
    double worst = 0;
    for (size_t i = 0; i < TANH_WIDTH; i++) {
        const double want = expected ? expected[i] : tanh((double)x[i]);
        const double off = fabs(mean[TANH_SIZE - 1 - TANH_WIDTH + i] - want);
        worst = isnan(off) ? INFINITY : fmax(worst, off);
    }
    return worst;
}

static void tanh_is_right_over_all_floats(void **unused)
{
    (void)unused;
    variant_require();
    struct problem problem =
        problem_create(&(struct shape){"dense(64, tanh), dense(1)", 1, 1, 1, 0, 1});
    problem.labels[0] = -5;
    struct tanhd_run *run = open_advanced(&problem.job, 0);
    float x[TANH_WIDTH] = {-INFINITY, -5, -0.5F, 1, 1.2F, 2, 3, INFINITY, FLT_MAX, -FLT_MAX};
    static const double known[TANH_WIDTH] = {
        -1, -0.99990916, -0.46211717, 0.7615942, 0.8336546, 0.9640276, 0.9950547, 1, 1, -1};
    double worst = tanh_error(run, x, known);
    for (int exponent = -149; exponent < 128; exponent++) {
        for (int i = 0; i < TANH_WIDTH; i++)
            x[i] = ldexpf((i % 2 ? -1.0F : 1.0F) * (1 + (float)i / TANH_WIDTH), exponent);
        worst = fmax(worst, tanh_error(run, x, NULL));
    }
    for (size_t round = 0; round < 500; round++) {
        for (size_t i = 0; i < TANH_WIDTH; i++)
            x[i] = 10 * random_signed(round, i);
        worst = fmax(worst, tanh_error(run, x, NULL));
    }
    print_message("largest error of tanh: %.2g\n", worst);
    ASSERT_AT_MOST(worst, variant_rounds() ? 6e-4 : 1e-6, "tanh");
    tanhd_run_close(run);
    problem_free(&problem);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(training_matches_double_precision),
        cmocka_unit_test(any_batch_size_trains_exactly),
        cmocka_unit_test(any_width_trains_exactly),
        cmocka_unit_test(every_remainder_of_a_tile_trains_exactly),
        cmocka_unit_test(large_networks_train_exactly_or_are_declined),
        cmocka_unit_test(large_batches_and_populations_train_exactly),
        cmocka_unit_test(slices_add_up_bit_for_bit),
        cmocka_unit_test(another_run_resumes_bit_for_bit),
        cmocka_unit_test(a_restarted_run_is_as_good_as_a_new_one),
        cmocka_unit_test(split_rows_teach_each_member_what_its_part_would_alone),
        cmocka_unit_test(a_member_rests_after_its_steps_while_others_go_on),
        cmocka_unit_test(strided_data_trains_and_scores_like_packed),
        cmocka_unit_test(a_long_run_learns_its_target),
        cmocka_unit_test(tanh_is_right_over_all_floats),
    };
    return variants_run(tests, COUNT_OF(tests), argc, argv);
}
