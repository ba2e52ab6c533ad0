/* Counts of what has happened to each model since the daemon started. */
#ifndef PUBLISH_JOURNAL_H
#define PUBLISH_JOURNAL_H

#include "models/registry.h"

/* It holds no pointers, so a copy may go to any thread. */
struct journal {
    int64_t verdicts[VERDICT_OUTCOMES], findings[FINDING_KINDS], alarms;
};

/* For the loop's thread. It must not move. */
struct journals {
    struct journal of[MODEL_SLOTS]; /* For others to read. */
    struct registry_listener listener;
};

/* Before the registry has any model. */
void journals_start(struct journals *journals, struct registry *registry);

#endif
