#include "cuda/diagnosis.h"

#include <cuda.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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

void diagnose_result(int result, const char *result_name, const char *action,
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

void diagnose_device_nodes(struct tanhd_error *err)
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
