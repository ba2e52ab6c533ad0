/* The options --from and --to. */
#ifndef COMMANDS_SPAN_H
#define COMMANDS_SPAN_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "commands/command.h"

#define SPAN_HELP "  --from T, --to T  RFC 3339, or seconds since 1970. Both ends are included\n"

#define SPAN_MAX_PLANS 16 /* The most inputs that equations have. */

struct span_args {
    int64_t from, to; /* All of time, unless given. */
    bool has_from, has_to;

    /* For predict. */
    const char *at;
    char *plans[SPAN_MAX_PLANS];
    size_t plan_count;
};

/* Leaves optind at the first argument. Returns EXIT_DONE or, having said why, EXIT_USAGE. */
int span_read(const struct ctl *ctl, int argc, char **argv, bool predicts, struct span_args *span);

/* Sets the fields "from" and "to" of a request, as far as they were given. Returns the request. */
json_t *span_set(const struct span_args *span, json_t *request);

#endif
