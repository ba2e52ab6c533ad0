/* The system's own clocks, in nanoseconds, for code that blocks. The daemon dates samples by
 * loop/clock.h instead. */
#ifndef PROTOCOL_SYSTEM_CLOCK_H
#define PROTOCOL_SYSTEM_CLOCK_H

#include <stdint.h>

int64_t system_clock_wall(void);      /* Since 1970. It may step. */
int64_t system_clock_monotonic(void); /* Since an arbitrary moment of this boot. */

/* Returns at once unless `duration` is positive, and early on a signal. */
void system_clock_sleep(int64_t duration);

#endif
