/* The daemon's two clocks, in nanoseconds. Samples are dated by the wall clock, which may step.
 * Everything is scheduled by the monotonic one. */
#ifndef LOOP_CLOCK_H
#define LOOP_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#include <uv.h>

int64_t clock_wall(void);
int64_t clock_monotonic(void);

/* What the wall clock will show at a monotonic time, if it does not step. */
int64_t clock_to_wall(int64_t monotonic);

/* A board without a battery boots in 1970, or at some time that it saved long ago. */
bool clock_is_trusted(int64_t now, int64_t newest_arrival);

/* Makes the timer fire once, when `delay` has passed. */
void clock_set_timer(uv_timer_t *timer, uv_timer_cb on_time, int64_t delay);

#endif
