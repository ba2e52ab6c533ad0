/* JSON written straight to text. Building a prediction as Jansson's values and printing those takes
 * five times as long as making it. Where speed does not matter, build values and add those. */
#ifndef PROTOCOL_JSON_WRITER_H
#define PROTOCOL_JSON_WRITER_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Start from {0}, and release `text` with free(). It is not terminated. */
struct json_writer {
    char *text;
    size_t size, capacity;
    bool failed; /* For lack of memory. Later additions do nothing. */
};

/* Each adds a field of the object that is open or, with a NULL key, an item of the list. Commas
 * come by themselves. Text is UTF-8, and a number is finite. */
void json_writer_open(struct json_writer *writer, const char *key, char bracket); /* '{' or '[' */
void json_writer_text(struct json_writer *writer, const char *key, const char *text);
void json_writer_integer(struct json_writer *writer, const char *key, int64_t integer);
void json_writer_number(struct json_writer *writer, const char *key,
                        double number); /* Reads back exactly. */
void json_writer_flag(struct json_writer *writer, const char *key, bool flag);

/* These two take over the value. NULL counts as lack of memory. */
void json_writer_value(struct json_writer *writer, const char *key, json_t *value);
void json_writer_fields(struct json_writer *writer, json_t *object); /* All that it has. */

/* Adds the one whole value that another writer holds, and frees that. */
void json_writer_splice(struct json_writer *writer, const char *key, struct json_writer *part);

/* Adds text as it is: closing brackets, or the end of a line. */
void json_writer_close(struct json_writer *writer, const char *brackets);

#endif
