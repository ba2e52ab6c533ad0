/* The grammar of one point of InfluxDB's line protocol. */
#ifndef SOURCES_POINT_H
#define SOURCES_POINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/names.h"

/* Part of the line, with its escapes still in it. */
struct span {
    const char *text;
    size_t size;
};

struct point_field {
    struct span key;
    struct span string; /* Its text is NULL for a number. */
    double number;
};

/* Start from {0}, use it for any number of lines, and release it with point_free(). */
struct point {
    /* The measurement and its sorted tags, as a channel's name starts: "boiler.unit=a.". */
    char name[NAME_SIZE];
    size_t prefix_size;

    struct point_field *fields; /* None for a blank line or a comment. */
    size_t field_count, field_capacity;
    bool has_stamp;
    int64_t stamp;

    const char *end;  /* After the point's newline. */
    bool has_culprit; /* After a failure: `name` is that of the field at fault. */
};

enum point_result {
    POINT_GOOD,
    POINT_BAD,
    POINT_OPEN, /* A string runs past its line, and the text ends before the point does. */
};

/* Reads the point that starts at `text`. Its first line ends at `newline`, which may be `end`. With
 * `is_whole`, the last point needs no newline. */
enum point_result point_parse(struct point *point, const char *text, const char *newline,
                              const char *end, bool is_whole, struct error *err);
void point_free(struct point *point);

/* A field's channel. Valid until the next call. */
const char *point_channel(struct point *point, const struct point_field *field);

/* Writes a string without its escapes. False if it does not fit, or holds a NUL. */
bool point_read_string(struct span string, char *text, size_t size);

#endif
