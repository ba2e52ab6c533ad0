/* tanhctl predict: for one time, along a plan of inputs (--plan), or over a span (--from, --to). */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/arguments.h"
#include "commands/output.h"
#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/message.h"

#define MOST_PLANS 16 /* The most inputs that equations have. */
#define MOST_STEPS 1000000

struct predict_args {
    struct span_args span;
    const char *at;
    char *plans[MOST_PLANS];
    size_t plan_count;
    bool wants_features;
};

static void show_curve(const json_t *curve, const char *target)
{
    ctl_say("%-20s %13s %13s %13s", "TIME", target, "LOW", "HIGH");
    for (size_t i = 0; i < json_array_size(curve); i++) {
        const json_t *point = json_array_get(curve, i);
        const json_t *output = json_object_get(json_object_get(point, "outputs"), target);
        ctl_say("%.19sZ %13.7g %13.7g %13.7g", field_text(point, "target_time"),
                field_number(output, "value"), field_number(output, "low"),
                field_number(output, "high"));
    }
    ctl_say("%s", "");
}

/* As NAME=VALUE, with the digits that a program needs to get the same prediction. */
static void show_features(json_t *features)
{
    const char *name;
    json_t *value;
    char number[UNITS_TEXT_SIZE];
    ctl_say("%s", "");
    json_object_foreach (features, name, value)
        ctl_say("%s=%s", name,
                json_is_number(value) ? number_format(json_number_value(value), number) : "null");
}

static void show_monitor(const json_t *reply)
{
    const json_t *channels = json_object_get(reply, "channels");
    const json_t *missing = json_object_get(reply, "missing");
    char state[96];
    snprintf(state, sizeof state, "%s", field_text(reply, "state"));
    if (field_integer(reply, "alarm"))
        text_append(state, sizeof state, " %lld", field_integer(reply, "alarm"));
    if (json_array_size(channels) > 0)
        text_append(state, sizeof state, ", with a score of %.3g where the limit is 1",
                    field_number(reply, "score"));
    ctl_say("%s: %s", field_text(reply, "model"), state);
    if (json_array_size(channels) > 0)
        ctl_say("  %-20s %13s %13s %7s", "CHANNEL", "ACTUAL", "EXPECTED", "SCORE");
    for (size_t i = 0; i < json_array_size(channels); i++) {
        const json_t *each = json_array_get(channels, i);
        ctl_say("  %-20s %13.7g %13.7g %7.2f", field_text(each, "name"),
                field_number(each, "actual"), field_number(each, "expected"),
                field_number(each, "score"));
    }
    for (size_t i = 0; i < json_array_size(missing); i++)
        ctl_say("  %-20s %13s", json_string_value(json_array_get(missing, i)), "missing");
}

static const char *describe_origin(const json_t *reply, char text[REPORT_SIZE])
{
    const json_t *borrowed = json_object_get(reply, "borrowed");
    const size_t peers = json_array_size(json_object_get(borrowed, "peers"));
    *text = '\0';
    if (field_integer(reply, "version") > 0)
        snprintf(text, REPORT_SIZE, "from version %lld%s", field_integer(reply, "version"),
                 field_is_true(reply, "outdated") ? " (outdated)" : "");
    if (borrowed && *text)
        text_append(text, REPORT_SIZE, ", with %.0f%% ", 100 * field_number(borrowed, "share"));
    if (borrowed)
        text_append(text, REPORT_SIZE, "borrowed from %zu peer%s", peers, peers == 1 ? "" : "s");
    return text;
}

static void show_prediction(json_t *reply)
{
    const bool is_monitor = json_object_get(reply, "state");
    if (is_monitor)
        show_monitor(reply);
    const json_t *curve = json_object_get(reply, "curve");
    const char *target;
    json_t *output;
    json_object_foreach (curve ? json_object_get(reply, "outputs") : NULL, target, output)
        show_curve(curve, target);
    report_prediction("", reply);
    char origin[REPORT_SIZE];
    ctl_say("for %s, %s", field_text(reply, is_monitor ? "time" : "target_time"),
            describe_origin(reply, origin));
    if (json_object_get(reply, "features"))
        show_features(json_object_get(reply, "features"));
}

