/* What the user, and the command, tell the reader of a table. */
#ifndef TABLES_OPTIONS_H
#define TABLES_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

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

#endif
