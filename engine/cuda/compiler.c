#include "cuda/compiler.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "cuda/library.h"
#include "support/support.h"

/* NVRTC's few types are all pointers and ints, so its header need not be installed. */
#define NVRTC_FUNCTIONS(X)                                                                         \
    X(version, "nvrtcVersion", int *, int *)                                                       \
    X(architecture_count, "nvrtcGetNumSupportedArchs", int *)                                      \
    X(architectures, "nvrtcGetSupportedArchs", int *)                                              \
    X(create, "nvrtcCreateProgram", void **, const char *, const char *, int, const char *const *, \
      const char *const *)                                                                         \
    X(destroy, "nvrtcDestroyProgram", void **)                                                     \
    X(compile, "nvrtcCompileProgram", void *, int, const char *const *)                            \
    X(log_size, "nvrtcGetProgramLogSize", void *, size_t *)                                        \
    X(log, "nvrtcGetProgramLog", void *, char *)                                                   \
    X(cubin_size, "nvrtcGetCUBINSize", void *, size_t *)                                           \
    X(cubin, "nvrtcGetCUBIN", void *, char *)

struct nvrtc {
    NVRTC_FUNCTIONS(FUNCTION_FIELD)
    int major, minor;
    int cuda_version; /* The driver's. */
};

#define NVRTC_SYMBOL(field, symbol, ...) {symbol, offsetof(struct nvrtc, field)},
static const struct symbol nvrtc_symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL)};

enum {
    OLDEST_MAJOR = 11,
    MAX_SOURCES = 32,
    MAX_ARCHITECTURES = 128
};

#define INSTALL_NVRTC INSTALL_PACKAGE("cuda-nvrtc")

static bool knows(const struct nvrtc *nvrtc, int architecture)
{
    int count = 0, architectures[MAX_ARCHITECTURES];
    if (nvrtc->architecture_count(&count) != 0 || count > MAX_ARCHITECTURES ||
        nvrtc->architectures(architectures) != 0)
        return false;
    for (int i = 0; i < count; i++)
        if (architectures[i] == architecture)
            return true;
    return false;
}

/* Leaves *err alone if this version is not installed. */
static void *open_major(int major, struct tanhd_error *err)
{
    char soname[32];
    snprintf(soname, sizeof soname, "libnvrtc.so.%d%s", major, major == 11 ? ".2" : "");
    void *library = library_open(soname);
    const char *problem = library ? NULL : library_problem(soname);
    if (problem)
        fail_with(err, TANHD_UNAVAILABLE, "NVRTC does not load (%s)", problem);
    return library;
}

static int bind_nvrtc(void *library, int architecture, struct nvrtc *nvrtc, struct tanhd_error *err)
{
    const char *missing = library_bind(library, nvrtc_symbols, COUNT_OF(nvrtc_symbols), nvrtc);
    if (missing)
        return fail_with(err, TANHD_UNAVAILABLE, "NVRTC lacks %s", missing);
    nvrtc->version(&nvrtc->major, &nvrtc->minor);
    if (!knows(nvrtc, architecture))
        return fail_with(err, TANHD_UNAVAILABLE, "NVRTC %d.%d does not know this GPU (sm_%d)",
                         nvrtc->major, nvrtc->minor, architecture);
    return 0;
}

static int find_nvrtc(int architecture, int cuda_version, struct nvrtc *nvrtc,
                      struct tanhd_error *err)
{
    const int newest = cuda_version / 1000;
    nvrtc->cuda_version = cuda_version;
    struct tanhd_error cause = {TANHD_OK, ""};
    for (int major = newest; major >= OLDEST_MAJOR; major--) {
        void *library = open_major(major, &cause);
        if (library && bind_nvrtc(library, architecture, nvrtc, &cause) == 0)
            return 0;
    }
    for (int major = newest + 1; cause.code == TANHD_OK && major <= newest + 2; major++) {
        if (open_major(major, &cause)) {
            fail_with(
                err, TANHD_UNAVAILABLE,
                "the driver (for CUDA %d.%d) is older than the toolkit (NVRTC %d); update the "
                "driver, or " INSTALL_NVRTC,
                newest, cuda_version % 1000 / 10, major, PACKAGE_RELEASE(cuda_version));
            return -1;
        }
    }
    if (cause.code == TANHD_OK)
        fail_with(&cause, TANHD_UNAVAILABLE, "no NVRTC (libnvrtc.so.%d)", newest);
    fail_with(err, TANHD_UNAVAILABLE, "%s; " INSTALL_NVRTC, cause.message,
              PACKAGE_RELEASE(cuda_version));
    return -1;
}

static int fail_with_log(const struct nvrtc *nvrtc, void *program, struct tanhd_error *err)
{
    size_t size = 0;
    nvrtc->log_size(program, &size);
    char *log = calloc(size + 1, 1);
    if (!log)
        return fail_no_memory(err);
    nvrtc->log(program, log);
    const char *line = strstr(log, "error") ? strstr(log, "error") : log;
    while (line > log && line[-1] != '\n')
        line--;
    fail_with(err, TANHD_UNAVAILABLE,
              "NVRTC %d.%d cannot compile the kernel (%.*s); " INSTALL_NVRTC, nvrtc->major,
              nvrtc->minor, (int)smaller(strcspn(line, "\n"), 300), line,
              PACKAGE_RELEASE(nvrtc->cuda_version));
    free(log);
    return -1;
}

