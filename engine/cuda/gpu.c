#include "cuda/gpu.h"

#include <assert.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/backend.h"
#include "support/support.h"

#define ONE_RELEASE "install the driver and the CUDA toolkit from one release"

static const struct {
    CUresult result;
    enum tanhd_code code;
    const char *cause, *remedy;
} known[] = {
    {CUDA_ERROR_OUT_OF_MEMORY, TANHD_NO_MEMORY, "the GPU is out of memory",
     "free some, or lower window, members or batch"},
    {CUDA_ERROR_NO_DEVICE, TANHD_UNAVAILABLE, "the NVIDIA driver finds no GPU",
     "check CUDA_VISIBLE_DEVICES and that the service may see /dev, or set device = cpu"},
    {CUDA_ERROR_STUB_LIBRARY, TANHD_UNAVAILABLE, "libcuda.so.1 is the toolkit's stub",
     "take its stubs folder off the library path"},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, TANHD_UNAVAILABLE,
     "the driver's library and kernel module differ", "reboot to finish the driver's upgrade"},
    {CUDA_ERROR_NO_BINARY_FOR_GPU, TANHD_UNAVAILABLE,
     "the driver finds no kernel image for this GPU in what NVRTC made", ONE_RELEASE},
    {CUDA_ERROR_INVALID_IMAGE, TANHD_UNAVAILABLE, "the driver cannot read what NVRTC made",
     ONE_RELEASE},
    {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, TANHD_UNAVAILABLE, "the driver is older than the toolkit",
     ONE_RELEASE},
};

/* Turns a failure of the driver into a cause and a remedy. */
static void diagnose_result(int result, const char *result_name, const char *action,
                            struct tanhd_error *err)
{
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if ((int)known[i].result == result) {
            fail_with(err, known[i].code, "%s (%s); %s", known[i].cause, result_name,
                      known[i].remedy);
            return;
        }
    }
    fail_with(
        err, TANHD_FAULT,
        "the GPU failed with %s (%d, in %s); if it goes on, see the kernel log (dmesg) and run "
        "tanhctl doctor",
        result_name, result, action);
}

static void describe_closed_node(const char *path, const struct stat *status,
                                 struct tanhd_error *err)
{
    char buffer[4096];
    struct group entry, *group = NULL;
    getgrgid_r(status->st_gid, &entry, buffer, sizeof buffer, &group);
    if (group && status->st_gid != 0 && (status->st_mode & S_IWGRP))
        fail_with(err, TANHD_UNAVAILABLE,
                  "no permission to open %s; add this user to the group \"%s\" and restart", path,
                  group->gr_name);
    else
        fail_with(
            err, TANHD_UNAVAILABLE,
            "no permission to open %s; give it to the group \"video\" with a udev rule, and add "
            "this user to that group",
            path);
}

/* A driver that may not open the GPU's device nodes says that there is no GPU. If a node is closed
 * to this user, replaces *err with that. TANHD_DEVICES stands in for /dev in tests. */
static void diagnose_device_nodes(struct tanhd_error *err)
{
    const char *folder = secure_getenv("TANHD_DEVICES");
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern,
             "%s/{nvmap,nvhost-{ctrl,ctrl-gpu,gpu,as-gpu,tsg-gpu},host1x-fence,"
             "nvgpu/igpu0/{power,as,channel,ctrl,tsg},nvidia{ctl,0,-uvm},dri/renderD*}",
             folder ? folder : "/dev");
    glob_t nodes;
    if (glob(pattern, GLOB_BRACE, NULL, &nodes) != 0)
        return;
    for (size_t i = 0; i < nodes.gl_pathc; i++) {
        const char *path = nodes.gl_pathv[i];
        struct stat status;
        if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) < 0 && stat(path, &status) == 0) {
            describe_closed_node(path, &status, err);
            break;
        }
    }
    globfree(&nodes);
}

#define DRIVER_SONAME "libcuda.so.1"

/* JetPack 5's, the oldest whose NVRTC gives cubins and compiles C++17. */
enum {
    OLDEST_CUDA = 11040
};

#define DRIVER_SYMBOL(field, symbol, ...) {symbol, offsetof(struct driver, field)},
static const struct symbol driver_symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL)};

static int load_driver(struct gpu *gpu, struct tanhd_error *err)
{
    void *library = library_open(DRIVER_SONAME);
    if (!library) {
        const char *problem = library_problem(DRIVER_SONAME);
        return fail_with(err, TANHD_UNAVAILABLE,
                         "no NVIDIA driver (%s); install it (nvidia-l4t-cuda on a Jetson), or set "
                         "device = cpu",
                         problem ? problem : DRIVER_SONAME " is not installed");
    }
    const char *missing =
        library_bind(library, driver_symbols, COUNT_OF(driver_symbols), &gpu->driver);
    if (missing)
        return fail_with(
            err, TANHD_UNAVAILABLE,
            "the NVIDIA driver lacks %s; install one for CUDA 11.4 or later (JetPack 5)", missing);
    return 0;
}

