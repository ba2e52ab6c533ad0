/* tanhctl fit */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "commands/command.h"
#include "commands/model_output.h"
#include "commands/offline.h"
#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include "train/monitor_round.h"
#include "train/round.h"

struct fit {
    const struct offline *offline;
    struct dataset dataset;
    struct runner runner;
    struct model_bundle *bundle;
    int percent_shown;
};

static void show_progress(void *context, enum tanhd_backend backend, uint32_t done, uint32_t steps)
{
    struct fit *fit = context;
    const int percent = (int)(100 * (uint64_t)done / steps);
    if (done == 0 || percent != fit->percent_shown)
        fprintf(stderr, CTL_CLEAR_LINE "training on %s: %d%%", tanhd_backend_name(backend),
                percent);
    fit->percent_shown = percent;
}

static int save(const struct tanhd_model *model, const char *path, struct error *err)
{
    size_t size;
    struct tanhd_error cause;
    void *bytes = tanhd_model_save(model, &size, &cause);
    if (!bytes)
        return error_from_engine(err, ERROR_SYSTEM, &cause);
    const int result = model_output_write(path, bytes, &size, err);
    free(bytes);
    return result;
}

static int learn_monitor(struct fit *fit, struct tanhd_model **model, struct round_report *report,
                         struct error *err)
{
    const struct offline *offline = fit->offline;
    const struct monitor_task task = {
        .config = &offline->model->monitor,
        .seed = offline->model->train.seed,
        .spec = offline->spec,
        .window = &offline->model->window,
        .source = &offline->source,
        .until = time_step_end(sample_set_last(offline->samples), offline->spec->step),
        .since = INT64_MIN,
        .trainer = {runner_train, &fit->runner},
    };
    if (monitor_round_run(&task, model, report, err))
        return -1;
    if (report->rows == 0)
        return error_set(err, ERROR_MISSING_INPUT,
                         "there is no row; check when, baseline and marks");
    return 0;
}

static int learn_model(struct fit *fit, struct tanhd_model **model, struct round_report *report,
                       struct error *err)
{
    const struct model_settings *settings = fit->offline->model;
    const struct round_task task = {
        .config = &settings->train,
        .spec = settings->spec,
        .dataset = &fit->dataset,
        .window = &settings->window,
        .source = &fit->offline->source,
        .now = INT64_MAX,
        .trainer = {runner_train, &fit->runner},
    };
    if (offline_window(fit->offline, &settings->window, &fit->dataset, err) ||
        round_report_set_window(report, &fit->dataset, err))
        return -1;
    return round_run(&task, model, report, err);
}

static int learn(struct fit *fit, struct round_report *report, struct error *err)
{
    const struct model_settings *settings = fit->offline->model;
    struct tanhd_model *model = NULL;
    const double start = runner_clock();
    int result =
        (settings->spec->is_monitor ? learn_monitor : learn_model)(fit, &model, report, err);
    report->seconds = runner_clock() - start;
    if (fit->runner.on_progress)
        fputs(CTL_CLEAR_LINE, stderr);
    if (result == 0 && !model)
        result = error_set(err, ERROR_TRAINING, "%s", report->verdict.reason);
    if (result == 0 && fit->offline->output)
        result = save(model, fit->offline->output, err);
    if (result == 0)
        fit->bundle = model_bundle_open(model, err);
    else
        tanhd_model_free(model);
    if (!fit->bundle)
        return -1;
    if (report->rows < settings->min_rows)
        ctl_remark("warning: only %" PRId64
                   " rows; the daemon would wait for min_rows, which is %u",
                   report->rows, settings->min_rows);
    return round_report_set_backend(report, &fit->runner.result, err);
}

/* A fit is no part of a history, and has no version to be judged against. */
static json_t *describe(const struct fit *fit, const struct round_report *report)
{
    const struct offline *offline = fit->offline;
    static const char *const left_out[] = {"time", "cause", "verdict", "promoted", "reason"};
    json_t *result = offline_result(offline), *fields = round_report_to_json(report);
    for (size_t i = 0; i < ARRAY_LENGTH(left_out); i++)
        json_object_del(fields, left_out[i]);
    json_object_update(result, fields);
    json_decref(fields);
    offline_add_features(result, fit->bundle->spec);
    json_object_set_new(result, "output",
                        offline->output ? message_text(offline->output) : json_null());
    return result;
}

static void show_report(json_t *report)
{
    char figures[REPORT_SIZE];
    ctl_say("%s: %s", field_text(report, "model"), report_figures(report, figures));
    ctl_say(REPORT_ITEM "%lld", "steps", field_integer(report, "steps"));
    offline_show_features(report);
    report_parameters(report);
    report_backend(report);
    report_rows(report);
    if (*field_text(report, "output"))
        ctl_say(REPORT_ITEM "%s", "saved as", field_text(report, "output"));
}

static int fit_model(const struct ctl *ctl, const struct offline *offline)
{
    struct fit fit = {.offline = offline};
    struct error err;
    if (offline->output && model_output_check(offline->output, offline->model->spec, &err))
        return ctl_fail(ctl, &err);

    fit.runner = settings_runner(offline->settings, user_kernel_cache());
    fit.runner.on_progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    fit.runner.context = &fit;
    struct round_report report = ROUND_REPORT_EMPTY;
    const int status = learn(&fit, &report, &err)
                           ? ctl_fail(ctl, &err)
                           : remote_show(ctl, describe(&fit, &report), show_report);
    round_report_free(&report);
    dataset_free(&fit.dataset);
    model_bundle_free(fit.bundle);
    return status;
}

static int run_fit(const struct ctl *ctl, int argc, char **argv)
{
    struct offline offline;
    int status = offline_open(&offline, ctl, argc, argv, OFFLINE_FIT);
    if (status == EXIT_DONE)
        status = fit_model(ctl, &offline);
    offline_close(&offline);
    return status;
}

const struct command fit_command = {
    .name = "fit",
    .arguments = "-c CONFIG [OPTION...] MODEL FILE... [-o FILE.safetensors|FILE.onnx]",
    .summary = "Train a model once on tables, and score it on the same rows",
    .help = "  -o, --output FILE          saves the model\n" OFFLINE_HELP "\n"
            "  tanhctl fit -c tanhd.ini nox turbine.csv -o nox.safetensors\n"
            "  tanhctl fit -c tanhd.ini nox --set recipe=plain --set steps=500 turbine.csv\n",
    .run = run_fit,
};
