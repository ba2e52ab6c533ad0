/* One version of a model, ready to predict from a program's own arrays. */
#ifndef FOLLOW_VERSION_H
#define FOLLOW_VERSION_H

#include <stdint.h>

#include "follow/columns.h"

struct version; /* Use it from one thread at a time. */

/* Returns a version that the caller releases with version_free(), or NULL if the model file is
 * unsound or does not fit the program's columns. */
struct version *version_load(int64_t number, const void *file, size_t size,
                             const struct columns *features, const struct columns *outputs,
                             struct error *err);
void version_free(struct version *version); /* Accepts NULL. */

/* As tanhd_follower_predict(). */
int64_t version_predict(struct version *version, const double *features, double *outputs);

#endif
