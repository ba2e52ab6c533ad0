/* Catches a GPU that runs and gives wrong numbers, before it trains anything that matters. */
#ifndef RUN_VERIFY_H
#define RUN_VERIFY_H

#include "graph/task.h"

/* Has an open back end and the CPU take the same few steps on a trial task of the same shape, and
 * fails with TANHD_FAULT unless they agree. The caller must then load the real task and write
 * every member's state. */
int verify_backend(const struct backend *backend, void *handle, const struct task *task,
                   struct tanhd_error *err);

#endif
