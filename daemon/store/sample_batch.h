/* Samples that are stored together or not at all. Filling a batch touches nothing shared, so any
 * thread may do it. */
#ifndef STORE_SAMPLE_BATCH_H
#define STORE_SAMPLE_BATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/name_map.h"
#include "base/sample.h"

struct channel;

struct batch_channel {
    size_t count;
    int64_t first, last;               /* The earliest and the latest time among its samples. */
    bool is_disordered;                /* Some sample is not later than all before it. */
    struct channel *channel;           /* Set by catalog_resolve(). */
    void (*release)(struct channel *); /* Lets go of it. */
    struct tail *tail;                 /* For cache_apply()'s use. */
    size_t index;                      /* In batch.channels. */
    char name[];                       /* As first spelt, without needless spaces. */
};

enum batch_outcome {
    BATCH_UNCHANGED, /* The store already held this very sample. */
    BATCH_REPLACED,
    BATCH_ADDED,
};

struct batch_entry {
    struct sample sample; /* The batch owns its word. */
    uint32_t channel;
    enum batch_outcome outcome; /* Set by store_append(). */
};

/* Start from {0}. */
struct sample_batch {
    struct batch_entry *entries;
    size_t count, capacity;
    struct batch_channel **channels;
    size_t channel_count, channel_capacity;
    struct name_map by_name;
    size_t next_channel; /* The one after the last that was found. */
    bool only_adds;      /* It replaces no stored sample. */
    int64_t bytes;       /* About what it adds to the database, if all of it is new. */
};

/* Copies a sample in. Fails if the name is not fit for a channel. */
int sample_batch_add(struct sample_batch *batch, const char *name, const struct sample *sample,
                     struct error *err);

/* The same in two steps. The first returns NULL on failure. */
struct batch_channel *sample_batch_channel(struct sample_batch *batch, const char *name,
                                           struct error *err);
int sample_batch_add_to(struct sample_batch *batch, struct batch_channel *channel,
                        const struct sample *sample, struct error *err);

struct batch_channel *sample_batch_find(struct sample_batch *batch,
                                        const char *name); /* Or NULL. */

/* On the catalog's thread: lets go of the channels that catalog_resolve() has set. */
void sample_batch_release_channels(struct sample_batch *batch);

/* Does that too, so another thread may call it only afterwards. Leaves the batch empty. */
void sample_batch_free(struct sample_batch *batch);

#endif
