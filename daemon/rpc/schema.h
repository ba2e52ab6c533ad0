/* The fields that a request may have, and times and sample values as the socket spells them. */
#ifndef RPC_SCHEMA_H
#define RPC_SCHEMA_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "base/error.h"
#include "base/sample.h"

/* Reads the field `key`, as RFC 3339 text, a relative time or seconds since 1970. Leaves *time
 * alone without it. */
int schema_read_time(const json_t *object, const char *key, int64_t *time, struct error *err);

/* The same for a value by itself. */
int schema_parse_time(const json_t *value, int64_t now, int64_t *time, struct error *err);

/* The same for "from" and "to", which must be in that order. */
int schema_read_span(const json_t *object, int64_t *from, int64_t *to, struct error *err);

/* Reads a number, a word, true or false as 1 or 0, or null as a gap. The word is borrowed, and the
 * sample's time is left alone. */
int schema_read_value(const json_t *value, struct sample *sample, struct error *err);

enum field_type {
    FIELD_TEXT = 1 << JSON_STRING,
    FIELD_INTEGER = 1 << JSON_INTEGER,
    FIELD_REAL = FIELD_INTEGER | 1 << JSON_REAL,
    FIELD_TIME = FIELD_TEXT | FIELD_INTEGER | 1 << JSON_REAL,
    FIELD_FLAG = 1 << JSON_TRUE | 1 << JSON_FALSE,
    FIELD_OBJECT = 1 << JSON_OBJECT,
    FIELD_LIST = 1 << JSON_ARRAY,
};

#define SCHEMA_MOST_FIELDS 16

struct field {
    const char *name;
    enum field_type type;
    bool required;
};

/* Refuses an object with a field that is unknown, missing or of the wrong type. The list ends with
 * an entry that has no name. */
int schema_check(json_t *object, const struct field *fields, struct error *err);

#endif
