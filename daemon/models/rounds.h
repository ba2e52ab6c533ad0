/* Decides which model trains when, runs its round in a trainer, and hands the result to the
 * deployer. evaluate/schedule.h has the rules of when. For the loop's thread.
 *
 * One trainer works at a time, so that `threads` and `gpu_share` hold. On a GPU, it takes several
 * rounds at once. But a trainer whose rounds are slow (pace.h) is suspended whenever another model
 * is due, which then gets a trainer of its own. Of slow rounds, the one that is nearest to its end
 * goes on first. A round that is being committed holds up no other. */
#ifndef MODELS_ROUNDS_H
#define MODELS_ROUNDS_H

#include "models/deployer.h"
#include "models/monitor_scheduler.h"
#include "models/pace.h"
#include "trainer/supervisor.h"

/* One who has asked for a round. */
struct round_waiter {
    bool force; /* Promote any sound model. */
    /* Gets either a report with a verdict, or a failure. It may be called while the registry is in
     * the middle of a change, so it must not start other work. */
    void (*done)(struct round_waiter *waiter, const char *model, const struct round_report *report,
                 const struct error *failure);
    void *context;
    STAILQ_ENTRY(round_waiter) link;
};

STAILQ_HEAD(round_waiters, round_waiter);

struct model_rounds {
    struct schedule schedule;
    struct round_report last;     /* Its cause is empty if there is none. */
    struct round_waiters waiters; /* For a round that has yet to start. */
    struct pace pace;
};

#define TRAINERS 3 /* Each is a process, perhaps with a context on the GPU. */
#define ROUNDS_AT_ONCE (SUPERVISOR_MOST_ROUNDS + 8) /* Under way, at any stage. */

struct running_round {
    struct rounds *rounds;
    struct supervisor *supervisor; /* While it is training. */
    enum {
        ROUND_NONE,
        ROUND_TRAINING,
        ROUND_COMMITTING
    } stage;
    char name[NAME_SIZE]; /* Its model's, which a reload may remove. */
    const char *cause;
    struct schedule_plan plan;
    struct schedule_data data;
    char *keys;
    char details[TANHD_MESSAGE_SIZE]; /* Of the back end that trained the serving version. */
    struct round_waiters waiters;
};

/* Start from {0}. It must not move. */
struct rounds {
    const struct deployer *deployer;
    const struct monitor_scheduler *monitors;
    struct backoff backoff; /* For others to read and to reset. */
    struct registry_listener model_listener;
    struct samples_listener samples_listener;
    uv_timer_t timer;
    bool reconsidering;
    struct model_rounds of[MODEL_SLOTS]; /* For others to read. */

    struct supervisor *trainers[TRAINERS];
    struct running_round running[ROUNDS_AT_ONCE];
};

/* Before the registry has any model. */
int rounds_start(struct rounds *rounds, const struct deployer *deployer,
                 const struct monitor_scheduler *monitors, struct error *err);
/* Abandons a running round, and fails all waiters. The writer must have stopped. */
void rounds_stop(struct rounds *rounds);
void rounds_free(struct rounds *rounds); /* After the loop has ended. */

/* The waiter is borrowed until its `done`. */
void rounds_ask(struct rounds *rounds, const struct model *model, struct round_waiter *waiter);

/* A mark of the kind `normal` has been made, ended or removed. Only monitors learn from that. */
void rounds_note_normal_mark(struct rounds *rounds, const struct mark *mark);

bool rounds_is_training(const struct rounds *rounds, const struct model *model);

/* How a model's samples stand, and what its schedule makes of that. */
struct schedule_data rounds_survey(const struct rounds *rounds, const struct model *model);
struct schedule_plan rounds_plan(const struct rounds *rounds, const struct model *model,
                                 const struct schedule_data *data);
/* A channel that it needs and that has no sample under any of its names, or NULL. */
const char *rounds_absent_channel(const struct rounds *rounds, const struct model *model);

#endif
