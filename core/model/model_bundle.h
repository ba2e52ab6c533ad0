/* A model together with its notes, read and checked against each other. */
#ifndef MODEL_MODEL_BUNDLE_H
#define MODEL_MODEL_BUNDLE_H

#include <stddef.h>

#include <tanhd/model.h>

#include "base/error.h"
#include "features/feature_spec.h"
#include "model/model_stats.h"
#include "model/monitor.h"

#define MODEL_FEATURES_NOTE "rows"
#define MODEL_STATS_NOTE "card"

/* Immutable, so threads may share it. */
struct model_bundle {
    struct tanhd_model *model;
    struct feature_spec *spec;
    struct model_stats *stats;
    /* NULL unless the spec is a monitor's. The model then only holds its networks, and predicts
     * nothing by itself. The statistics have no targets. */
    struct monitor *monitor;
};

/* Each returns one that the caller releases with model_bundle_free(), or NULL: with ERROR_SYSTEM
 * for want of memory, and else with ERROR_BAD_REQUEST. */
struct model_bundle *model_bundle_load(const void *file, size_t size, struct error *err);
struct model_bundle *model_bundle_open(struct tanhd_model *model,
                                       struct error *err); /* Takes it over. */
/* Loads one with the spec that feature_spec_from_peer() gives. */
struct model_bundle *model_bundle_load_as(const void *file, size_t size,
                                          const struct feature_spec *own, struct error *err);

void model_bundle_free(struct model_bundle *bundle); /* Accepts NULL. */

/* Whether the model could have predicted the row of this time: it has learned neither that row nor,
 * for a forecast, any label that came after the time. */
bool model_bundle_is_unseen(const struct model_bundle *bundle, int64_t time);

#endif
