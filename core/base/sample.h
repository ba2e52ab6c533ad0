/* One reading of a channel, as it came: no channel rule has been applied to it. */
#ifndef BASE_SAMPLE_H
#define BASE_SAMPLE_H

#include <stdint.h>

enum sample_kind {
    SAMPLE_NUMBER,
    SAMPLE_WORD, /* A category. */
    SAMPLE_GAP,  /* The sensor said that it has no reading. */
};

struct sample {
    int64_t time; /* Nanoseconds since 1970, UTC. */
    enum sample_kind kind;
    double number;    /* Finite, for SAMPLE_NUMBER. */
    const char *word; /* UTF-8, for SAMPLE_WORD. Borrowed from whoever hands over the sample. */
};

#endif
