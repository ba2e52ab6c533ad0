/* Reads the time of each row from the columns that time_search.h has found. */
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
    TIME_EPOCH, /* A count since 1970, or since the start of a run. */
    TIME_DATE,  /* Perhaps with the time of day. */
    TIME_YEAR,
    TIME_MONTH,
    TIME_DAY,
    TIME_DAY_OF_YEAR,
    TIME_CLOCK,
    TIME_HOUR,
    TIME_MINUTE,
    TIME_SECOND,
    TIME_MILLISECOND,
    TIME_ZONE,
    TIME_ROLES,
};

#define TIME_NO_COLUMN SIZE_MAX

enum date_form {
    DATE_WRITTEN,      /* Or digits that start with the century. */
    DATE_SHORT_DIGITS, /* As in 2503122200. */
    DATE_SPREADSHEET,
};

/* Release it with time_columns_free(). */
struct time_columns {
    const struct layout *layout;
    const struct table_options *options;
    size_t columns[TIME_ROLES]; /* Or TIME_NO_COLUMN. */
    bool has_columns;           /* Otherwise the rows are options->every apart. */
    int64_t epoch_unit;         /* Nanoseconds. */
    bool is_elapsed;            /* The count is from --start, if that was given. */
    enum date_form date_form;
    size_t clock_digits; /* 4 or 6 if the time of day is digits alone. */
    struct zone *zone;   /* The file's own, or NULL. */

    enum date_order order;
    uint64_t order_line; /* The line that settled the order, or 0. */
    bool may_swap;       /* The dates are of a kind that has an order. */
    bool has_offsets;    /* The first row's time names its zone. */
};

/* One pass over the rows of one source. Start from {0}. */
struct time_pass {
    uint64_t rows;
    int64_t previous;
    bool runs_backwards;
    bool has_many_sources; /* So a row is likely to have the time of the one before. */
};

void time_columns_free(struct time_columns *times);

static inline bool time_columns_has(const struct time_columns *times, enum time_role role)
{
    return times->columns[role] != TIME_NO_COLUMN;
}

bool time_columns_have_date(const struct time_columns *times);

/* Whether the times are counted from --start, or lie on its day. */
bool time_columns_use_start(const struct time_columns *times);

/* The unit, in nanoseconds, in which a count since 1970 would be a time between 1973 and 5000. */
int64_t time_columns_unit_by_size(double count);

/* By either decimal mark. */
bool time_columns_scan_number(const char *text, double *number);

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
