/* Reading the daemon's status, which is JSON. A path is keys with dots between them, such as
 * "store.error.message". What is missing reads as NULL, "", 0 or false. */
#ifndef PUBLISH_READING_H
#define PUBLISH_READING_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

json_t *value_at(const json_t *object, const char *path);
const char *text_at(const json_t *object, const char *path);
int64_t integer_at(const json_t *object, const char *path);
bool flag_at(const json_t *object, const char *path);
bool text_at_is(const json_t *object, const char *path, const char *text);

double number_at(const json_t *object, const char *path); /* NaN if it is missing. */
bool time_at(const json_t *object, const char *path, int64_t *time);

/* The seconds from that time to the status's own, or NaN. */
double age_at(const json_t *status, const json_t *object, const char *path);

/* Of a model's target: the live comparison with the baseline once that has a verdict, and until
 * then the one on held-back rows. */
const json_t *deciding_comparison(const json_t *model, const char *target);

/* Of a comparison: "repeating the last label". */
const char *baseline_words(const json_t *comparison);

#endif
