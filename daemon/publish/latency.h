/* How long something has taken, as a histogram. Any thread may add to it and read it. */
#ifndef PUBLISH_LATENCY_H
#define PUBLISH_LATENCY_H

#include <stdatomic.h>
#include <stdint.h>

#define LATENCY_BOUNDS 10

extern const int64_t latency_bounds[LATENCY_BOUNDS]; /* Ascending, in nanoseconds. */

/* Start from {0}. */
struct latency {
    atomic_llong counts[LATENCY_BOUNDS + 1];
    atomic_llong sum;
};

struct latency_totals {
    int64_t within[LATENCY_BOUNDS]; /* How many took no longer than each bound. */
    int64_t count, sum;
};

void latency_add(struct latency *latency, int64_t duration);
struct latency_totals latency_read(const struct latency *latency);

#endif
