/* Samples and predictions as people type and read them. */
#ifndef CTL_VALUES_H
#define CTL_VALUES_H

#include <jansson.h>

#include "base/error.h"
#include "client/client.h"

/* Reads arguments such as "AT=4.6", "state=idle" and "AH=null". Returns a new object, or NULL. */
json_t *values_parse(char *const *arguments, int count, struct error *err);

/* Reads RFC 3339 or seconds since 1970, and sets it as the field `key` of a request. */
int values_set_time(json_t *request, const char *key, const char *text, struct error *err);

/* Asks the daemon whether a channel has categories. Returns 1, 0 or -1. */
int values_has_categories(struct client *client, const char *channel, struct error *err);

/* Prints a prediction, a line for each target, each behind `prefix`. */
void values_show_prediction(const char *prefix, json_t *prediction);

#endif
