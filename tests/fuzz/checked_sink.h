/* A sink that checks all that it is given, and keeps a checksum of it. */
#ifndef FUZZ_CHECKED_SINK_H
#define FUZZ_CHECKED_SINK_H

#include "ingest/sink.h"

struct checked_sink {
    struct sink sink;
    unsigned long checksum; /* Of the samples, refusals and ignored values, in their order. */
};

/* Its clock shows FUZZ_NOW. Channels that end in "mode" have categories. */
struct checked_sink checked_sink_make(void);

#endif
