/* tanhctl train and adopt. Each puts a candidate before the gate, and prints the verdict. */
#include <getopt.h>

#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/message.h"

/* False if there is another option. */
static bool read_force(int argc, char **argv, bool *forced)
{
    static const struct option options[] = {{"force", no_argument, NULL, 'f'}, {0}};
    int option;
    *forced = false;
    while ((option = getopt_long(argc, argv, "", options, NULL)) == 'f')
        *forced = true;
    return option == -1;
}

static void show_verdict(json_t *reply)
{
    char figures[REPORT_SIZE];
    const bool promoted = field_is_true(reply, "promoted");
    if (!promoted && field_integer(reply, "version") == 0)
        ctl_say("%s still has no version", field_text(reply, "model"));
    else
        ctl_say("%s %s version %lld", field_text(reply, "model"),
                promoted ? "is now at" : "stays at", field_integer(reply, "version"));
    ctl_say(REPORT_ITEM "%s", promoted ? "promoted" : "refused", field_text(reply, "reason"));
    if (promoted && json_object_get(reply, "backend"))
        ctl_say(REPORT_ITEM "%s", "trained on", report_figures(reply, figures));
    report_backend(reply);
    report_rows(reply);
}

static int run_train(const struct ctl *ctl, int argc, char **argv)
{
    bool forced;
    if (!read_force(argc, argv, &forced))
        return ctl_bad_option(ctl);
    if (argc - optind != 1)
        return ctl_usage(ctl, "name one model");
    return remote_run(ctl,
                      json_pack("{s:s, s:o, s:b}", "op", "train", "model",
                                message_text(argv[optind]), "force", forced),
                      show_verdict);
}

static int run_adopt(const struct ctl *ctl, int argc, char **argv)
{
    bool forced;
    if (!read_force(argc, argv, &forced))
        return ctl_bad_option(ctl);
    if (argc - optind != 2)
        return ctl_usage(ctl, "name a model and its file");
    struct error err;
    json_t *data = remote_model_file(argv[optind + 1], &err);
    if (!data)
        return ctl_fail(ctl, &err);
    return remote_run(ctl,
                      json_pack("{s:s, s:o, s:o, s:b}", "op", "adopt", "model",
                                message_text(argv[optind]), "data", data, "force", forced),
                      show_verdict);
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

const struct command adopt_command = {
    .name = "adopt",
    .arguments = "MODEL FILE.safetensors [--force]",
    .summary = "Offer a model from `fit` or `export`, which serves unless it is clearly worse",
    .help = "  --force  serve it even if it is clearly worse\n"
            "\n"
            "  tanhctl adopt nox nox.safetensors\n",
    .run = run_adopt,
};
