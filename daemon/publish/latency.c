#include "publish/latency.h"

#include "base/times.h"

static const int64_t bounds[LATENCY_BOUNDS] = {
    50 * MICROSECOND, 100 * MICROSECOND, 250 * MICROSECOND, 500 * MICROSECOND, MILLISECOND,
    5 * MILLISECOND,  10 * MILLISECOND,  50 * MILLISECOND,  250 * MILLISECOND, SECOND};

void latency_add(struct latency *latency, int64_t duration)
{
    size_t bucket = 0;
    while (bucket < LATENCY_BOUNDS && duration > bounds[bucket])
        bucket++;
    latency->counts[bucket]++;
    latency->sum += duration > 0 ? duration : 0;
}

json_t *latency_report(const struct latency *latency)
{
    json_t *buckets = json_array();
    json_int_t count = 0;
    for (size_t i = 0; i < LATENCY_BOUNDS; i++) {
        count += latency->counts[i];
        json_array_append_new(
            buckets, json_pack("{s:f, s:I}", "within", (double)bounds[i] / SECOND, "count", count));
    }
    return json_pack("{s:I, s:f, s:o}", "count", count + latency->counts[LATENCY_BOUNDS], "seconds",
                     (double)latency->sum / SECOND, "buckets", buckets);
}
