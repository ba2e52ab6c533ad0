/* What a model is waiting for, in words: the answer to "why is there no new version?". */
#ifndef SERVE_WAITING_H
#define SERVE_WAITING_H

#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "serve/daemon.h"
#include "serve/model.h"

struct waiting {
    char text[1536]; /* Follows "waiting for". */
    int64_t until;   /* When its next round is due, by the monotonic clock, or SCHEDULE_NEVER. */
};

void waiting_describe(struct waiting *waiting, const struct daemon *daemon,
                      const struct model *model);

/* Writes, from a round's report: "12 of 30; rows left out: 5 lack AT". */
void waiting_describe_rows(char *text, size_t size, const json_t *report, int64_t needed);

#endif
