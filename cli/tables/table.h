/* Reads samples from tables as loggers and spreadsheets write them, in constant memory. */
#ifndef TABLES_TABLE_H
#define TABLES_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sample.h"
#include "base/zone.h"

enum date_order {
    DATE_ORDER_UNKNOWN,
    DATE_ORDER_DMY,
    DATE_ORDER_MDY
};

/* Zero is every field's default. All that it points to must outlive the tables opened with it. */
struct table_options {
    const char *time_columns; /* Their names, separated by commas, or NULL to find them. */
    enum date_order date_order;
    const struct zone *zone; /* Of times that carry none. */
    char decimal_mark;       /* '.' or ',', or 0 to find it. */

    /* For a table with no times: the nanoseconds between rows, and the time of the first. */
    int64_t every, start;

    /* Whether a column's words are categories. Other columns of text are skipped. */
    bool (*is_category)(void *context, const char *channel);
    /* Called now and then, both while a file is checked and while it is read. */
    void (*on_progress)(void *context, const char *name, int64_t bytes, int64_t total);
    void *context;
};

struct table_summary {
    const char *name;           /* The path, or "standard input". */
    const char *const *columns; /* The channels that get samples. Each passed name_check(). */
    size_t column_count;
    const char *const *skipped; /* Columns of text. */
    size_t skipped_count;
    uint64_t rows, samples;
    int64_t first, last; /* The earliest and the latest time. */
    int64_t next_start;  /* The `start` for a following file. */

    /* How the file was read, for people: "separated by semicolons; decimal commas; header on line
     * 3; time from Date, Time (day first, UTC)". */
    const char *description;
};

/* `column` indexes table_summary.columns. The sample is borrowed. Return -1 to stop reading. */
typedef int (*table_visitor)(void *context, size_t column, const struct sample *sample,
                             struct error *err);

struct table;

/* Works out the layout and checks every line. The path "-" is standard input; that and any other
 * pipe is spooled to a temporary file. Returns a table that the caller releases with table_close(),
 * or NULL with a message that names the file, the line and the remedy. */
struct table *table_open(const char *path, const struct table_options *options, struct error *err);
void table_close(struct table *table); /* Accepts NULL. */

const struct table_summary *table_summary(const struct table *table); /* Valid until closing. */

/* Visits the samples row by row, in the file's order, without any that were appended since the
 * check. Fails only if the visitor does, whose error is kept as it is, or the file has changed. */
int table_read(struct table *table, table_visitor visit, void *context, struct error *err);

#endif
