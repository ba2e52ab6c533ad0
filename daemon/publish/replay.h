/* A model's newest rows, predicted again from the store. The daemon keeps no predictions, so this
 * costs nothing until somebody looks, and is the same after a restart.
 *
 * Each row goes to the newest version that had not learned it, and gets the correction and interval
 * that the labels before it give. Rows that every version at hand has learned come first, and show
 * only how well it fits. */
#ifndef PUBLISH_REPLAY_H
#define PUBLISH_REPLAY_H

#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "evaluate/figures.h"
#include "publish/material.h"

struct replay {
    /* Oldest first. The rows from `labelled` on have no label yet. */
    size_t count, bundle, labelled;
    int64_t *times;           /* Of their labels. */
    struct outcome *outcomes; /* [count][targets] */
    int64_t spacing;          /* That is usual between labels. */

    int64_t first_version; /* That predicts any of them. */
    json_t *events;        /* Drift and anomalies, with their "version". */
};

/* The material must have rows. Those without a label are read from the ration, up to `now`, for as
 * long as it lasts. Release the replay with replay_free(), after a failure too. */
int replay_run(struct replay *replay, const struct material *material, struct ration *ration,
               int64_t now, struct error *err);
void replay_free(struct replay *replay);

#endif
