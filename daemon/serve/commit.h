/* The one path of samples to the store, whatever their source. */
#ifndef SERVE_COMMIT_H
#define SERVE_COMMIT_H

#include <stdbool.h>

#include "serve/daemon.h"

/* Stores a batch whole or not at all. It is borrowed until `done`, by when counts, predictions and
 * schedules have taken it in. While `importing`, its labels are not followed yet. */
int commit_samples(struct daemon *daemon, struct sample_batch *batch, bool importing,
                   intake_done done, void *context, struct error *err);

/* The daemon as its sources see it. */
struct intake_host commit_host(struct daemon *daemon);

#endif
