/* What has happened to each model since the daemon started: counts, and the newest findings. */
#ifndef PUBLISH_JOURNAL_H
#define PUBLISH_JOURNAL_H

#include "models/registry.h"

#define JOURNAL_FINDINGS 32

/* It holds no pointers, so a copy may go to any thread. */
struct journal {
    int64_t verdicts[VERDICT_OUTCOMES], findings[FINDING_KINDS];

    int64_t complete_after; /* `newest` has every finding whose label is later than this. */
    size_t kept;            /* How much of it is in use. */
    struct journal_finding {
        int64_t time, version;
        uint32_t target; /* Among those of the version that served then. */
        enum finding_kind kind;
    } newest[JOURNAL_FINDINGS]; /* A ring. */
};

/* For the loop's thread. It must not move. */
struct journals {
    struct journal of[MODEL_SLOTS]; /* For others to read. */
    struct registry_listener listener;
};

/* Before the registry has any model. */
void journals_start(struct journals *journals, struct registry *registry);

#endif
