/* tanhctl predict */
#include <getopt.h>

#include "commands/predict_plan.h"
#include "commands/predict_span.h"
#include "commands/remote.h"
#include "commands/values.h"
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
    struct span_args span;
    int status = span_read(ctl, argc, argv, true, &span);
    if (status)
        return status;
    if (optind == argc)
        return ctl_usage(ctl, "name a model");
    if (span.has_from != span.has_to || (span.has_from && span.at))
        return ctl_usage(ctl, "give both --from and --to, or --at, or none of them");
    if (span.has_from && span.plan_count > 0)
        return ctl_usage(ctl, "--plan starts from one time, so it does not go with --from");
    struct error err;
    int64_t at = 0;
    if (span.at && values_read_time("at", span.at, &at, &err))
        return ctl_usage(ctl, "%s", err.message);
    json_t *inputs = values_parse(argv + optind + 1, argc - optind - 1, &err);
    if (!inputs)
        return ctl_usage(ctl, "%s", err.message);
    json_t *request =
        json_pack("{s:s, s:o, s:o, s:o*}", "op", "predict", "model", message_text(argv[optind]),
                  "inputs", inputs, "at", span.at ? message_time(at) : NULL);
    if (span.plan_count > 0)
        return predict_plan(ctl, request, &span);
    if (!span.has_from)
        return remote_run(ctl, request, show_prediction);
    status = predict_span(ctl, request, &span);
    json_decref(request);
    return status;
}

const struct command predict_command = {
    .name = "predict",
    .arguments = "MODEL [NAME=VALUE...] [--at T | --from T --to T] [--plan NAME=V,V...]",
    .summary = "Predict from the newest samples, or from values that you give",
    .help = "  NAME=VALUE        use this value instead of the channel's samples\n"
            "  --at T            use the samples of another time: RFC 3339, or seconds since 1970\n"
            "  --from T --to T   predict each step of that span, as CSV\n"
            "  --plan NAME=V,V   for a model with equations: an input's values at the next steps.\n"
            "                    May be repeated. Prints every state's trajectory, as CSV\n"
            "\n"
            "  tanhctl predict nox\n"
            "  tanhctl predict nox AT=25 --at 2001-06-01T12:00:00Z\n"
            "  tanhctl predict nox --from 2001-06-01 --to 2001-06-08 > week.csv\n",
    .run = run_predict,
};
