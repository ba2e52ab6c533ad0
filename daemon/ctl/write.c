/* tanhctl write */
#include <getopt.h>

#include "ctl/remote.h"
#include "ctl/values.h"

/* Such a word is stored like any sample, but is more likely a mistyped number. */
static int warn_of_stray_words(struct client *client, json_t *values, struct error *err)
{
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        const char *channel = json_object_iter_key(at);
        const char *word = json_string_value(json_object_iter_value(at));
        const int expected = word ? values_has_categories(client, channel, err) : 1;
        if (expected < 0)
            return -1;
        if (!expected)
            ctl_remark("warning: \"%s\" is not a number, and %s has no categories; no model can "
                       "use this sample",
                       word, channel);
    }
    return 0;
}

static void show_stored(json_t *reply)
{
    const long long stored = field_integer(reply, "stored");
    ctl_say("Stored %lld sample%s.", stored, stored == 1 ? "" : "s");
}

static int send_values(const struct ctl *ctl, json_t *request)
{
    struct error err;
    struct client *client = client_connect(ctl->socket, &err);
    json_t *reply = NULL;
    if (client && warn_of_stray_words(client, json_object_get(request, "values"), &err) == 0)
        reply = client_call(client, json_incref(request), &err);
    client_close(client);
    return reply ? remote_show(ctl, reply, show_stored) : ctl_fail(ctl, &err);
}

static int run_write(const struct ctl *ctl, int argc, char **argv)
{
    const char *time = NULL;
    if (!remote_option(argc, argv, "time", 0, &time))
        return ctl_bad_option(ctl);
    if (optind == argc)
        return ctl_usage(ctl, "give at least one NAME=VALUE");
    struct error err;
    json_t *values = values_parse(argv + optind, argc - optind, &err);
    if (!values)
        return ctl_usage(ctl, "%s", err.message);
    json_t *request = json_pack("{s:s, s:o}", "op", "write", "values", values);
    const int status = time && values_set_time(request, "time", time, &err)
                           ? ctl_usage(ctl, "%s", err.message)
                           : send_values(ctl, request);
    json_decref(request);
    return status;
}

const struct command write_command = {
    .name = "write",
    .arguments = "[--time T] NAME=VALUE...",
    .summary = "Store samples, and return once they are on the disk",
    .help = "  --time T  RFC 3339, or seconds since 1970 (default: now)\n"
            "\n"
            "A value is a number, a category, or null for a gap. The same channel and time again\n"
            "replaces the value.\n"
            "\n"
            "  tanhctl write AT=4.6 AH=null state=idle\n"
            "  tanhctl write --time 2026-01-01T08:00:00Z NOX=81.9\n",
    .run = run_write,
};
