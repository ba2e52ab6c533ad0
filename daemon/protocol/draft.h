/* JSON written straight to text, for the one reply whose speed matters. Building a prediction as
 * Jansson's values and printing those takes five times as long as making it. */
#ifndef PROTOCOL_DRAFT_H
#define PROTOCOL_DRAFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

/* Start from {0}, and release `text` with free(). It is not terminated. */
struct draft {
    char *text;
    size_t size, capacity;
    bool failed; /* For lack of memory. Later additions do nothing. */
};

void draft_add(struct draft *draft, const char *json);
void draft_add_bytes(struct draft *draft, const char *bytes, size_t size);

/* Each puts the JSON `before` in front of its value. Text is UTF-8, and a number is finite. */
void draft_text(struct draft *draft, const char *before, const char *text);
void draft_integer(struct draft *draft, const char *before, int64_t integer);
void draft_number(struct draft *draft, const char *before, double number); /* Reads back exactly. */
void draft_value(struct draft *draft, const char *before, json_t *value);

#endif
