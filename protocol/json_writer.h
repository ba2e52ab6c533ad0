/* JSON written straight to text, for the one reply whose speed matters. Building a prediction as
 * Jansson's values and printing those takes five times as long as making it. */
#ifndef PROTOCOL_JSON_WRITER_H
#define PROTOCOL_JSON_WRITER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

/* Start from {0}, and release `text` with free(). It is not terminated. */
struct json_writer {
    char *text;
    size_t size, capacity;
    bool failed; /* For lack of memory. Later additions do nothing. */
};

void json_writer_add(struct json_writer *writer, const char *json);
void json_writer_add_bytes(struct json_writer *writer, const char *bytes, size_t size);

/* Each puts the JSON `before` in front of its value. Text is UTF-8, and a number is finite. */
void json_writer_text(struct json_writer *writer, const char *before, const char *text);
void json_writer_integer(struct json_writer *writer, const char *before, int64_t integer);
void json_writer_number(struct json_writer *writer, const char *before,
                        double number); /* Reads back exactly. */
void json_writer_value(struct json_writer *writer, const char *before, json_t *value);

#endif
