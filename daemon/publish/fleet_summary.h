/* A model's peers, as `status` and the page show them. For any thread. */
#ifndef PUBLISH_FLEET_SUMMARY_H
#define PUBLISH_FLEET_SUMMARY_H

#include <stdio.h>

#include "models/fleet.h"
#include "protocol/json_writer.h"

/* Start from {0}, and release `fleet`. */
struct fleet_status {
    struct fleet *fleet; /* NULL without peers. */
    double share;        /* The committee's, as model_borrowed_share() gives it. */
};

/* Adds "peers" and, if there are any, "fleet" to an open object. `now` is by the wall clock. */
void fleet_summary_write(struct json_writer *writer, const struct fleet_status *status,
                         int64_t now);

/* A heading and a table, or nothing without peers. */
void fleet_summary_draw(FILE *out, const struct fleet_status *status, int64_t now);

#endif
