/* The features of one time, for a prediction. */
#ifndef FEATURES_LIVE_ROW_H
#define FEATURES_LIVE_ROW_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sample.h"
#include "features/feature_spec.h"
#include "features/source.h"

struct live_row; /* Working memory. Use it from one thread at a time. */

/* The spec must outlive the result, which the caller releases with live_row_free(). */
struct live_row *live_row_create(const struct feature_spec *spec, struct error *err);
void live_row_free(struct live_row *row); /* Accepts NULL. */

/* Returns the features of `time`, valid until the next call, or NULL with:
 * - ERROR_IDLE, if the spec's condition does not hold;
 * - ERROR_MISSING_INPUT, naming each channel that has no value and the age of its last sample;
 * - ERROR_BAD_REQUEST, for an override of a channel that is no input, or with a value that the
 *   channel cannot take;
 * - or the source's own error.
 * Without formulas it allocates only at first, and scans each channel once or twice, within its
 * reach. Only to find the age of a missing one does it ask for the newest sample in all of earlier
 * time. */
const double *live_row_build(struct live_row *row, const struct sample_source *source, int64_t time,
                             const struct row_override *overrides, size_t override_count,
                             struct error *err);

#endif
