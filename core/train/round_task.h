/* What a round is given. */
#ifndef TRAIN_ROUND_TASK_H
#define TRAIN_ROUND_TASK_H

#include <stdbool.h>
#include <stddef.h>

#include "model/model_bundle.h"
#include "train/training_set.h"

/* How the serving version came to serve. */
enum incumbent_origin {
    INCUMBENT_TRAINED,
    INCUMBENT_ADOPTED,
    INCUMBENT_OUTDATED, /* Under other keys, so its replacement has been asked for. */
};

struct round_task {
    const struct train_config *config;
    const struct feature_spec *spec;
    const struct dataset *dataset;        /* Not empty. */
    const struct model_bundle *incumbent; /* Or NULL. */
    enum incumbent_origin origin;
    size_t most_rows; /* That the window can hold, or 0 for no limit. */
    bool forced; /* Learn the newest rows even if they look wrong, and promote any sound model. */
    struct trainer trainer;
};

#endif
