/* Finds the columns that hold a table's times, and reads the time of each row. */
#ifndef TABLES_TIME_COLUMNS_H
#define TABLES_TIME_COLUMNS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "tables/dates.h"
#include "tables/layout.h"
#include "tables/options.h"

/* What a column gives, in the order in which they are read. */
enum time_role {
    TIME_EPOCH, /* A count since 1970. */
    TIME_DATE,  /* Perhaps with the time of day. */
    TIME_YEAR,
    TIME_MONTH,
    TIME_DAY,
    TIME_CLOCK,
    TIME_HOUR,
    TIME_MINUTE,
    TIME_SECOND,
    TIME_ROLES,
};

#define TIME_NO_COLUMN SIZE_MAX

struct time_columns {
    const struct layout *layout;
    const struct table_options *options;
    size_t columns[TIME_ROLES]; /* Or TIME_NO_COLUMN. */
    bool has_columns;           /* Otherwise the rows are options->every apart. */
    int64_t epoch_unit;         /* Nanoseconds. */

    enum date_order order;
    uint64_t order_line; /* The line that settled the order, or 0. */
    bool may_swap;       /* The dates are of a kind that has an order. */
    bool has_offsets;    /* The first row's time names its zone. */
};

/* One pass over the rows. Start from {0}. */
struct time_pass {
    uint64_t rows;
    int64_t previous;
    bool runs_backwards;
};

/* `rows` are the first of the table. The layout and the options must outlive `times`. */
int time_columns_find(struct time_columns *times, const struct layout *layout,
                      const struct table_options *options, struct record *const *rows, size_t count,
                      struct error *err);

bool time_columns_include(const struct time_columns *times, size_t column);

/* What a row's time columns say. Not for TIME_EPOCH. */
int time_columns_stamp(const struct time_columns *times, const struct record *row,
                       struct stamp *stamp, struct error *err);

/* The time of the next row. If dates may swap, the order must have been settled. */
int time_columns_next(const struct time_columns *times, struct time_pass *pass,
                      const struct record *row, int64_t *time, struct error *err);

/* Writes, for example, "time from Date, Time (day first, UTC)". */
void time_columns_describe(const struct time_columns *times, FILE *out);

#endif
