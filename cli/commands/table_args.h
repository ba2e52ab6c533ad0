/* The options and files of every command that reads tables. */
#ifndef COMMANDS_TABLE_ARGS_H
#define COMMANDS_TABLE_ARGS_H

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "tables/repeats.h"
#include "tables/table.h"

/* Clear of the letters and of the small numbers above them that commands use for their own. */
enum table_arg {
    TABLE_ARG_TIME = 0x1000,
    TABLE_ARG_DATE_ORDER,
    TABLE_ARG_ZONE,
    TABLE_ARG_DECIMAL,
    TABLE_ARG_TIME_UNIT,
    TABLE_ARG_NAME,
    TABLE_ARG_VALUE,
    TABLE_ARG_QUALITY,
    TABLE_ARG_GOOD,
    TABLE_ARG_ENCODING,
    TABLE_ARG_WAVEFORM,
    TABLE_ARG_EVERY,
    TABLE_ARG_START,
};

/* Entries for a command's array of struct option. */
/* clang-format off */
#define TABLE_ARGS_OPTIONS                                          \
    {"time", required_argument, NULL, TABLE_ARG_TIME},              \
    {"date-order", required_argument, NULL, TABLE_ARG_DATE_ORDER},  \
    {"zone", required_argument, NULL, TABLE_ARG_ZONE},              \
    {"decimal", required_argument, NULL, TABLE_ARG_DECIMAL},        \
    {"time-unit", required_argument, NULL, TABLE_ARG_TIME_UNIT},    \
    {"name", required_argument, NULL, TABLE_ARG_NAME},              \
    {"value", required_argument, NULL, TABLE_ARG_VALUE},            \
    {"quality", required_argument, NULL, TABLE_ARG_QUALITY},        \
    {"good", required_argument, NULL, TABLE_ARG_GOOD},              \
    {"encoding", required_argument, NULL, TABLE_ARG_ENCODING},      \
    {"waveform", required_argument, NULL, TABLE_ARG_WAVEFORM},      \
    {"every", required_argument, NULL, TABLE_ARG_EVERY},            \
    {"start", required_argument, NULL, TABLE_ARG_START}
/* clang-format on */

#define TABLE_ARGS_HELP                                                                            \
    "  --time COLUMN[,COLUMN...]  the columns that hold the time\n"                                \
    "  --date-order dmy|mdy       for dates that the file leaves ambiguous\n"                      \
    "  --zone ZONE                of times that carry none (default UTC)\n"                        \
    "  --decimal point|comma      for numbers that the file leaves ambiguous\n"                    \
    "  --time-unit s|ms|us|ns|spreadsheet|date\n"                                                  \
    "                             of times that are plain numbers\n"                               \
    "  --name COLUMN[,COLUMN...]  the columns that say which sensor each row is from, or none\n"   \
    "  --value COLUMN[,COLUMN...] the columns that hold the readings (default: all others)\n"      \
    "  --quality COLUMN           the column that says whether a reading is good, or none\n"       \
    "  --good VALUE[,VALUE...]    the qualities that are good; any other makes a gap\n"            \
    "  --encoding NAME            of files that are not UTF-8, such as windows-1252\n"             \
    "  --waveform NAME[,NAME...]  the waveforms that the channels of a WAV file are\n"             \
    "  --every D                  times the rows of a table that has none (from 2001-01-01)\n"     \
    "  --start T                  where those begin, or elapsed times, undated times or a WAV "    \
    "file\n"

/* Start from {0}, and release with table_args_free(). */
struct table_args {
    struct table_options options; /* The command sets waveforms, is_category and context. */
    struct zone *zone;

    struct table **tables;   /* After table_args_open(), one for each file. */
    struct repeats *repeats; /* Likewise. */
    size_t table_count;
};

/* Whether getopt_long() returned one of TABLE_ARGS_OPTIONS. */
bool table_args_owns(int option);

/* Takes such an option; `value` is borrowed for good. Bad usage is ERROR_CONFIG, here and below. */
int table_args_take(struct table_args *args, int option, const char *value, struct error *err);

/* Opens and checks every file, so that a broken one is found before any is used. Shows progress if
 * standard error is a terminal, also during table_read(). */
int table_args_open(struct table_args *args, char *const *paths, size_t count, struct error *err);

/* Says on standard error how each file was read, which columns were skipped, and which rows
 * replace others. */
void table_args_report(const struct table_args *args);

/* Says likewise of any column for this channel, which has a formula, that it is skipped. */
void table_args_report_computed(const struct table_args *args, const char *channel);

/* How each file was read, as a new array, with an object for each file: file, rows, samples, from,
 * to, channels, skipped, replaced, status_words, bad_quality and read_as. NULL without memory. */
json_t *table_args_json(const struct table_args *args);

void table_args_close(struct table_args *args); /* Keeps the options, to open files again. */
void table_args_free(struct table_args *args);

#endif