/* Reads "pump=3,3.5,4", and cuts the text up as it goes. */
static int add_input(json_t *plan, char *text, struct error *err)
{
    char *rest = strrchr(text, '=');
    if (!rest)
        return error_set(err, ERROR_CONFIG, "expected NAME=VALUE,VALUE..., not \"%s\"", text);
    *rest++ = '\0';
    if (name_check(text, err))
        return -1;
    json_t *values = json_array();
    json_object_set_new(plan, text, values);
    for (const char *item; (item = strsep(&rest, ",\n"));) {
        double value;
        if (!number_parse(item + strspn(item, " "), &value))
            return error_set(err, ERROR_CONFIG, "value %zu of %s is \"%s\", not a number",
                             json_array_size(values) + 1, text, item);
        json_array_append_new(values, json_real(value));
    }
    return 0;
}

static void print_trajectory(json_t *reply)
{
    json_t *trajectory = json_object_get(reply, "trajectory"), *values;
    const char *state;
    struct error unexpected;
    int64_t time = 0, step = 0;
    time_parse(field_text(reply, "time"), &time, &unexpected);
    duration_parse(field_text(reply, "step"), &step, &unexpected);
    fputs("time", stdout);
    json_object_foreach (trajectory, state, values)
        csv_print_text(stdout, state);
    putchar('\n');
    for (size_t i = 0; i < json_array_size(json_object_iter_value(json_object_iter(trajectory)));
         i++) {
        char text[TIME_TEXT_SIZE];
        time = time_add(time, step);
        fputs(time_format(time, text), stdout);
        json_object_foreach (trajectory, state, values)
            csv_print_number(stdout, json_number_value(json_array_get(values, i)));
        putchar('\n');
    }
}

/* Adds the plans to the request, which it takes over, and prints the trajectory. */
static int predict_plan(const struct ctl *ctl, json_t *request, const struct predict_args *args)
{
    json_t *plan = json_object();
    json_object_set_new(request, "plan", plan);
    for (size_t i = 0; i < args->plan_count; i++) {
        struct error err;
        if (add_input(plan, args->plans[i], &err)) {
            json_decref(request);
            return ctl_usage(ctl, "--plan: %s", err.message);
        }
    }
    return remote_run(ctl, request, print_trajectory);
}

/* The same request, put at each of the model's steps within a span. */
struct sweep {
    struct client *client;
    json_t *predictions; /* With --json. */
    int64_t predicted, skipped;
    struct error why_skipped;
};

static int find_step(struct client *client, const json_t *request, int64_t *step, struct error *err)
{
    json_t *status = remote_status(client, err);
    if (!status)
        return -1;
    const char *name;
    json_t *model;
    *step = 0;
    json_object_foreach (json_object_get(status, "models"), name, model)
        if (name_equal(name, field_text(request, "model")))
            duration_parse(field_text(model, "step"), step, err);
    json_decref(status);
    if (*step == 0) /* The model is unknown, which this request will be told. */
        json_decref(client_call(client, json_deep_copy(request), err));
    return *step > 0 ? 0 : -1;
}

static double number_or_none(const json_t *output, const char *key)
{
    return json_object_get(output, key) ? field_number(output, key) : NAN;
}

