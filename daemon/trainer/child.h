/* One trainer process as the daemon's loop sees it: started, spoken to, and ended. */
#ifndef TRAINER_CHILD_H
#define TRAINER_CHILD_H

#include <stdbool.h>

#include <jansson.h>
#include <uv.h>

#include "base/error.h"
#include "protocol/lines.h"

struct child;

/* Both may dismiss the child. Neither is called after that. */
struct child_listener {
    /* A line, with as many raw bytes as its field "size" announced. Both are borrowed. */
    void (*on_message)(void *context, json_t *message, const struct line *bytes);
    /* The process has ended, as in "was killed by signal 11 (Segmentation fault)". */
    void (*on_death)(void *context, const char *how);
    void *context;
};

/* Returns a child that the caller must dismiss, even after its death, or NULL. */
struct child *child_start(uv_loop_t *loop, const struct child_listener *listener,
                          struct error *err);

int child_send(struct child *child, json_t *message, struct error *err);

/* Stops the process where it is, or lets it go on. */
void child_suspend(struct child *child, bool suspends);

/* Hangs up, which makes a healthy process exit, and kills it if `by_force`. Never waits: a process
 * that is stuck in a driver is reaped whenever it does end. Accepts NULL. */
void child_dismiss(struct child *child, bool by_force);

/* For stopping: kills every process of this loop that has yet to end, and stops waiting for it.
 * All of them must have been dismissed. */
void child_abandon_all(uv_loop_t *loop);

#endif