static void read_limits(struct gpu *gpu, CUdevice device, const struct tanhd_options *options)
{
    struct gpu_limits *limits = &gpu->limits;
    int major = 0, minor = 0;
    const struct {
        int *value;
        CUdevice_attribute attribute;
    } queries[] = {
        {&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&limits->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&limits->shared_memory, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
        {&limits->registers, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
        {&limits->cooperative, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH},
    };
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        GPU_CALL(gpu, attribute, queries[i].value, queries[i].attribute, device);
    limits->architecture = 10 * major + minor;
    if (options->max_shared_memory > 0)
        limits->shared_memory =
            (int)smaller(options->max_shared_memory, (size_t)limits->shared_memory);
    gpu->tf32 = major >= 8 && !options->fp32;
}

bool gpu_open(struct gpu *gpu, const struct tanhd_options *options, char *details)
{
    if (load_driver(gpu, &gpu->failure) < 0)
        return false;
    if (!GPU_CALL(gpu, init, 0)) {
        diagnose_device_nodes(&gpu->failure);
        return false;
    }
    if (GPU_CALL(gpu, version, &gpu->cuda_version) && gpu->cuda_version < OLDEST_CUDA)
        fail_with(&gpu->failure, TANHD_UNAVAILABLE,
                  "the NVIDIA driver is for CUDA %d.%d; install one for 11.4 or later (JetPack 5)",
                  gpu->cuda_version / 1000, gpu->cuda_version % 1000 / 10);
    CUdevice device = 0;
    char name[128] = "";
    GPU_CALL(gpu, device, &device, 0);
    GPU_CALL(gpu, device_name, name, sizeof name, device);
    read_limits(gpu, device, options);
    GPU_CALL(gpu, retain_context, &gpu->context, device);
    gpu_enter(gpu);
    GPU_CALL(gpu, create_stream, &gpu->stream, CU_STREAM_NON_BLOCKING);
    GPU_CALL(gpu, create_event, &gpu->finished, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    add_detail(details, "%s on %s (sm_%d, %d multiprocessors); driver for CUDA %d.%d",
               gpu->tf32 ? "TF32" : "FP32", name, gpu->limits.architecture,
               gpu->limits.multiprocessors, gpu->cuda_version / 1000,
               gpu->cuda_version % 1000 / 10);
    return gpu_ok(gpu);
}

void cuda_wake(void)
{
    struct gpu gpu = {0};
    char details[TANHD_MESSAGE_SIZE] = "";
    gpu_open(&gpu, &(struct tanhd_options){0}, details);
    gpu_close(&gpu);
}

void gpu_close(struct gpu *gpu)
{
    for (size_t i = 0; i < gpu->allocation_count; i++)
        gpu->driver.release(gpu->allocations[i]);
    if (gpu->finished)
        gpu->driver.destroy_event(gpu->finished);
    if (gpu->stream)
        gpu->driver.destroy_stream(gpu->stream);
}

size_t cuda_multiprocessors(void)
{
    struct gpu gpu = {0};
    char details[TANHD_MESSAGE_SIZE] = "";
    const bool works = gpu_open(&gpu, &(struct tanhd_options){0}, details);
    gpu_close(&gpu);
    return works ? (size_t)gpu.limits.multiprocessors : 0;
}

int gpu_result(const struct gpu *gpu, struct tanhd_error *err)
{
    if (gpu_ok(gpu))
        return 0;
    *err = gpu->failure;
    return -1;
}

bool gpu_check(struct gpu *gpu, int result, const char *action)
{
    if (result != CUDA_SUCCESS && gpu_ok(gpu)) {
        const char *name = NULL;
        gpu->driver.error_name(result, &name);
        diagnose_result(result, name ? name : "an unknown error", action, &gpu->failure);
    }
    return gpu_ok(gpu);
}

void gpu_enter(struct gpu *gpu)
{
    if (gpu->context)
        gpu_check(gpu, gpu->driver.set_context(gpu->context), "set_context");
}

CUdeviceptr gpu_allocate(struct gpu *gpu, size_t count)
{
    assert(gpu->allocation_count < GPU_MAX_ALLOCATIONS);
    CUdeviceptr memory = 0;
    count = larger(count, 1);
    if (!GPU_CALL(gpu, allocate, &memory, count * sizeof(float)))
        return 0;
    gpu->allocations[gpu->allocation_count++] = memory;
    GPU_CALL(gpu, fill, memory, 0, count, gpu->stream);
    return memory;
}

bool gpu_wait(struct gpu *gpu)
{
    GPU_CALL(gpu, record_event, gpu->finished, gpu->stream);
    return GPU_CALL(gpu, sleep_until_event, gpu->finished);
}
