/* Whether `features = auto` would have helped a model that was replayed without it. */
#ifndef BACKTEST_ADVICE_H
#define BACKTEST_ADVICE_H

#include "config/settings.h"
#include "features/delays.h"

#define ADVICE_SIZE (DELAYS_TEXT_SIZE + 256)

/* Searches the last window as a round would. Writes a sentence for people, or "" if there is little
 * to gain or the model cannot have the key. */
int advice_on_features(const struct model_settings *model, const struct sample_source *source,
                       char advice[ADVICE_SIZE], struct error *err);

#endif
