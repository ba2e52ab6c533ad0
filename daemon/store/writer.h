/* The one thread that writes the store. Jobs that queue up while it waits for the disk share the
 * next commit. It is a thread of its own because a slow job on libuv's pool would delay commits. */
#ifndef STORE_WRITER_H
#define STORE_WRITER_H

#include <stdbool.h>
#include <stddef.h>

#include <uv.h>

#include "base/error.h"
#include "store/store.h"
#include "store/upkeep.h"

/* Embed it as the first field of the job's own data. Jobs run, and end, in the order submitted. */
struct store_job {
    /* On the writer's thread, inside a transaction. A failure undoes all the jobs that share it. */
    int (*run)(struct store_job *job, struct store *store, struct error *err);
    /* On the loop. `failure` is NULL if the job's changes are on the disk. It may free the job. */
    void (*done)(struct store_job *job, const struct error *failure);
    struct store_need
        need; /* So that there is room for it, and a commit does not grow without bound. */

    struct store_job *next;
    struct error failure;
};

struct writer; /* Call its functions on the loop. */

/* Hears of the store's upkeep, on the loop and in order with the jobs. `failure` may be NULL. */
struct writer_listener {
    void (*on_news)(void *context, struct store_news *news, const struct error *failure);
    void *context;
};

/* The store belongs to the writer until writer_stop(). Returns NULL on failure. */
struct writer *writer_start(uv_loop_t *loop, struct store *store,
                            const struct writer_listener *listener, struct error *err);

void writer_submit(struct writer *writer, struct store_job *job);

/* Has it look for upkeep to do, as after a reader's work, which may have met damage. */
void writer_nudge(struct writer *writer);

/* The same after store_set_time(). */
void writer_tell_time(struct writer *writer, int64_t now);

/* The bytes of the jobs that have not ended. */
int64_t writer_backlog(const struct writer *writer);

/* Waits until every job is committed and has ended, also those submitted meanwhile. The loop must
 * run once more to release the writer. Accepts NULL. */
void writer_stop(struct writer *writer);

#endif
