/* What a feature spec must keep to. feature_spec_complete() asks these in turn, as it fills the
 * spec in. Each fails with a message for whoever wrote the configuration. */
#ifndef FEATURES_FEATURE_CHECKS_H
#define FEATURES_FEATURE_CHECKS_H

#include "features/feature_spec.h"

/* The step, the horizons and the lags, before anything is listed. It counts the horizons and
 * values.
 */
int feature_checks_times(struct feature_spec *spec, struct error *err);

/* Names, rules and roles, once the features are listed. */
int feature_checks_channels(const struct feature_spec *spec, struct error *err);

/* What formulas cost, which it stores, and whether they give a label away. It goes by the needs. */
int feature_checks_formulas(struct feature_spec *spec, struct error *err);

#endif
