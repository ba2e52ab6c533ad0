/* The base of every header that the CPU's code and the GPU's kernels share. Such a header is both C
 * and C++, includes only others of its kind, and is listed in cuda/CMakeLists.txt. */
#ifndef SUPPORT_PORTABLE_H
#define SUPPORT_PORTABLE_H

#ifdef __CUDACC__
#define PORTABLE __device__ __forceinline__
#else
#include <math.h>
#define PORTABLE static inline
#endif

enum activation {
    ACTIVATION_NONE,
    ACTIVATION_TANH,
    ACTIVATION_RELU,
    ACTIVATION_SIGMOID,
};

/* An activation's derivative, from its output. */
PORTABLE float slope_at(int activation, float y)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return 1 - y * y;
    case ACTIVATION_RELU:
        return y > 0 ? 1.0F : 0.0F;
    case ACTIVATION_SIGMOID:
        return y - y * y;
    default:
        return 1;
    }
}

#endif
