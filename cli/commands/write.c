/* tanhctl write */
#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/arguments.h"
#include "commands/remote.h"
#include "commands/write_waveform.h"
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
    const char *channel;
    json_t *value;
    json_object_foreach (values, channel, value) {
        const char *word = json_string_value(value);
        if (!word)
            continue;
        json_t *about = remote_channel(client, channel, err);
        if (!about)
            return -1;
        const json_t *categories = json_object_get(about, "categories");
        if (!is_listed(categories, word))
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
struct write_args {
    json_t *values;
    int64_t time, until;
    bool has_time, has_until;
    const char *waveforms, *format; /* Or NULL. */
};

/* The newest part goes first, so a span that runs into the future is refused whole. */
static int repeat_value(struct client *client, const struct write_args *args, const char *channel,
                        int64_t step, long long *stored, struct error *err)
{
    json_t *value = json_object_get(args->values, channel);
    for (int64_t left = (args->until - args->time) / step + 1; left > 0;) {
        json_t *samples = json_array();
        while (left > 0 && json_array_size(samples) < SAMPLES_IN_A_REQUEST) {
            json_t *time = message_time(args->time + --left * step);
            json_array_append_new(
                samples, json_pack("{s:o, s:{s:O}}", "time", time, "values", channel, value));
        }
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

/* The smallest step of the models that use a channel. Fails if none does, or if the span holds too
 * many such steps. */
static int find_step(struct client *client, const struct write_args *args, const char *channel,
                     int64_t *step, struct error *err)
{
    json_t *about = remote_channel(client, channel, err);
    if (!about)
        return -1;
    int result = -1;
    if (json_object_get(about, "step"))
        result = duration_parse(field_text(about, "step"), step, err);
    else
        error_set(err, ERROR_BAD_REQUEST,
                  "no model uses %s, so --until has no step to repeat it at", channel);
    json_decref(about);
    const int64_t span = time_add(args->until, -args->time);
    if (result == 0 && (span / *step >= MOST_REPEATS || span == INT64_MAX))
        return error_set(err, ERROR_TOO_LARGE, "a span may hold at most %d steps", MOST_REPEATS);
    return result;
}

static json_t *write_span(struct client *client, const struct write_args *args, struct error *err)
{
    long long stored = 0;
    int64_t step;
    const char *channel;
    json_t *value;
    /* All channels are checked before any is written. */
    json_object_foreach (args->values, channel, value)
        if (find_step(client, args, channel, &step, err))
            return NULL;
    json_object_foreach (args->values, channel, value)
        if (find_step(client, args, channel, &step, err) ||
            repeat_value(client, args, channel, step, &stored, err))
            return NULL;
    json_t *reply =
        client_call(client, json_pack("{s:s, s:b}", "op", "write", "import_end", true), err);
    json_object_set_new(reply, "stored", json_integer(stored));
    return reply;
}

static json_t *write_once(struct client *client, const struct write_args *args, struct error *err)
{
    return client_call(client,
                       json_pack("{s:s, s:O, s:o*}", "op", "write", "values", args->values, "time",
                                 args->has_time ? message_time(args->time) : NULL),
                       err);
}

static int read_options(const struct ctl *ctl, int argc, char **argv, struct write_args *args)
{
    static const struct option options[] = {{"time", required_argument, NULL, 't'},
                                            {"until", required_argument, NULL, 'u'},
                                            {"waveform", required_argument, NULL, 'w'},
                                            {"format", required_argument, NULL, 'f'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return ctl_bad_option(ctl);
        if (option == 'w')
            args->waveforms = optarg;
        if (option == 'f')
            args->format = optarg;
        args->has_time |= option == 't';
        args->has_until |= option == 'u';
        if (option == 't' && args_time(ctl, "time", optarg, &args->time))
            return EXIT_USAGE;
        if (option == 'u' && args_time(ctl, "until", optarg, &args->until))
            return EXIT_USAGE;
    }
    if (args->waveforms && (args->has_until || argc - optind != 1))
        return ctl_usage(ctl, "--waveform takes one file, or - for standard input, and no --until");
    if (args->format && !args->waveforms)
        return ctl_usage(ctl, "--format is for --waveform");
    if (args->has_until && (!args->has_time || args->until < args->time))
        return ctl_usage(ctl, "--until needs a --time that is not later");
    return optind < argc ? EXIT_DONE : ctl_usage(ctl, "give at least one NAME=VALUE");
}

static int run_write(const struct ctl *ctl, int argc, char **argv)
{
    struct write_args args = {0};
    if (read_options(ctl, argc, argv, &args))
        return EXIT_USAGE;
    if (args.waveforms)
        return write_waveform(ctl, &(struct waveform_args){args.waveforms,
                                                           args.format ? args.format : "",
                                                           argv[optind], args.has_time, args.time});
    struct error err;
    args.values = args_values(argv + optind, argc - optind, &err);
    if (!args.values)
        return ctl_usage(ctl, "%s", err.message);
    struct client *client = client_connect(ctl->socket, &err);
    json_t *reply = NULL;
    if (client && warn_of_stray_words(client, args.values, &err) == 0)
        reply = args.has_until ? write_span(client, &args, &err) : write_once(client, &args, &err);
    client_close(client);
    json_decref(args.values);
    return reply ? remote_show(ctl, reply, show_stored) : ctl_fail(ctl, &err);
}

const struct command write_command = {
    .name = "write",
    .arguments = "[--time T [--until T]] NAME=VALUE...",
    .summary = "Store samples, and return once they are on the disk",
    .help = "  --time T   RFC 3339, seconds since 1970, or from now as in -6h (default: now)\n"
            "  --until T  repeat each value up to then, at the smallest step of the models that "
            "use it\n"
            "  --waveform NAME[,NAME...]\n"
            "             instead, read raw samples of these in turn from a file, or from - for\n"
            "             standard input. They are live, unless --time gives that of the first\n"
            "  --format s16le|s32le|f32le\n"
            "             of those samples\n"
            "\n"
            "A value is a number, a category, or null for a gap. The same channel and time again\n"
            "replaces the value.\n"
            "\n"
            "  tanhctl write AT=4.6 AH=null state=idle\n"
            "  tanhctl write --time 2026-01-01T08:00:00Z NOX=81.9\n"
            "  tanhctl write --time 2026-01-01T08:00Z --until 2026-01-01T09:30Z state=cleaning\n"
            "  arecord -t raw -f S16_LE -r 25600 | tanhctl write --waveform ax --format s16le -\n",
    .run = run_write,
};
