/* The parts of a round: scaling, the linear fit, shares, a model's statistics and the gate. */
#include <stdlib.h>

#include "expect.h"
#include "model/blend.h"
#include "model/model_stats.h"
#include "train/gate.h"
#include "train/linear.h"
#include "train/logistic.h"
#include "train/scaling.h"

enum {
    ROWS = 1000
};

static struct error err;

static double wave(size_t row, double rate)
{
    return sin((double)row * rate);
}

static void expect_within(double got, double want, double tolerance)
{
    if (!(fabs(got - want) <= tolerance))
        fail_msg("got %.10g, not %.10g within %g", got, want, tolerance);
}

/* Of a feature, beside a label that has nothing to do with it unless one is given. */
static struct scaling scaling_beside(double *column, double *labels)
{
    static double unrelated[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        unrelated[row] = wave(row, 0.77);
    const struct dataset dataset = {ROWS, 1, 1, column, .labels = labels ? labels : unrelated};
    struct scaling scaling = {0}, of_labels = {0};
    expect_success(scaling_fit(&scaling, &of_labels, &dataset, true, &err), &err);
    scaling_free(&of_labels);
    return scaling;
}

static struct scaling scaling_of(double *column)
{
    return scaling_beside(column, NULL);
}

static void scaling_survives_constants_offsets_and_extreme_sizes(void **state)
{
    (void)state;
    static const double cases[][2] = {{0, 1}, {1e12, 1}, {0, 1e300}, {0, 1e-300}, {7, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const double offset = cases[i][0], size = cases[i][1];
        double column[ROWS];
        for (size_t row = 0; row < ROWS; row++)
            column[row] = offset + size * wave(row, 1);
        struct scaling scaling = scaling_of(column);
        expect_within(scaling.offset[0], offset, size / 100);
        expect_within(scaling.scale[0], size > 0 ? size * sqrt(0.5) : 1, size / 100);
        assert_int_equal(scaling.outliers, 0);
        scaling_free(&scaling);
    }
}

static void glitches_are_left_out_of_the_scaling_but_a_rare_state_is_not(void **state)
{
    (void)state;
    double column[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        column[row] = row == 3 ? -1e30 : row >= 500 && row < 520 ? 65535 : wave(row, 1);
    struct scaling scaling = scaling_of(column);
    assert_int_equal(scaling.outliers, 21);
    expect_within(scaling.scale[0], sqrt(0.5), 0.01);
    expect_within(scaling_clamp(&scaling, 0, 65535), 1, 0.001);
    scaling_free(&scaling);

    for (size_t row = 500; row < 520; row++)
        column[row] = 300 + wave(row, 1);
    scaling = scaling_of(column);
    assert_int_equal(scaling.outliers, 1);
    expect_within(scaling.high[0], 301, 0.1);
    scaling_free(&scaling);
}

static size_t outliers_in(double *column, double *labels)
{
    struct scaling scaling = scaling_beside(column, labels);
    scaling_free(&scaling);
    return scaling.outliers;
}

static void short_bursts_are_kept_if_another_column_explains_them(void **state)
{
    (void)state;
    double column[ROWS], heater[ROWS], code[ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        heater[row] = row % 25 == 0;
        column[row] = row == 7 ? 1e9 : row % 25 == 0 ? 2000 : wave(row, 1);
        code[row] = row % 25 == 0 ? 2000 : wave(row, 0.3);
    }
    assert_int_equal(outliers_in(column, heater), 1);
    assert_int_equal(outliers_in(column, NULL), 41);
    assert_int_equal(outliers_in(column, code), 41);
}

static void a_glitch_is_found_in_a_column_that_mostly_rests(void **state)
{
    (void)state;
    double rain[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        rain[row] = row == 7 ? 65535 : row % 20 == 0 ? 3 + 3 * wave(row, 1) : 0;
    assert_int_equal(outliers_in(rain, NULL), 1);
}

static void the_linear_fit_ignores_outliers_and_splits_twin_inputs(void **state)
{
    (void)state;
    static float features[ROWS][3], labels[ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        features[row][0] = (float)wave(row, 1);
        features[row][1] = features[row][2] = (float)wave(row, 0.37);
        labels[row] = row % 20 ? 2 * features[row][0] - features[row][1] + 0.5F : 30;
    }
    double map[4];
    const struct linear_rows rows = {ROWS, 3, 1, features[0], labels, NULL, 1};
    expect_success(linear_fit(&rows, map, &err), &err);
    static const double wanted[] = {2, -0.5, -0.5, 0.5};
    for (size_t i = 0; i < 4; i++)
        expect_within(map[i], wanted[i], 0.02);
}

enum {
    CLASS_INPUTS = 2,
    CLASSES = 4
};

struct classes {
    float features[ROWS][CLASS_INPUTS], labels[ROWS][CLASSES];
    double map[CLASSES][CLASS_INPUTS + 1];
};

static void fit_classes(struct classes *c, size_t count)
{
    const struct linear_rows rows = {
        count, CLASS_INPUTS, CLASSES, (float *)c->features, (float *)c->labels, NULL, 1};
    expect_success(logistic_fit(&rows, (double *)c->map, &err), &err);
}

static double probability(const struct classes *c, size_t label, float first, float second)
{
    double odds[CLASSES], sum = 0;
    for (size_t o = 0; o < CLASSES; o++) {
        odds[o] = exp(linear_apply(c->map[o], (float[]){first, second}, CLASS_INPUTS));
        sum += odds[o];
    }
    return odds[label] / sum;
}

static void a_class_between_two_others_is_named_even_after_a_long_spell_of_one(void **state)
{
    (void)state;
    static struct classes c;
    for (size_t row = 0; row < ROWS; row++) {
        const size_t label = row < 150 ? row % 3 : 0;
        c.features[row][0] = (float)(2.0 * (double)label + 0.3 * wave(row, 1));
        c.features[row][1] = (float)wave(row, 0.37);
        c.labels[row][label] = 1;
    }
    fit_classes(&c, ROWS);
    for (size_t label = 0; label < 3; label++)
        assert_true(probability(&c, label, 2 * (float)label, 0) > 0.5);
}

static void an_input_that_only_trails_the_class_cannot_overrule_one_that_tells_it(void **state)
{
    (void)state;
    static struct classes c;
    double trailing = 0;
    for (size_t row = 0; row < ROWS; row++) {
        const bool is_on = row % 200 < 80;
        trailing += ((is_on ? 2 : -2) - trailing) / 40;
        c.features[row][0] = (float)((is_on ? 1 : -1) + 0.3 * wave(row, 1));
        c.features[row][1] = (float)trailing;
        c.labels[row][is_on] = 1;
    }
    fit_classes(&c, ROWS);
    assert_true(probability(&c, 0, -1, 10) > 0.9);
    assert_true(probability(&c, 1, 1, -10) > 0.9);
}

static void inputs_that_tell_nothing_give_each_class_its_frequency(void **state)
{
    (void)state;
    static struct classes c;
    for (size_t row = 0; row < ROWS; row++) {
        c.features[row][0] = (float)wave(row, 1);
        c.labels[row][row % 10 == 0] = 1;
    }
    fit_classes(&c, ROWS);
    expect_within(probability(&c, 1, 0.5F, 0), 0.1, 0.01);
    expect_within(probability(&c, 2, 0.5F, 0), 0, 0.001);

    fit_classes(&c, 1);
    expect_within(probability(&c, 1, 0.5F, 0), 1, 0.05);
}

static void shares_go_to_the_best_kind_as_evidence_grows(void **state)
{
    (void)state;
    const struct tanhd_model_parts parts = {.members = 5, .has_linear = true};
    struct blend blend = {.errors = {1.2, 1, 1.2, 1.2, 3}};
    double shares[6];
    blend_shares(&blend, &parts, 0, shares);
    expect_near(shares[0], 0.2);
    expect_near(shares[1] + shares[4], 0.2); /* The two sharp networks. */

    blend.rows = 1000;
    blend_shares(&blend, &parts, 0, shares);
    expect_near(shares[1] + shares[4], 1 / (1 + 3 * pow(1.2, -24)));
    expect_near(shares[5], 0);
}

static struct model_stats *stats_with_error(double error)
{
    double labels[] = {0, 20};
    int64_t times[] = {1, 2};
    const struct dataset dataset = {.count = 2, .outputs = 1, .labels = labels, .times = times};
    struct model_stats *stats = model_stats_create(&dataset, 0.8, NULL, &err);
    assert_non_null(stats);
    stats->targets[0].error = stats->targets[0].typical_error = error;
    return stats;
}

static void statistics_survive_their_text_and_bad_ones_are_refused(void **state)
{
    (void)state;
    struct model_stats *stats = stats_with_error(1.0 / 3);
    stats->blend = (struct blend){{1, 2, 3, 4, 5}, 77};
    char *text = model_stats_to_json(stats, &err);
    struct model_stats *again = model_stats_from_json(text, &err);
    assert_non_null(again);
    assert_memory_equal(again, stats, sizeof *stats + sizeof stats->targets[0]);
    expect_near(again->targets[0].usual, 10);
    expect_near(again->targets[0].usual_error, 10);

    *strstr(text, "0.8") = '1';
    assert_null(model_stats_from_json(text, &err));
    assert_null(model_stats_from_json(NULL, &err));
    free(text);
    free(again);
    free(stats);
}

static bool rolls_back(double usual, size_t rows, double candidate, double incumbent)
{
    struct model_stats *stats = stats_with_error(usual);
    struct paired_errors pair = {0};
    for (size_t row = 0; row < rows; row++)
        paired_errors_add(&pair, stats->targets, candidate * (1 + wave(row, 1) / 2), incumbent);
    paired_errors_add(&pair, stats->targets, 1e9, 1e9); /* A glitch, which must not count. */
    const bool result = paired_errors_calls_for_rollback(&pair, stats->targets);
    free(stats);
    return result;
}

static void only_a_clear_loss_calls_for_a_rollback(void **state)
{
    (void)state;
    assert_true(rolls_back(1, 20, 3, 1));
    assert_false(rolls_back(1, 10, 3, 1));          /* Too few labels. */
    assert_false(rolls_back(1, 500, 1.5, 1));       /* Too close. */
    assert_false(rolls_back(2, 20, 3, 1));          /* The incumbent is only having a good day. */
    assert_false(rolls_back(0.01, 500, 0.1, 0.01)); /* Both are as good as exact. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scaling_survives_constants_offsets_and_extreme_sizes),
        cmocka_unit_test(glitches_are_left_out_of_the_scaling_but_a_rare_state_is_not),
        cmocka_unit_test(short_bursts_are_kept_if_another_column_explains_them),
        cmocka_unit_test(a_glitch_is_found_in_a_column_that_mostly_rests),
        cmocka_unit_test(the_linear_fit_ignores_outliers_and_splits_twin_inputs),
        cmocka_unit_test(a_class_between_two_others_is_named_even_after_a_long_spell_of_one),
        cmocka_unit_test(an_input_that_only_trails_the_class_cannot_overrule_one_that_tells_it),
        cmocka_unit_test(inputs_that_tell_nothing_give_each_class_its_frequency),
        cmocka_unit_test(shares_go_to_the_best_kind_as_evidence_grows),
        cmocka_unit_test(statistics_survive_their_text_and_bad_ones_are_refused),
        cmocka_unit_test(only_a_clear_loss_calls_for_a_rollback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
