/* Finds the columns that hold a table's times, and how they write them. */
#ifndef TABLES_TIME_SEARCH_H
#define TABLES_TIME_SEARCH_H

#include "tables/time_columns.h"

/* `rows` are the first of the table. The layout and the options must outlive `times`, which the
 * caller releases also after a failure. */
int time_search(struct time_columns *times, const struct layout *layout,
                const struct table_options *options, struct record *const *rows, size_t count,
                struct error *err);

#endif
