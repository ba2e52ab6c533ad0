/* A bounded queue of messages from worker threads to the loop.
 *
 * It is for work that may block for good, such as a name look-up or a dead sensor, so nobody joins
 * these threads: closing the mailbox only tells them to end. The loop and each thread hold a
 * reference, and the last to let go frees the mailbox with any messages left in it. */
#ifndef LOOP_MAILBOX_H
#define LOOP_MAILBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <sys/queue.h>
#include <uv.h>

#include "base/error.h"

/* The first field of a block from malloc(). */
struct mailbox_message {
    STAILQ_ENTRY(mailbox_message) link;
    size_t size; /* Of the block. It counts against the queue's bound. */
};

struct mailbox;

/* For the loop's thread. */

/* Returns a mailbox that the caller releases with mailbox_close(), or NULL. `on_message` is called
 * on the loop when one or more messages have come. */
struct mailbox *mailbox_open(uv_loop_t *loop, void (*on_message)(void *context), void *context,
                             struct error *err);

/* Nothing more is queued, and `on_message` is not called again. What is already queued may still be
 * taken, until the caller returns to the loop. Accepts NULL. */
void mailbox_close(struct mailbox *mailbox);

/* The oldest message, which the caller releases with free(), or NULL. */
struct mailbox_message *mailbox_take(struct mailbox *mailbox);

/* Has `on_message` called again in the loop's next turn, for the messages that were left. */
void mailbox_wake_loop(struct mailbox *mailbox);

/* Runs `work` on a new thread. Takes over `argument`, and releases it with free() after `work` or
 * on failure. NULL counts as a failed allocation. */
int mailbox_spawn(struct mailbox *mailbox, void (*work)(struct mailbox *mailbox, void *argument),
                  void *argument, struct error *err);

/* Gives the threads of all closed mailboxes up to this long to end, before the process does. */
void mailbox_await_threads(int64_t timeout);

/* For the worker threads. Each returns false, without waiting, once the mailbox is closed. */

/* Takes over the message, which may be NULL. Waits while the queue is full. */
bool mailbox_post(struct mailbox *mailbox, struct mailbox_message *message);
bool mailbox_sleep(struct mailbox *mailbox, int64_t duration);

#endif
