/* Takes a snapshot of the daemon, a model at a time, so that the loop is never held for long. */
#ifndef SERVE_SURVEY_H
#define SERVE_SURVEY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "publish/http_routes.h"
#include "publish/snapshot.h"
#include "serve/daemon.h"

/* Start from {0}. */
struct survey {
    struct snapshot snapshot;
    size_t models;    /* That it has so far. */
    uint64_t reloads; /* When it began. One more makes it begin again. */
};

/* Does a little of the work. Returns true once the snapshot has all that the view needs, except for
 * its problems. */
bool survey_advance(struct survey *survey, struct daemon *daemon, const struct http_view *view);

void snapshot_free(struct snapshot *snapshot); /* On any thread. Leaves it all zero. */

#endif