/* `point` is one of a curve's, or else the reply itself. */
static void print_point(const char *time, const json_t *point)
{
    const char *target;
    json_t *output;
    json_object_foreach (json_object_get(point, "outputs"), target, output) {
        fputs(time, stdout);
        csv_print_text(stdout, target);
        if (json_object_get(output, "probabilities"))
            csv_print_text(stdout, field_text(output, "value"));
        else
            csv_print_number(stdout, field_number(output, "value"));
        csv_print_number(stdout, number_or_none(output, "low"));
        csv_print_number(stdout, number_or_none(output, "high"));
        if (json_object_get(point, "horizon"))
            printf(",%lld", field_integer(point, "horizon"));
        putchar('\n');
    }
}

/* As `backtest -o` has it, with the state added. */
static void print_score(const json_t *reply)
{
    const json_t *score = json_object_get(reply, "score");
    fputs(field_text(reply, "time"), stdout);
    csv_print_number(stdout, json_is_number(score) ? json_number_value(score) : NAN);
    printf(",%d", field_integer(reply, "alarm") > 0);
    csv_print_text(stdout,
                   field_text(json_array_get(json_object_get(reply, "channels"), 0), "name"));
    printf(",%s\n", field_text(reply, "state"));
}

static void print_header(const json_t *reply)
{
    if (json_object_get(reply, "state"))
        puts("time,score,alarm,channel,state");
    else
        printf("time,target,predicted,low,high%s\n",
               json_object_get(reply, "curve") ? ",horizon" : "");
}

static void print_rows(const json_t *reply)
{
    const json_t *curve = json_object_get(reply, "curve");
    if (json_object_get(reply, "state"))
        print_score(reply);
    else if (!curve)
        print_point(field_text(reply, "time"), reply);
    for (size_t i = 0; i < json_array_size(curve); i++)
        print_point(field_text(reply, "time"), json_array_get(curve, i));
}

static int predict_at(struct sweep *sweep, const json_t *request, int64_t time, struct error *err)
{
    json_t *timed = json_deep_copy(request);
    json_object_set_new(timed, "at", message_time(time));
    json_t *reply = client_call(sweep->client, timed, err);
    if (!reply) {
        sweep->skipped++;
        sweep->why_skipped = *err;
        return err->code == ERROR_MISSING_INPUT || err->code == ERROR_IDLE ? 0 : -1;
    }
    if (sweep->predicted++ == 0 && !sweep->predictions)
        print_header(reply);
    json_object_del(reply, "ok");
    if (sweep->predictions)
        json_array_append(sweep->predictions, reply);
    else
        print_rows(reply);
    json_decref(reply);
    return 0;
}

static int run_sweep(struct sweep *sweep, const json_t *request, const struct span_args *span,
                     struct error *err)
{
    int64_t step;
    if (find_step(sweep->client, request, &step, err))
        return -1;
    if (((uint64_t)span->to - (uint64_t)span->from) / (uint64_t)step >= MOST_STEPS)
        return error_set(err, ERROR_TOO_LARGE, "the span may hold at most %d of the model's steps",
                         MOST_STEPS);
    error_set(&sweep->why_skipped, ERROR_BAD_REQUEST,
              "no multiple of the model's step lies in that span");
    for (int64_t time = time_step_end(span->from, step);
         time <= span->to && time < INT64_MAX && !ferror(stdout); time = time_add(time, step))
        if (predict_at(sweep, request, time, err))
            return -1;
    *err = sweep->why_skipped;
    return sweep->predicted > 0 ? 0 : -1;
}

/* Takes over the request. */
static int predict_span(const struct ctl *ctl, json_t *request, const struct span_args *span)
{
    struct error err;
    struct sweep sweep = {client_connect(ctl->socket, &err),
                          .predictions = ctl->json ? json_array() : NULL};
    int status = EXIT_DONE;
    if (!sweep.client || run_sweep(&sweep, request, span, &err))
        status = ctl_fail(ctl, &err);
    else if (sweep.skipped > 0)
        ctl_remark("steps skipped: %" PRId64 "; the last had %s", sweep.skipped,
                   sweep.why_skipped.message);
    if (status == EXIT_DONE && ctl->json)
        status = remote_show(ctl,
                             json_pack("{s:b, s:O, s:I}", "ok", true, "predictions",
                                       sweep.predictions, "skipped", (json_int_t)sweep.skipped),
                             NULL);
    json_decref(sweep.predictions);
    json_decref(request);
    client_close(sweep.client);
    return status;
}

