#include "variants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct variant {
    const char *name;
    enum tanhd_backend backend;
    struct tanhd_options options;
    const char *hidden_symbol; /* The libraries seem to lack it. */
};

static const struct variant variants[] = {
    {"reference", TANHD_CPU_REFERENCE, {0}, NULL},
    {"vector", TANHD_CPU_VECTOR, {.threads = 2}, NULL},
    {"fused", TANHD_CUDA_FUSED, {0}, NULL},
    {"fused-fp32", TANHD_CUDA_FUSED, {.fp32 = true}, NULL},
    {"fused-163k", TANHD_CUDA_FUSED, {.max_shared_memory = 163 << 10}, NULL},
    {"fused-96k-fp32", TANHD_CUDA_FUSED, {.max_shared_memory = 96 << 10, .fp32 = true}, NULL},
    {"fused-48k", TANHD_CUDA_FUSED, {.max_shared_memory = 48 << 10}, NULL},
    {"blas", TANHD_CUDA_BLAS, {0}, NULL},
    {"blas-fp32", TANHD_CUDA_BLAS, {.fp32 = true}, NULL},
    {"blas-without-lt", TANHD_CUDA_BLAS, {0}, "cublasLtMatmulDescCreate"},
};

static const struct variant *current;
static struct tanhd_options options;
static struct tanhd_error absence;
static char details[TANHD_MESSAGE_SIZE];

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);

void *__wrap_dlsym(void *library, const char *name)
{
    const bool hidden = current && current->hidden_symbol && !strcmp(name, current->hidden_symbol);
    return hidden ? NULL : __real_dlsym(library, name);
}

/* Makes it the one that variant_open() uses, and finds out whether this machine can run it. */
static void variant_select(const struct variant *variant)
{
    current = variant;
    options = variant->options;
    options.kernel_cache = "kernels";
    absence.code = TANHD_OK;
    struct problem problem = problem_create(&(struct shape){"dense(1)", 1, 1, 1, 0, 1});
    struct tanhd_run *run = tanhd_run_open(&problem.job, variant->backend, &options, &absence);
    snprintf(details, sizeof details, "%s", run ? tanhd_run_details(run) : "");
    print_message("%s: %s\n", variant->name, run ? details : absence.message);
    tanhd_run_close(run);
    problem_free(&problem);
}

bool variant_rounds(void)
{
    return strstr(details, "TF32") != NULL;
}

bool variant_is_gpu(void)
{
    return tanhd_backend_is_gpu(current->backend);
}

void variant_require(void)
{
    if (absence.code == TANHD_UNAVAILABLE && !getenv("TANHD_REQUIRE_GPU")) {
        print_message("skipped: %s\n", absence.message);
        skip();
    }
}

void variant_require_any_graph(void)
{
    variant_require();
    if (current->backend == TANHD_CUDA_FUSED) {
        print_message("skipped: the fused kernel takes only dense layers\n");
        skip();
    }
}

struct tanhd_run *variant_open(const struct tanhd_job *job)
{
    struct tanhd_error err;
    struct tanhd_run *run = tanhd_run_open(job, current->backend, &options, &err);
    if (!run && err.code == TANHD_DECLINED && current->backend == TANHD_CUDA_FUSED) {
        print_message("declined %s: %s\n", tanhd_graph_text(job->graph), err.message);
        return NULL;
    }
    ASSERT_OK(run);
    if (current->hidden_symbol && strstr(tanhd_run_details(run), "cuBLAS"))
        assert_non_null(strstr(tanhd_run_details(run), current->hidden_symbol));
    return run;
}

struct tanhd_run *open_advanced(const struct tanhd_job *job, uint32_t steps)
{
    struct tanhd_error err;
    struct tanhd_run *run = variant_open(job);
    assert_non_null(run);
    ASSERT_OK(tanhd_run_advance(run, steps, &err) == 0);
    return run;
}

void assert_same_states(struct tanhd_run *a, struct tanhd_run *b, const struct problem *problem)
{
    for (size_t member = 0; member < problem->job.member_count; member++) {
        float *first = state_of(a, problem, member), *second = state_of(b, problem, member);
        assert_memory_equal(first, second, 3 * problem->size * sizeof *first);
        free(first);
        free(second);
    }
}

void assert_like_reference(struct tanhd_run *run, const struct problem *problem, double tolerance)
{
    struct tanhd_error err;
    struct tanhd_run *reference = tanhd_run_open(&problem->job, TANHD_CPU_REFERENCE, NULL, &err);
    ASSERT_OK(reference && tanhd_run_advance(reference, tanhd_run_step(run), &err) == 0);
    float *start = new_floats(problem->size);
    for (size_t member = 0; member < problem->job.member_count; member++) {
        float *ours = state_of(run, problem, member),
              *wanted = state_of(reference, problem, member);
        tanhd_graph_initialise(problem->job.graph, problem->job.members[member].seed, start);
        double apart = 0, moved = 0;
        for (size_t i = 0; i < problem->size; i++) {
            apart += pow(ours[i] - wanted[i], 2);
            moved += pow(start[i] - wanted[i], 2);
        }
        ASSERT_AT_MOST(sqrt(apart / moved), tolerance, tanhd_graph_text(problem->job.graph));
        free(ours);
        free(wanted);
    }
    free(start);
    tanhd_run_close(reference);
}

int variants_run(const struct CMUnitTest *tests, size_t count, int argc, char **argv)
{
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    int failures = 0, chosen = 0;
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        if (argc > 1 && strcmp(argv[1], variants[i].name) != 0)
            continue;
        variant_select(&variants[i]);
        failures += _cmocka_run_group_tests(variants[i].name, tests, count, NULL, NULL);
        chosen++;
    }
    return failures > 0 || chosen == 0;
}
