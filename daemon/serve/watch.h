/* Decides when each model's labels are followed, and acts on what is found. A label is followed
 * once its step has ended: with the write that brings it, or else by a timer. */
#ifndef SERVE_WATCH_H
#define SERVE_WATCH_H

#include <stdbool.h>

#include "serve/daemon.h"
#include "serve/following.h"
#include "store/sample_batch.h"

struct visit; /* A list of the models to follow in one of the writer's jobs. NULL is empty. */

/* Takes note of a batch that is about to be stored. While it is part of an import, following waits.
 */
struct visit *watch_plan(struct daemon *daemon, const struct sample_batch *batch, bool importing);

/* On the writer's thread, after the batch. */
int watch_run(struct daemon *daemon, struct visit *visits, struct store *store, struct error *err);

/* Back on the loop, once the catalog has the batch. Frees the list. */
void watch_end(struct daemon *daemon, struct visit *visits, bool committed);

/* Acts on one sight, and takes its outlook. */
void watch_apply(struct daemon *daemon, const char *name, struct sight *sight);

/* Says that samples from this time on have changed, in some other way than by a batch. */
void watch_note_change(struct daemon *daemon, int64_t time);

/* Sets the timer, after a change of versions or of the configuration. */
void watch_wake(struct daemon *daemon);

#endif
