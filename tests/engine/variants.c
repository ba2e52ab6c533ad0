#include "variants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct variant variants[] = {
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
const size_t variant_count = COUNT_OF(variants);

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

void variant_select(const struct variant *variant)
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

void variant_require(void)
{
    if (absence.code == TANHD_UNAVAILABLE && !getenv("TANHD_REQUIRE_GPU")) {
        print_message("skipped: %s\n", absence.message);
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
    if (current->hidden_symbol)
        assert_non_null(strstr(tanhd_run_details(run), current->hidden_symbol));
    return run;
}
