/* JSON objects as lines of text, and the parts that every reply shares. */
#ifndef PROTOCOL_MESSAGE_H
#define PROTOCOL_MESSAGE_H

#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "base/error.h"
#include "base/sample.h"

/* Returns a new reference to the object that `text` holds, or NULL. */
json_t *message_parse(const char *text, size_t size, struct error *err);

/* Refuses a text that would take far more memory than any request of its length, such as a million
 * empty objects. It does not look for other faults. */
int message_check_cost(const char *text, size_t size, struct error *err);

/* Finds the text of the list under this key of an object, from "[" to "]", or returns NULL. It
 * checks nothing, so parse the rest too. */
const char *message_find_list(const char *text, size_t size, const char *key, size_t *list_size);

/* Returns the message and a newline as a string that the caller frees, or NULL if memory is short.
 * Numbers get the fewest digits with which all of them read back exactly. */
char *message_format(json_t *message, size_t *size);

/* A JSON string of text that may have been cut short or may not be UTF-8, such as a message. */
json_t *message_text(const char *text);

/* A JSON string of a time, in RFC 3339. */
json_t *message_time(int64_t time);

/* A number, or null if it is not finite. */
json_t *message_number(double number);

/* A sample's number or word, or null for a gap. */
json_t *message_value(const struct sample *sample);

/* {"code": ..., "message": ...} */
json_t *message_error(const struct error *err);

/* {"ok": false, "error": {...}} */
json_t *message_failure(const struct error *err);

/* The reverse: returns 0 if the reply says "ok", or -1 with its error in *err. */
int message_check(const json_t *reply, struct error *err);

#endif
