/* A trained model: a blend of networks with their scaling, as held in a model file. */
#ifndef TANHD_MODEL_H
#define TANHD_MODEL_H

#include <stdbool.h>
#include <stddef.h>

#include <tanhd/error.h>
#include <tanhd/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Text that the maker of a model keeps with it. Both parts are UTF-8. */
struct tanhd_note {
    const char *key, *value;
};

/* What a model is made of. Optional fields are NULL or zero. A graph of equations does its own
 * scaling, and takes neither linear maps nor classes. */
struct tanhd_model_parts {
    const struct tanhd_graph *graph;
    size_t members;
    const float *parameters; /* [members][tanhd_graph_parameters()] */
    const double *shares;    /* [members + has_linear], summing to 1. Optional: equal. */

    /* Two linear maps of the scaled features, each [outputs][inputs + 1] with the bias last. The
     * shortcut is added to every network's outputs; the other is one more member, the last. With
     * `clamp`, they see features up to one span beyond the learned range. Optional: zero. */
    bool has_linear;
    const double *shortcut, *linear;

    /* [inputs]. The network sees (feature - offset) / scale. Optional: unscaled. */
    const double *input_offset, *input_scale;
    /* [inputs]. The range that was learned. Optional: unbounded. */
    const double *input_low, *input_high;
    bool clamp; /* Move features into that range before predicting. */

    /* [outputs]. A prediction is output * scale + offset. Optional: unscaled. */
    const double *output_offset, *output_scale;
    bool classifies; /* Predict a probability for each output instead. */

    const struct tanhd_note *notes;
    size_t note_count;
};

struct tanhd_model; /* Immutable, so threads may share it. */

/* Each returns a model that the caller releases with tanhd_model_free(), or NULL. Arguments are
 * copied. Parameters that are not finite are refused. */
struct tanhd_model *tanhd_model_create(const struct tanhd_model_parts *parts,
                                       struct tanhd_error *err);
struct tanhd_model *tanhd_model_load(const void *file, size_t size, struct tanhd_error *err);
void tanhd_model_free(struct tanhd_model *model); /* Accepts NULL. */

/* Returns the bytes of a safetensors file, which the caller releases with free(), or NULL. */
void *tanhd_model_save(const struct tanhd_model *model, size_t *size, struct tanhd_error *err);

/* The model's parts, with every optional array filled in. Valid as long as the model. */
const struct tanhd_model_parts *tanhd_model_parts(const struct tanhd_model *model);

/* Frees the copy of the parameters that only tanhd_model_parts() gives, which is nearly half of a
 * model's memory; `parameters` there may then be NULL. All else works as before. Call it before the
 * model is shared between threads. */
void tanhd_model_trim(struct tanhd_model *model);

/* The value of a note, or NULL if there is none by that key. */
const char *tanhd_model_note(const struct tanhd_model *model, const char *key);

struct tanhd_predictor; /* Working memory for predictions. One for each thread. */

/* The model must outlive the predictor, which the caller releases with tanhd_predictor_free(). */
struct tanhd_predictor *tanhd_predictor_create(const struct tanhd_model *model,
                                               struct tanhd_error *err);
void tanhd_predictor_free(struct tanhd_predictor *predictor); /* Accepts NULL. */

/* Turns one row of features into outputs on the CPU, with no allocation, lock or system call. */
void tanhd_predict(struct tanhd_predictor *predictor, const double *features, double *outputs);

/* The same for each member on its own: `outputs` is [members + has_linear][outputs]. */
void tanhd_predict_members(struct tanhd_predictor *predictor, const double *features,
                           double *outputs);

/* The two above for many rows, which is about three times as fast. `features` is [rows][inputs],
 * and `outputs` has each row's in turn. The last bit may differ from that of the two above, but
 * does not depend on the other rows. The first call on a predictor allocates memory, and without
 * that goes row by row. */
void tanhd_predict_rows(struct tanhd_predictor *predictor, const double *features, size_t rows,
                        double *outputs);
void tanhd_predict_members_rows(struct tanhd_predictor *predictor, const double *features,
                                size_t rows, double *outputs);

#ifdef __cplusplus
}
#endif

#endif
