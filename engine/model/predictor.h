/* What a predictor holds. */
#ifndef MODEL_PREDICTOR_H
#define MODEL_PREDICTOR_H

#include "cpu/device.h"
#include "model/model.h"

struct tanhd_predictor {
    const struct tanhd_model *model;
    struct cpu_device device;
    double *wide;             /* [inputs]: the features as the linear maps see them. */
    float *shortcut, *linear; /* [outputs] each: what the maps give. */
};

/* One member's targets at the horizon, for a model of equations. */
void forecast_member(const struct tanhd_model *model, size_t member, const double *features,
                     double *outputs);

#endif
