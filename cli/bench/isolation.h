/* Runs some work in a child process, so that a crash or a hang is a finding, and the GPU's driver
 * starts afresh. The calling process must not have used the GPU. */
#ifndef BENCH_ISOLATION_H
#define BENCH_ISOLATION_H

#include <stddef.h>

enum isolation_end {
    ISOLATION_RETURNED,
    ISOLATION_CRASHED,
    ISOLATION_HUNG,
    ISOLATION_NOT_STARTED, /* errno says why. */
};

/* The child works on shared memory that starts as a copy of `data`, and is copied back. So what it
 * has found outlives a crash. */
enum isolation_end isolate(void (*work)(void *data), void *data, size_t size);

#endif
