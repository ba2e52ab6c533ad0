/* Models: predictions, and the model file. */
#include <stdlib.h>
#include <string.h>

#include <tanhd/model.h>

#include "exact.h"
#include <tanhd/onnx.h>

enum {
    INPUTS = 3,
    OUTPUTS = 2,
    MEMBERS = 2,
    SIZE = 4 * 20 + 21 * 9 + 10 * OUTPUTS
};

static const double shares[] = {0.25, 0.75};
static const double input_offset[] = {1e9, 0, -2}, input_scale[] = {0.5, 1, 4};
static const double input_low[] = {1e9 - 1, -INFINITY, -3}, input_high[] = {1e9 + 1, INFINITY, 3};
static const double output_offset[] = {100, -1}, output_scale[] = {10, 2};
static const struct tanhd_note note = {"rows", "{\"step\":\"1h\",\"name\":\"Tür \\\"a\\\"\"}"};

/* The last is past its range, and the first would be lost in a float. */
static const double features[INPUTS] = {1e9 + 0.25, -0.5, 7};
static const float scaled_features[INPUTS] = {0.5F, -0.5F, 1.25F};

static size_t allocations;

#define COUNTED(name, parameters, arguments)                                                       \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        allocations++;                                                                             \
        return __real_##name arguments;                                                            \
    }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

static float parameters[MEMBERS * SIZE];

/* The caller frees the graph. */
static struct tanhd_model_parts usual_parts(bool classifies)
{
    struct tanhd_error err;
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        parameters[i] = random_signed(3, i) / 2;
    return (struct tanhd_model_parts){
        .graph = tanhd_graph_parse("dense(20, tanh), dense(9, sigmoid), dense(2)", INPUTS, &err),
        .members = MEMBERS,
        .parameters = parameters,
        .shares = shares,
        .input_offset = input_offset,
        .input_scale = input_scale,
        .input_low = input_low,
        .input_high = input_high,
        .clamp = true,
        .output_offset = output_offset,
        .output_scale = output_scale,
        .classifies = classifies,
        .notes = &note,
        .note_count = 1,
    };
}

static struct tanhd_model *create(struct tanhd_model_parts parts, struct tanhd_error *err)
{
    struct tanhd_model *model = tanhd_model_create(&parts, err);
    tanhd_graph_free((struct tanhd_graph *)parts.graph);
    return model;
}

static void expected_outputs(const struct tanhd_graph *graph, bool classifies, double *outputs)
{
    outputs[0] = outputs[1] = 0;
    for (size_t m = 0; m < MEMBERS; m++) {
        double own[SIZE], y[OUTPUTS];
        for (size_t i = 0; i < SIZE; i++)
            own[i] = parameters[m * SIZE + i];
        exact_outputs(graph, own, scaled_features, y);
        for (size_t o = 0; o < OUTPUTS; o++)
            outputs[o] += shares[m] * (classifies ? exp(y[o]) / (exp(y[0]) + exp(y[1]))
                                                  : y[o] * output_scale[o] + output_offset[o]);
    }
}

static void check_prediction(const struct tanhd_model *model, bool classifies)
{
    struct tanhd_error err;
    double got[OUTPUTS], want[OUTPUTS];
    const size_t at_first = allocations;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &err);
    ASSERT_OK(predictor);
    const size_t before = allocations;
    assert_true(before > at_first); /* So the counting works. */
    tanhd_predict(predictor, (double[]){NAN, INFINITY, 0}, got);
    assert_true(isnan(got[0]));
    tanhd_predict(predictor, features, got);
    assert_int_equal(allocations, before);
    expected_outputs(tanhd_model_parts(model)->graph, classifies, want);
    const double apart = fabs(got[0] - want[0]) + fabs(got[1] - want[1]);
    ASSERT_AT_MOST(apart, 1e-5, "a prediction");
    tanhd_predictor_free(predictor);
}

static void predictions_scale_clamp_and_blend_without_allocating(void **unused)
{
    (void)unused;
    for (int classifies = 0; classifies < 2; classifies++) {
        struct tanhd_error err;
        struct tanhd_model *model = create(usual_parts(classifies), &err);
        ASSERT_OK(model);
        check_prediction(model, classifies);
        tanhd_model_free(model);
    }
}

