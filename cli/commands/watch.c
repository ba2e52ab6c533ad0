/* tanhctl watch */
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "commands/arguments.h"
#include "commands/monitor_report.h"
#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/message.h"

static void show_round(const char *prefix, const json_t *round)
{
    const char *verdict = field_text(round, "verdict");
    if (strcmp(verdict, "failed") == 0)
        ctl_say("%sthe round failed: %s", prefix,
                field_text(json_object_get(round, "error"), "message"));
    else
        ctl_say("%s%s: %s", prefix, strcmp(verdict, "rolled_back") == 0 ? "rolled back" : verdict,
                field_text(round, "reason"));
}

static void show_score(const char *prefix, const json_t *row)
{
    const json_t *worst = json_array_get(json_object_get(row, "channels"), 0);
    const char *state = field_text(row, "state");
    char channel[MONITOR_REPORT_SIZE], missing[MONITOR_REPORT_SIZE];
    monitor_report_missing(row, missing);
    if (!worst || strcmp(state, "idle") == 0)
        ctl_say("%s%s", prefix, state);
    else
        ctl_say("%s%s, score %.3g; %s%s%s", prefix, state, field_number(row, "score"),
                monitor_report_channel(worst, channel), *missing ? "; missing: " : "", missing);
}

static void show_alarm(const json_t *alarm)
{
    const char *model = field_text(alarm, "model"), *to = field_text(alarm, "to");
    char channel[MONITOR_REPORT_SIZE];
    if (*to)
        ctl_say("%s %s: alarm %lld has ended; its score reached %.3g", to, model,
                field_integer(alarm, "alarm"), field_number(alarm, "score"));
    else
        ctl_say(
            "%s %s: ALARM %lld: %s", field_text(alarm, "from"), model,
            field_integer(alarm, "alarm"),
            monitor_report_channel(json_array_get(json_object_get(alarm, "channels"), 0), channel));
}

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
    else if (strcmp(kind, "round") == 0)
        show_round(prefix, event);
    else if (strcmp(kind, "alarm") == 0)
        show_alarm(event);
    else if (strcmp(kind, "prediction") != 0)
        ctl_say("%s%s", prefix, kind);
    else if (*failure)
        ctl_say("%sno prediction: %s", prefix, failure);
    else if (json_object_get(event, "state"))
        show_score(prefix, event);
    else
        report_prediction(prefix, event);
}

static void show_monitor(const char *name, const json_t *monitor, const char *prefix)
{
    if (field_is_true(monitor, "learning")) {
        ctl_say("%s: learning what is normal; waiting for %s", name,
                field_text(monitor, "waiting_for"));
        return;
    }
    ctl_say("%s: it scores a row every %s, as samples are stored", name,
            field_text(monitor, "step"));
    if (field_is_true(monitor, "silent"))
        ctl_say("%sno score, since its sensors are silent", prefix);
    else
        show_score(prefix, monitor);
}

/* A step may be hours long, so people are first told how things stand. */
static int show_present(struct client *client, const char *only, struct error *err)
{
    json_t *status = client_call(client, remote_request("status", only), err), *model;
    if (!status)
        return -1;
    const char *name;
    const json_t *alarms = json_object_get(status, "alarms");
    for (size_t i = 0; i < json_array_size(alarms); i++)
        monitor_report_open_alarm(json_array_get(alarms, i));
    if (json_object_size(json_object_get(status, "models")) == 0)
        ctl_say("%s", field_text(status, "summary"));
    json_object_foreach (json_object_get(status, "models"), name, model) {
        json_t *prediction = json_object_get(model, "prediction");
        const char *failure = field_text(json_object_get(prediction, "error"), "message");
        char prefix[NAME_SIZE + 8];
        snprintf(prefix, sizeof prefix, "%s, now: ", name);
        if (field_is_true(model, "monitor"))
            show_monitor(name, model, prefix);
        else if (field_integer(model, "version") == 0)
            ctl_say("%s: no version yet; waiting for %s", name, field_text(model, "waiting_for"));
        else
            ctl_say("%s: a prediction comes every %s", name, field_text(model, "step"));
        if (*failure)
            ctl_say("%sno prediction: %s", prefix, failure);
        report_prediction(prefix, prediction);
    }
    json_decref(status);
    fflush(stdout);
    return 0;
}

/* Ends only in a failure: the daemon goes away, or the output is closed. */
static void print_events(const struct ctl *ctl, struct client *client, const char *only,
                         struct error *err)
{
    json_t *events = json_pack("[sssss]", "model", "prediction", "drift", "anomaly", "alarm");
    if (!ctl->json)
        json_array_append_new(events, json_string("round"));
    json_t *request = json_pack("{s:s, s:o, s:o*}", "op", "subscribe", "events", events, "model",
                                only ? message_text(only) : NULL);
    json_t *reply = client_call(client, request, err);
    if (!reply)
        return;
    json_decref(reply);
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
    if (args_expect(ctl, argc, argv, 0, 1))
        return EXIT_USAGE;
    struct error err;
    struct client *client = client_connect(ctl->socket, &err);
    if (!client)
        return ctl_fail(ctl, &err);
    const char *only = optind < argc ? argv[optind] : NULL;
    if (ctl->json || show_present(client, only, &err) == 0)
        print_events(ctl, client, only, &err);
    client_close(client);
    return ctl_fail(ctl, &err);
}

const struct command watch_command = {
    .name = "watch",
    .arguments = "[MODEL]",
    .summary = "Follow predictions, alarms, rounds, versions, drift and anomalies",
    .help = "Runs until it is interrupted. With --json, each event is one line, and rounds are\n"
            "left out.\n"
            "\n"
            "  tanhctl watch nox\n",
    .run = run_watch,
};
