#include "publish/latency.h"

#include <stddef.h>

#include "base/times.h"

const int64_t latency_bounds[LATENCY_BOUNDS] = {
    50 * MICROSECOND, 100 * MICROSECOND, 250 * MICROSECOND, 500 * MICROSECOND, MILLISECOND,
    5 * MILLISECOND,  10 * MILLISECOND,  50 * MILLISECOND,  250 * MILLISECOND, SECOND};

void latency_add(struct latency *latency, int64_t duration)
{
    size_t bucket = 0;
    while (bucket < LATENCY_BOUNDS && duration > latency_bounds[bucket])
        bucket++;
    latency->counts[bucket]++;
    latency->sum += duration > 0 ? duration : 0;
}

struct latency_totals latency_read(const struct latency *latency)
{
    struct latency_totals totals = {.sum = latency->sum};
    for (size_t i = 0; i < LATENCY_BOUNDS; i++) {
        totals.count += latency->counts[i];
        totals.within[i] = totals.count;
    }
    totals.count += latency->counts[LATENCY_BOUNDS];
    return totals;
}
