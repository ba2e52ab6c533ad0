/* The channels, and what the disk holds of each, in memory. It changes only after a commit, so it
 * never claims more than a power cut would leave. */
#ifndef STORE_CATALOG_H
#define STORE_CATALOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/error.h"
#include "base/name_map.h"
#include "base/sample.h"
#include "store/sample_batch.h"

/* A channel that has no samples and is not held may give its place and its id to a new one, and is
 * then freed. So hold one to keep it beyond a turn of the loop. `id` and `name` never change, and
 * any thread may then read them. */
struct channel {
    int64_t id;
    int64_t count;    /* May be 0, while its first commit is awaited or if that failed. */
    int64_t revision; /* Grows with each sample added or changed. The same after a restart. */
    int64_t first;    /* The earliest time. This and `newest` mean nothing without samples. */
    struct sample newest;
    bool is_ahead; /* What it got last was dated further ahead than it may be. The daemon sets this.
                    */

    struct catalog *catalog; /* This and what follows are private. NULL once that is freed. */
    size_t holds;
    bool is_unused;
    LIST_ENTRY(channel) unused_link;
    char name[];
};

/* Start from {0}, and do not move it. Use it from one thread. */
struct catalog {
    struct channel **channels; /* In the order of their ids. */
    size_t count, capacity;
    struct name_map by_name;
    int64_t samples;
    LIST_HEAD(, channel) unused;
    size_t unused_count;
};

void catalog_free(struct catalog *catalog);

struct channel *channel_hold(struct channel *channel); /* Returns it. */
void channel_release(struct channel *channel);         /* Accepts NULL. */

/* The channel of that name, if it has samples, or NULL. */
const struct channel *catalog_find(const struct catalog *catalog, const char *name);

struct channel *catalog_by_id(const struct catalog *catalog, int64_t id); /* Or NULL. */

/* By name, also if it has none yet; or NULL with ERROR_BAD_REQUEST and the nearest name. */
struct channel *catalog_expect(const struct catalog *catalog, const char *name, struct error *err);

/* The names of those that have samples, in a list that the caller frees; or NULL. */
const char **catalog_names(const struct catalog *catalog, size_t *count, struct error *err);

/* Finds or makes the batch's channels, which it holds until it is freed. If more than `limit` would
 * be in use, it makes none and fails with ERROR_TOO_LARGE. */
int catalog_resolve(struct catalog *catalog, struct sample_batch *batch, size_t limit,
                    struct error *err);

/* sample_batch_add() that resolves a new channel at once, so that one too many is refused alone. */
int catalog_add_sample(struct catalog *catalog, struct sample_batch *batch, const char *name,
                       const struct sample *sample, size_t limit, struct error *err);

/* Takes in a batch that has been committed. */
void catalog_apply(struct catalog *catalog, const struct sample_batch *batch);

/* The removal of one channel's samples with from <= time <= to. */
struct erasure {
    int64_t channel; /* Its id. */
    int64_t from, to;
    bool is_routine; /* Pruning or expiry, which is no reason to train again. */

    int64_t count, reached; /* Results: how many went, up to which time... */
    int64_t first;          /* ...and the ends of what is left. */
    struct sample newest;   /* Owned, as store/owned_sample.h has it. */
};

/* Takes in an erasure that has been committed, and takes over its `newest`. */
void catalog_erase(struct catalog *catalog, struct erasure *erasure);

/* The store has lost all its samples. The channels stay. */
void catalog_empty(struct catalog *catalog);

/* For loading from the store. Ids must ascend. */
struct channel *catalog_add(struct catalog *catalog, int64_t id, const char *name,
                            struct error *err);
/* Counts `added` samples, of which `sample` is one, and widens the channel's span to hold it. */
void catalog_note(struct catalog *catalog, struct channel *channel, const struct sample *sample,
                  int64_t added);
void catalog_count(struct catalog *catalog, struct channel *channel, int64_t added);

/* Nobody knows what a damaged segment held, so a count can be off. This keeps it at 0 for a channel
 * without samples, and above for any other. */
void catalog_match_count_to_span(struct catalog *catalog, struct channel *channel);

#endif
