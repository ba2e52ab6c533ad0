/* Compiles the embedded kernels with NVRTC. Needs no GPU. */
#ifndef CUDA_COMPILER_H
#define CUDA_COMPILER_H

#include <stddef.h>

#include <tanhd/error.h>

struct kernel_source {
    const char *name, *text; /* The name is what an #include says. */
};

extern const struct kernel_source kernel_sources[];
extern const int kernel_source_count;

/* Options that every kernel is compiled with, as part of what a cached kernel depends on. */
#define COMPILER_OPTIONS "--std=c++17", "--ftz=true", "--prec-div=false", "--prec-sqrt=false"

struct cubin {
    void *bytes; /* The holder releases them with free(). */
    size_t size;
    int compiler_version; /* 12060 for NVRTC 12.6. */
};

/* Compiles `source`, which may include the embedded files, for sm_`architecture`. Takes the newest
 * NVRTC whose major version is not above that of `cuda_version` and that knows the GPU. */
int compile_cubin(const char *source, int architecture, int cuda_version, struct cubin *cubin,
                  struct tanhd_error *err);

/* Writes the ints of a structure, up to `end`, as an initialiser's list. Returns the text's end. */
char *write_ints(char *source, const void *structure, const void *end);

#endif