static int read_options(const struct ctl *ctl, int argc, char **argv, struct predict_args *args)
{
    static const struct option options[] = {
        {"at", required_argument, NULL, 'a'},   {"plan", required_argument, NULL, 'p'},
        {"from", required_argument, NULL, 'f'}, {"to", required_argument, NULL, 't'},
        {"features", no_argument, NULL, 'F'},   {0}};
    struct span_args *span = &args->span;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'p' && args->plan_count == MOST_PLANS)
            return ctl_usage(ctl, "--plan is for at most %d inputs", MOST_PLANS);
        if (option == 'p')
            args->plans[args->plan_count++] = optarg;
        else if (option == 'F')
            args->wants_features = true;
        else if (option == 'a')
            args->at = optarg;
        else if (span_take(ctl, option, span))
            return EXIT_USAGE;
    }
    if (span_check(ctl, span))
        return EXIT_USAGE;
    if (optind == argc)
        return ctl_usage(ctl, "name a model");
    if (span->has_from != span->has_to || (span->has_from && args->at))
        return ctl_usage(ctl, "give both --from and --to, or --at, or none of them");
    if (span->has_from && args->plan_count > 0)
        return ctl_usage(ctl, "--plan starts from one time, so it does not go with --from");
    if (args->wants_features && !ctl->json && (span->has_from || args->plan_count > 0))
        return ctl_usage(ctl, "with --from or --plan, --features needs --json");
    return EXIT_DONE;
}

static int run_predict(const struct ctl *ctl, int argc, char **argv)
{
    struct predict_args args = {0};
    int64_t at = 0;
    if (read_options(ctl, argc, argv, &args) || (args.at && args_time(ctl, "at", args.at, &at)))
        return EXIT_USAGE;
    struct error err;
    json_t *inputs = args_values(argv + optind + 1, argc - optind - 1, &err);
    if (!inputs)
        return ctl_usage(ctl, "%s", err.message);
    json_t *request =
        json_pack("{s:s, s:o, s:o, s:o*}", "op", "predict", "model", message_text(argv[optind]),
                  "inputs", inputs, "at", args.at ? message_time(at) : NULL);
    if (args.wants_features)
        json_object_set_new(request, "features", json_true());
    if (args.plan_count > 0)
        return predict_plan(ctl, request, &args);
    if (args.span.has_from)
        return predict_span(ctl, request, &args.span);
    return remote_run(ctl, request, show_prediction);
}

const struct command predict_command = {
    .name = "predict",
    .arguments =
        "MODEL [NAME=VALUE...] [--at T | --from T --to T] [--plan NAME=V,V...] [--features]",
    .summary = "Predict from the newest samples, or from values that you give",
    .help = "  NAME=VALUE        use this value instead of the channel's samples\n"
            "  --at T            use the samples of another time: RFC 3339, seconds since 1970, or "
            "-6h\n"
            "  --from T --to T   predict each step of that span, as CSV\n"
            "  --plan NAME=V,V   for a model with equations: an input's values at the next steps.\n"
            "                    May be repeated. Prints every state's trajectory, as CSV\n"
            "  --features        also print the features that the model read, by name\n"
            "\n"
            "A model with a range of horizons gives its whole curve. A monitor gives its state,\n"
            "and each channel beside what was expected of it.\n"
            "\n"
            "  tanhctl predict nox\n"
            "  tanhctl predict nox AT=25 --at 2001-06-01T12:00:00Z\n"
            "  tanhctl predict nox --from 2001-06-01 --to 2001-06-08 > week.csv\n",
    .run = run_predict,
};
