/* Is it working, and if not, why? The one answer that the terminal, the page and the metrics give.
 * An open alarm is the machine's trouble, and is not among these. For any thread. */
#ifndef PUBLISH_PROBLEMS_H
#define PUBLISH_PROBLEMS_H

#include "publish/status.h"

enum problem_level {
    PROBLEM_ERROR,
    PROBLEM_WARNING,
    PROBLEM_LEVELS
};

extern const char *const problem_level_names[PROBLEM_LEVELS];

struct problem {
    enum problem_level level;
    const struct model_status *model; /* In the status, or NULL for one of the daemon's. */
    char *message;
};

struct problems {
    struct problem *items; /* The errors come first. */
    size_t count, capacity;
    size_t totals[PROBLEM_LEVELS]; /* These include any that there was no memory to list. */
    char summary[128];
};

/* Release them with problems_free(). */
struct problems problems_find(const struct status *status);
void problems_free(struct problems *problems);

/* Adds "summary" and "problems" to an open object. */
void problems_write(struct json_writer *writer, const struct status *status);

#endif
