/* Compiles the embedded kernels with NVRTC, and caches the results. Needs no GPU. */
#ifndef CUDA_COMPILER_H
#define CUDA_COMPILER_H

#include <limits.h>
#include <stddef.h>

#include <tanhd/error.h>

struct kernel_source {
    const char *name, *text; /* The name is what an #include says. */
};

extern const struct kernel_source kernel_sources[];
extern const int kernel_source_count;

/* Options that every kernel is compiled with, as part of what a cached kernel depends on. */
#define COMPILER_OPTIONS                                                                           \
    "--std=c++17", "-default-device", "--ftz=true", "--prec-div=false", "--prec-sqrt=false"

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

/* Compiled kernels on disk, each in a file named for all that went into it. */

enum cache_lookup {
    CACHE_HIT,
    CACHE_MISS,
    CACHE_DAMAGED,
};

/* `folder` may be NULL. The path is then empty, which stands for no cache. */
void cache_locate(char path[PATH_MAX], const char *folder, const char *source, int architecture,
                  int cuda_version);

enum cache_lookup cache_read(const char *path, struct cubin *cubin);

/* Makes the folders that it needs. Returns 0, or -1 with errno set. */
int cache_write(const char *path, const struct cubin *cubin);

#endif
