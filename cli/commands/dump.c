/* tanhctl dump
 *
 * A k-way merge by time. Each channel has a cursor, which reads a page at a time, and each row
 * takes the earliest time among the cursors. The pages share SAMPLES_IN_MEMORY between them. */
#include <stdlib.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/names.h"
#include "base/times.h"
#include "commands/arguments.h"
#include "commands/output.h"
#include "commands/remote.h"
#include "protocol/limits.h"
#include "protocol/message.h"

#define SAMPLES_IN_MEMORY 200000
#define SMALLEST_PAGE 16

/* A place in one channel's samples. */
struct cursor {
    json_t *page; /* A reply to `read`. */
    size_t position;
    int64_t time; /* Of the sample at that position, or INT64_MAX after the last. */
};

struct dump {
    struct client *client;
    struct span_args span;
    struct cursor *cursors;
    size_t count, page_size;
};

static const char *name_of(const struct cursor *cursor)
{
    return field_text(cursor->page, "channel");
}

static int find_time(struct cursor *cursor, struct error *err)
{
    const char *text =
        json_string_value(json_array_get(json_object_get(cursor->page, "times"), cursor->position));
    cursor->time = INT64_MAX;
    return text ? time_parse(text, &cursor->time, err) : 0;
}

/* `from` is NULL for the first page. */
static int read_page(const struct dump *dump, struct cursor *cursor, const char *name, json_t *from,
                     struct error *err)
{
    json_t *request =
        span_set(&dump->span, json_pack("{s:s, s:o, s:I}", "op", "read", "channel",
                                        message_text(name), "limit", (json_int_t)dump->page_size));
    if (from)
        json_object_set(request, "from", from);
    json_t *page = client_call(dump->client, request, err);
    json_decref(cursor->page);
    *cursor = (struct cursor){.page = page};
    return page ? find_time(cursor, err) : -1;
}

static int advance(const struct dump *dump, struct cursor *cursor, struct error *err)
{
    json_t *next = json_object_get(cursor->page, "next");
    if (++cursor->position == json_array_size(json_object_get(cursor->page, "times")) &&
        json_is_string(next))
        return read_page(dump, cursor, name_of(cursor), next, err);
    return find_time(cursor, err);
}

static json_t *value_of(const struct cursor *cursor)
{
    return json_array_get(json_object_get(cursor->page, "values"), cursor->position);
}

