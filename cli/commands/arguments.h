/* The kinds of argument that several commands take. Those for tables are in table_args.h. */
#ifndef COMMANDS_ARGUMENTS_H
#define COMMANDS_ARGUMENTS_H

#include <getopt.h>
#include <stdint.h>

#include "commands/command.h"

/* Functions that take argv leave optind at the first argument that is no option. Those that take a
 * struct ctl return EXIT_DONE or, having said why, EXIT_USAGE. */

/* For a command without options: checks that it has from `least` to `most` arguments. */
int args_expect(const struct ctl *ctl, int argc, char **argv, int least, int most);

/* Reads the value of --`option` as RFC 3339 or seconds since 1970. */
int args_time(const struct ctl *ctl, const char *option, const char *text, int64_t *time);

/* Reads the number of a `thing`: "mark" or "alarm". */
int args_number(const struct ctl *ctl, const char *thing, const char *text, int64_t *number);

/* Reads arguments such as "AT=4.6", "state=idle" and "AH=null". Returns a new object, or NULL. */
json_t *args_values(char *const *arguments, int count, struct error *err);

#define SPAN_HELP                                                                                  \
    "  --from T, --to T  RFC 3339, seconds since 1970, now or -6h. Both ends are included\n"

/* The options --from and --to. Start from {0}. */
struct span_args {
    int64_t from, to;
    bool has_from, has_to;
};

/* For a command with no other options. */
int span_read(const struct ctl *ctl, int argc, char **argv, struct span_args *span);

/* For one with others: takes what getopt_long() returned, 'f' for --from and 't' for --to, and
 * refuses anything else. Call span_check() after the last. */
int span_take(const struct ctl *ctl, int option, struct span_args *span);
int span_check(const struct ctl *ctl, const struct span_args *span);

/* Sets the fields "from" and "to" of a request, as far as they were given. Returns the request. */
json_t *span_set(const struct span_args *span, json_t *request);

#endif
