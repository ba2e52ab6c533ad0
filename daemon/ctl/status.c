/* tanhctl status */
#include <string.h>

#include "base/units.h"
#include "ctl/remote.h"
#include "ctl/report.h"
#include "ctl/sources.h"

/* Returns the baseline's name. */
static const char *show_error(const char *heading, const char *target, const json_t *figures,
                              const char *rows)
{
    const bool classes = strcmp(field_text(figures, "metric"), "error_rate") == 0;
    const char *unit = classes ? "%" : "";
    const double factor = classes ? 100 : 1;
    const char *naive = strcmp(field_text(figures, "baseline"), "last_label") == 0
                            ? "repeating the last label"
                        : classes ? "always naming the commonest class"
                                  : "always predicting the mean";
    ctl_say(REPORT_ITEM "%s: %.4g%s on %s, against %.4g%s for %s", heading, target,
            factor * field_number(figures, "error"), unit, rows,
            factor * field_number(figures, "baseline_error"), unit, naive);
    return naive;
}

static void show_target(const char *target, const json_t *expected, const json_t *live)
{
    const json_t *better = json_object_get(expected, "better");
    const char *naive = NULL;
    if (!json_is_boolean(json_object_get(live, "better")))
        naive = show_error("error", target, expected, "held-back rows");
    if (live) {
        char rows[64];
        snprintf(rows, sizeof rows, "the last %lld labels", field_integer(live, "labels"));
        const char *live_naive = show_error("live error", target, live, rows);
        better = naive ? better : json_object_get(live, "better");
        naive = naive ? naive : live_naive;
    }
    if (json_is_false(better))
        ctl_say(REPORT_ITEM "The model is no better than %s.", "", naive);
    if (json_is_true(json_object_get(live, "drifting")))
        ctl_say(REPORT_ITEM "It is drifting: its error has stayed far above what was expected.",
                "");
    if (json_object_get(live, "coverage"))
        ctl_say(REPORT_ITEM "%.0f%% of those labels lay within their interval", "coverage",
                100 * field_number(live, "coverage"));
}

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
    json_t *expected = json_object_get(model, "expected");
    for (void *at = json_object_iter(expected); at; at = json_object_iter_next(expected, at))
        show_target(json_object_iter_key(at), json_object_iter_value(at),
                    json_object_get(json_object_get(model, "live"), json_object_iter_key(at)));
    char figures[REPORT_SIZE];
    if (json_is_true(json_object_get(round, "promoted")) && json_object_get(round, "backend"))
        ctl_say(REPORT_ITEM "%s", "last round", report_figures(round, figures));
    else if (json_is_object(round))
        ctl_say(REPORT_ITEM "%s", "last round", field_text(round, "reason"));
    report_rows(round);
    report_backend(model);
    ctl_say(REPORT_ITEM "%s", "waiting for", field_text(model, "waiting_for"));
}

static void show_store(const json_t *reply)
{
    const json_t *store = json_object_get(reply, "store");
    const json_t *damaged = json_object_get(store, "damaged");
    const char *failure = field_text(json_object_get(store, "error"), "message");
    const long long bytes = field_integer(store, "bytes"), most = field_integer(store, "max_size");
    char size[UNITS_TEXT_SIZE], max_size[UNITS_TEXT_SIZE];
    ctl_say("tanhd %s: %lld samples of %lld channels, %s of %s in %s", field_text(reply, "release"),
            field_integer(reply, "samples"), field_integer(reply, "channels"),
            size_format(bytes, size), size_format(most, max_size), field_text(store, "folder"));
    if (*failure)
        ctl_say("Samples are being refused: %s", failure);
    else if (bytes + field_integer(store, "disk_free") < most)
        ctl_say("The disk has only %s left, and will be full before max_size is reached.",
                size_format(field_integer(store, "disk_free"), size));
    if (field_integer(store, "held") > 0)
        ctl_say("%lld samples from live sources wait in memory for the disk.",
                field_integer(store, "held"));
    if (field_integer(store, "lost") > 0)
        ctl_say("%lld samples from live sources could not be stored.",
                field_integer(store, "lost"));
    if (field_integer(store, "pruned") > 0)
        ctl_say("%lld old samples have made room since the start.", field_integer(store, "pruned"));
    if (damaged)
        ctl_say("A damaged database has been moved to %s; %lld samples have been copied from it.",
                field_text(damaged, "folder"), field_integer(damaged, "salvaged"));
}

static void show_status(json_t *reply)
{
    const char *doubt = field_text(json_object_get(reply, "clock"), "doubt");
    const char *retry_at = field_text(json_object_get(reply, "training"), "gpu_retry_at");
    show_store(reply);
    if (*doubt)
        ctl_say("The clock is in doubt: %s.", doubt);
    if (*retry_at)
        ctl_say("The GPU will be tried again in the first round from %s.", retry_at);

    json_t *models = json_object_get(reply, "models");
    if (json_object_size(models) == 0)
        ctl_say("No model is configured. Add a [model NAME] section and run \"tanhctl reload\".");
    for (void *at = json_object_iter(models); at; at = json_object_iter_next(models, at))
        show_model(json_object_iter_key(at), json_object_iter_value(at));
    sources_show(reply);
}

static int run_status(const struct ctl *ctl, int argc, char **argv)
{
    const int status = remote_arguments(ctl, argc, argv, 0, 0);
    return status ? status : remote_run(ctl, json_pack("{s:s}", "op", "status"), show_status);
}

const struct command status_command = {
    .name = "status",
    .arguments = "",
    .summary = "Show each model's version, live error and back end, and what it is waiting for",
    .run = run_status,
};