static void print_csv_row(const struct dump *dump, int64_t time)
{
    char text[TIME_TEXT_SIZE];
    fputs(time_format(time, text), stdout);
    for (const struct cursor *cursor = dump->cursors;
         cursor != ARRAY_END(dump->cursors, dump->count); cursor++) {
        const json_t *value = cursor->time == time ? value_of(cursor) : NULL;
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
    for (const struct cursor *cursor = dump->cursors;
         cursor != ARRAY_END(dump->cursors, dump->count); cursor++)
        if (cursor->time == time)
            json_object_set(json_object_get(row, "values"), name_of(cursor), value_of(cursor));
    fputs(is_first ? "" : ",", stdout);
    json_dumpf(row, stdout, JSON_COMPACT);
    json_decref(row);
}

/* A first column with no name holds the time too, which leaves "time" free for a channel. */
static void print_header(const struct dump *dump)
{
    bool is_taken = false;
    for (size_t i = 0; i < dump->count; i++)
        is_taken |= name_equal(name_of(&dump->cursors[i]), "time");
    fputs(is_taken ? "" : "time", stdout);
    for (size_t i = 0; i < dump->count; i++)
        csv_print_text(stdout, name_of(&dump->cursors[i]));
    putchar('\n');
}

static int print_rows(const struct dump *dump, bool as_json, struct error *err)
{
    for (bool is_first = true; !ferror(stdout); is_first = false) {
        int64_t time = INT64_MAX;
        for (size_t i = 0; i < dump->count; i++)
            if (dump->cursors[i].time < time)
                time = dump->cursors[i].time;
        if (time == INT64_MAX)
            break;
        if (as_json)
            print_json_row(dump, time, is_first);
        else
            print_csv_row(dump, time);
        for (size_t i = 0; i < dump->count; i++)
            if (dump->cursors[i].time == time && advance(dump, &dump->cursors[i], err))
                return -1;
    }
    return 0;
}

/* The channels to print, in order and each once. */
struct selection {
    json_t *names;
    struct name_map seen;
};

static int select_name(struct selection *selection, const char *name, struct error *err)
{
    if (name_map_get(&selection->seen, name))
        return 0;
    if (json_array_append_new(selection->names, message_text(name)) != 0)
        return error_no_memory(err);
    return name_map_put(&selection->seen, name, selection, err);
}

/* A name that is unknown is selected too, so that `read` will say so. */
static int select_channel(struct selection *selection, struct client *client, const char *wanted,
                          struct error *err)
{
    json_t *stored = remote_stored_names(client, wanted, err);
    int result = stored ? 0 : -1;
    for (size_t i = 0; result == 0 && i < json_array_size(stored); i++)
        result = select_name(selection, json_string_value(json_array_get(stored, i)), err);
    json_decref(stored);
    return result;
}

static int select_matches(struct selection *selection, const json_t *channels, const char *pattern,
                          struct error *err)
{
    size_t matches = 0;
    for (size_t i = 0; i < json_array_size(channels); i++) {
        const json_t *channel = json_array_get(channels, i);
        const char *name = field_text(channel, "name");
        if (field_integer(channel, "count") == 0 || !name_matches(pattern, name))
            continue;
        if (select_name(selection, name, err))
            return -1;
        matches++;
    }
    if (matches == 0 && !name_equal(pattern, "*"))
        return error_set(err, ERROR_BAD_REQUEST, "no channel matches %s", pattern);
    return 0;
}

static int open_cursors(struct dump *dump, const json_t *names, struct error *err)
{
    const size_t count = json_array_size(names), share = SAMPLES_IN_MEMORY / (count + 1);
    dump->page_size = share < SMALLEST_PAGE        ? SMALLEST_PAGE
                      : share > LIMIT_READ_SAMPLES ? LIMIT_READ_SAMPLES
                                                   : share;
    dump->cursors = calloc(count + 1, sizeof *dump->cursors);
    if (!dump->cursors)
        return error_no_memory(err);
    dump->count = count;
    for (size_t i = 0; i < count; i++)
        if (read_page(dump, &dump->cursors[i], json_string_value(json_array_get(names, i)), NULL,
                      err))
            return -1;
    return 0;
}

static int dump_channels(struct dump *dump, bool as_json, char *const *wanted, size_t count,
                         struct error *err)
{
    json_t *reply = client_call(dump->client, json_pack("{s:s}", "op", "channels"), err);
    if (!reply)
        return -1;
    const json_t *channels = json_object_get(reply, "channels");
    struct selection selection = {.names = json_array()};
    int result = count == 0 ? select_matches(&selection, channels, "*", err) : 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = name_is_pattern(wanted[i])
                     ? select_matches(&selection, channels, wanted[i], err)
                     : select_channel(&selection, dump->client, wanted[i], err);
    json_decref(reply);
    name_map_clear(&selection.seen, NULL);
    if (result == 0)
        result = open_cursors(dump, selection.names, err);
    json_decref(selection.names);
    if (result)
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
    int status = span_read(ctl, argc, argv, &dump.span);
    if (status)
        return status;
    struct error err;
    dump.client = client_connect(ctl->socket, &err);
    if (!dump.client ||
        dump_channels(&dump, ctl->json, argv + optind, (size_t)(argc - optind), &err))
        status = ctl_fail(ctl, &err);
    for (size_t i = 0; i < dump.count; i++)
        json_decref(dump.cursors[i].page);
    free(dump.cursors);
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
