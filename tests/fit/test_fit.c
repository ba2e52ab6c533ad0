/* libtanhd-fit, through its public header. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <tanhd/fit.h>

#include "expect.h"

enum {
    ROWS = 600,
    LEARNED = 400,
    UNSEEN = ROWS - LEARNED
};

#define QUICK "steps=400", "members=2", "device=cpu"

static double features[ROWS][2], labels[ROWS][2], classes[ROWS];

/* Two targets of very different sizes, with even noise, and three classes. */
static int make_rows(void **state)
{
    (void)state;
    for (size_t row = 0; row < ROWS; row++) {
        const double a = fmod((double)row * 0.618034, 1) * 4 - 2;
        const double b = fmod((double)row * 0.414214, 1);
        const double noise = fmod((double)row * 0.732051, 1) - 0.5;
        features[row][0] = a;
        features[row][1] = 1000 + b;
        labels[row][0] = 3 * sin(a) + 2 * b + noise;
        labels[row][1] = 5000 - 100 * (a * b + noise);
        classes[row] = (a > -0.7) + (a > 0.7);
    }
    return 0;
}

static struct tanhd_table numbers(void)
{
    return (struct tanhd_table){LEARNED, 2, 2, features[0], .labels = labels[0]};
}

static struct tanhd_model *fit_quickly(const struct tanhd_table *table,
                                       struct tanhd_fit_report *report, struct tanhd_error *err)
{
    const struct tanhd_fit_options options = {.keys = (const char *[]){QUICK, NULL}};
    return tanhd_fit(table, &options, report, err);
}

static void predicts_each_target_with_an_interval_that_covers(void **state)
{
    (void)state;
    struct tanhd_error err;
    struct tanhd_fit_report report;
    const struct tanhd_table table = numbers();
    struct tanhd_model *model = fit_quickly(&table, &report, &err);
    assert_non_null(model);
    assert_false(tanhd_backend_is_gpu(report.backend));
    assert_int_equal(report.passed_over[TANHD_CUDA_FUSED].code, TANHD_OK);
    assert_int_equal(report.set_aside + report.converted + report.outliers, 0);

    double values[UNSEEN][2], low[UNSEEN][2], high[UNSEEN][2];
    assert_int_equal(
        tanhd_predict_batch(model, features[LEARNED], UNSEEN, values[0], low[0], high[0], &err), 0);
    for (size_t t = 0; t < 2; t++) {
        double error = 0;
        int covered = 0;
        for (size_t row = 0; row < UNSEEN; row++) {
            const double label = labels[LEARNED + row][t];
            error += fabs(values[row][t] - label) / UNSEEN;
            covered += low[row][t] <= label && label <= high[row][t];
        }
        assert_true(error <= (t ? 32 : 0.32)); /* The noise alone makes 25 and 0.25. */
        assert_in_range(covered, 0.82 * UNSEEN, 0.99 * UNSEEN);
    }
    assert_int_equal(tanhd_predict_batch(model, NULL, 0, NULL, NULL, NULL, &err), 0);
    assert_int_equal(tanhd_predict_batch(model, (double[]){0, NAN}, 1, values[0], NULL, NULL, &err),
                     -1);
    expect_text_has(err.message, "features[0][1]");
    tanhd_model_free(model);
}

static void classes_get_probabilities_and_no_intervals(void **state)
{
    (void)state;
    struct tanhd_error err;
    const struct tanhd_table table = {LEARNED, 2, 1, features[0], classes, .classes = 3};
    struct tanhd_model *model = fit_quickly(&table, NULL, &err);
    assert_non_null(model);
    const double rows[3][2] = {{-1.5, 1000.5}, {0, 1000.5}, {1.5, 1000.5}};
    double shares[3][3], low[3][3];
    assert_int_equal(tanhd_predict_batch(model, rows[0], 3, shares[0], NULL, NULL, &err), 0);
    for (size_t row = 0; row < 3; row++)
        assert_true(shares[row][row] > 0.6);
    assert_int_equal(tanhd_predict_batch(model, rows[0], 3, shares[0], low[0], NULL, &err), -1);
    expect_text_has(err.message, "no intervals");
    tanhd_model_free(model);
}

static void expect_refusal(struct tanhd_table table, const char *key, const char *message)
{
    struct tanhd_error err;
    const struct tanhd_fit_options options = {.keys = (const char *[]){"device=cpu", key, NULL}};
    assert_null(tanhd_fit(&table, &options, NULL, &err));
    assert_int_equal(err.code, TANHD_INVALID);
    if (strncmp(err.message, message, strlen(message)) != 0)
        fail_msg("\"%s\" does not start with \"%s\"", err.message, message);
}

