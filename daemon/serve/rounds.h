/* Decides which model trains when, and commits and publishes what the trainer hands back. */
#ifndef SERVE_ROUNDS_H
#define SERVE_ROUNDS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "serve/daemon.h"
#include "serve/model.h"
#include "trainer/backoff.h"

/* Returns the value for daemon->rounds, or NULL. Nothing trains before rounds_reconsider(). */
struct rounds *rounds_start(struct daemon *daemon, struct error *err);

/* Abandons a running round and fails the calls that wait. The writer must have stopped, and the
 * loop must run once more. Accepts NULL. */
void rounds_stop(struct rounds *rounds);

/* Says that samples or settings have changed. It is cheap: the look comes a moment later. */
void rounds_reconsider(struct daemon *daemon);
void rounds_end_import(struct daemon *daemon);

/* The monotonic time until which imports hold scheduled rounds back at the latest, or 0. */
int64_t rounds_held_until(const struct daemon *daemon);

/* Ends the model's round, if one is training, with no verdict but this reason. */
void rounds_abandon(struct daemon *daemon, struct model *model, const char *reason);

bool rounds_is_training(const struct daemon *daemon, const struct model *model);
struct backoff *rounds_backoff(const struct daemon *daemon);

/* Fails every call in the queue. */
void rounds_fail_calls(struct call_queue *calls, const struct error *err);

#endif
