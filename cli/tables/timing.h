/* Finds the columns that hold a table's times, and reads the time of each row. */
#ifndef TABLES_TIMING_H
#define TABLES_TIMING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "tables/dates.h"
#include "tables/layout.h"
#include "tables/table.h"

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

struct timing {
    const struct layout *layout;
    const struct table_options *options;
    size_t columns[TIME_ROLES];
    bool has_columns;   /* Otherwise the rows are options->every apart. */
    int64_t epoch_unit; /* Nanoseconds. */

    enum date_order order;
    uint64_t order_line; /* The line that settled the order, or 0. */
    bool may_swap;       /* The dates are of a kind that has an order. */
    bool has_offsets;    /* The first row's time names its zone. */
};

/* One pass over the rows. Start from {0}. */
struct timing_pass {
    uint64_t rows;
    int64_t previous;
    bool runs_backwards;
};

/* `rows` are the first of the table. The layout and the options must outlive the timing. */
int timing_find(struct timing *timing, const struct layout *layout,
                const struct table_options *options, struct record *const *rows, size_t count,
                struct error *err);

bool timing_uses(const struct timing *timing, size_t column);

/* What a row's time columns say. Not for TIME_EPOCH. */
int timing_stamp(const struct timing *timing, const struct record *row, struct stamp *stamp,
                 struct error *err);

/* The time of the next row. If dates may swap, the order must have been settled. */
int timing_next(const struct timing *timing, struct timing_pass *pass, const struct record *row,
                int64_t *time, struct error *err);

/* The unit, in nanoseconds, in which a count since 1970 would be a time between 1973 and 5000. */
int64_t timing_unit_of(double count);

/* Writes, for example, "time from Date, Time (day first, UTC)". */
void timing_describe(const struct timing *timing, FILE *out);

#endif
