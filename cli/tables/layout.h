/* Finds a table's delimiter, its header and its first row among titles, comments and units. */
#ifndef TABLES_LAYOUT_H
#define TABLES_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "tables/records.h"

#define PROBE_RECORDS 500

/* The first records of a table, split by the delimiter that makes the most sense of them. */
struct probe {
    char delimiter;
    struct record *records[PROBE_RECORDS];
    size_t count;
    size_t usual_count; /* Of the fields in a record that holds values. 0 if none does. */
};

/* Release the probe with probe_free(), also after a failure. */
int probe_read(struct probe *probe, FILE *file, int64_t size, struct error *err);
void probe_free(struct probe *probe);

struct layout {
    char delimiter;
    struct record *header; /* Or NULL. */
    uint64_t first_line;   /* Of the first row. */
    bool has_row_names;    /* The header has no name for the first field of each row. */

    /* Each column's name from the header, or "c1" and so on. A row may go on with empty fields. */
    char **names;
    size_t width;
};

/* Release the layout with layout_free(), also after a failure. It does not point into the probe,
 * but may join fields in it. */
int layout_find(struct layout *layout, struct probe *probe, struct error *err);
void layout_free(struct layout *layout);

/* Returns 1 if the record is a row, and then it has all the columns; 0 if it is to be passed over;
 * or -1 if it has too few fields or too many. */
int layout_take_row(const struct layout *layout, struct record *record, struct error *err);

/* Writes, for example, "separated by tabs; header on line 2, rows from line 5". */
void layout_describe(const struct layout *layout, FILE *out);

/* Whether a column of this name would hold times: "ts", "Date", "time_utc", "1:Date". */
bool layout_is_time_name(const char *name);

/* Whether a record starts with a word such as "Total", and so is no row. */
bool layout_is_summary(const struct record *record);

#endif
