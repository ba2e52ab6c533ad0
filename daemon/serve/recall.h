/* Keeps daemon->recent true to the store. It holds the samples around the present, so it is read
 * anew whenever the clock has jumped. */
#ifndef SERVE_RECALL_H
#define SERVE_RECALL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/timeline.h"
#include "store/recent.h"
#include "store/store.h"

struct daemon;
struct model;

/* Start from {0}. */
struct recall {
    uint64_t jumps;   /* The clock's, when daemon->recent was filled. */
    uint64_t reloads; /* Each replaces it too. */
    bool is_refilling;
};

/* Returns one for these models, still empty, that the caller releases with recent_free(); or NULL.
 */
struct recent *recall_plan(struct model *const *models, size_t count, struct error *err);

/* On the thread that has the store. Gives the clock's jumps so far. */
int recall_fill(struct recent *recent, struct store *store, uint64_t *jumps, struct error *err);

/* daemon->recent, or NULL until it has been read anew. */
struct recent *recall_recent(struct daemon *daemon, const struct timeline *now);

#endif
