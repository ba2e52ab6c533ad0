/* Copies what can still be read of a damaged database's samples into the new one, beside the
 * daemon's other work. */
#ifndef SAMPLES_SALVAGE_H
#define SAMPLES_SALVAGE_H

#include "samples/samples.h"

/* Start from {0}. */
struct salvage {
    char *folder;            /* Of the last database that was set aside, or NULL. */
    int64_t copied;          /* Samples from it. */
    struct salvage_run *run; /* NULL once that is over. */
};

/* Takes up the damaged databases in the state folder that have not been read to their end, if there
 * are any. The newest goes first, since it has the later values. */
void salvage_start(struct salvage *salvage, struct samples *samples, const struct store *store);
void salvage_free(struct salvage *salvage); /* After the loop has ended. */

#endif
