/* The members of `recipe = auto`. No one tuning suits all data, so it trains several kinds. */
#ifndef MODEL_MEMBER_PRESET_H
#define MODEL_MEMBER_PRESET_H

#include <stdbool.h>
#include <stddef.h>

#include <tanhd/model.h>

enum preset_id {
    PRESET_STEADY,
    PRESET_SHARP,
    PRESET_FRESH,
    PRESET_RECENT,
    PRESET_LINEAR, /* No network. */
    PRESETS
};

struct member_preset {
    const char *name;
    bool continues;     /* From the last round's parameters, where there are any. */
    bool starts_steep;  /* As tanhd_graph_initialise_steep() has it. */
    double steps, rate; /* As multiples of the recipe's. */
    float decay;
    double half_life; /* Of a row's weight, as a part of the window. 0: all rows count alike. */
};

extern const struct member_preset population_kinds[PRESETS];

/* The kind of a member, in a model with so many networks. */
enum preset_id member_preset(size_t member, size_t networks);

/* Fills in the weights of `rows` rows, oldest first, with a mean of 1. */
void member_preset_weigh_rows(const struct member_preset *kind, float *weights, size_t rows);

#endif
