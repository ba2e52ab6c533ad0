#include "commands/table_args.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    case TABLE_ARG_EVERY:
        if (duration_parse(value, &options->every, err) < 0)
            return -1;
        return options->every ? 0 : error_set(err, ERROR_CONFIG, "it must be longer than 0s");
    default:
        args->has_start = true;
        return time_parse(value, &options->start, err);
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

int table_args_open(struct table_args *args, char *const *paths, size_t count, struct error *err)
{
    struct table_options options = args->options;
    if (args->has_start && !options.every)
        return error_set(err, ERROR_CONFIG, "--start goes with --every");
    if (options.time_columns && options.every)
        return error_set(err, ERROR_CONFIG, "give --time or --every, but not both");
    if (!args->has_start)
        options.start = DEFAULT_START;
    if (isatty(STDERR_FILENO))
        options.on_progress = show_progress;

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
    return 0;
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
        for (size_t k = 0; k < summary->skipped_count; k++)
            ctl_remark("  skipped %s: it holds text, and has no categories in the configuration",
                       summary->skipped[k]);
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
            json_pack("{ss? sI sI ss ss so so ss}", "file", is_text ? summary->name : NULL, "rows",
                      (json_int_t)summary->rows, "samples", (json_int_t)summary->samples, "from",
                      time_format(summary->first, first), "to", time_format(summary->last, last),
                      "channels", list_names(summary->columns, summary->column_count), "skipped",
                      list_names(summary->skipped, summary->skipped_count), "read_as",
                      summary->description));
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

void table_args_free(struct table_args *args)
{
    for (size_t i = 0; i < args->table_count; i++)
        table_close(args->tables[i]);
    free(args->tables);
    zone_free(args->zone);
    *args = (struct table_args){0};
}
