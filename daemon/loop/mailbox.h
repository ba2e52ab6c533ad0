/* Threads that may block for good, in a name look-up or a dead sensor, and the way from them to the
 * loop. Nobody waits for such a thread: closing its mailbox only tells it to end. */
#ifndef LOOP_MAILBOX_H
#define LOOP_MAILBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <uv.h>

#include "base/error.h"

/* The first field of a block from malloc(). */
struct letter {
    struct letter *next;
    size_t size; /* Of the block. */
};

struct mailbox;

/* For the loop. */

/* Returns a mailbox that the caller releases with mailbox_close(), or NULL. `on_mail` is called
 * when letters have come. */
struct mailbox *mailbox_open(uv_loop_t *loop, void (*on_mail)(void *context), void *context,
                             struct error *err);
void mailbox_close(struct mailbox *mailbox); /* Accepts NULL. */

/* The oldest letter, which the caller releases with free(), or NULL. */
struct letter *mailbox_take(struct mailbox *mailbox);

/* Has `on_mail` called again in the loop's next turn, for the letters that were left. */
void mailbox_remind(struct mailbox *mailbox);

/* Runs `work` on a new thread. `argument` is released with free() afterwards, or on failure. */
int mailbox_spawn(struct mailbox *mailbox, void (*work)(struct mailbox *mailbox, void *argument),
                  void *argument, struct error *err);

/* Gives the threads of all closed mailboxes up to this long to end, before the process does. */
void mailbox_await_threads(int64_t patience);

/* For its threads. Each returns false once the mailbox is closed. */

/* Takes over the letter, which may be NULL. It waits while the loop is far behind. */
bool mailbox_post(struct mailbox *mailbox, struct letter *letter);
bool mailbox_sleep(struct mailbox *mailbox, int64_t duration);

#endif
