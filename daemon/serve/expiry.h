/* Removes the samples that are older than their channel's `keep`. */
#ifndef SERVE_EXPIRY_H
#define SERVE_EXPIRY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <uv.h>

struct daemon;

/* Start from {0}. */
struct expiry {
    uv_timer_t timer;
    size_t next; /* The channel to look at. */
    bool is_removing;
    int64_t removed; /* Since the start. */
};

void expiry_start(struct daemon *daemon);
void expiry_reconsider(struct daemon *daemon); /* After a reload. */

#endif
