/* The one path of samples to the store and back, whatever their source. It keeps the catalog and
 * the cache true to each commit, and tells its listeners. For the loop's thread. */
#ifndef SAMPLES_SAMPLES_H
#define SAMPLES_SAMPLES_H

#include <sys/queue.h>

#include "samples/cache.h"
#include "samples/intake.h"
#include "store/writer.h"

struct samples_change {
    /* Stored samples from this time on have changed in some other way than by a batch that the
     * commit hook has seen. Or INT64_MAX. */
    int64_t rewritten_from;
    bool calls_for_round;        /* An import has ended, or samples have been erased. */
    const char *channel, *model; /* The only one whose samples or rows were rewritten, or NULL. */
};

#define SAMPLES_ADDED ((struct samples_change){.rewritten_from = INT64_MAX})

struct samples_listener {
    void (*on_change)(void *context, struct samples_change change);
    void *context;
    SLIST_ENTRY(samples_listener) link;
};

/* Sees each batch before it is stored. It may return a job, which then runs after the batch in the
 * same transaction, and ends before the batch is acknowledged. */
struct commit_hook {
    struct store_job *(*plan)(void *context, const struct sample_batch *batch, bool importing);
    void *context;
};

#define COMMIT_HOOKS 2

/* Samples that come in bulk. Start from {0}. */
struct import {
    int64_t since; /* By the monotonic clock, or 0 if it is not under way. */
    LIST_ENTRY(import) link;
};

/* Start from {0}. It must not move. */
struct samples {
    /* For others to read. Any thread may read `folder`. */
    uv_loop_t *loop;
    const char *state;  /* The state folder. */
    const char *folder; /* Where the store is read: the same, unless that is read-only. */
    struct writer *writer;
    const struct settings *settings; /* A reload sets it. */
    struct catalog catalog;
    struct mark_list open_marks;
    struct error failure; /* Of the last commit. */
    bool stopping;
    bool is_read_only; /* Every commit fails, and its samples serve predictions all the same. */

    struct intake intake; /* For live sources. */

    struct commit_hook hooks[COMMIT_HOOKS];
    size_t hook_count;
    SLIST_HEAD(, samples_listener) listeners;
    LIST_HEAD(, import) imports;
    STAILQ_HEAD(, commit) commits; /* Those that are with the writer, oldest first. */
    LIST_HEAD(, removing) removals;
    struct cache *cache;
    struct cache *plan;     /* An empty cache that tracks what is wanted. */
    uint64_t plans, filled; /* They differ while `cache` is due to be filled anew. */
    uint64_t jumps;         /* The clock's, when it was filled. */
    uint64_t marked_jumps;  /* The same, when the catalog's channels were last marked as ahead. */
    bool is_refilling;
};

/* Once `settings` is set, before the writer starts: reads the catalog, and starts the clock. It may
 * be called again. */
int samples_load(struct samples *samples, struct store *store, struct error *err);
/* After that and samples_plan_cache(). */
int samples_fill_cache(struct samples *samples, struct store *store, struct error *err);
/* Once `loop`, `folder`, `writer` and `settings` are set. */
void samples_start(struct samples *samples);
/* Sends what the intake has on its way, and starts no more work of its own. */
void samples_stop(struct samples *samples);
void samples_free(struct samples *samples); /* After the loop has ended. */

void samples_listen(struct samples *samples, struct samples_listener *listener); /* Borrows it. */
void samples_add_hook(struct samples *samples, struct commit_hook hook);
void samples_announce(const struct samples *samples, struct samples_change change);

/* Stores a batch whole or not at all. It is borrowed until `done`, by when the catalog, the cache
 * and the listeners have taken it in. */
int samples_commit(struct samples *samples, struct sample_batch *batch, bool importing,
                   intake_done done, void *context, struct error *err);

/* As catalog_expect(), and says so if the reason is that the channel has a formula. */
struct channel *samples_expect_channel(const struct samples *samples, const char *name,
                                       struct error *err);

/* The removal of a stretch of one channel's samples, in as many commits as that takes. */
struct removal {
    struct channel *channel;
    int64_t from, to;
    bool is_routine; /* As struct erasure has it. */
    /* After a failure, the oldest `count` are gone all the same. */
    void (*done)(const struct removal *removal, const struct error *failure);
    void *context;
    int64_t count;
};

/* Copies the removal. If it returns 0, `done` is called later. */
int samples_remove(struct samples *samples, const struct removal *removal, struct error *err);

/* Takes in a mark that has been made, ended or removed, which changes rows from this time on.
 * `open` has all the marks that are open now, and gets those that were. */
void samples_note_mark(struct samples *samples, const struct mark *mark, int64_t from,
                       struct mark_list *open);

/* Copies of samples that live sources have brought and the store may not have yet, oldest arrival
 * first. Start from {0}. Any thread may have it. */
struct uncommitted {
    struct uncommitted_sample {
        const char *channel; /* The spec's. */
        struct sample sample;
    } * items;
    size_t count, capacity;
};

/* Adds those that the spec's features read. Release them after a failure too. */
int samples_copy_uncommitted(const struct samples *samples, const struct feature_spec *spec,
                             struct uncommitted *copies, struct error *err);
void uncommitted_free(struct uncommitted *copies);

/* Scheduled rounds and evaluation wait while an import is under way. Both calls may be repeated. */
void samples_begin_import(struct samples *samples, struct import *import);
void samples_end_import(struct samples *samples, struct import *import, bool is_complete);
/* The monotonic time until which imports make them wait at the latest, or 0. */
int64_t samples_importing_until(const struct samples *samples);

/* Takes over an empty cache, which tracks all that is wanted from now on. The present one serves
 * until that has been filled. */
void samples_plan_cache(struct samples *samples, struct cache *plan);
/* It holds the samples around the present, so after a jump of the clock this is NULL until it has
 * been read anew. */
struct cache *samples_cache(struct samples *samples, const struct timeline *now);

#endif
