/* The daemon's two clocks, in nanoseconds. Samples are dated by the wall clock, as base/timeline.h
 * steadies it. Everything is scheduled by the monotonic one. Any thread may read them. */
#ifndef LOOP_CLOCK_H
#define LOOP_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#include <uv.h>

#include "base/timeline.h"
#include "base/times.h"

/* How long one client or source may keep the loop before the others have their turn. */
#define LOOP_TURN (200 * MICROSECOND)

/* Picks the timeline up where the last run left it. Call it before the rest. */
void clock_start(const struct timeline_marks *marks);

int64_t clock_wall(void);      /* Since 1970, on the timeline. */
int64_t clock_wall_ms(void);   /* The same, cut to a millisecond: for people. */
int64_t clock_monotonic(void); /* Since an arbitrary moment of this boot. */

/* The timeline as it stands now. */
struct timeline clock_timeline(void);

/* Whether the system clock may be used to judge a sender's dates. A computer without a clock
 * battery boots in 1970, or at some time that it saved long ago. */
bool clock_is_trusted(void);

/* The time up to which a model's rows count as complete. That is now, unless the clock is not
 * trusted: a computer that believes it is 1970 must still learn from senders that know the date. */
int64_t clock_rows_until(void);

/* What the wall clock will show at a monotonic time, if it does not step. */
int64_t clock_to_wall(int64_t monotonic);

/* Makes the timer fire once, when `delay` has passed, unless it has been closed. For the loop's
 * thread. */
void clock_set_timer(uv_timer_t *timer, uv_timer_cb on_time, int64_t delay);

#endif
