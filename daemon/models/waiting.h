/* What a model is waiting for, in words: the answer to "why is there no new version?". */
#ifndef MODELS_WAITING_H
#define MODELS_WAITING_H

#include "models/rounds.h"

struct waiting {
    char text[1536]; /* Follows "waiting for". */
    int64_t until;   /* When its next round is due, by the monotonic clock, or SCHEDULE_NEVER. */
};

void waiting_describe(struct waiting *waiting, const struct rounds *rounds,
                      const struct model *model);

#endif
