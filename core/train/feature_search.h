/* `features = auto`: which delays, running means, seasons and calendar help, by the window alone.
 */
#ifndef TRAIN_FEATURE_SEARCH_H
#define TRAIN_FEATURE_SEARCH_H

#include "features/dataset.h"

struct feature_finding {
    /* The spec with a better choice, which the caller releases with feature_spec_free(). NULL if
     * its own should stay. */
    struct feature_spec *spec;
    double gain; /* The part of a linear model's error that this saves. */
};

/* `window` has the features of `spec`, whose choice is the one to beat. No sample later than
 * `now` is read, which may be INT64_MAX. The same rows and samples give the same choice. */
int feature_search_run(struct feature_finding *finding, const struct feature_spec *spec,
                       const struct dataset *window, const struct sample_source *source,
                       int64_t now, struct error *err);

#endif
