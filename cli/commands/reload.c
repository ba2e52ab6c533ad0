/* tanhctl reload */
#include "commands/remote.h"

static void show_reload(json_t *reply)
{
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        ctl_remark("warning: %s", json_string_value(json_array_get(warnings, i)));
    ctl_say("Reloaded the configuration.");
}

static int run_reload(const struct ctl *ctl, int argc, char **argv)
{
    const int status = remote_arguments(ctl, argc, argv, 0, 0);
    return status ? status : remote_run(ctl, json_pack("{s:s}", "op", "reload"), show_reload);
}

const struct command reload_command = {
    .name = "reload",
    .arguments = "",
    .summary = "Make the daemon read its configuration again",
    .help = "A file with a mistake in it changes nothing. A GPU that failed is tried again.\n"
            "\n"
            "  tanhctl reload\n",
    .run = run_reload,
};
