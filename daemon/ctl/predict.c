/* tanhctl predict */
#include <getopt.h>

#include "ctl/remote.h"
#include "ctl/values.h"
#include "protocol/message.h"

static void show_prediction(json_t *reply)
{
    values_show_prediction("", reply);
    ctl_say("for %s, from version %lld%s", field_text(reply, "target_time"),
            field_integer(reply, "version"),
            json_is_true(json_object_get(reply, "outdated")) ? " (outdated)" : "");
}

static int run_predict(const struct ctl *ctl, int argc, char **argv)
{
    const char *at = NULL;
    if (!remote_option(argc, argv, "at", 0, &at))
        return ctl_bad_option(ctl);
    if (optind == argc)
        return ctl_usage(ctl, "name a model");
    struct error err;
    json_t *inputs = values_parse(argv + optind + 1, argc - optind - 1, &err);
    if (!inputs)
        return ctl_usage(ctl, "%s", err.message);
    json_t *request = json_pack("{s:s, s:o, s:o}", "op", "predict", "model",
                                message_text(argv[optind]), "inputs", inputs);
    if (!at || values_set_time(request, "at", at, &err) == 0)
        return remote_run(ctl, request, show_prediction);
    json_decref(request);
    return ctl_usage(ctl, "%s", err.message);
}

const struct command predict_command = {
    .name = "predict",
    .arguments = "MODEL [NAME=VALUE...] [--at T]",
    .summary = "Predict from the newest samples, or from values that you give",
    .help = "  NAME=VALUE  use this value instead of the channel's samples\n"
            "  --at T      use the samples of another time: RFC 3339, or seconds since 1970\n"
            "\n"
            "  tanhctl predict nox\n"
            "  tanhctl predict nox AT=25 --at 2001-06-01T12:00:00Z\n",
    .run = run_predict,
};
