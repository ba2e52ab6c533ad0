/* tanhctl train */
#include <getopt.h>

#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/message.h"

static int run_train(const struct ctl *ctl, int argc, char **argv)
{
    bool forced;
    if (!remote_flag(argc, argv, "force", &forced))
        return ctl_bad_option(ctl);
    if (argc - optind != 1)
        return ctl_usage(ctl, "name one model");
    return report_verdict(ctl, json_pack("{s:s, s:o, s:b}", "op", "train", "model",
                                         message_text(argv[optind]), "force", forced));
}

const struct command train_command = {
    .name = "train",
    .arguments = "MODEL [--force]",
    .summary = "Run a round now, and wait for its verdict",
    .help = "  --force  promote a sound model even if the serving version is clearly better\n"
            "\n"
            "  tanhctl train nox\n",
    .run = run_train,
};
