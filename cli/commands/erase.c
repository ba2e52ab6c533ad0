/* tanhctl erase */
#include "commands/arguments.h"
#include "commands/remote.h"
#include "protocol/message.h"

static void show_erased(json_t *reply)
{
    const long long erased = field_integer(reply, "erased");
    ctl_say("Erased %lld sample%s of %s.", erased, erased == 1 ? "" : "s",
            field_text(reply, "channel"));
}

static json_t *erase_all_names(struct client *client, const char *channel,
                               const struct span_args *span, struct error *err)
{
    /* An empty write commits what live sources have brought, so that the counts of it are there. */
    json_t *reply = client_call(client, json_pack("{s:s, s:{}}", "op", "write", "values"), err);
    json_t *names = reply ? remote_stored_names(client, channel, err) : NULL;
    if (!names) {
        json_decref(reply);
        return NULL;
    }
    long long erased = 0;
    for (size_t i = 0; reply && i < json_array_size(names); i++) {
        json_decref(reply);
        reply = client_call(client,
                            span_set(span, json_pack("{s:s, s:O}", "op", "erase", "channel",
                                                     json_array_get(names, i))),
                            err);
        erased += field_integer(reply, "erased");
    }
    json_object_set_new(reply, "erased", json_integer(erased));
    if (json_array_size(names) > 1)
        json_object_set_new(reply, "channel", message_text(channel));
    json_decref(names);
    return reply;
}

static int run_erase(const struct ctl *ctl, int argc, char **argv)
{
    struct span_args span = {0};
    if (span_read(ctl, argc, argv, &span))
        return EXIT_USAGE;
    if (argc - optind != 1 || !span.has_from || !span.has_to)
        return ctl_usage(ctl, "name one channel, and give both --from and --to");
    struct error err;
    struct client *client = client_connect(ctl->socket, &err);
    json_t *result = client ? erase_all_names(client, argv[optind], &span, &err) : NULL;
    client_close(client);
    return result ? remote_show(ctl, result, show_erased) : ctl_fail(ctl, &err);
}

const struct command erase_command = {
    .name = "erase",
    .arguments = "CHANNEL --from T --to T",
    .summary = "Remove a channel's samples within a span, for good",
    .help = SPAN_HELP "\n"
                      "Models that used them train again. \"tanhctl dump\" with the same arguments "
                      "saves them first.\n"
                      "\n"
                      "  tanhctl erase NOX --from 2026-01-05 --to 2026-01-07T12:00:00Z\n",
    .run = run_erase,
};
