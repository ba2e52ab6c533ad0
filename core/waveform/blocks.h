/* Cuts a waveform's samples into blocks, however they are parcelled, and finds the holes between
 * the parcels. No block is ever made of samples that did not follow one another. */
#ifndef WAVEFORM_BLOCKS_H
#define WAVEFORM_BLOCKS_H

#include <stdbool.h>

#include "waveform/spec.h"

/* Samples with no hole among them. */
struct parcel {
    const float *samples;
    size_t count;
    int64_t time; /* Of the first. */
    /* How much later and earlier than expected that may be, if they are to follow the last parcel.
     * Half a sample is always allowed. */
    int64_t may_be_late, may_be_early;
};

struct waveform_block {
    int64_t end;
    const float *samples; /* NULL if it had a hole. */
    bool follows;         /* It comes straight after the last block, and that was whole. */
};

/* Returns -1 to stop. The block is borrowed. */
typedef int (*block_visitor)(void *context, const struct waveform_block *block, struct error *err);

/* Set the first four, and leave the rest zero. */
struct block_cutter {
    const struct waveform_spec *spec;
    float *samples; /* Room for a block. */
    block_visitor visit;
    void *context;

    /* For others to read: how much later the last parcel began than the one before had ended. It is
     * negative for an overlap, and 0 if it followed. */
    int64_t hole;

    bool has_begun, is_spoilt, follows;
    size_t filled;
    int64_t origin; /* The next sample's time is `counted` samples after this. */
    uint64_t counted;
};

/* Visits each block that the parcel ends. Fails only if the visitor does. */
int block_cutter_add(struct block_cutter *cutter, const struct parcel *parcel, struct error *err);

#endif
