/* The source of the kernels that train one system of equations. */
#ifndef CUDA_SHOOTING_H
#define CUDA_SHOOTING_H

#include "dynamics/system.h"

enum {
    SHOOTING_SOURCE_SIZE = sizeof(struct system) / sizeof(int) * sizeof "-2147483648, " + 256
};

/* It holds nothing but numbers from the system. */
void write_shooting_source(const struct system *system, char source[SHOOTING_SOURCE_SIZE]);

#endif
