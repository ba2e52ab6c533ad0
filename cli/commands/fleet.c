/* tanhctl fleet, offer and withdraw */
#include <stdio.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "commands/arguments.h"
#include "commands/remote.h"
#include "protocol/message.h"

#define COLUMNS "  %-20s %7s %8s %10s %10s %6s%s%s"

static const char *figure(const json_t *object, const char *key, char text[UNITS_TEXT_SIZE])
{
    snprintf(text, UNITS_TEXT_SIZE, "%.4g", field_number(object, key));
    return json_is_number(json_object_get(object, key)) ? text : "-";
}

static void show_peer(const json_t *peer)
{
    char age[UNITS_TEXT_SIZE], rows[24], error[UNITS_TEXT_SIZE], distance[UNITS_TEXT_SIZE],
        share[16];
    const char *remark =
        field_is_true(peer, "unlike") ? "unlike the rest" : field_text(peer, "unusable");
    snprintf(rows, sizeof rows, "%lld", field_integer(peer, "rows"));
    snprintf(share, sizeof share, "%.0f%%", 100 * field_number(peer, "share"));
    ctl_say(COLUMNS, field_text(peer, "peer"),
            duration_format_rounded(field_integer(peer, "age") * SECOND, age), rows,
            figure(peer, "error", error), figure(peer, "distance", distance), share,
            *remark ? "  " : "", remark);
}

static void show_model(const char *name, const json_t *model)
{
    const json_t *peers = json_object_get(model, "peers"), *fleet = json_object_get(model, "fleet");
    const size_t count = json_array_size(peers);
    ctl_say("%s has %zu peer%s, and borrows %.0f%% of each prediction.", name, count,
            count == 1 ? "" : "s", 100 * field_number(fleet, "share"));
    ctl_say(COLUMNS, "PEER", "AGE", "ROWS", "ERROR", "DISTANCE", "SHARE", "", "");
    for (size_t i = 0; i < count; i++)
        show_peer(json_array_get(peers, i));
    if (field_integer(fleet, "rows") > 0)
        ctl_say("ERROR is on this machine's last %lld rows. DISTANCE is from the peers' median.",
                field_integer(fleet, "rows"));
    else
        ctl_say("This machine has no labels yet. DISTANCE is from the peers' median.");
    for (size_t i = 0; i < count; i++)
        if (field_is_true(json_array_get(peers, i), "unlike"))
            ctl_say("%s is unlike the rest: check its sensors, their units, and the machine.",
                    field_text(json_array_get(peers, i), "peer"));
    if (field_is_true(fleet, "unlike"))
        ctl_say(
            "This machine is unlike the rest: its labels are %.4g from the peers' median. Check "
            "its sensors, their units, and the machine.",
            field_number(fleet, "distance"));
}

static void show_fleet(json_t *reply)
{
    const char *name;
    json_t *model;
    size_t shown = 0;
    json_object_foreach (json_object_get(reply, "models"), name, model) {
        if (json_array_size(json_object_get(model, "peers")) == 0)
            continue;
        if (shown++ > 0)
            ctl_say("%s", "");
        show_model(name, model);
    }
    if (shown == 0)
        ctl_say("There are no peers. They come through an [mqtt] section with fleet, to each model "
                "with fleet = on, or by \"tanhctl offer\". \"tanhctl status\" shows the broker.");
}

static int run_fleet(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 0, 1))
        return EXIT_USAGE;
    struct error err;
    json_t *status = remote_call(ctl, remote_request("status", argv[optind]), &err);
    if (!status)
        return ctl_fail(ctl, &err);
    json_t *models = json_object(), *model;
    const char *name;
    json_object_foreach (json_object_get(status, "models"), name, model)
        json_object_set_new(models, name,
                            json_pack("{sO* sO*}", "peers", json_object_get(model, "peers"),
                                      "fleet", json_object_get(model, "fleet")));
    json_decref(status);
    return remote_show(ctl, json_pack("{sb so}", "ok", true, "models", models), show_fleet);
}

const struct command fleet_command = {
    .name = "fleet",
    .arguments = "[MODEL]",
    .summary = "List the like machines that models borrow from, and any that is unlike the rest",
    .help = "  tanhctl fleet\n",
    .run = run_fleet,
};

static void show_peer_count(json_t *reply)
{
    const long long count = field_integer(reply, "peers");
    if (*field_text(reply, "displaced"))
        ctl_say("%s has made room for %s.", field_text(reply, "displaced"),
                field_text(reply, "peer"));
    ctl_say("%s has %lld peer%s.", field_text(reply, "model"), count, count == 1 ? "" : "s");
}

/* The operation has the command's name. */
static int change_peer(const struct ctl *ctl, char **arguments, json_t *data)
{
    json_t *request = remote_request(ctl->command->name, arguments[0]);
    json_object_set_new(request, "peer", message_text(arguments[1]));
    if (data)
        json_object_set_new(request, "data", data);
    return remote_run(ctl, request, show_peer_count);
}

static int run_offer(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 3, 3))
        return EXIT_USAGE;
    struct error err;
    json_t *data = remote_model_file(argv[optind + 2], &err);
    return data ? change_peer(ctl, argv + optind, data) : ctl_fail(ctl, &err);
}

const struct command offer_command = {
    .name = "offer",
    .arguments = "MODEL PEER FILE.safetensors",
    .summary = "Give a model the file of a like machine, to borrow from",
    .help = "The file comes from `export` on that machine. PEER is a name for it.\n"
            "\n"
            "  tanhctl offer nox turbine-2 nox.safetensors\n",
    .run = run_offer,
};

static int run_withdraw(const struct ctl *ctl, int argc, char **argv)
{
    return args_expect(ctl, argc, argv, 2, 2) ? EXIT_USAGE : change_peer(ctl, argv + optind, NULL);
}

const struct command withdraw_command = {
    .name = "withdraw",
    .arguments = "MODEL PEER",
    .summary = "Take a peer's file away from a model",
    .help = "  tanhctl withdraw nox turbine-2\n",
    .run = run_withdraw,
};