static void linear_maps_reach_one_span_beyond_the_range_and_are_saved(void **unused)
{
    (void)unused;
    struct tanhd_error err;
    struct tanhd_model_parts parts = usual_parts(false);
    double networks[OUTPUTS], each[MEMBERS + 1][OUTPUTS], got[OUTPUTS];
    expected_outputs(parts.graph, false, networks);
    parts.has_linear = true;
    parts.shares = (double[]){0.125, 0.375, 0.5};
    parts.shortcut = (double[]){1, 0, 0, 2, 0, 0, 0, 0};
    parts.linear = (double[]){0, 0, 1, 0, 0, 4, 0, 1};
    struct tanhd_model *made = create(parts, &err);
    ASSERT_OK(made);
    size_t size;
    void *file = tanhd_model_save(made, &size, &err);
    struct tanhd_model *model = tanhd_model_load(file, size, &err);
    ASSERT_OK(model);

    /* The last feature's range is -3 to 3, so the maps see 9, which is 2.75 once scaled. */
    const double far[INPUTS] = {features[0], features[1], 100};
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &err);
    tanhd_predict_members(predictor, far, each[0]);
    tanhd_predict(predictor, far, got);
    ASSERT_AT_MOST(fabs(each[MEMBERS][0] - 127.5) + fabs(each[MEMBERS][1] + 3), 1e-5,
                   "the linear member");
    ASSERT_AT_MOST(fabs(got[0] - (networks[0] + 25 + 127.5) / 2) +
                       fabs(got[1] - (networks[1] - 3) / 2),
                   1e-5, "the blend");
    tanhd_predictor_free(predictor);
    tanhd_model_free(model);
    tanhd_model_free(made);
    free(file);
}

static char *usual_file(bool classifies, size_t *size)
{
    struct tanhd_error err;
    struct tanhd_model *model = create(usual_parts(classifies), &err);
    ASSERT_OK(model);
    char *file = tanhd_model_save(model, size, &err);
    ASSERT_OK(file);
    tanhd_model_free(model);
    return file;
}

static void a_saved_model_loads_whole(void **unused)
{
    (void)unused;
    for (int classifies = 0; classifies < 2; classifies++) {
        struct tanhd_error err;
        size_t size, size_again;
        char *file = usual_file(classifies, &size);
        struct tanhd_model *model = tanhd_model_load(file, size, &err);
        ASSERT_OK(model);
        check_prediction(model, classifies);
        assert_string_equal(tanhd_model_note(model, "rows"), note.value);
        assert_null(tanhd_model_note(model, "checksum"));
        char *again = tanhd_model_save(model, &size_again, &err);
        assert_int_equal(size_again, size);
        assert_memory_equal(again, file, size);
        tanhd_model_free(model);
        free(file);
        free(again);
    }
}

static void a_trimmed_model_predicts_saves_and_exports_the_same(void **unused)
{
    (void)unused;
    struct tanhd_error err;
    size_t size, sizes[3];
    char *file = usual_file(false, &size);
    struct tanhd_model *model = tanhd_model_load(file, size, &err);
    char *whole_onnx = tanhd_model_to_onnx(model, NULL, &sizes[0], &err);
    tanhd_model_trim(model);
    assert_null(tanhd_model_parts(model)->parameters);
    check_prediction(model, false);
    char *onnx = tanhd_model_to_onnx(model, NULL, &sizes[1], &err);
    char *saved = tanhd_model_save(model, &sizes[2], &err);
    assert_true(sizes[1] == sizes[0] && sizes[2] == size);
    assert_memory_equal(onnx, whole_onnx, sizes[0]);
    assert_memory_equal(saved, file, size);
    tanhd_model_free(model);
    free(whole_onnx);
    free(onnx);
    free(saved);
    free(file);
}

