/* Saving a model in the format that the file's name asks for. */
#ifndef COMMANDS_MODEL_OUTPUT_H
#define COMMANDS_MODEL_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "features/feature_spec.h"

/* Whether the name ends in .safetensors or .onnx. */
bool model_output_has_format(const char *path);

/* Saves the bytes of a model file: as ONNX if the name ends in .onnx, and else as they are.
 * Leaves the number of bytes written in *size. */
int model_output_write(const char *path, const void *file, size_t *size, struct error *err);

/* Fails if a model of these rows could not be written there, so that it is not trained in vain. */
int model_output_check(const char *path, const struct feature_spec *spec, struct error *err);

#endif
