/* A model as a yardstick for rows: how far each lies from what that model expects. */
#ifndef TRAIN_REFERENCE_H
#define TRAIN_REFERENCE_H

#include <stdbool.h>

#include "base/error.h"
#include "model/model_bundle.h"
#include "model/output_type.h"

#define REFERENCE_ROWS 16 /* That are predicted at once. */

struct reference {
    const struct feature_spec *spec;
    const struct tanhd_model_parts *parts;
    const struct output_type *type;
    struct tanhd_predictor *predictor;
    double *features, *outputs; /* Of REFERENCE_ROWS rows. */
    double *levels;             /* For each target: the error that is usual. */
};

/* How one row fits. Of several targets, the worst counts. */
struct misfit {
    double error; /* In levels. */
    double loss;  /* Grows smoothly with that, but ever more slowly. For searches. */
    bool is_far;  /* The error is beyond what a model that suits the row would make. */
};

/* Borrows the model. `dataset` has its features, and is not empty. Release the reference with
 * reference_free(), also after a failure. */
int reference_open(struct reference *reference, const struct model_bundle *bundle,
                   const struct dataset *dataset, struct error *err);
void reference_free(struct reference *reference);

/* Whether a feature's value is so many spans of its learned range outside that range. */
bool reference_is_beyond(const struct reference *reference, size_t feature, double value,
                         double spans);

struct misfit reference_misfit(const struct reference *reference, const struct dataset *rows,
                               size_t row);
/* The same for up to REFERENCE_ROWS rows that lie `stride` apart, which is far quicker. */
void reference_misfits(const struct reference *reference, const struct dataset *rows, size_t first,
                       size_t stride, size_t count, struct misfit *misfits);

#endif
