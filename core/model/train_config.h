/* A model's training keys. train/model_kind.h makes a network of them. */
#ifndef MODEL_TRAIN_CONFIG_H
#define MODEL_TRAIN_CONFIG_H

#include <stddef.h>
#include <stdint.h>

enum train_method {
    TRAIN_AUTO,
    TRAIN_PLAIN,
};

/* Zero or NULL leaves a key to its default. */
struct train_config {
    enum train_method method; /* The key `recipe`. */
    const char *layers;
    uint32_t members, steps, batch;
    double learning_rate;
    uint64_t seed;
    double coverage; /* The share of labels that intervals should hold, between 0 and 1. */

    /* With equations, the network stands for what they leave out. */
    const char *equations, *states, *parameters;
    int64_t time_unit;
    uint32_t substeps;
};

#endif
