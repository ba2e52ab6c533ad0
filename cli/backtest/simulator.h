/* What the daemon does for one model, on a simulated clock: it evaluates labels, runs the rounds
 * that fall due, and rolls back. The rules are those of core/evaluate; only the keeping of
 * versions, in memory here, is its own. */
#ifndef BACKTEST_SIMULATOR_H
#define BACKTEST_SIMULATOR_H

#include "config/settings.h"
#include "evaluate/deployment.h"
#include "evaluate/diagnosis.h"
#include "evaluate/evaluator.h"
#include "evaluate/schedule.h"
#include "train/round.h"

/* What they are given is borrowed. A failure ends the simulation. */
struct simulator_listener {
    int (*on_report)(void *context, const struct round_report *report, struct error *err);
    int (*on_finding)(void *context, const struct finding *finding, struct error *err);
    void *context;
};

struct simulator {
    const struct model_settings *settings;
    struct sample_source source;
    struct trainer trainer;
    struct simulator_listener listener;

    /* For the caller to read. The pointers are NULL before the first version. */
    struct deployment deployment;
    struct model_bundle *serving, *predecessor;
    struct evaluator *evaluator;

    struct diagnosis diagnosis; /* As of the last simulator_diagnose(). */

    int64_t newest_version;
    struct schedule schedule;
    int64_t known;                /* The last step whose labels are known. */
    struct channel_stock *stocks; /* Of each target, up to that step. */
};

/* Starts one whose first four fields are set, and whose others are zero. Release it with
 * simulator_free(), also after a failure. */
int simulator_start(struct simulator *simulator, struct error *err);
void simulator_free(struct simulator *simulator);

/* Moves the clock to `now`, when the labels up to the time `known` have come. */
int simulator_evaluate(struct simulator *simulator, int64_t now, int64_t known, struct error *err);
/* After that, runs a round if one is due. */
int simulator_train(struct simulator *simulator, int64_t now, struct error *err);
/* Finds what the daemon's status would say of the learning. It needs a version. */
int simulator_diagnose(struct simulator *simulator, struct error *err);

#endif
