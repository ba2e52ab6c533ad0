/* How long something has taken, as a histogram. Any thread may add to it and read it. */
#ifndef PUBLISH_LATENCY_H
#define PUBLISH_LATENCY_H

#include <stdatomic.h>
#include <stdint.h>

#include <jansson.h>

#define LATENCY_BOUNDS 10

/* Start from {0}. */
struct latency {
    atomic_llong counts[LATENCY_BOUNDS + 1];
    atomic_llong sum;
};

void latency_add(struct latency *latency, int64_t duration);

/* A new reference to {"count", "seconds", "buckets": [{"within", "count"}]}, where each bucket
 * includes those before it. */
json_t *latency_report(const struct latency *latency);

#endif
