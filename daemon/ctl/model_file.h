/* Saving a model where the user asks. */
#ifndef CTL_MODEL_FILE_H
#define CTL_MODEL_FILE_H

#include <stddef.h>

#include "base/error.h"

/* Replaces the file in one step, so a program that loads it never meets half a model. */
int model_file_write(const char *path, const void *bytes, size_t size, struct error *err);

#endif
