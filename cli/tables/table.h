/* Reads samples from tables as loggers, spreadsheets and historians write them. Memory grows with
 * the channels, but not with the rows. */
#ifndef TABLES_TABLE_H
#define TABLES_TABLE_H

#include <stddef.h>

#include "base/error.h"
#include "base/sample.h"
#include "tables/column_types.h"
#include "tables/options.h"
#include "tables/time_order.h"

struct table_summary {
    const char *name;              /* The path, or "standard input". */
    const char *const *columns;    /* The channels that get samples. Each passed name_check(). */
    const struct time_span *spans; /* For each of those. */
    const struct column *const *types; /* Likewise. */
    size_t column_count;
    const char *const *skipped; /* Columns of text. */
    size_t skipped_count;
    uint64_t rows, samples;
    int64_t first, last; /* The earliest and the latest time. */
    int64_t next_start;  /* The `start` for a following file. */
    const struct time_order *order;
    bool has_wall_times; /* They have no zone, neither from the file nor from the user. */

    /* Readings that became gaps, for being a word among numbers or for their quality. */
    uint64_t status_words, bad_quality;

    const char *const *name_columns; /* Those that name each row's source. */
    size_t name_column_count;
    const char *lone_column, *lone_value; /* One that would, had it several values; or NULL. */

    /* How the file was read, for people: "separated by semicolons; decimal commas; header on line
     * 3; time from Date, Time (day first, UTC)". */
    const char *description;
};

/* `column` indexes table_summary.columns. The sample is borrowed. Return -1 to stop reading. */
typedef int (*table_visitor)(void *context, size_t column, const struct sample *sample,
                             struct error *err);

struct table; /* Use it from one thread at a time. */

/* Works out the layout and checks every line. The path "-" is standard input. Returns a table that
 * the caller releases with table_close(), or NULL with a message that names the file, the line and
 * the remedy. */
struct table *table_open(const char *path, const struct table_options *options, struct error *err);
void table_close(struct table *table); /* Accepts NULL. */

const struct table_summary *table_summary(const struct table *table); /* Valid until closing. */

/* Visits the samples row by row, in the file's order, without any that were appended since the
 * check. Fails only if the visitor does, whose error is kept as it is, or the file has changed.
 * The table may be read again afterwards. */
int table_read(struct table *table, table_visitor visit, void *context, struct error *err);

/* While a visitor runs: the line that its sample comes from. */
uint64_t table_line(const struct table *table);

#endif
