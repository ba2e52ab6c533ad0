/* Layer text, the parameter layouts and the order of rows. */
#include <stdlib.h>
#include <string.h>

#include "problem.h"

static void layer_text_is_read_as_people_type_it(void **unused)
{
    (void)unused;
    static const char *const spellings[] = {
        "dense(20, tanh), dense(3), dense(2, sigmoid)",
        "Dense(20,TANH),dense(3,linear),dense(2,Sigmoid)",
        "  dense ( 20 , tanh ) ,\n\tdense(3, none),\r\n dense(2, sigmoid), ",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct tanhd_error err;
        struct tanhd_graph *graph = tanhd_graph_parse(spellings[i], 5, &err);
        ASSERT_OK(graph);
        assert_string_equal(tanhd_graph_text(graph), spellings[0]);
        assert_int_equal(tanhd_graph_inputs(graph), 5);
        assert_int_equal(tanhd_graph_outputs(graph), 2);
        assert_int_equal(tanhd_graph_parameters(graph), 6 * 20 + 21 * 3 + 4 * 2);
        tanhd_graph_free(graph);
    }
}

static void assert_refused(const char *layers, size_t inputs, const char *message)
{
    struct tanhd_error err;
    assert_null(tanhd_graph_parse(layers, inputs, &err));
    assert_int_equal(err.code, TANHD_INVALID);
    assert_string_equal(err.message, message);
}

static void bad_layer_text_names_the_layer_and_the_cause(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"", "layer 1: expected a layer such as dense(32, tanh), but the text ends"},
        {"dense(3), dens(1)", "layer 2: expected a layer such as dense(32, tanh), not \"dens\""},
        {"dense 3", "layer 1: expected \"(\", not \"3\""},
        {"dense(0)", "layer 1: expected a width from 1 to 4096, not \"0\""},
        {"dense(-1)", "layer 1: expected a width from 1 to 4096, not \"-1\""},
        {"dense(2.5)", "layer 1: expected a width from 1 to 4096, not \"2.5\""},
        {"dense(18446744073709551617)",
         "layer 1: expected a width from 1 to 4096, not \"18446744073709551617\""},
        {"dense(3, gelu)", "layer 1: expected tanh, relu, sigmoid or linear, not \"gelu\""},
        {"dense(3, tanh", "layer 1: expected \")\", but the text ends"},
        {"dense(3) dense(1)", "layer 1: expected a comma before the next layer, not \"dense\""},
        {"dense(4096), dense(4096)", "16789504 parameters pass the limit of 4000000"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], 1, cases[i][1]);
    assert_refused("dense(1)", 0, "0 features; expected 1 to 16384");
    char deep[33 * sizeof "dense(1),"], *end = deep;
    for (int i = 0; i < 33; i++)
        end = stpcpy(end, "dense(1),");
    assert_refused(deep, 1, "more than the limit of 32 layers");
}

static void other_layers_have_one_standard_spelling(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"Reshape( 2,4 ,3 ),CONV(2 X 3,5,Relu), BatchNorm(), flatten,dense(2),softmax",
         "reshape(2, 4, 3), conv(2x3, 5, relu), batchnorm, flatten, dense(2), softmax"},
        {"add(, dense(2), (, dense(2)), )", "add(dense(2), (dense(2)))"},
        {"series, conv(5, 8, none), flatten", "series(8), conv(5, 8), flatten"},
        {"add( ( dense(3,tanh),dense(24) ),identity ),",
         "add((dense(3, tanh), dense(24)), identity)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tanhd_error err;
        struct tanhd_graph *graph = tanhd_graph_parse_lagged(cases[i][0], 24, 8, &err);
        ASSERT_OK(graph);
        assert_string_equal(tanhd_graph_text(graph), cases[i][1]);
        tanhd_graph_free(graph);
    }
}

