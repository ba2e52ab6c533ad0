/* Proposes a configuration from the profiles of a table's channels: which of them to use, the step,
 * and the rules that each needs. It does no I/O but for writing the result. */
#ifndef SUGGEST_PROPOSAL_H
#define SUGGEST_PROPOSAL_H

#include <stdio.h>

#include "config/values.h"
#include "suggest/profile.h"

#define PROPOSAL_NAME_SIZE 33

struct proposed_channel {
    struct profile profile;
    bool has_unit;        /* Set by the caller: the table writes one behind its numbers. */
    const char *left_out; /* Why, to follow its name; or NULL. */
    int64_t hold, ahead;  /* 0 if the default will do. */
    bool has_categories, is_known;
};

struct proposal {
    /* Set by the caller, who also makes the profiles. */
    struct proposed_channel *channels;
    size_t count;
    struct proposed_channel *target; /* NULL for a monitor. */
    struct horizon_range horizon;
    int64_t now;
    const char *zone; /* Of the tables' times, if the user has given one. */
    const char *path; /* Of the first table. */

    char name[PROPOSAL_NAME_SIZE]; /* Of the model. */
    int64_t step, retrain_every;
    const struct profile *clock; /* The channel whose readings make the rows. */
};

/* Fails with ERROR_BAD_REQUEST, and the reason, if nothing can be learned from these channels. */
int proposal_make(struct proposal *proposal, struct error *err);

/* As a configuration file. */
void proposal_write(const struct proposal *proposal, FILE *out);

#endif
