/* A forecast's `known` inputs: whether they may be written far enough ahead, and how far they have
 * been. The first is no error of the configuration, since a backtest has no clock to be ahead of.
 */
#ifndef MODELS_KNOWN_INPUTS_H
#define MODELS_KNOWN_INPUTS_H

#include "config/settings.h"
#include "store/catalog.h"

#define KNOWN_SHORTFALL_SIZE (2 * NAME_SIZE + 256)

/* Names the first known input whose `ahead` is less than the horizon, and the remedy, in words that
 * follow the model's name. Returns false, with an empty text, if there is none. */
bool known_inputs_describe_shortfall(const struct feature_spec *spec,
                                     const struct settings *settings,
                                     char text[KNOWN_SHORTFALL_SIZE]);

/* The one at `index`, below spec->known_count. */
const struct feature_source *known_input(const struct feature_spec *spec, size_t index);

/* The time of its furthest stored sample, or INT64_MIN. A formula reaches as far as all of its
 * channels do. */
int64_t known_input_until(const struct feature_spec *spec, size_t index,
                          const struct catalog *catalog);

#endif
