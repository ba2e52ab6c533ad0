/* Where a parser puts the samples that it finds, and the checks on a sender's times. Each source
 * has a sink, and the tests have their own. Every argument is borrowed for the call. */
#ifndef INGEST_SINK_H
#define INGEST_SINK_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sample.h"

#define SINK_MAX_BYTES (1 << 20) /* Of a line or a payload. */
#define SINK_MAX_WORD 512

/* Embed it as the first field of the receiver. A `channel` that is NULL is unknown. */
struct sink {
    /* A failure has not been counted; it is for the caller to reject. */
    int (*take)(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err);
    void (*reject)(struct sink *sink, const char *channel, const struct error *why);
    /* For what is well formed but no reading, such as a text. */
    void (*ignore)(struct sink *sink, const char *channel, const char *why);
    bool (*has_categories)(struct sink *sink, const char *channel);
    int64_t (*ahead)(struct sink *sink,
                     const char *channel); /* How far beyond `latest` it may go. */

    /* For a sample that has no time. It grows with each use, so none replaces the one before. */
    int64_t now;
    int64_t latest; /* That a sample may be dated. */
};

#define SINK_TEXT_REASON "it is text; list its words as categories to keep them"

/* `unit`, unless that is 0. Then the one that suits the count's size, or failing that a second. */
int64_t sink_unit_of(int64_t count, int64_t unit);

/* Turns a count of sink_unit_of() nanoseconds into a time. One that cannot be meant is refused,
 * with the unit in which it would be likely. */
int sink_read_epoch(const struct sink *sink, int64_t count, int64_t unit, int64_t ahead,
                    int64_t *time, struct error *err);

/* Refuses a time that is more than `ahead` beyond the latest, or so early that the sender's clock
 * was not set. */
int sink_check_time(const struct sink *sink, int64_t time, int64_t ahead, struct error *err);

#endif
