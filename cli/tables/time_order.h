/* Notes, in constant memory, where a table may give a channel two samples at one time. A channel
 * whose times only rise, or only fall, has none. Any other sample makes its hour doubtful. */
#ifndef TABLES_TIME_ORDER_H
#define TABLES_TIME_ORDER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/times.h"

#define HOUR_SET_SIZE 65536

/* A set of hours. Those that are seven and a half years apart share a bit. Start from {0}. */
struct hour_set {
    uint64_t bits[HOUR_SET_SIZE / 64];
    bool has_any;
};

static inline uint64_t hour_set_place(int64_t time)
{
    return (uint64_t)(time / HOUR) % HOUR_SET_SIZE;
}

static inline void hour_set_add(struct hour_set *set, int64_t time)
{
    set->bits[hour_set_place(time) / 64] |= UINT64_C(1) << hour_set_place(time) % 64;
    set->has_any = true;
}

static inline bool hour_set_has(const struct hour_set *set, int64_t time)
{
    return set->bits[hour_set_place(time) / 64] >> hour_set_place(time) % 64 & 1;
}

/* The times of one channel's samples. Start from {0}. */
struct time_span {
    uint64_t count;
    int64_t first, last; /* The earliest and the latest. */
    int64_t previous;
};

/* Start from {0}. */
struct time_order {
    bool has_ties; /* A sample had the time of the one before it. That is no doubt. */
    struct hour_set doubtful;
};

static inline void time_order_note(struct time_order *order, struct time_span *span, int64_t time)
{
    if (span->count++ == 0)
        span->first = span->last = time;
    else if (time > span->last)
        span->last = time;
    else if (time < span->first)
        span->first = time;
    else if (time == span->previous)
        order->has_ties = true;
    else
        hour_set_add(&order->doubtful, time);
    span->previous = time;
}

#endif
