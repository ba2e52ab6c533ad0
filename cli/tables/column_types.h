/* Decides from all of a column's fields whether it is a channel, and how it writes numbers. */
#ifndef TABLES_COLUMN_TYPES_H
#define TABLES_COLUMN_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sample.h"

enum column_use {
    COLUMN_UNUSED, /* Times, row names, or nothing at all. */
    COLUMN_NUMBERS,
    COLUMN_CATEGORIES,
    COLUMN_TEXT,
};

/* The first field of some kind, kept for a message. Line 0 means that there was none. */
struct example {
    uint64_t line;
    char text[40];
};

/* The caller sets `name` and a first `use`, and zeroes the rest. */
struct column {
    const char *name;
    enum column_use use;
    char mark; /* Once settled, the decimal mark. */
    uint64_t numbers, gaps, words;
    struct example word, point, comma, doubtful;
};

int column_note(struct column *column, const char *text, uint64_t line, struct error *err);

/* Once all fields are noted, makes each `use` final and sets each `mark`. `given_mark` is the
 * user's, or 0. Fails if numbers are mixed with words or could be read in two ways. */
int columns_settle(struct column *columns, size_t count, char given_mark, char delimiter,
                   struct error *err);

bool column_is_channel(const struct column *column);

/* Reads a field that is not empty, leaving the time as it is. False if it is not as was noted. */
bool column_read(const struct column *column, const char *text, struct sample *sample);

#endif
