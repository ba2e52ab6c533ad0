/* What the user, and the command, tell the reader of a table. */
#ifndef TABLES_OPTIONS_H
#define TABLES_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/zone.h"
#include "waveform/spec.h"

enum date_order {
    DATE_ORDER_UNKNOWN,
    DATE_ORDER_DMY,
    DATE_ORDER_MDY
};

/* What a time that is a plain number means. */
enum time_digits {
    TIME_DIGITS_UNKNOWN,
    TIME_DIGITS_COUNT,       /* Of `time_unit`. */
    TIME_DIGITS_SPREADSHEET, /* Days since 1899-12-30. */
    TIME_DIGITS_DATE,        /* As in 2025031222. */
};

/* As --name or --quality, it says that the table has no such column. */
#define TABLE_NO_COLUMNS "none"

/* Zero is every field's default. All that it points to must outlive the tables opened with it. */
struct table_options {
    /* Each is a list of names, separated by commas, or NULL to find the columns. */
    const char *time_columns, *name_columns, *value_columns, *quality_column;
    const char *good; /* The qualities that are good, separated by commas. */

    enum date_order date_order;
    const struct zone *zone; /* Of times that carry none. */
    enum time_digits time_digits;
    int64_t time_unit;    /* Nanoseconds. */
    int64_t now;          /* Rules out a reading of digits that would lie in the future. */
    char decimal_mark;    /* '.' or ',', or 0 to find it. */
    const char *encoding; /* As iconv names it. */

    /* For a table with no times: the nanoseconds between rows, and the time of the first. If the
     * user gave `start`, it also anchors elapsed times and times of day. */
    int64_t every, start;
    bool has_start;

    /* For WAV files: the waveforms that there are, and the names of a file's channels or NULL.
     * `start` is a file's first sample, and `every` the time from one file to the next. */
    struct waveform_list waveforms;
    const char *waveform_names;

    /* Whether a column's words are categories. Other columns of text are skipped. */
    bool (*is_category)(void *context, const char *channel);
    bool guesses_categories; /* So a column with a word that can be no category is skipped. */
    /* Called now and then, both while a file is checked and while it is read. */
    void (*on_progress)(void *context, const char *name, int64_t bytes, int64_t total);
    void *context;
};

static inline bool table_options_is_category(const struct table_options *options,
                                             const char *channel)
{
    return options->is_category && options->is_category(options->context, channel);
}

#endif
