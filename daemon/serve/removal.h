/* Removes a stretch of one channel's samples, in as many commits as that takes. */
#ifndef SERVE_REMOVAL_H
#define SERVE_REMOVAL_H

#include <stdbool.h>
#include <stdint.h>

#include "serve/daemon.h"

struct removal {
    const struct channel *channel;
    int64_t from, to;
    bool is_routine; /* As struct erasure has it. */

    /* After a failure, the oldest `count` are gone all the same. */
    void (*done)(const struct removal *removal, const struct error *failure);
    void *context;
    int64_t count;
};

/* Copies the removal. If it returns 0, `done` is called later. */
int removal_start(struct daemon *daemon, const struct removal *removal, struct error *err);

#endif
