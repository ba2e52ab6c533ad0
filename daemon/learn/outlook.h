/* What a follower has found, for those who predict and report. */
#ifndef LEARN_OUTLOOK_H
#define LEARN_OUTLOOK_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "learn/monitor.h"

/* The monitor after the newest label, and before it: the prediction for a label's own row must not
 * have seen that label. */
struct outlook {
    struct monitor *after, *before;
};

/* Returns a copy that the caller releases with outlook_free(), or NULL. */
struct outlook *outlook_copy(const struct outlook *outlook, const struct learned *serving,
                             struct error *err);
void outlook_free(struct outlook *outlook); /* Accepts NULL. */

/* These accept NULL, which is an outlook that has seen no label. */

/* Advice for each target on the row of `time`, from labels earlier than that time alone. A row
 * from further back gets no correction, and the model's own widths. */
void outlook_advise(const struct outlook *outlook, const struct learned *serving, int64_t time,
                    struct advice *advice);

bool outlook_is_drifting(const struct outlook *outlook, const struct learned *serving);

/* Adds "expected", "live", "no_better" and "drifting" to a model's status. `serving` may be NULL.
 */
void outlook_report(const struct outlook *outlook, const struct learned *serving, json_t *status);

#endif
