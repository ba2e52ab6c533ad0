/* The members of `recipe = auto`. No one tuning suits all data, so it trains several kinds. */
#ifndef LEARN_POPULATION_H
#define LEARN_POPULATION_H

#include <stdbool.h>
#include <stddef.h>

#include <tanhd/model.h>

enum kind_id {
    KIND_STEADY,
    KIND_SHARP,
    KIND_FRESH,
    KIND_RECENT,
    KIND_LINEAR, /* No network. */
    KINDS
};

struct kind {
    const char *name;
    bool continues;     /* From the last round's parameters, where there are any. */
    bool starts_steep;  /* As tanhd_graph_initialise_steep() has it. */
    double steps, rate; /* As multiples of the recipe's. */
    float decay;
    double half_life; /* Of a row's weight, as a part of the window. 0: all rows count alike. */
};

extern const struct kind population_kinds[KINDS];

/* The kind of a member, in a model with so many networks. */
enum kind_id population_kind(size_t member, size_t networks);

/* Fills in the weights of `rows` rows, oldest first, with a mean of 1. */
void population_weigh_rows(const struct kind *kind, float *weights, size_t rows);

#endif
