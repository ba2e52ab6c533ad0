#include "commands/table_args.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/command.h"

#define DEFAULT_START (time_days_from_date(2001, 1, 1) * DAY)

bool table_args_owns(int option)
{
    return option >= TABLE_ARG_TIME && option <= TABLE_ARG_START;
}

/* Returns 0 for the first word, 1 for the second, or -1. */
static int choose(const char *value, const char *first, const char *second, struct error *err)
{
    if (name_equal(value, first) || name_equal(value, second))
        return name_equal(value, second);
    return error_set(err, ERROR_CONFIG, "expected %s or %s, not \"%s\"", first, second, value);
}

static int take_time_unit(struct table_options *options, const char *value, struct error *err)
{
    static const struct {
        const char *name;
        enum time_digits digits;
        int64_t unit;
    } units[] = {
        {"s", TIME_DIGITS_COUNT, SECOND},
        {"ms", TIME_DIGITS_COUNT, MILLISECOND},
        {"us", TIME_DIGITS_COUNT, MICROSECOND},
        {"ns", TIME_DIGITS_COUNT, 1},
        {"spreadsheet", TIME_DIGITS_SPREADSHEET, 0},
        {"date", TIME_DIGITS_DATE, 0},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        if (name_equal(value, units[i].name)) {
            options->time_digits = units[i].digits;
            options->time_unit = units[i].unit;
            return 0;
        }
    }
    return error_set(err, ERROR_CONFIG, "expected s, ms, us, ns, spreadsheet or date, not \"%s\"",
                     value);
}

static int take_text(const char **option, const char *value, struct error *err)
{
    *option = value;
    return *value ? 0 : error_set(err, ERROR_CONFIG, "it is empty");
}

static int take_value(struct table_args *args, int option, const char *value, struct error *err)
{
    struct table_options *options = &args->options;
    int choice;
    switch (option) {
    case TABLE_ARG_TIME:
        options->time_columns = value;
        return 0;
    case TABLE_ARG_DATE_ORDER:
        choice = choose(value, "dmy", "mdy", err);
        options->date_order = choice ? DATE_ORDER_MDY : DATE_ORDER_DMY;
        return choice;
    case TABLE_ARG_ZONE:
        zone_free(args->zone);
        options->zone = args->zone = zone_load(value, err);
        return args->zone ? 0 : -1;
    case TABLE_ARG_DECIMAL:
        choice = choose(value, "point", "comma", err);
        options->decimal_mark = choice ? ',' : '.';
        return choice;
    case TABLE_ARG_TIME_UNIT:
        return take_time_unit(options, value, err);
    case TABLE_ARG_NAME:
        return take_text(&options->name_columns, value, err);
    case TABLE_ARG_VALUE:
        return take_text(&options->value_columns, value, err);
    case TABLE_ARG_QUALITY:
        return take_text(&options->quality_column, value, err);
    case TABLE_ARG_GOOD:
        options->good = value;
        return 0;
    case TABLE_ARG_ENCODING:
        return take_text(&options->encoding, value, err);
    case TABLE_ARG_WAVEFORM:
        return take_text(&options->waveform_names, value, err);
    case TABLE_ARG_EVERY:
        if (duration_parse(value, &options->every, err) < 0)
            return -1;
        return options->every ? 0 : error_set(err, ERROR_CONFIG, "it must be longer than 0s");
    default:
        options->has_start = true;
        return time_parse_relative(value, time(NULL) * SECOND, &options->start, err);
    }
}

int table_args_take(struct table_args *args, int option, const char *value, struct error *err)
{
    static const struct option options[] = {TABLE_ARGS_OPTIONS};
    if (take_value(args, option, value, err) >= 0)
        return 0;
    err->code = ERROR_CONFIG;
    return error_prefix(err, "--%s", options[option - TABLE_ARG_TIME].name);
}

static void show_progress(void *context, const char *name, int64_t bytes, int64_t total)
{
    (void)context;
    (void)name;
    fputs(CTL_CLEAR_LINE, stderr);
    if (bytes < total)
        fprintf(stderr, "reading: %" PRId64 "%%", 100 * bytes / total);
}

/* A file that is compressed, or in a special format, keeps a temporary file open. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool has_channel(const struct table_summary *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (name_equal(table->columns[i], name))
            return true;
    return false;
}

/* Whether `other` has more sources under the column of which `lone` has one, or another source
 * whose readings would land in the same channel. */
static bool has_other_source(const struct table_summary *lone, const struct table_summary *other)
{
    for (size_t i = 0; i < other->name_column_count; i++)
        if (name_equal(other->name_columns[i], lone->lone_column))
            return true;
    if (!other->lone_column || !name_equal(other->lone_column, lone->lone_column) ||
        name_equal(other->lone_value, lone->lone_value))
        return false;
    for (size_t i = 0; i < lone->column_count; i++)
        if (has_channel(other, lone->columns[i]))
            return true;
    return false;
}

