/* Counts since 1970, as senders stamp their samples. */
#ifndef INGEST_EPOCH_H
#define INGEST_EPOCH_H

#include <stdbool.h>
#include <stdint.h>

#include "ingest/sink.h"

/* Turns a count of `unit` nanoseconds into a time. One that cannot be meant is refused, with the
 * unit in which it would be likely. */
int epoch_read(const struct sink *sink, int64_t count, int64_t unit, int64_t *time,
               struct error *err);

/* Refuses a time that is ahead of the clock, or so early that the sender's clock was not set. */
int epoch_check(const struct sink *sink, int64_t time, struct error *err);

/* Whether a time lies in the years that time_parse() reads, which end before an int64_t does. */
bool epoch_is_in_range(int64_t time);

/* The unit, from a second to a nanosecond, that puts a count between 2000 and 2100; or 0. */
int64_t epoch_likely_unit(double count);

#endif
