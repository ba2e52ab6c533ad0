/* What must hold of any feature spec that was accepted, whether from a configuration or a model. */
#ifndef FUZZ_USE_SPEC_H
#define FUZZ_USE_SPEC_H

#include "features/feature_spec.h"
#include "features/source.h"

/* Every channel reads 1, once a second for the last seconds up to FUZZ_NOW. */
extern const struct sample_source steady_source;

/* Its stored form reads back the same, each feature has a name, and a row can be built by it. */
void use_spec(const struct feature_spec *spec);

#endif