/* A table with one source is not split, so a file for each sensor would mix them. */
static int check_sources(const struct table_args *args, struct error *err)
{
    for (size_t i = 0; i < args->table_count; i++) {
        const struct table_summary *lone = table_summary(args->tables[i]);
        for (size_t k = 0; lone->lone_column && k < args->table_count; k++) {
            const struct table_summary *other = table_summary(args->tables[k]);
            if (has_other_source(lone, other))
                return error_set(err, ERROR_BAD_REQUEST,
                                 "%s and %s have different sources under %s; give --name \"%s\" to "
                                 "keep them apart, or --name " TABLE_NO_COLUMNS " to join them",
                                 lone->name, other->name, lone->lone_column, lone->lone_column);
        }
    }
    return 0;
}

int table_args_open(struct table_args *args, char *const *paths, size_t count, struct error *err)
{
    struct table_options options = args->options;
    if (options.time_columns && options.every)
        return error_set(err, ERROR_CONFIG, "give --time or --every, but not both");
    options.now = time(NULL) * SECOND;
    if (!options.has_start)
        options.start = DEFAULT_START;
    if (isatty(STDERR_FILENO))
        options.on_progress = show_progress;

    allow_many_files();
    args->tables = calloc(count + 1, sizeof(struct table *));
    if (!args->tables)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        args->tables[i] = table_open(paths[i], &options, err);
        if (!args->tables[i])
            return -1;
        args->table_count++;
        options.start = table_summary(args->tables[i])->next_start;
    }
    if (check_sources(args, err) < 0)
        return -1;
    args->repeats = repeats_count(args->tables, count, err);
    return args->repeats ? 0 : -1;
}

static void report_skipped(const struct table_summary *summary)
{
    for (size_t i = 0; i < summary->skipped_count; i++)
        ctl_remark("  skipped %s: it holds text, and has no categories in the configuration; "
                   "if it says which sensor each row is from, add it to --name",
                   summary->skipped[i]);
    if (summary->lone_column)
        ctl_remark("  every row has the same %s; to name the channels after it, add it to --name",
                   summary->lone_column);
}

static void report_repeats(const struct table_summary *summary, const struct repeats *repeats)
{
    if (repeats->rows == 0)
        return;
    ctl_remark("  warning: %" PRIu64 " %s of the same time, from line %" PRIu64
               "; if the rows are from several sensors, give --name%s",
               repeats->rows,
               repeats->rows == 1 ? "row replaces a different value"
                                  : "rows replace different values",
               repeats->first_line,
               summary->has_wall_times ? ", and if the clocks went back, --zone" : "");
}

void table_args_report(const struct table_args *args)
{
    for (size_t i = 0; i < args->table_count; i++) {
        const struct table_summary *summary = table_summary(args->tables[i]);
        char first[TIME_TEXT_SIZE], last[TIME_TEXT_SIZE];
        ctl_remark("%s: %" PRIu64 " row%s of %zu channel%s, %s to %s", summary->name, summary->rows,
                   summary->rows == 1 ? "" : "s", summary->column_count,
                   summary->column_count == 1 ? "" : "s", time_format(summary->first, first),
                   time_format(summary->last, last));
        ctl_remark("  %s", summary->description);
        report_skipped(summary);
        report_repeats(summary, &args->repeats[i]);
    }
}

/* Takes over `item`. Returns the array or, having released it, NULL. */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *list_names(const char *const *names, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = append(array, json_string(names[i]));
    return array;
}

json_t *table_args_json(const struct table_args *args)
{
    json_t *array = json_array();
    for (size_t i = 0; i < args->table_count; i++) {
        const struct table_summary *summary = table_summary(args->tables[i]);
        const bool is_text = text_is_utf8(summary->name, strlen(summary->name));
        char first[TIME_TEXT_SIZE], last[TIME_TEXT_SIZE];
        array = append(
            array,
            json_pack("{ss? sI sI ss ss so so sI sI sI ss}", "file", is_text ? summary->name : NULL,
                      "rows", (json_int_t)summary->rows, "samples", (json_int_t)summary->samples,
                      "from", time_format(summary->first, first), "to",
                      time_format(summary->last, last), "channels",
                      list_names(summary->columns, summary->column_count), "skipped",
                      list_names(summary->skipped, summary->skipped_count), "replaced",
                      (json_int_t)args->repeats[i].rows, "status_words",
                      (json_int_t)summary->status_words, "bad_quality",
                      (json_int_t)summary->bad_quality, "read_as", summary->description));
    }
    return array;
}

void table_args_report_computed(const struct table_args *args, const char *channel)
{
    for (size_t i = 0; i < args->table_count; i++) {
        const struct table_summary *summary = table_summary(args->tables[i]);
        for (size_t k = 0; k < summary->column_count; k++)
            if (name_equal(summary->columns[k], channel))
                ctl_remark("%s: the column %s is skipped, since a formula computes that channel",
                           summary->name, channel);
    }
}

void table_args_close(struct table_args *args)
{
    for (size_t i = 0; i < args->table_count; i++)
        table_close(args->tables[i]);
    repeats_free(args->repeats, args->table_count);
    free(args->tables);
    *args = (struct table_args){args->options, .zone = args->zone};
}

void table_args_free(struct table_args *args)
{
    table_args_close(args);
    zone_free(args->zone);
    *args = (struct table_args){0};
}
