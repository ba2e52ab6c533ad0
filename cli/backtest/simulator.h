/* What the daemon does for one model, on a simulated clock: it follows labels, runs the rounds that
 * fall due, and rolls back. */
#ifndef BACKTEST_SIMULATOR_H
#define BACKTEST_SIMULATOR_H

#include <stdint.h>

#include <jansson.h>

#include "backtest/importance.h"
#include "config/settings.h"
#include "evaluate/evaluator.h"
#include "evaluate/schedule.h"
#include "train/training_set.h"

struct simulator {
    /* Set by the caller, with the rest zero. */
    const struct model_settings *settings;
    struct sample_source source;
    struct trainer trainer;
    json_t *history, *events;      /* Lists to append to. */
    struct importance *importance; /* Is shown what each version learned. May be NULL. */

    /* For the caller to read. NULL before the first version. */
    struct model_bundle *serving;
    struct evaluator *evaluator;
    int64_t rounds;

    struct model_bundle *predecessor;
    int64_t version, predecessor_version, newest_version;
    struct schedule schedule;
    bool has_started;
    int64_t known;  /* The last step whose labels are known. */
    int64_t labels; /* Steps up to it with a sample of the first target. */
};

/* Moves the clock to `now`, when the labels up to the time `known` have come. */
int simulator_advance(struct simulator *simulator, int64_t now, int64_t known, struct error *err);
/* The same, but starts no round. */
int simulator_evaluate(struct simulator *simulator, int64_t now, int64_t known, struct error *err);

void simulator_free(struct simulator *simulator);

#endif
