/* The loop's side of keeping the store within its limits and in health: it hands the writer its
 * rules, takes in what that has done, and says so in the log and in `status`. */
#ifndef SERVE_UPKEEP_H
#define SERVE_UPKEEP_H

#include <stdint.h>

#include <jansson.h>
#include <uv.h>

#include "base/error.h"
#include "serve/expiry.h"
#include "serve/salvage.h"

/* Start from {0}. */
struct upkeep {
    struct expiry expiry;
    struct salvage salvage;
    int64_t pruned;       /* Samples, since the start. */
    struct error failure; /* The last that was logged. */
    uv_timer_t tidy_timer;
};

/* Starts daemon->writer, once the settings are in effect. */
int upkeep_start(struct daemon *daemon, struct error *err);
void upkeep_reconfigure(struct daemon *daemon);
void upkeep_free(struct upkeep *upkeep); /* After the loop has ended. */

/* Says that this much memory has been used and freed. After a burst it goes back to the system. */
void upkeep_note_memory(struct daemon *daemon, size_t bytes);

/* Adds its fields to the `store` of `status`. */
void upkeep_report(const struct upkeep *upkeep, json_t *store);

#endif
