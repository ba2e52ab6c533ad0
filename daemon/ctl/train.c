/* tanhctl train */
#include <getopt.h>

#include "ctl/remote.h"
#include "ctl/report.h"
#include "protocol/message.h"

static void show_round(json_t *reply)
{
    char figures[REPORT_SIZE];
    ctl_say("%s is now at version %lld: %s", field_text(reply, "model"),
            field_integer(reply, "version"), report_figures(reply, figures));
    report_backend(reply);
    report_rows(reply);
}

static int run_train(const struct ctl *ctl, int argc, char **argv)
{
    const int status = remote_arguments(ctl, argc, argv, 1, 1);
    if (status)
        return status;
    json_t *request = json_pack("{s:s, s:o}", "op", "train", "model", message_text(argv[optind]));
    return remote_run(ctl, request, show_round);
}

const struct command train_command = {
    .name = "train",
    .arguments = "MODEL",
    .summary = "Run a round now, and wait for it to end",
    .run = run_train,
};
