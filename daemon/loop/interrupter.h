/* A deadline for a library that makes a blocking system call and offers none. A timer sends a
 * signal to the calling thread alone, which makes that call fail with EINTR. */
#ifndef LOOP_INTERRUPTER_H
#define LOOP_INTERRUPTER_H

#include <stdint.h>
#include <time.h>

#include "base/error.h"

struct interrupter {
    timer_t timer;
};

/* Interrupts this thread once in each `period`, until it is stopped. */
int interrupter_start(struct interrupter *interrupter, int64_t period, struct error *err);
void interrupter_stop(struct interrupter *interrupter); /* Leaves errno as it is. */

#endif
