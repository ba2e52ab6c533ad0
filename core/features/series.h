/* Every step that some rows touch, from their history to their labels: what equations learn from.
 */
#ifndef FEATURES_SERIES_H
#define FEATURES_SERIES_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "features/feature_spec.h"
#include "features/source.h"

/* Oldest first. */
struct series {
    size_t count, width;
    int64_t *steps; /* The end of each, as a number of steps since 1970. */
    double *values; /* [count][width]: the inputs and then the targets. NaN for none, or if idle. */
};

/* `times` are the rows', oldest first. Release the series with series_free(), also after a failure.
 */
int series_read(struct series *series, const struct feature_spec *spec, const int64_t *times,
                size_t rows, const struct sample_source *source, struct error *err);
void series_free(struct series *series);

#endif
