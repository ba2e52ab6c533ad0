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
    const struct feature_spec *spec;      /* As round_spec() gives it. */
    const struct dataset *dataset;        /* Not empty. */
    const struct model_bundle *incumbent; /* Or NULL. */
    enum incumbent_origin origin;
    /* What the dataset was built from. Only `features = auto` reads the source, and only before
     * the trainer is first called. */
    const struct window_size *window;
    const struct sample_source *source;
    int64_t now;
    bool forced; /* Learn the newest rows even if they look wrong, and promote any sound model. */
    struct trainer trainer;
};

#endif