static void many_rows_predict_what_each_does_alone(void **unused)
{
    (void)unused;
    enum {
        ROWS = 131,
        MOST = 64
    };
    for (int classifies = 0; classifies < 2; classifies++) {
        struct tanhd_error err;
        size_t size;
        char *file = usual_file(classifies, &size);
        struct tanhd_model *model = tanhd_model_load(file, size, &err);
        struct tanhd_predictor *predictor = tanhd_predictor_create(model, &err);
        const struct tanhd_model_parts *parts = tanhd_model_parts(model);
        const size_t inputs = parts->graph->inputs, outputs = tanhd_graph_outputs(parts->graph);
        const size_t width = outputs * (parts->members + parts->has_linear);
        static double rows[ROWS * MOST], blends[ROWS * MOST], members[ROWS * MOST], alone[MOST];
        assert_true(inputs <= MOST && width <= MOST);
        for (size_t i = 0; i < ROWS * inputs; i++)
            rows[i] = 20 * random_signed(1, i);
        tanhd_predict_rows(predictor, rows, ROWS, blends);
        tanhd_predict_members_rows(predictor, rows, ROWS, members);
        for (size_t row = 0; row < ROWS; row++) {
            tanhd_predict_rows(predictor, rows + row * inputs, 1, alone);
            assert_memory_equal(blends + row * outputs, alone, outputs * sizeof *alone);
            tanhd_predict(predictor, rows + row * inputs, alone);
            for (size_t o = 0; o < outputs; o++)
                ASSERT_AT_MOST(fabs(blends[row * outputs + o] - alone[o]), 1e-4, "a blend");
            tanhd_predict_members(predictor, rows + row * inputs, alone);
            for (size_t o = 0; o < width; o++)
                ASSERT_AT_MOST(fabs(members[row * width + o] - alone[o]), 1e-4, "a member");
        }
        tanhd_predictor_free(predictor);
        tanhd_model_free(model);
        free(file);
    }
}

static void a_cut_or_flipped_file_never_gives_another_model(void **unused)
{
    (void)unused;
    struct tanhd_error err;
    size_t size;
    char *file = usual_file(false, &size);
    for (size_t cut = 0; cut < size; cut++) {
        assert_null(tanhd_model_load(file, cut, &err));
        assert_int_equal(err.code, TANHD_CORRUPT);
    }
    for (size_t at = 0; at < size; at++) {
        file[at] = (char)(file[at] ^ 1 << at % 8);
        if (tanhd_model_load(file, size, &err))
            fail_msg("a flipped bit in byte %zu went unnoticed", at);
        assert_true(err.code == TANHD_CORRUPT || err.code == TANHD_TOO_NEW);
        file[at] = (char)(file[at] ^ 1 << at % 8);
    }
    free(file);
}

static void a_later_format_is_refused_by_name(void **unused)
{
    (void)unused;
    struct tanhd_error err;
    size_t size;
    char *file = usual_file(false, &size);
    const char key[] = "\"format_version\":\"";
    char *version = memmem(file, size, key, strlen(key));
    assert_non_null(version);
    version[strlen(key)] = '9';
    assert_null(tanhd_model_load(file, size, &err));
    assert_int_equal(err.code, TANHD_TOO_NEW);
    assert_non_null(strstr(err.message, "format 9"));
    free(file);
}

static void unsound_parts_make_no_model(void **unused)
{
    (void)unused;
    struct tanhd_error err;
    struct tanhd_model_parts parts = usual_parts(false);
    parameters[SIZE] = NAN;
    assert_null(create(parts, &err));
    assert_string_equal(err.message, "member 1 has a parameter that is not finite");
    parts = usual_parts(false);
    parts.shares = (double[]){1, 1};
    assert_null(create(parts, &err));
    assert_string_equal(err.message, "the members' shares sum to 2, not 1");
    parts = usual_parts(false);
    parts.input_scale = (double[]){1, 0, 1};
    assert_null(create(parts, &err));
    assert_string_equal(err.message, "input.scale[1] is 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(predictions_scale_clamp_and_blend_without_allocating),
        cmocka_unit_test(linear_maps_reach_one_span_beyond_the_range_and_are_saved),
        cmocka_unit_test(a_saved_model_loads_whole),
        cmocka_unit_test(a_trimmed_model_predicts_saves_and_exports_the_same),
        cmocka_unit_test(many_rows_predict_what_each_does_alone),
        cmocka_unit_test(a_cut_or_flipped_file_never_gives_another_model),
        cmocka_unit_test(a_later_format_is_refused_by_name),
        cmocka_unit_test(unsound_parts_make_no_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
