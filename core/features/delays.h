/* The delays that `features = auto` has found, for people. */
#ifndef FEATURES_DELAYS_H
#define FEATURES_DELAYS_H

#include <stdbool.h>

#include "features/feature_spec.h"

#define DELAYS_TEXT_SIZE 1024

/* Whether it is a channel's value or mean some time ago, and no difference or season. */
bool derived_is_delay(const struct derived_feature *derived);

/* Writes "lab follows p1 and p2 by 47m, and T by 95m", or "" if no delay was found. A forecast's
 * delays count up to its label. Returns `text`. */
const char *delays_describe(const struct feature_spec *spec, char text[DELAYS_TEXT_SIZE]);

#endif
