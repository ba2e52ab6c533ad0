/* Finds a table's header and its first row among titles, comments and units. */
#ifndef TABLES_LAYOUT_H
#define TABLES_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "tables/content.h"
#include "tables/probe.h"

/* A special format has only names and a width. */
struct layout {
    char delimiter;
    struct record **above; /* The records above the first row. */
    size_t above_count;
    const struct record *header; /* One of those, or NULL. */
    uint64_t first_line;         /* Of the first row. */
    bool has_row_names;          /* The header has no name for the first field of each row. */

    /* What tells a row from a note, and a whole row from half of one. */
    enum content first_content, last_content;
    bool has_times;
    size_t last_length;   /* Of the last field, if that is a time and always as long. */
    size_t last_decimals; /* Likewise, if it is a number that always has as many. */

    /* Each column's name from the header, or "c1" and so on. A row may go on with empty fields. */
    char **names;
    size_t width;
};

/* Release the layout with layout_free(), also after a failure. It does not point into the probe,
 * but may join fields in it. */
int layout_find(struct layout *layout, struct probe *probe, struct error *err);
void layout_free(struct layout *layout);

/* Whether the columns have names of their own. */
static inline bool layout_has_names(const struct layout *layout)
{
    return layout->header || !layout->delimiter;
}

/* Finds the columns of a list, such as "Date,Time", that was given with the option `flag`. There
 * is room for `most` of them. */
int layout_find_columns(const struct layout *layout, const char *flag, const char *list,
                        size_t *columns, size_t most, size_t *count, struct error *err);

/* Writes, for example, "separated by tabs; header on line 2, rows from line 5". */
void layout_describe(const struct layout *layout, FILE *out);

#endif
