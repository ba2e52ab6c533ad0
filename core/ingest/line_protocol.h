/* Turns a stream of InfluxDB's line protocol into samples. A bad line costs only itself. */
#ifndef INGEST_LINE_PROTOCOL_H
#define INGEST_LINE_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ingest/sink.h"

/* What follows the text at hand. */
enum line_ending {
    LINE_MORE,    /* The rest of the stream. */
    LINE_STALLED, /* The same, but not soon enough for a quote that is still open. */
    LINE_CUT,     /* Nothing. A last line with no newline may be half of one. */
    LINE_WHOLE,   /* Nothing, and nothing is missing. */
};

/* Start with `sink` and `unit` set and the rest zero. It owns nothing. */
struct line_reader {
    struct sink *sink;
    int64_t unit; /* Of timestamps, in nanoseconds. */

    /* For the caller to read. */
    uint64_t rejected;
    struct error first_reject;
    bool awaits_quote; /* Whole lines are held back behind a quote that is still open. */

    uint64_t line;
    bool skipping; /* The rest of a line that is too long. */
};

/* Reads lines until it has used `budget` bytes or all that it can. Returns the bytes used; offer
 * the rest again, with what follows it. */
size_t line_reader_read(struct line_reader *reader, const char *text, size_t size, size_t budget,
                        enum line_ending ending);

#endif
