/* Counts the samples that come again for the same channel and time, within a table or across the
 * tables of one command. The later one replaces the earlier. */
#ifndef TABLES_REPEATS_H
#define TABLES_REPEATS_H

#include "tables/table.h"

/* Of one table. */
struct repeats {
    uint64_t *samples; /* For each of its channels: those that had come before, changed or not. */
    uint64_t rows;     /* That change a value. */
    uint64_t first_line;
};

/* Returns an item for each table, which the caller releases with repeats_free(), or NULL. It reads
 * the tables again only if their summaries leave room for a repeat. */
struct repeats *repeats_count(struct table *const *tables, size_t count, struct error *err);
void repeats_free(struct repeats *repeats, size_t count); /* Accepts NULL. */

#endif
