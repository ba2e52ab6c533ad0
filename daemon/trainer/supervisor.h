/* Runs rounds in the trainer process, one at a time, and sees each to its end. If the process
 * crashes or hangs on a GPU back end, the round is done again in a new one without that back end.
 * Everything here happens on the daemon's loop. */
#ifndef TRAINER_SUPERVISOR_H
#define TRAINER_SUPERVISOR_H

#include <stddef.h>

#include <jansson.h>
#include <uv.h>

#include "base/error.h"
#include "train/round_report.h"
#include "trainer/backoff.h"
#include "trainer/wire.h"

/* All of it is borrowed for the call that it is given to. */
struct round_result {
    enum {
        ROUND_JUDGED,
        ROUND_TOO_FEW_ROWS,
        ROUND_FAILED
    } end;
    struct error failure;
    struct round_report report; /* Its verdict is set only if it was judged. */
    const void *file;           /* The model. Its size is 0 unless that was promoted. */
    size_t size;
};

struct supervisor_listener {
    /* Must not start the next round before it returns. */
    void (*on_result)(void *context, struct round_result *result);
    /* A back end has failed in a way that it had not before or, with no reason, works again. */
    void (*on_health)(void *context, enum tanhd_backend backend, const char *reason);
    void *context;
};

struct supervisor;

/* Returns a supervisor that the caller releases with supervisor_stop(), or NULL. It borrows
 * `backoff`, which starts from {0}, is timed by uv_hrtime(), and may be shared with others. */
struct supervisor *supervisor_start(uv_loop_t *loop, const struct supervisor_listener *listener,
                                    struct backoff *backoff, struct error *err);

/* Abandons a running round, with no result. The loop must run once more. Accepts NULL. */
void supervisor_stop(struct supervisor *supervisor);

/* Starts a round, whose result may come before this returns. The request is copied. */
void supervisor_run(struct supervisor *supervisor, const struct train_request *request);

/* Kills the running round, which then gives no result. */
void supervisor_abandon(struct supervisor *supervisor);

/* How long the running round has worked so far, and how much longer its present job looks like
 * taking. That is 0 unless it is stepping. */
struct round_progress {
    int64_t elapsed, remaining;
};

struct round_progress supervisor_progress(const struct supervisor *supervisor);

/* Holds a round that is stepping where it is, or lets it go on. Held time does not count. */
void supervisor_suspend(struct supervisor *supervisor, bool suspends);

#endif
