/* tanhctl rollback, pause, resume and reload */
#include <math.h>

#include "base/units.h"
#include "commands/arguments.h"
#include "commands/remote.h"
#include "protocol/message.h"

static void show_rollback(json_t *reply)
{
    ctl_say("%s is pinned to version %lld, until \"tanhctl resume\".", field_text(reply, "model"),
            field_integer(reply, "version"));
}

static int run_rollback(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 1, 2))
        return EXIT_USAGE;
    const char *given = argv[optind + 1];
    double version = 0;
    if (given && !(number_parse(given, &version) && version >= 1 && version < 1e15 &&
                   version == floor(version)))
        return ctl_usage(
            ctl, "a version is a whole number from 1 on, as \"tanhctl history\" lists them");
    return remote_run(ctl,
                      json_pack("{s:s, s:o, s:o*}", "op", "rollback", "model",
                                message_text(argv[optind]), "version",
                                given ? json_integer((json_int_t)version) : NULL),
                      show_rollback);
}

static void show_models(json_t *reply)
{
    const json_t *models = json_object_get(reply, "models");
    for (size_t i = 0; i < json_array_size(models); i++)
        ctl_say("%s %s.", json_string_value(json_array_get(models, i)),
                field_is_true(reply, "paused") ? "is paused, until \"tanhctl resume\""
                                               : "trains by its schedule");
}

/* The operation has the command's name. */
static int run_pause_or_resume(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 0, 1))
        return EXIT_USAGE;
    return remote_run(ctl, remote_request(ctl->command->name, argv[optind]), show_models);
}

static void show_reload(json_t *reply)
{
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        ctl_remark("warning: %s", json_string_value(json_array_get(warnings, i)));
    ctl_say("Reloaded the configuration.");
}

static int run_reload(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 0, 0))
        return EXIT_USAGE;
    return remote_run(ctl, json_pack("{s:s}", "op", "reload"), show_reload);
}

const struct command rollback_command = {
    .name = "rollback",
    .arguments = "MODEL [VERSION]",
    .summary = "Serve an earlier version, and pin it until `resume`",
    .help = "Without a version, it goes back to the one that served before.\n"
            "\n"
            "  tanhctl rollback nox\n"
            "  tanhctl rollback nox 1\n",
    .run = run_rollback,
};

const struct command pause_command = {
    .name = "pause",
    .arguments = "[MODEL]",
    .summary = "Stop the scheduled rounds of one model or of all, and abandon a running one",
    .help = "Samples are still stored and predictions still made. A pause survives a restart.\n"
            "\n"
            "  tanhctl pause nox\n",
    .run = run_pause_or_resume,
};

const struct command resume_command = {
    .name = "resume",
    .arguments = "[MODEL]",
    .summary = "End a pause, and release a pinned version",
    .help = "Without a model, it applies to all.\n"
            "\n"
            "  tanhctl resume nox\n",
    .run = run_pause_or_resume,
};

const struct command reload_command = {
    .name = "reload",
    .arguments = "",
    .summary = "Make the daemon read its configuration again",
    .help = "A file with a mistake in it changes nothing. A GPU that failed is tried again.\n"
            "\n"
            "  tanhctl reload\n",
    .run = run_reload,
};
