/* A rough sorting of fields, by which rows are told from the lines around them. */
#ifndef TABLES_CONTENT_H
#define TABLES_CONTENT_H

#include "tables/records.h"

/* What a field holds, or most of a column. */
enum content {
    CONTENT_NONE,     /* Empty, or a dash or the like, which a row of units may hold too. */
    CONTENT_VALUE,    /* A number, a gap or a switch. */
    CONTENT_QUANTITY, /* "19.5 °C". But "10m" may also be the name of a column. */
    CONTENT_TIME,     /* A date, a time of day or both. */
    CONTENT_WORD,
};

enum content content_of(const char *text);

/* The digits after a number's decimal mark. */
size_t content_decimals(const char *text);

/* Whether a field is a date, a time of day or a likely count since 1970. */
bool content_is_time(const char *text);

size_t content_count(const struct record *record, enum content kind);

/* Whether it has a value or a time, and is no comment. */
bool content_has_values(const struct record *record);

#endif
