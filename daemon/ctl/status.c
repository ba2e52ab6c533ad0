/* tanhctl status */
#include "base/units.h"
#include "ctl/remote.h"
#include "ctl/report.h"

static void show_model(const char *name, const json_t *model)
{
    const json_t *round = json_object_get(model, "last_round");
    ctl_say("%s", "");
    if (field_integer(model, "version") == 0)
        ctl_say("%s: no version yet", name);
    else
        ctl_say("%s: version %lld, trained %.19sZ%s", name, field_integer(model, "version"),
                field_text(model, "trained_at"),
                json_is_true(json_object_get(model, "outdated"))
                    ? "; outdated, since the configuration has changed"
                    : "");
    char figures[REPORT_SIZE];
    if (json_is_true(json_object_get(round, "promoted")))
        ctl_say(REPORT_ITEM "%s", "last round", report_figures(round, figures));
    else if (json_is_object(round))
        ctl_say(REPORT_ITEM "%s", "last round", field_text(round, "reason"));
    report_rows(round);
    report_backend(model);
    ctl_say(REPORT_ITEM "%s", "waiting for", field_text(model, "waiting_for"));
}

static void show_status(json_t *reply)
{
    const json_t *store = json_object_get(reply, "store");
    const json_t *clock = json_object_get(reply, "clock");
    const char *failure = field_text(json_object_get(store, "error"), "message");
    const char *retry_at = field_text(json_object_get(reply, "training"), "gpu_retry_at");
    char size[UNITS_TEXT_SIZE];
    ctl_say("tanhd %s: %lld samples of %lld channels, %s in %s", field_text(reply, "release"),
            field_integer(reply, "samples"), field_integer(reply, "channels"),
            size_format(field_integer(store, "bytes"), size), field_text(store, "folder"));
    if (*failure)
        ctl_say("Samples are being refused: %s", failure);
    if (!json_is_true(json_object_get(clock, "trusted")))
        ctl_say("The clock is in doubt: it shows %s, which is known to be past.",
                field_text(clock, "time"));
    if (*retry_at)
        ctl_say("The GPU will be tried again in the first round from %s.", retry_at);

    json_t *models = json_object_get(reply, "models");
    if (json_object_size(models) == 0)
        ctl_say("No model is configured. Add a [model NAME] section and run \"tanhctl reload\".");
    for (void *at = json_object_iter(models); at; at = json_object_iter_next(models, at))
        show_model(json_object_iter_key(at), json_object_iter_value(at));
}

static int run_status(const struct ctl *ctl, int argc, char **argv)
{
    const int status = remote_arguments(ctl, argc, argv, 0, 0);
    return status ? status : remote_run(ctl, json_pack("{s:s}", "op", "status"), show_status);
}

const struct command status_command = {
    .name = "status",
    .arguments = "",
    .summary = "Show each model's version, its back end, and what it is waiting for",
    .run = run_status,
};
