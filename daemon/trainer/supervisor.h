/* Runs rounds in one trainer process, and sees each to its end. If the process crashes or hangs on
 * a GPU back end, the round is done again in a new one without that back end. Everything here
 * happens on the daemon's loop.
 *
 * A default round leaves most of a GPU idle, and spends most of its time on the CPU. So once the
 * GPU has shown that it works, several rounds may run side by side. If the process then dies,
 * nobody can tell whose fault that was, and each round is done again by itself. */
#ifndef TRAINER_SUPERVISOR_H
#define TRAINER_SUPERVISOR_H

#include <stddef.h>

#include <jansson.h>
#include <uv.h>

#include "base/error.h"
#include "train/round_report.h"
#include "trainer/backoff.h"
#include "trainer/wire.h"

#define SUPERVISOR_MOST_ROUNDS 16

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

/* A round is known by its `context`, which the caller chooses. */
struct supervisor_listener {
    /* Must not start or abandon a round before it returns. */
    void (*on_result)(void *context, struct round_result *result);
    /* A back end has failed in a way that it had not before or, with no reason, works again. */
    void (*on_health)(enum tanhd_backend backend, const char *reason);
};

struct supervisor;

/* Returns a supervisor that the caller releases with supervisors_stop(), or NULL. It borrows
 * `backoff`, which starts from {0}, is timed by uv_hrtime(), and may be shared with others. */
struct supervisor *supervisor_start(uv_loop_t *loop, const struct supervisor_listener *listener,
                                    struct backoff *backoff, struct error *err);

/* Ends these supervisors, which may be NULL, and all trainers of the loop. No round gives a result.
 * The loop must run once more. */
void supervisors_stop(struct supervisor *const *supervisors, size_t count, uv_loop_t *loop);

bool supervisor_is_idle(const struct supervisor *supervisor);
bool supervisor_has_room(const struct supervisor *supervisor); /* An idle one always has. */

/* Starts a round, for which there must be room. Its result may come before this returns. The
 * request is copied. */
void supervisor_run(struct supervisor *supervisor, const struct train_request *request,
                    void *context);

/* For rounds that are about to come: has the trainer start the GPU's driver, or stay if it has. Of
 * the request, it reads the settings and the state. */
void supervisor_warm_up(struct supervisor *supervisor, const struct train_request *request);

/* The round gives no result. It is killed once no other needs the process. */
void supervisor_abandon(struct supervisor *supervisor, const void *context);

/* How long a round has worked so far, and how much longer its present job looks like taking. That
 * is 0 unless it is stepping. */
struct round_progress {
    int64_t elapsed, remaining;
};

struct round_progress supervisor_progress(const struct supervisor *supervisor, const void *context);

/* Holds the rounds where they are, or lets them go on. Held time does not count. */
void supervisor_suspend(struct supervisor *supervisor, bool suspends);

#endif