static int build(const struct nvrtc *nvrtc, void *program, int architecture, struct cubin *cubin,
                 struct tanhd_error *err)
{
    char target[40];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *const options[] = {target, COMPILER_OPTIONS};
    if (nvrtc->compile(program, COUNT_OF(options), options) != 0 ||
        nvrtc->cubin_size(program, &cubin->size) != 0 || cubin->size == 0)
        return fail_with_log(nvrtc, program, err);
    cubin->bytes = malloc(cubin->size);
    if (!cubin->bytes)
        return fail_no_memory(err);
    nvrtc->cubin(program, cubin->bytes);
    cubin->compiler_version = 1000 * nvrtc->major + 10 * nvrtc->minor;
    return 0;
}

int compile_cubin(const char *source, int architecture, int cuda_version, struct cubin *cubin,
                  struct tanhd_error *err)
{
    struct nvrtc nvrtc;
    if (find_nvrtc(architecture, cuda_version, &nvrtc, err) < 0)
        return -1;
    assert(kernel_source_count <= MAX_SOURCES);
    const char *names[MAX_SOURCES], *texts[MAX_SOURCES];
    for (int i = 0; i < kernel_source_count; i++) {
        names[i] = kernel_sources[i].name;
        texts[i] = kernel_sources[i].text;
    }
    void *program;
    if (nvrtc.create(&program, source, "tanhd.cu", kernel_source_count, texts, names) != 0)
        return fail_no_memory(err);
    const int result = build(&nvrtc, program, architecture, cubin, err);
    nvrtc.destroy(&program);
    return result;
}

char *write_ints(char *source, const void *structure, const void *end)
{
    for (const char *at = structure; at < (const char *)end; at += sizeof(int)) {
        int field;
        memcpy(&field, at, sizeof field);
        source += sprintf(source, "%d, ", field);
    }
    return source;
}

enum {
    MAX_CUBIN_BYTES = 64 << 20
};

/* Ahead of the cubin. The driver is not told an image's size and trusts its contents, so a file
 * that a power cut left half written must never reach it. */
struct header {
    uint32_t size, checksum;
    int32_t compiler_version;
};

/* FNV-1a, with the terminator. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001B3U;
    while (*text++);
    return hash;
}

void cache_locate(char path[PATH_MAX], const char *folder, const char *source, int architecture,
                  int cuda_version)
{
    static const char *const options[] = {COMPILER_OPTIONS};
    uint64_t hash = hash_text(0xCBF29CE484222325U, source);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        hash = hash_text(hash, options[i]);
    for (int i = 0; i < kernel_source_count; i++)
        hash = hash_text(hash, kernel_sources[i].text);
    if (!folder || snprintf(path, PATH_MAX, "%s/sm_%d-%d-%016" PRIx64 ".kernel", folder,
                            architecture, cuda_version, hash) >= PATH_MAX)
        path[0] = '\0';
}

static uint32_t checksum_of(const struct cubin *cubin)
{
    return (uint32_t)crc32_z((uLong)cubin->compiler_version, cubin->bytes, cubin->size);
}

static bool read_cubin(FILE *file, struct cubin *cubin)
{
    struct header header;
    if (fread(&header, sizeof header, 1, file) != 1 || header.size == 0 ||
        header.size > MAX_CUBIN_BYTES)
        return false;
    *cubin = (struct cubin){malloc(header.size), header.size, header.compiler_version};
    if (cubin->bytes && fread(cubin->bytes, cubin->size, 1, file) == 1 &&
        checksum_of(cubin) == header.checksum)
        return true;
    free(cubin->bytes);
    return false;
}

enum cache_lookup cache_read(const char *path, struct cubin *cubin)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return CACHE_MISS;
    const bool whole = read_cubin(file, cubin);
    fclose(file);
    return whole ? CACHE_HIT : CACHE_DAMAGED;
}

int cache_write(const char *path, const struct cubin *cubin)
{
    if (!path[0])
        return 0;
    char temporary[PATH_MAX + 16];
    snprintf(temporary, sizeof temporary, "%s.%d", path, (int)gettid());

    /* A folder that cannot be made shows when the file is opened. */
    for (char *slash = strchr(temporary + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(temporary, 0750);
        *slash = '/';
    }

    FILE *file = fopen(temporary, "wbe");
    if (!file)
        return -1;
    const struct header header = {(uint32_t)cubin->size, checksum_of(cubin),
                                  cubin->compiler_version};
    const bool written = fwrite(&header, sizeof header, 1, file) == 1 &&
                         fwrite(cubin->bytes, cubin->size, 1, file) == 1;
    if (fclose(file) == 0 && written && rename(temporary, path) == 0)
        return 0;
    const int cause = errno;
    unlink(temporary);
    errno = cause;
    return -1;
}
