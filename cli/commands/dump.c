/* tanhctl dump: reads each channel a page at a time, and merges them by time. */
#include <getopt.h>
#include <stdlib.h>

#include "base/name_map.h"
#include "base/names.h"
#include "base/times.h"
#include "commands/csv_print.h"
#include "commands/remote.h"
#include "commands/span.h"
#include "commands/values.h"
#include "protocol/client.h"
#include "protocol/limits.h"
#include "protocol/message.h"

#define SAMPLES_IN_MEMORY 200000
#define SMALLEST_PAGE 16

struct column {
    json_t *page; /* A reply to `read`. */
    size_t position;
    int64_t time; /* Of the sample at that position, or INT64_MAX after the last. */
};

struct dump {
    struct client *client;
    struct span_args span;
    struct column *columns;
    size_t count, page_size;
};

static const char *name_of(const struct column *column)
{
    return field_text(column->page, "channel");
}

static int find_time(struct column *column, struct error *err)
{
    const char *text =
        json_string_value(json_array_get(json_object_get(column->page, "times"), column->position));
    column->time = INT64_MAX;
    return text ? time_parse(text, &column->time, err) : 0;
}

/* `from` is NULL for the first page. */
static int turn_page(const struct dump *dump, struct column *column, const char *name, json_t *from,
                     struct error *err)
{
    json_t *request =
        span_set(&dump->span, json_pack("{s:s, s:o, s:I}", "op", "read", "channel",
                                        message_text(name), "limit", (json_int_t)dump->page_size));
    if (from)
        json_object_set(request, "from", from);
    json_t *page = client_call(dump->client, request, err);
    json_decref(column->page);
    *column = (struct column){.page = page};
    return page ? find_time(column, err) : -1;
}

static int advance(const struct dump *dump, struct column *column, struct error *err)
{
    json_t *next = json_object_get(column->page, "next");
    if (++column->position == json_array_size(json_object_get(column->page, "times")) &&
        json_is_string(next))
        return turn_page(dump, column, name_of(column), next, err);
    return find_time(column, err);
}

static json_t *value_of(const struct column *column)
{
    return json_array_get(json_object_get(column->page, "values"), column->position);
}

static void print_csv_row(const struct dump *dump, int64_t time)
{
    char text[TIME_TEXT_SIZE];
    fputs(time_format(time, text), stdout);
    for (const struct column *column = dump->columns; column < dump->columns + dump->count;
         column++) {
        const json_t *value = column->time == time ? value_of(column) : NULL;
        if (json_is_number(value))
            csv_print_number(stdout, json_number_value(value));
        else if (json_is_string(value))
            csv_print_text(stdout, json_string_value(value));
        else
            fputs(value ? ",NaN" : ",", stdout);
    }
    putchar('\n');
}

/* As an item of the `samples` that `write` takes. */
static void print_json_row(const struct dump *dump, int64_t time, bool is_first)
{
    char text[TIME_TEXT_SIZE];
    json_t *row = json_pack("{s:s, s:{}}", "time", time_format(time, text), "values");
    for (const struct column *column = dump->columns; column < dump->columns + dump->count;
         column++)
        if (column->time == time)
            json_object_set(json_object_get(row, "values"), name_of(column), value_of(column));
    fputs(is_first ? "" : ",", stdout);
    json_dumpf(row, stdout, JSON_COMPACT);
    json_decref(row);
}

/* A first column with no name holds the time too, which leaves "time" free for a channel. */
static void print_header(const struct dump *dump)
{
    bool is_taken = false;
    for (size_t i = 0; i < dump->count; i++)
        is_taken |= name_equal(name_of(&dump->columns[i]), "time");
    fputs(is_taken ? "" : "time", stdout);
    for (size_t i = 0; i < dump->count; i++)
        csv_print_text(stdout, name_of(&dump->columns[i]));
    putchar('\n');
}

static int print_rows(const struct dump *dump, bool as_json, struct error *err)
{
    for (bool is_first = true; !ferror(stdout); is_first = false) {
        int64_t time = INT64_MAX;
        for (size_t i = 0; i < dump->count; i++)
            time = dump->columns[i].time < time ? dump->columns[i].time : time;
        if (time == INT64_MAX)
            break;
        if (as_json)
            print_json_row(dump, time, is_first);
        else
            print_csv_row(dump, time);
        for (size_t i = 0; i < dump->count; i++)
            if (dump->columns[i].time == time && advance(dump, &dump->columns[i], err))
                return -1;
    }
    return 0;
}

