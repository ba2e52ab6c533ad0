/* tanhctl erase */
#include <getopt.h>

#include "ctl/remote.h"
#include "ctl/span.h"
#include "protocol/message.h"

static void show_erased(json_t *reply)
{
    const long long erased = field_integer(reply, "erased");
    ctl_say("Erased %lld sample%s of %s.", erased, erased == 1 ? "" : "s",
            field_text(reply, "channel"));
}

static int run_erase(const struct ctl *ctl, int argc, char **argv)
{
    struct span_args span;
    const int status = span_read(ctl, argc, argv, false, &span);
    if (status)
        return status;
    if (argc - optind != 1 || !span.has_from || !span.has_to)
        return ctl_usage(ctl, "name one channel, and give both --from and --to");
    json_t *request = json_pack("{s:s, s:o}", "op", "erase", "channel", message_text(argv[optind]));
    return remote_run(ctl, span_set(&span, request), show_erased);
}

const struct command erase_command = {
    .name = "erase",
    .arguments = "CHANNEL --from T --to T",
    .summary = "Remove a channel's samples within a span, for good",
    .help = SPAN_HELP "\n"
                      "Models that used them train again. \"tanhctl dump\" with the same arguments "
                      "saves them first.\n"
                      "\n"
                      "  tanhctl erase NOX --from 2026-01-05 --to 2026-01-07T12:00:00Z\n",
    .run = run_erase,
};
