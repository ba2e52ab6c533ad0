/* The CPU back ends. Threads share out the members, so results do not depend on their number. */
#ifndef CPU_BACKEND_H
#define CPU_BACKEND_H

#include "graph/task.h"

#if defined(__aarch64__)
#define CPU_VECTOR_NAME "cpu-neon"
#else
#define CPU_VECTOR_NAME "cpu-avx2"
#endif

extern const struct backend cpu_vector_backend, cpu_reference_backend;

#endif
