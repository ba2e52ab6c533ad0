/* What the text of one field of a table is. */
#ifndef BASE_FIELDS_H
#define BASE_FIELDS_H

#include <stdbool.h>

enum field_kind {
    FIELD_EMPTY,
    FIELD_GAP,    /* NaN, NA, null and their like. */
    FIELD_ABSENT, /* "none", "unknown", "-": a gap among numbers, but it could be a category. */
    FIELD_SWITCH, /* "true", "off": 1 or 0 among numbers, but it could be a category. */
    FIELD_NUMBER,
    FIELD_WORD,
};

/* The decimal marks by which a text is a number. The other mark may then group its thousands, so
 * "1,063" can be read by both, to different values. */
enum {
    MARK_POINT = 1,
    MARK_COMMA = 2,
    MARK_EITHER = MARK_POINT | MARK_COMMA,
    MARK_MATTERS = 4, /* The text holds a point or a comma. */
};

/* Sets *marks for a FIELD_NUMBER. */
enum field_kind field_classify(const char *text, unsigned *marks);

/* Reads a number by the decimal mark '.' or ','. One that is too large comes out infinite. */
bool field_to_number(const char *text, char mark, double *number);

/* The value of a FIELD_SWITCH. */
bool field_is_on(const char *text);

/* Without the apostrophe that keeps a spreadsheet from taking it for a formula. */
const char *field_unguarded(const char *text);

/* Whether the text starts with a spreadsheet's error value, such as #N/A. */
bool field_starts_with_error(const char *text);

#endif
