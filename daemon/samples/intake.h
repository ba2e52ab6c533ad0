/* Gathers the samples of all live sources into one batch, which goes to the store when it is large
 * or `commit_every` old. That spares the disk; predictions see each sample at once. Their
 * senders are not told of a failure, so one batch's worth is held until the disk works again. */
#ifndef SAMPLES_INTAKE_H
#define SAMPLES_INTAKE_H

#include <stdbool.h>
#include <stdint.h>

#include <uv.h>

#include "base/name_map.h"
#include "base/timeline.h"
#include "config/settings.h"
#include "store/catalog.h"

typedef void (*intake_done)(void *context, const struct error *failure);

/* What it needs of samples.h. The pointers to pointers follow a reload and a refill. */
struct intake_host {
    uv_loop_t *loop;
    struct catalog *catalog;
    const struct settings *const *settings;
    struct cache *const *cache;

    /* Stores a batch, which is borrowed until `done`. Batches end in the order given. */
    int (*commit)(void *host, struct sample_batch *batch, intake_done done, void *context,
                  struct error *err);
    void *context;
};

/* Start with `host` set and the rest zero, and call intake_start(). */
struct intake {
    struct intake_host host;
    void (*on_room)(void *context); /* Optional. A commit has ended, and it is not full. */
    void *room_context;
    void (*on_arrival)(void *context); /* Optional. A batch has got its first sample. */
    void *arrival_context;

    /* For the sources to read. */
    uint64_t failures; /* Commits that have failed. */
    struct error failure;
    size_t held_count;       /* Their samples that are kept to be tried again... */
    uint64_t lost;           /* ...and those that there was no room for. */
    struct name_map rejects; /* Of struct channel_rejects, by channel. */

    struct sample_batch pending;
    int64_t committing; /* Bytes. */
    uv_timer_t timer;
    struct timeline clock; /* As it was within the last millisecond's samples. */

    struct sample_batch held;
    bool is_retrying, is_stopping;
    uv_timer_t retry_timer;
};

void intake_start(struct intake *intake);

/* `now` is the wall clock's time. */
int intake_add(struct intake *intake, const char *channel, const struct sample *sample, int64_t now,
               struct error *err);

/* Whether sources that can wait should, because the disk is behind. */
bool intake_is_full(const struct intake *intake);

/* Sends what is pending on its way. */
void intake_flush(struct intake *intake);

/* The same, with one last try for what is held. */
void intake_stop(struct intake *intake);

/* A held sample is tried again later, so it must not undo what has been done to its channel and
 * time since. The first of these moves those that a batch replaces to `displaced`, and the second
 * takes them back if that batch fails. The third drops those that are erased. */
void intake_displace(struct intake *intake, const struct sample_batch *batch,
                     struct sample_batch *displaced);
void intake_restore(struct intake *intake, const struct sample_batch *displaced);
void intake_erase(struct intake *intake, const char *channel, int64_t from, int64_t to);

/* After the loop has ended. */
void intake_free(struct intake *intake);

/* As intake_flush(), and calls `done` when it and all before it have ended, perhaps before
 * returning. */
void intake_flush_then(struct intake *intake, intake_done done, void *context);

#endif
