/* libcuda.so.1 of an imaginary sm_87 board with CUDA 12.6. Its memory is the host's, and all
 * streams are one that runs at once. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/arguments.h"
#include "standin.h"

enum {
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    NO_BINARY_FOR_GPU = 209,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
};

struct work {
    void (*run)(const void *arguments);
    struct work *next;
    _Alignas(8) char arguments[sizeof(struct standin_launch)];
};

struct graph {
    struct work *first, **end;
    int holders;
};

struct function {
    const struct standin_kernel *kernel;
    const char *source;
};

struct module {
    char *source;
    struct function functions[16];
    size_t function_count;
};

static _Thread_local struct graph *recording;
static _Atomic int sticky_error;
static char handle; /* Stands for every context, stream and event. */

bool standin_has_fault(const char *word)
{
    const char *path = getenv("STANDIN_FAULTS");
    FILE *file = path ? fopen(path, "re") : NULL;
    bool found = false;
    for (char next[64]; file && !found && fscanf(file, "%63s", next) == 1;)
        found = strcmp(next, word) == 0;
    if (file)
        fclose(file);
    return found;
}

void standin_issue(void (*run)(const void *arguments), const void *arguments, size_t size)
{
    if (!recording) {
        run(arguments);
        return;
    }
    struct work *work = *recording->end = calloc(1, sizeof *work);
    work->run = run;
    memcpy(work->arguments, arguments, size);
    recording->end = &work->next;
}

#define DOES_NOTHING(name)                                                                         \
    int name(void)                                                                                 \
    {                                                                                              \
        return sticky_error;                                                                       \
    }
DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuFuncSetAttribute)
DOES_NOTHING(cuStreamDestroy_v2)
DOES_NOTHING(cuStreamSynchronize)
DOES_NOTHING(cuStreamWaitEvent)
DOES_NOTHING(cuEventDestroy_v2)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventSynchronize)

#define GIVES_A_HANDLE(name)                                                                       \
    int name(void **result)                                                                        \
    {                                                                                              \
        *result = &handle;                                                                         \
        return sticky_error;                                                                       \
    }
GIVES_A_HANDLE(cuDevicePrimaryCtxRetain)
GIVES_A_HANDLE(cuStreamCreate)
GIVES_A_HANDLE(cuEventCreate)

int cuInit(unsigned flags)
{
    return standin_has_fault("no-device") ? NO_DEVICE : 0;
}

int cuDriverGetVersion(int *version)
{
    *version = standin_has_fault("old-driver") ? 11040 : 12060;
    return 0;
}

int cuGetErrorName(int result, const char **name)
{
    *name = result == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_OTHER";
    return 0;
}

int cuDeviceGet(int *device, int index)
{
    *device = index;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "a stand-in");
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    /* Registers, multiprocessors, major, minor, cooperative launches, shared memory. */
    static const int values[128] = {
        [12] = 65536, [16] = 8, [75] = 8, [76] = 7, [95] = 1, [97] = 163 << 10};
    *value = values[attribute];
    return 0;
}

int cuMemAlloc_v2(void **memory, size_t bytes)
{
    if (standin_has_fault("out-of-memory"))
        return OUT_OF_MEMORY;
    return posix_memalign(memory, 256, bytes) == 0 ? 0 : OUT_OF_MEMORY;
}

int cuMemFree_v2(void *memory)
{
    free(memory);
    return 0;
}

int cuMemsetD32Async(uint32_t *words, uint32_t value, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = value;
    return sticky_error;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
    return sticky_error;
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes)
{
    return cuMemcpyHtoDAsync_v2(to, from, bytes);
}

int cuModuleLoadData(struct module **module, const char *image)
{
    if (standin_has_fault("no-kernel-image"))
        return NO_BINARY_FOR_GPU;
    *module = calloc(1, sizeof **module);
    (*module)->source = strdup(image);
    return 0;
}

int cuModuleUnload(struct module *module)
{
    free(module->source);
    free(module);
    return 0;
}

int cuModuleGetFunction(struct function **function, struct module *module, const char *name)
{
    *function = &module->functions[module->function_count++];
    **function = (struct function){standin_find_kernel(name), module->source};
    return (*function)->kernel ? 0 : NOT_FOUND;
}

/* The self-test's launch and a new run's first step go well. These strike in the launch after that,
 * or in the first of a run that is used again. */
static void strike(const struct fused_arguments *arguments)
{
    if (arguments->first_step != 1 && (arguments->first_step != 0 || arguments->steps == 1))
        return;
    if (standin_has_fault("crash"))
        raise(SIGKILL);
    while (standin_has_fault("hang"))
        pause();
    if (standin_has_fault("sticky-error"))
        sticky_error = ILLEGAL_ADDRESS;
}

int cuLaunchKernel(const struct function *function, unsigned x, unsigned y, unsigned z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **arguments)
{
    struct standin_launch launch = {function->source, {x, y, z}, {0}};
    memcpy(launch.arguments, arguments[0], function->kernel->argument_size);
    if (strcmp(function->kernel->name, "train") == 0)
        strike(arguments[0]);
    standin_issue(function->kernel->work, &launch, sizeof launch);
    return 0;
}

extern __typeof__(cuLaunchKernel) cuLaunchCooperativeKernel
    __attribute__((alias("cuLaunchKernel")));

int cuStreamBeginCapture_v2(void)
{
    recording = calloc(1, sizeof *recording);
    *recording = (struct graph){.end = &recording->first, .holders = 1};
    return 0;
}

int cuStreamEndCapture(void *stream, struct graph **graph)
{
    *graph = recording;
    recording = NULL;
    return 0;
}

int cuGraphInstantiate_v2(struct graph **replay, struct graph *graph)
{
    graph->holders++;
    *replay = graph;
    return 0;
}

int cuGraphLaunch(const struct graph *graph)
{
    for (const struct work *work = graph->first; work; work = work->next)
        work->run(work->arguments);
    return 0;
}

int cuGraphDestroy(struct graph *graph)
{
    if (--graph->holders > 0)
        return 0;
    for (struct work *work = graph->first, *next; work; work = next) {
        next = work->next;
        free(work);
    }
    free(graph);
    return 0;
}

int cuGraphExecDestroy(struct graph *graph)
{
    return cuGraphDestroy(graph);
}
