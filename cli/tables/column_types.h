/* Decides from all of a column's fields whether it is a channel, and how it writes numbers. In a
 * long table, a column here is the part of one that belongs to one source. */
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
    bool is_use_guessed; /* The caller's too. See guesses_categories. */
    char mark;           /* Once settled, the decimal mark. */
    uint64_t numbers, gaps, words;
    uint64_t bad;      /* Of bad quality. The caller counts these, and does not note them. */
    uint64_t statuses; /* Those of the words that are known to stand for a missing reading. */
    struct example word, broken, point, comma, doubtful;
    bool is_broken_by_encoding;
    struct example bare, quantity, other_quantity; /* No unit, the first one, and another. */

    /* Whether "512,233" could be two numbers: the digits after the comma vary in number. */
    size_t decimals;
    bool decimals_vary, is_no_pair;
};

int column_note(struct column *column, const char *text, uint64_t line, struct error *err);

/* Once all fields are noted, makes each `use` final and sets each `mark`. `given_mark` is the
 * user's, or 0. Fails if numbers are broken, change their unit or could be read in two ways. */
int columns_settle(struct column *columns, size_t count, char given_mark, char delimiter,
                   struct error *err);

/* For the only column of a settled table that has no header, and no separator but spaces. Fails
 * if its decimal commas could just as well be separators. */
int column_check_commas(const struct column *column, struct error *err);

bool column_is_channel(const struct column *column);

/* For a settled channel. States are words beside switches or zeros, as in on, off and fault. */
bool column_may_hold_states(const struct column *column);
bool column_has_unit(const struct column *column);

/* Reads a field that is not empty, leaving the time as it is. Among numbers, a word is a gap. False
 * if it is not as was noted. */
bool column_read(const struct column *column, const char *text, struct sample *sample);

#endif
