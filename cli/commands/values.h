/* Samples and predictions as people type and read them. */
#ifndef COMMANDS_VALUES_H
#define COMMANDS_VALUES_H

#include <jansson.h>

#include "base/error.h"
#include "protocol/client.h"

/* Reads arguments such as "AT=4.6", "state=idle" and "AH=null". Returns a new object, or NULL. */
json_t *values_parse(char *const *arguments, int count, struct error *err);

/* Reads the value of an option as RFC 3339 or seconds since 1970. */
int values_read_time(const char *option, const char *text, int64_t *time, struct error *err);

/* A new reference to what the daemon's `channels` says of one channel, or NULL. */
json_t *values_ask_about(struct client *client, const char *channel, struct error *err);

/* A new list of the names that a channel's samples are stored under: its own and those in its
 * `from`, as far as they have any. With none, it holds just the name given. Or NULL. */
json_t *values_stored_names(struct client *client, const char *channel, struct error *err);

/* Asks the daemon whether a channel has categories. Returns 1, 0 or -1. */
int values_has_categories(struct client *client, const char *channel, struct error *err);

/* Asks it for the smallest step of the models that use a channel. Fails if none does. */
int values_find_step(struct client *client, const char *channel, int64_t *step, struct error *err);

/* Prints a prediction, a line for each target, each behind `prefix`. */
void values_show_prediction(const char *prefix, json_t *prediction);

#endif
