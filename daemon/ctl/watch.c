/* tanhctl watch */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "ctl/remote.h"
#include "ctl/values.h"
#include "protocol/message.h"

static void show_event(json_t *event)
{
    const char *kind = field_text(event, "event");
    const char *model = field_text(event, "model");
    const char *failure = field_text(json_object_get(event, "error"), "message");
    char prefix[TIME_TEXT_SIZE + NAME_SIZE + 4];
    snprintf(prefix, sizeof prefix, "%s %s: ", field_text(event, "time"), model);
    if (strcmp(kind, "model") == 0)
        ctl_say("%s: serving version %lld", model, field_integer(event, "version"));
    else if (strcmp(kind, "anomaly") == 0)
        ctl_say("%sanomaly: %s is %.7g, far outside %.7g to %.7g (score %.3g)", prefix,
                field_text(event, "target"), field_number(event, "actual"),
                field_number(event, "low"), field_number(event, "high"),
                field_number(event, "score"));
    else if (strcmp(kind, "drift") == 0)
        ctl_say("%sdrift: the error on %s has risen to %.4g, from %.4g", prefix,
                field_text(event, "target"), field_number(event, "error"),
                field_number(event, "expected"));
    else if (strcmp(kind, "prediction") != 0)
        ctl_say("%s%s", prefix, kind);
    else if (*failure)
        ctl_say("%s%s", prefix, failure);
    else
        values_show_prediction(prefix, event);
}

/* Ends only in a failure: the daemon's going, or the reader's. */
static void follow(const struct ctl *ctl, struct client *client, struct error *err)
{
    for (json_t *event; (event = client_event(client, err));) {
        remote_show(ctl, event, show_event);
        if (fflush(stdout) != 0) {
            error_set(err, ERROR_SYSTEM, "the output was closed");
            return;
        }
    }
}

static int run_watch(const struct ctl *ctl, int argc, char **argv)
{
    const int status = remote_arguments(ctl, argc, argv, 0, 1);
    if (status)
        return status;
    struct error err;
    struct client *client = client_connect(ctl->socket, &err);
    if (!client)
        return ctl_fail(ctl, &err);
    json_t *request = json_pack("{s:s}", "op", "subscribe");
    if (optind < argc)
        json_object_set_new(request, "model", message_text(argv[optind]));
    json_t *reply = client_call(client, request, &err);
    if (reply)
        follow(ctl, client, &err);
    json_decref(reply);
    client_close(client);
    return ctl_fail(ctl, &err);
}

const struct command watch_command = {
    .name = "watch",
    .arguments = "[MODEL]",
    .summary = "Follow new versions, predictions, drift and anomalies",
    .help = "Runs until it is interrupted. With --json, each event is one line.\n",
    .run = run_watch,
};
