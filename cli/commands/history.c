/* tanhctl history */
#include "commands/arguments.h"
#include "commands/remote.h"

#define COLUMNS "%-20.19s %-9s %-12s "

static void show_history(json_t *reply)
{
    const json_t *rounds = json_object_get(reply, "rounds");
    if (json_array_size(rounds) == 0)
        ctl_say("%s has had no round yet.", field_text(reply, "model"));
    else
        ctl_say(COLUMNS "%7s %7s  %s", "time (UTC)", "cause", "verdict", "serving", "rows",
                "reason");
    for (size_t i = 0; i < json_array_size(rounds); i++) {
        const json_t *round = json_array_get(rounds, i);
        const char *failure = field_text(json_object_get(round, "error"), "message");
        char rows[24] = "-";
        if (json_object_get(round, "rows"))
            snprintf(rows, sizeof rows, "%lld", field_integer(round, "rows"));
        ctl_say(COLUMNS "%7lld %7s  %s", field_text(round, "time"), field_text(round, "cause"),
                field_text(round, "verdict"), field_integer(round, "version"), rows,
                *failure ? failure : field_text(round, "reason"));
    }
}

static int run_history(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 1, 1))
        return EXIT_USAGE;
    return remote_run(ctl, remote_request("history", argv[optind]), show_history);
}

const struct command history_command = {
    .name = "history",
    .arguments = "MODEL",
    .summary = "List a model's rounds, adoptions and rollbacks, each with its verdict",
    .help = "The newest 1,000 are kept.\n"
            "\n"
            "  tanhctl history nox\n",
    .run = run_history,
};