static void bad_rows_and_keys_are_refused_by_name(void **state)
{
    (void)state;
    const double *x = features[0];
    expect_refusal((struct tanhd_table){0}, NULL, "a table needs a row");
    expect_refusal((struct tanhd_table){1, SIZE_MAX, 1, x, .labels = x}, NULL, "a table may have");
    expect_refusal((struct tanhd_table){2, 1, 1, x, .labels = (double[]){0, INFINITY}}, NULL,
                   "labels[1][0] is not");
    expect_refusal((struct tanhd_table){2, 1, 1, x, (double[]){0, 2}, .classes = 2}, NULL,
                   "labels[1] is 2");
    expect_refusal((struct tanhd_table){2, 1, 1, x, x, .times = (int64_t[]){5, 5}}, NULL,
                   "times[1]");
    expect_refusal(numbers(), "steps=0", "steps is 0");
    expect_refusal(numbers(), "threads=many", "threads is many");
    expect_refusal(numbers(), "lags=3", "\"lags=3\" sets no key");
    expect_refusal(numbers(), "seed=1\nlags=3", "\"seed=1\nlags=3\" is not KEY=VALUE");
    expect_refusal(numbers(), "device=gpu", "has device already");
    expect_refusal(numbers(), "learning_rate=1e20", "training diverged");
}

static bool stop_at_third(void *asked)
{
    return ++*(int *)asked == 3;
}

static void a_fit_stops_when_it_is_told_to(void **state)
{
    (void)state;
    int asked = 0;
    struct tanhd_error err;
    const struct tanhd_table table = numbers();
    const struct tanhd_fit_options options = {.keys = (const char *[]){"steps=100000000", NULL},
                                              .should_stop = stop_at_third,
                                              .context = &asked};
    assert_null(tanhd_fit(&table, &options, NULL, &err));
    assert_int_equal(err.code, TANHD_DECLINED);
    assert_int_equal(asked, 3);
}

static void *fit_and_predict(void *values)
{
    struct tanhd_error err;
    const struct tanhd_table table = numbers();
    struct tanhd_model *model = fit_quickly(&table, NULL, &err);
    if (model)
        tanhd_predict_batch(model, features[LEARNED], 1, values, NULL, NULL, &err);
    tanhd_model_free(model);
    return NULL;
}

static void fits_side_by_side_give_the_same_model(void **state)
{
    (void)state;
    pthread_t threads[3];
    double values[3][2] = {0};
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fit_and_predict, values[i]), 0);
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    assert_true(values[0][1] > 4000);
    assert_memory_equal(values[0], values[1], 2 * sizeof values[0]);
}

static void a_configured_model_has_the_sections_channels_and_predicts_the_same(void **state)
{
    (void)state;
    char path[] = "/tmp/tanhd-fit-XXXXXX";
    const int file = mkstemp(path);
    dprintf(file, "[model pump]\ninputs = speed, valve\ntarget = flow, head\nstep = 1m\n"
                  "[model other]\ninputs = speed\ntarget = flow\nstep = 1m\n");
    close(file);
    struct tanhd_error err, swapped, counted;
    const struct tanhd_table table = numbers();
    struct tanhd_model *model = fit_quickly(&table, NULL, &err);
    assert_non_null(model);
    struct tanhd_model_role role = {path, "pump", .features = (const char *[]){"valve", "speed"}};
    assert_null(tanhd_model_configure(model, &role, &swapped));
    role.features = (const char *[]){"Speed", "valve"};
    struct tanhd_model *copy = tanhd_model_configure(model, &role, &err);
    role.model = "other";
    assert_null(tanhd_model_configure(model, &role, &counted));
    unlink(path);

    expect_text_has(swapped.message, "feature 1 is \"speed\" there, but \"valve\" in the model");
    expect_text_has(counted.message, "[model other]: it has 1 features");
    assert_non_null(copy);
    expect_text_has(tanhd_model_note(copy, "rows"), "\"head\"");
    double before[4], after[4];
    assert_int_equal(tanhd_predict_batch(model, features[0], 1, before, before + 2, NULL, &err), 0);
    assert_int_equal(tanhd_predict_batch(copy, features[0], 1, after, after + 2, NULL, &err), 0);
    assert_memory_equal(before, after, sizeof before);
    tanhd_model_free(copy);
    tanhd_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(predicts_each_target_with_an_interval_that_covers),
        cmocka_unit_test(classes_get_probabilities_and_no_intervals),
        cmocka_unit_test(bad_rows_and_keys_are_refused_by_name),
        cmocka_unit_test(a_fit_stops_when_it_is_told_to),
        cmocka_unit_test(fits_side_by_side_give_the_same_model),
        cmocka_unit_test(a_configured_model_has_the_sections_channels_and_predicts_the_same),
    };
    return cmocka_run_group_tests(tests, make_rows, NULL);
}
