/* The fused kernel's planner and the kernels' compilation, neither of which needs a GPU.
 * TANHD_TEST_NVRTC picks NVRTC's major version, and TANHD_TEST_ARCHITECTURES the targets that it
 * must know, such as "72 87". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/blas_device.h"
#include "cuda/fused.h"
#include "cuda/shooting.h"
#include "problem.h"

#define SENSOR "dense(32, tanh), dense(32, tanh), dense(1)"

static const struct gpu_limits orin = {87, 8, 163 << 10, 65536, true};
static const struct gpu_limits xavier = {72, 6, 96 << 10, 65536, true};

static int plan_for(const struct shape *shape, const struct gpu_limits *limits, bool tf32,
                    struct fused_launch *launch, struct tanhd_error *err)
{
    struct problem problem = problem_create(shape);
    struct task *task = task_create(&problem.job, err);
    assert_non_null(task);
    const int result = plan_fused(task, limits, tf32, launch, err);
    task_free(task);
    problem_free(&problem);
    return result;
}

static void the_usual_networks_are_fused_on_orin_and_xavier(void **unused)
{
    (void)unused;
    static const struct shape shapes[] = {
        {SENSOR, 16, 300, 64, 0, 8},
        {SENSOR, 16, 300, 256, 0, 8},
        {SENSOR, 128, 300, 64, 0, 8},
        {"dense(20, tanh), dense(40), dense(40), dense(1, tanh)", 1, 50, 50, 0, 1},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const struct gpu_limits *limits = i % 2 ? &xavier : &orin;
        struct fused_launch launch;
        struct tanhd_error err;
        ASSERT_OK(plan_for(&shapes[i / 2], limits, false, &launch, &err) == 0);
        assert_in_range(launch.shared_bytes, 1, limits->shared_memory);
        assert_true((size_t)launch.blocks * launch.tiles * launch.plan.row_warps * WARP_ROWS >=
                    shapes[i / 2].batch);
    }
}

static void the_default_networks_share_a_multiprocessor(void **unused)
{
    (void)unused;
    static const struct shape shapes[] = {
        {SENSOR, 5, 300, 32, TANHD_HUBER, 10},
        {SENSOR, 30, 300, 32, TANHD_HUBER, 10},
        {"dense(16, tanh), dense(16, tanh), dense(1)", 20, 300, 32, TANHD_HUBER, 10},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const struct gpu_limits *limits = i % 2 ? &xavier : &orin;
        struct fused_launch launch;
        struct tanhd_error err;
        ASSERT_OK(plan_for(&shapes[i / 2], limits, limits == &orin, &launch, &err) == 0);
        assert_true(launch.plan.resident_blocks >= 2);
        assert_in_range((unsigned)launch.plan.resident_blocks * launch.shared_bytes, 1,
                        limits->shared_memory);
    }
}

static void assert_panels_cover(const struct fused_layer *layer)
{
    const size_t down = (size_t)layer->panel_down * PATCH_OUTPUTS;
    const size_t across = (size_t)layer->panel_across * PATCH_INPUTS;
    assert_in_range(down, 1, round_up((size_t)layer->outputs, PATCH_OUTPUTS));
    assert_in_range(across, 1, round_up((size_t)layer->inputs, PATCH_INPUTS));
    assert_in_range(divide_up((size_t)layer->outputs, down) *
                        divide_up((size_t)layer->inputs, across),
                    1, layer->warps);
}

static void every_weight_has_a_warp_at_any_depth_and_width(void **unused)
{
    (void)unused;
    for (size_t depth = 1; depth <= TANHD_MAX_LAYERS; depth++) {
        for (size_t widest = 3; widest <= FUSED_MAX_WIDTH; widest += 25) {
            char layers[TANHD_MAX_LAYERS * sizeof ", dense(128)"], *end = layers;
            for (size_t i = 0; i < depth; i++)
                end += sprintf(end, "%sdense(%zu)", i ? ", " : "", widest - i * 37 % widest);
            struct fused_launch launch;
            struct tanhd_error err;
            const struct shape shape = {layers, widest + depth, 130, 1 + depth % 3 * 60, 0, 1};
            if (plan_for(&shape, &orin, true, &launch, &err) < 0) {
                assert_int_equal(err.code, TANHD_DECLINED);
                continue;
            }
            const struct fused_layer *last = &launch.plan.layers[depth - 1];
            assert_in_range(last->team, depth > 1, FUSED_MAX_TEAMS - 1);
            assert_int_equal(last->first_warp + last->warps, launch.plan.warps);
            assert_in_range(launch.plan.warps, 2, 16);
            for (size_t i = 0; i < depth; i++)
                assert_panels_cover(&launch.plan.layers[i]);
        }
    }
}

static void blocks_that_wait_for_each_other_all_fit_on_the_gpu(void **unused)
{
    (void)unused;
    for (size_t members = 1; members <= 9; members++) {
        struct fused_launch launch;
        struct tanhd_error err;
        ASSERT_OK(plan_for(&(struct shape){SENSOR, 4, 5000, 5000, 0, members}, &orin, true, &launch,
                           &err) == 0);
        assert_int_equal(launch.blocks, larger(8 / members, 1));
        assert_int_equal(launch.plan.shares_members, members <= 4);
    }
}

static void a_network_that_does_not_fit_is_declined_with_the_reason(void **unused)
{
    (void)unused;
    static const struct {
        struct shape shape;
        const char *reason;
    } cases[] = {
        {{"dense(8), dense(512, tanh), dense(1)", 4, 9, 9, 0, 1}, "layer 2 is 512 wide"},
        {{"dense(128), dense(128), dense(128)", 128, 9, 9, 0, 1}, "49152 weights"},
        {{"dense(8), batchnorm, dense(1)", 4, 9, 9, 0, 1}, "layer 2 is not dense"},
        {{"dense(8), dense(1)", 1024, 9, 9, 0, 1}, "shared memory, and a block has 96"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fused_launch launch;
        struct tanhd_error err;
        assert_int_equal(plan_for(&cases[i].shape, &xavier, false, &launch, &err), -1);
        assert_int_equal(err.code, TANHD_DECLINED);
        assert_non_null(strstr(err.message, cases[i].reason));
    }
}

static void compile(const char *source, int architecture)
{
    const char *major = getenv("TANHD_TEST_NVRTC");
    const int version = major ? 1000 * (int)strtol(major, NULL, 10) : CUDA_VERSION;
    struct cubin cubin;
    struct tanhd_error err;
    const int result = compile_cubin(source, architecture, version, &cubin, &err);
    if (result < 0 && !major && strstr(err.message, "no NVRTC")) {
        print_message("skipped: %s\n", err.message);
        skip();
    }
    ASSERT_OK(result == 0);
    assert_memory_equal(cubin.bytes, "\177ELF", 4);
    assert_true(!major || cubin.compiler_version / 1000 == version / 1000);
    free(cubin.bytes);
}

static void compile_equations(const char *equations, const char *layers, int architecture)
{
    const struct tanhd_dynamics dynamics = {"x, v", "u", "x", "k=2", equations, layers, 1, 1, 1, 1};
    struct tanhd_error err;
    struct tanhd_graph *graph = tanhd_dynamics_parse(&dynamics, &err);
    ASSERT_OK(graph);
    char source[SHOOTING_SOURCE_SIZE];
    write_shooting_source(&graph->dynamics.system, source);
    compile(source, architecture);
    tanhd_graph_free(graph);
}

static void compile_layers(int architecture)
{
    struct problem problem =
        problem_create(&(struct shape){"series(9), conv(3, 4, tanh), conv(2, 2), batchnorm, "
                                       "flatten, dense(20, relu), softmax, dense(3)",
                                       18, 300, 50, TANHD_CROSS_ENTROPY, 2});
    struct tanhd_error err;
    struct task *task = task_create(&problem.job, &err);
    struct blas_device device = {0};
    char *source = task ? blas_device_plan(&device, task, &orin, &err) : NULL;
    ASSERT_OK(source);
    compile(source, architecture);
    free(source);
    task_free(task);
    problem_free(&problem);
}

static void compile_all_for(int architecture)
{
    static const struct shape shapes[] = {
        {SENSOR, 16, 300, 64, TANHD_HUBER, 8},
        {"dense(20, sigmoid), dense(9, relu), dense(3)", 5, 4000, 4000, TANHD_CROSS_ENTROPY, 1},
    };
    compile_layers(architecture);
    compile_equations("v, -k*sin(x) + max(u, 0)^1.5", NULL, architecture);
    compile_equations("v, u - k*x + net1", "dense(40, tanh), dense(1)", architecture);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (int tf32 = 0; tf32 <= (architecture >= 80); tf32++) {
            struct fused_launch launch;
            struct tanhd_error err;
            char source[FUSED_SOURCE_SIZE];
            ASSERT_OK(plan_for(&shapes[i], &xavier, tf32, &launch, &err) == 0);
            write_fused_source(&launch.plan, source);
            compile(source, architecture);
        }
    }
}

static void the_kernels_compile(void **unused)
{
    (void)unused;
    char *list = getenv("TANHD_TEST_ARCHITECTURES");
    list = list ? list : "87";
    do
        compile_all_for((int)strtol(list, &list, 10));
    while (*list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_usual_networks_are_fused_on_orin_and_xavier),
        cmocka_unit_test(the_default_networks_share_a_multiprocessor),
        cmocka_unit_test(every_weight_has_a_warp_at_any_depth_and_width),
        cmocka_unit_test(blocks_that_wait_for_each_other_all_fit_on_the_gpu),
        cmocka_unit_test(a_network_that_does_not_fit_is_declined_with_the_reason),
        cmocka_unit_test(the_kernels_compile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
