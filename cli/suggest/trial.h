/* A quick backtest of a proposal, and what it found, in sentences. */
#ifndef SUGGEST_TRIAL_H
#define SUGGEST_TRIAL_H

#include <jansson.h>

#include "config/settings.h"
#include "features/sample_set.h"
#include "suggest/proposal.h"

/* `settings` are the proposal's. It writes comments for a configuration file to `out`, and
 * returns the figures as a new object. If the samples allow no backtest, it returns NULL and writes
 * nothing. */
json_t *trial_run(const struct proposal *proposal, const struct settings *settings,
                  struct sample_set *samples, const char *kernel_cache, FILE *out,
                  struct error *err);

#endif