static bool add_name(json_t *names, struct name_map *seen, const char *name, struct error *err)
{
    return name_map_get(seen, name) || (name_map_put(seen, name, names, err) == 0 &&
                                        json_array_append_new(names, message_text(name)) == 0);
}

/* A name that is unknown is listed too, so that `read` will say so. */
static int add_channel(struct client *client, json_t *names, struct name_map *seen,
                       const char *wanted, struct error *err)
{
    json_t *stored = values_stored_names(client, wanted, err);
    int result = stored ? 0 : -1;
    for (size_t i = 0; result == 0 && i < json_array_size(stored); i++)
        result = add_name(names, seen, json_string_value(json_array_get(stored, i)), err)
                     ? 0
                     : error_no_memory(err);
    json_decref(stored);
    return result;
}

static int add_matches(json_t *names, struct name_map *seen, const json_t *channels,
                       const char *wanted, struct error *err)
{
    size_t matches = 0;
    for (size_t i = 0; i < json_array_size(channels); i++) {
        const json_t *channel = json_array_get(channels, i);
        if (field_integer(channel, "count") == 0 ||
            !name_matches(wanted, field_text(channel, "name")))
            continue;
        if (!add_name(names, seen, field_text(channel, "name"), err))
            return error_no_memory(err);
        matches++;
    }
    return matches > 0 || name_equal(wanted, "*")
               ? 0
               : error_set(err, ERROR_BAD_REQUEST, "no channel matches %s", wanted);
}

static int list_names(struct client *client, char *const *wanted, size_t count, json_t *names,
                      struct error *err)
{
    json_t *reply = client_call(client, json_pack("{s:s}", "op", "channels"), err);
    struct name_map seen = {0};
    int result = reply ? 0 : -1;
    for (size_t i = 0; result == 0 && i < (count ? count : 1); i++) {
        const char *name = count ? wanted[i] : "*";
        result = name_is_pattern(name)
                     ? add_matches(names, &seen, json_object_get(reply, "channels"), name, err)
                     : add_channel(client, names, &seen, name, err);
    }
    name_map_clear(&seen, NULL);
    json_decref(reply);
    return result;
}

static int open_columns(struct dump *dump, const json_t *names, struct error *err)
{
    const size_t count = json_array_size(names), share = SAMPLES_IN_MEMORY / (count + 1);
    dump->page_size = share < SMALLEST_PAGE        ? SMALLEST_PAGE
                      : share > LIMIT_READ_SAMPLES ? LIMIT_READ_SAMPLES
                                                   : share;
    dump->columns = calloc(count + 1, sizeof *dump->columns);
    if (!dump->columns)
        return error_no_memory(err);
    dump->count = count;
    for (size_t i = 0; i < count; i++)
        if (turn_page(dump, &dump->columns[i], json_string_value(json_array_get(names, i)), NULL,
                      err))
            return -1;
    return 0;
}

static int dump_channels(struct dump *dump, bool as_json, char *const *wanted, size_t count,
                         struct error *err)
{
    json_t *names = json_array();
    const bool is_open = list_names(dump->client, wanted, count, names, err) == 0 &&
                         open_columns(dump, names, err) == 0;
    json_decref(names);
    if (!is_open)
        return -1;
    if (as_json)
        fputs("{\"ok\":true,\"samples\":[", stdout);
    else
        print_header(dump);
    if (print_rows(dump, as_json, err))
        return -1;
    fputs(as_json ? "]}\n" : "", stdout);
    return 0;
}

static int run_dump(const struct ctl *ctl, int argc, char **argv)
{
    struct dump dump = {0};
    int status = span_read(ctl, argc, argv, false, &dump.span);
    if (status)
        return status;
    struct error err;
    dump.client = client_connect(ctl->socket, &err);
    if (!dump.client ||
        dump_channels(&dump, ctl->json, argv + optind, (size_t)(argc - optind), &err))
        status = ctl_fail(ctl, &err);
    for (size_t i = 0; i < dump.count; i++)
        json_decref(dump.columns[i].page);
    free(dump.columns);
    client_close(dump.client);
    return status;
}

const struct command dump_command = {
    .name = "dump",
    .arguments = "[CHANNEL...] [--from T] [--to T]",
    .summary = "Print stored samples as a table, which `import` reads again",
    .help = SPAN_HELP "\n"
                      "A channel may be a pattern with * or ?; by default all are printed. Samples "
                      "are as they came,\n"
                      "before any channel rule. An empty field is no sample, and NaN is a gap.\n"
                      "\n"
                      "  tanhctl dump > everything.csv\n"
                      "  tanhctl dump 'boiler.*' --from 2026-01-01\n",
    .run = run_dump,
};
