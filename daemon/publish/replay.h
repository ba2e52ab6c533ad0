/* A model's newest rows, predicted again from the store. The daemon keeps no predictions, so this
 * costs nothing until somebody looks, and is the same after a restart.
 *
 * It is a short walk-forward test. Each row goes to the newest version that had not learned it, and
 * gets the correction and interval that the labels before it give. Rows that every version at hand
 * has learned come first, and show only how well it fits. */
#ifndef PUBLISH_REPLAY_H
#define PUBLISH_REPLAY_H

#include "evaluate/error_tracker.h"
#include "evaluate/figures.h"
#include "models/version.h"

struct replay_request {
    struct store_reader *reader;
    const char *model;
    struct model_version *serving;
    bool corrects;
    int64_t now;          /* As dataset_build() takes it. */
    int64_t most_samples; /* To read in all, which bounds the work. */
};

struct replay {
    /* Oldest first. The rows before `learned` show only the fit, and those from `labelled` on have
     * no label yet. */
    size_t count, learned, labelled;
    int64_t *times;           /* Of their labels. */
    struct outcome *outcomes; /* [count][targets], at the farthest horizon. */
    int64_t spacing;          /* That is usual between labels. */
    bool is_cut;              /* `most_samples` allowed fewer rows than there are. */

    int64_t first_version; /* The oldest that predicts a row that it has not learned. */
    struct findings findings;
    struct mark_list marks; /* From its first row on, of any model. */
};

/* Fails if there is no labelled row, or `most_samples` are too few for even a handful. Release the
 * replay with replay_free(), after a failure too. */
int replay_run(struct replay *replay, const struct replay_request *request, struct error *err);
void replay_free(struct replay *replay); /* Accepts one that is all zero. */

#endif
