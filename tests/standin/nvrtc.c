/* An NVRTC 12.6 whose "cubin" is the source, which the stand-in driver reads the plan from. */
#include <stdlib.h>
#include <string.h>

#include "standin.h"

static const char error_log[] = "a remark\ntanhd.cu(1): error: made up for a test\n1 error\n";

int nvrtcVersion(int *major, int *minor)
{
    *major = 12;
    *minor = 6;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count)
{
    *count = 1;
    return 0;
}

int nvrtcGetSupportedArchs(int *architectures)
{
    *architectures = standin_has_fault("unknown-gpu") ? 72 : 87;
    return 0;
}

int nvrtcCreateProgram(char **program, const char *source)
{
    *program = strdup(source);
    return 0;
}

int nvrtcDestroyProgram(char **program)
{
    free(*program);
    return 0;
}

int nvrtcCompileProgram(void)
{
    return standin_has_fault("compile-error");
}

int nvrtcGetProgramLogSize(const char *program, size_t *size)
{
    *size = sizeof error_log;
    return 0;
}

int nvrtcGetProgramLog(const char *program, char *log)
{
    memcpy(log, error_log, sizeof error_log);
    return 0;
}

int nvrtcGetCUBINSize(const char *program, size_t *size)
{
    *size = strlen(program) + 1;
    return 0;
}

int nvrtcGetCUBIN(const char *program, char *cubin)
{
    memcpy(cubin, program, strlen(program) + 1);
    return 0;
}