static void a_shape_that_does_not_fit_names_the_layer_and_both_shapes(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"reshape(5, 5), flatten, dense(1)",
         "layer 1: reshape cannot turn (24), which has 24 values, into (5, 5), which has 25"},
        {"reshape(8, 3), dense(1)",
         "layer 2: dense needs the shape (24), but gets (8, 3); put flatten before it"},
        {"reshape(8, 3), conv(3x3, 1)",
         "layer 2: conv with the window (3, 3) needs a shape (height, width, channels), but gets "
         "(8, 3); put reshape before it"},
        {"conv(3, 1)", "layer 1: conv with the window (3) needs a shape (length, channels), but "
                       "gets (24); put series or reshape before it"},
        {"reshape(2, 4, 3), conv(3x3, 1)",
         "layer 2: conv's window (3, 3) does not fit in the shape (2, 4, 3)"},
        {"dense(4), add(dense(2), dense(3))",
         "layer 2: add needs branches of one shape, but they give (2) and (3)"},
        {"add(dense(2), dense(2), dense(2))",
         "layer 3: expected \")\" after add's two branches (put a longer branch in brackets), not "
         "\",\""},
        {"series(5), flatten, dense(1)", "layer 1: series cannot turn (24) into (5, inputs)"},
        {"series(8), conv(5, 2)",
         "layer 2: outputs need the shape (8), but it gives (4, 2); put flatten after it"},
        {"reshape(24, 1), conv(1, 4000)",
         "layer 2: turns (24, 1) into (24, 4000), which passes the limit of 65536 values"},
        {"dense(1), softmax", "layer 2: the softmax of one value is always 1"},
        {"dense(2), ReLU",
         "layer 2: an activation goes inside dense or conv, as in dense(32, relu)"},
        {"batchnorm(3)", "layer 1: expected no arguments, not \"3\""},
        {"softmax", "these layers have nothing to learn; add one such as dense(1)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], 24, cases[i][1]);
}

static void each_epoch_draws_a_row_at_most_once_in_a_new_order(void **unused)
{
    (void)unused;
    static const unsigned sizes[][2] = {{2, 1}, {3, 2}, {64, 16}, {65, 16}, {1000, 7}, {8192, 64}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct member member = {.key = 5, .rows = sizes[i][0]};
        const unsigned size = sizes[i][1], in_epoch = member.rows / size;
        unsigned *last_epoch = calloc(member.rows, sizeof *last_epoch), changes = 0, before = 0;
        for (unsigned step = 0; step < 20 * in_epoch; step++) {
            const struct batch batch = batch_at(&member, size, step);
            for (unsigned slot = 0; slot < size; slot++) {
                const unsigned row = batch_row(&batch, slot);
                assert_in_range(row, 0, member.rows - 1);
                assert_int_not_equal(last_epoch[row], step / in_epoch + 1);
                last_epoch[row] = step / in_epoch + 1;
            }
            if (step % in_epoch == 0) {
                changes += batch_row(&batch, 0) != before;
                before = batch_row(&batch, 0);
            }
        }
        assert_true(changes >= 5);
        for (unsigned row = 0; row < member.rows; row++)
            assert_int_not_equal(last_epoch[row], 0);
        free(last_epoch);
    }
}

/* Sensor rows are in time order, so a batch of neighbours would be a poor sample. */
static void a_batch_is_spread_like_a_random_sample(void **unused)
{
    (void)unused;
    enum {
        ROWS = 5000,
        SIZE = 50,
        STEPS = 4000
    };
    const struct member member = {.key = 11, .rows = ROWS};
    double squares = 0;
    for (unsigned step = 0; step < STEPS; step++) {
        const struct batch batch = batch_at(&member, SIZE, step);
        double mean = 0;
        for (unsigned slot = 0; slot < SIZE; slot++)
            mean += batch_row(&batch, slot) / (double)ROWS / SIZE;
        squares += pow(mean - 0.5, 2) / STEPS;
    }
    ASSERT_AT_MOST(squares * 12 * SIZE, 1.3, "the variance of a batch's mean, over a sample's");
}

static void a_steep_start_gives_each_input_its_share_of_the_first_units(void **unused)
{
    (void)unused;
    struct tanhd_error err;
    struct tanhd_graph *graph = tanhd_graph_parse("dense(6, tanh), dense(1)", 3, &err);
    float steep[31], usual[31];
    tanhd_graph_initialise_steep(graph, 0, steep);
    tanhd_graph_initialise(graph, 0, usual);
    for (size_t i = 0; i < 18; i++)
        assert_int_equal(fabsf(steep[i]) > 3, i % 3 == i / 3 % 3);
    assert_memory_equal(steep + 24, usual + 24, 7 * sizeof(float));
    tanhd_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layer_text_is_read_as_people_type_it),
        cmocka_unit_test(bad_layer_text_names_the_layer_and_the_cause),
        cmocka_unit_test(other_layers_have_one_standard_spelling),
        cmocka_unit_test(a_shape_that_does_not_fit_names_the_layer_and_both_shapes),
        cmocka_unit_test(each_epoch_draws_a_row_at_most_once_in_a_new_order),
        cmocka_unit_test(a_batch_is_spread_like_a_random_sample),
        cmocka_unit_test(a_steep_start_gives_each_input_its_share_of_the_first_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
