/* tanhctl write */
#include <getopt.h>

#include "base/names.h"
#include "base/times.h"
#include "commands/remote.h"
#include "commands/values.h"
#include "protocol/message.h"

#define SAMPLES_IN_A_REQUEST 500 /* Which fits even with the longest name and word. */
#define MOST_REPEATS 10000000

static bool is_listed(const json_t *categories, const char *word)
{
    for (size_t i = 0; i < json_array_size(categories); i++)
        if (name_equal(json_string_value(json_array_get(categories, i)), word))
            return true;
    return false;
}

/* Such a word is stored like any sample, but is more likely mistyped. */
static int warn_of_stray_words(struct client *client, json_t *values, struct error *err)
{
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        const char *channel = json_object_iter_key(at);
        const char *word = json_string_value(json_object_iter_value(at));
        json_t *about = word ? values_ask_about(client, channel, err) : NULL;
        if (word && !about)
            return -1;
        const json_t *categories = json_object_get(about, "categories");
        if (word && !is_listed(categories, word))
            ctl_remark(
                "warning: \"%s\" is not a number, and %s has no %s; no model can use this sample",
                word, channel, categories ? "such category" : "categories");
        json_decref(about);
    }
    return 0;
}

static void show_stored(json_t *reply)
{
    const long long stored = field_integer(reply, "stored");
    ctl_say("Stored %lld sample%s.", stored, stored == 1 ? "" : "s");
}

/* What is to be written. Without `time` it is now, and without `until` once. */
struct writing {
    json_t *values;
    int64_t time, until;
    bool has_time, has_until;
};

/* The newest part goes first, so a span that runs into the future is refused whole. */
static int repeat_value(struct client *client, const struct writing *writing, void *value,
                        int64_t step, long long *stored, struct error *err)
{
    for (int64_t left = (writing->until - writing->time) / step + 1; left > 0;) {
        json_t *samples = json_array();
        while (left > 0 && json_array_size(samples) < SAMPLES_IN_A_REQUEST)
            json_array_append_new(samples, json_pack("{s:o, s:{s:O}}", "time",
                                                     message_time(writing->time + --left * step),
                                                     "values", json_object_iter_key(value),
                                                     json_object_iter_value(value)));
        json_t *reply = client_call(
            client,
            json_pack("{s:s, s:o, s:b}", "op", "write", "samples", samples, "import_end", false),
            err);
        if (!reply)
            return -1;
        *stored += field_integer(reply, "stored");
        json_decref(reply);
    }
    return 0;
}

static int check_steps(struct client *client, const struct writing *writing, struct error *err)
{
    for (void *at = json_object_iter(writing->values); at;
         at = json_object_iter_next(writing->values, at)) {
        int64_t step;
        if (values_find_step(client, json_object_iter_key(at), &step, err))
            return -1;
        if (time_add(writing->until, -writing->time) / step >= MOST_REPEATS ||
            time_add(writing->until, -writing->time) == INT64_MAX)
            return error_set(err, ERROR_TOO_LARGE, "a span may hold at most %d steps",
                             MOST_REPEATS);
    }
    return 0;
}

static json_t *write_span(struct client *client, const struct writing *writing, struct error *err)
{
    long long stored = 0;
    if (check_steps(client, writing, err))
        return NULL;
    for (void *at = json_object_iter(writing->values); at;
         at = json_object_iter_next(writing->values, at)) {
        int64_t step;
        if (values_find_step(client, json_object_iter_key(at), &step, err) ||
            repeat_value(client, writing, at, step, &stored, err))
            return NULL;
    }
    json_t *reply =
        client_call(client, json_pack("{s:s, s:b}", "op", "write", "import_end", true), err);
    json_object_set_new(reply, "stored", json_integer(stored));
    return reply;
}

static json_t *write_once(struct client *client, const struct writing *writing, struct error *err)
{
    return client_call(client,
                       json_pack("{s:s, s:O, s:o*}", "op", "write", "values", writing->values,
                                 "time", writing->has_time ? message_time(writing->time) : NULL),
                       err);
}

static int send_values(const struct ctl *ctl, const struct writing *writing)
{
    struct error err;
    struct client *client = client_connect(ctl->socket, &err);
    json_t *reply = NULL;
    if (client && warn_of_stray_words(client, writing->values, &err) == 0)
        reply = writing->has_until ? write_span(client, writing, &err)
                                   : write_once(client, writing, &err);
    client_close(client);
    return reply ? remote_show(ctl, reply, show_stored) : ctl_fail(ctl, &err);
}

static int read_options(const struct ctl *ctl, int argc, char **argv, struct writing *writing)
{
    static const struct option options[] = {
        {"time", required_argument, NULL, 't'}, {"until", required_argument, NULL, 'u'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        struct error err;
        if (option == '?')
            return ctl_bad_option(ctl);
        writing->has_time |= option == 't';
        writing->has_until |= option == 'u';
        if (values_read_time(option == 't' ? "time" : "until", optarg,
                             option == 't' ? &writing->time : &writing->until, &err))
            return ctl_usage(ctl, "%s", err.message);
    }
    if (writing->has_until && (!writing->has_time || writing->until < writing->time))
        return ctl_usage(ctl, "--until needs a --time that is not later");
    return optind < argc ? EXIT_DONE : ctl_usage(ctl, "give at least one NAME=VALUE");
}

static int run_write(const struct ctl *ctl, int argc, char **argv)
{
    struct writing writing = {0};
    int status = read_options(ctl, argc, argv, &writing);
    if (status)
        return status;
    struct error err;
    writing.values = values_parse(argv + optind, argc - optind, &err);
    status = writing.values ? send_values(ctl, &writing) : ctl_usage(ctl, "%s", err.message);
    json_decref(writing.values);
    return status;
}

const struct command write_command = {
    .name = "write",
    .arguments = "[--time T [--until T]] NAME=VALUE...",
    .summary = "Store samples, and return once they are on the disk",
    .help = "  --time T   RFC 3339, or seconds since 1970 (default: now)\n"
            "  --until T  repeat each value up to then, at the smallest step of the models that "
            "use it\n"
            "\n"
            "A value is a number, a category, or null for a gap. The same channel and time again\n"
            "replaces the value.\n"
            "\n"
            "  tanhctl write AT=4.6 AH=null state=idle\n"
            "  tanhctl write --time 2026-01-01T08:00:00Z NOX=81.9\n"
            "  tanhctl write --time 2026-01-01T08:00Z --until 2026-01-01T09:30Z state=cleaning\n",
    .run = run_write,
};
