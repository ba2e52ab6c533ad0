/* A model as an ONNX file, for ONNX Runtime, TensorRT and their like. */
#ifndef TANHD_ONNX_H
#define TANHD_ONNX_H

#include <stddef.h>

#include <tanhd/error.h>
#include <tanhd/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the file holds beside the model. Every field is optional. */
struct tanhd_onnx_extras {
    /* [outputs]. Adds the outputs "low" and "high", this far from the values. Not for classes. */
    const double *widths;

    /* Metadata, after the model's own notes. No key may come twice. */
    const struct tanhd_note *notes;
    size_t note_count;
};

/* Returns the bytes of the file, which the caller releases with free(), or NULL: TANHD_INVALID if
 * the model has a number that float32 cannot hold. `extras` may be NULL.
 *
 * The graph does what tanhd_predict() does, in float32. It takes "features", [rows][inputs], and
 * gives "values" or "probabilities", [rows][outputs]. */
void *tanhd_model_to_onnx(const struct tanhd_model *model, const struct tanhd_onnx_extras *extras,
                          size_t *size, struct tanhd_error *err);

#ifdef __cplusplus
}
#endif

#endif
