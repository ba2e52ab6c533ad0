/* The members of `recipe = auto`, and how their predictions are blended.
 *
 * No one tuning suits all data, so the members are trained by several *presets*. A prediction is
 * their weighted mean, which is known as forecast combination. A preset's weight follows from its
 * errors on rows that it had not learned, and its members share that equally. */
#ifndef MODEL_BLEND_H
#define MODEL_BLEND_H

#include <stdbool.h>
#include <stddef.h>
#include <tanhd/model.h>

#include "base/error.h"
#include "features/dataset.h"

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
    bool continues;    /* From the last round's parameters, where there are any. */
    bool starts_steep; /* As tanhd_graph_initialise_steep() has it. */
    float decay;
    double steps, rate; /* As multiples of the configured ones. */
    double half_life;   /* Of a row's weight, as a part of the window. 0: all rows count alike. */
};

extern const struct member_preset member_presets[PRESETS];

/* The preset of a member, in a model with so many networks. */
enum preset_id member_preset(size_t member, size_t networks);

/* Fills in the weights of `rows` rows, oldest first, with a mean of 1. */
void member_preset_weigh_rows(const struct member_preset *preset, float *weights, size_t rows);

/* Start from {0}. Errors are mean absolute ones or, for classes, Brier scores. */
struct blend {
    double errors[PRESETS];
    double rows; /* That they rest on. */
};

/* Adds the errors of the model's presets on these rows. Several targets count in the first one's
 * units, each by its scale. */
int blend_score(struct blend *blend, const struct tanhd_model *model, const struct dataset *rows,
                struct error *err);

/* The weight of a side with this mean error, beside the least of any, when both rest on so many
 * rows. The best has 1. Below BLEND_LEAST_WEIGHT, one is not worth its time in a prediction. */
double blend_weight(double error, double least, double rows);
#define BLEND_LEAST_WEIGHT 0.005

/* The Brier score of always predicting each class's frequency in these rows. */
double blend_naive_score(const struct dataset *rows);

/* Writes a share for each network and then, if there is one, for the linear member. A classifier
 * needs its `naive` score. */
void blend_shares(const struct blend *blend, const struct tanhd_model_parts *parts, double naive,
                  double *shares);

#endif
