/* What the commands that talk to the daemon share. */
#ifndef COMMANDS_REMOTE_H
#define COMMANDS_REMOTE_H

#include <jansson.h>

#include "commands/command.h"

/* Connects and makes one request, whose reference it takes. Returns the reply, or NULL. */
json_t *remote_call(const struct ctl *ctl, json_t *request, struct error *err);

/* Prints and releases a result: as it is with --json, else with `show`. Returns the exit status. */
int remote_show(const struct ctl *ctl, json_t *result, void (*show)(json_t *result));

/* remote_call(), then remote_show() or the error. */
int remote_run(const struct ctl *ctl, json_t *request, void (*show)(json_t *reply));

/* For a command without options: checks that it has from `least` to `most` arguments, and leaves
 * optind at the first. Returns EXIT_DONE or, having said why, EXIT_USAGE. */
int remote_arguments(const struct ctl *ctl, int argc, char **argv, int least, int most);

/* For a command with one option, which takes a value. `letter` is its short form, or 0. Leaves
 * optind at the first argument. False if there is a bad option. */
bool remote_option(int argc, char **argv, const char *name, char letter, const char **value);

/* The same for an option that takes no value. */
bool remote_flag(int argc, char **argv, const char *name, bool *is_given);

/* A field of an object; "" or 0 if there is none of that type. */
const char *field_text(const json_t *object, const char *key);
long long field_integer(const json_t *object, const char *key);
double field_number(const json_t *object, const char *key);

#endif
