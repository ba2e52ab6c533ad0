/* tanhctl fit */
#include <stdlib.h>
#include <unistd.h>

#include "ctl/kernel_cache.h"
#include "ctl/model_file.h"
#include "ctl/offline.h"
#include "ctl/remote.h"
#include "ctl/report.h"
#include "protocol/message.h"
#include "trainer/setup.h"

#define CLEAR_LINE "\r\033[K"

struct fit {
    const struct offline *offline;
    struct window window;
    struct drive drive;
    int percent_shown;
    double score, seconds;
};

static void show_progress(void *context, enum tanhd_backend backend, uint32_t done, uint32_t steps)
{
    struct fit *fit = context;
    const int percent = (int)(100 * (uint64_t)done / steps);
    if (done == 0 || percent != fit->percent_shown)
        fprintf(stderr, CLEAR_LINE "training on %s: %d%%", tanhd_backend_name(backend), percent);
    fit->percent_shown = percent;
}

static int save(const struct tanhd_model *model, const char *path, struct error *err)
{
    size_t size;
    struct tanhd_error cause;
    void *bytes = tanhd_model_save(model, &size, &cause);
    if (!bytes)
        return error_from_engine(err, ERROR_SYSTEM, &cause);
    const int result = model_file_write(path, bytes, size, err);
    free(bytes);
    return result;
}

static int learn(struct fit *fit, struct error *err)
{
    const struct model_settings *settings = fit->offline->model;
    const struct window *window = &fit->window;
    const struct examples examples = {window->count,    window->inputs, window->outputs,
                                      window->features, window->labels, window->classes};
    char *note = row_recipe_to_json(settings->rows, err);
    if (!note)
        return -1;
    const double start = drive_clock();
    struct tanhd_model *model =
        recipe_learn(&settings->recipe, &examples, note, drive_train, &fit->drive, err);
    fit->seconds = drive_clock() - start;
    free(note);
    if (fit->drive.on_progress)
        fputs(CLEAR_LINE, stderr);

    int result = model ? recipe_score(model, &examples, &fit->score, err) : -1;
    if (result == 0 && fit->offline->output)
        result = save(model, fit->offline->output, err);
    tanhd_model_free(model);
    return result;
}

static json_t *make_report(const struct fit *fit)
{
    const char *output = fit->offline->output;
    json_t *figures = json_pack(
        "{sI sb sI so? ss so so sf so?}", "rows", (json_int_t)fit->window.count, "capped",
        fit->window.capped, "steps", (json_int_t)fit->drive.steps,
        fit->window.classes ? "accuracy" : "mse", json_real(fit->score), "backend",
        tanhd_backend_name(fit->drive.backend), "details", message_text(fit->drive.details),
        "passed_over", drive_reasons_json(&fit->drive.passed_over), "seconds", fit->seconds,
        "output", output ? message_text(output) : NULL);
    json_t *report = offline_result(fit->offline, &fit->window);
    json_object_update(report, figures);
    json_decref(figures);
    return report;
}

static void show_report(json_t *report)
{
    char figures[REPORT_SIZE];
    ctl_say("%s: %s", field_text(report, "model"), report_figures(report, figures));
    ctl_say(REPORT_ITEM "%lld", "steps", field_integer(report, "steps"));
    report_backend(report);
    report_rows(report);
    if (*field_text(report, "output"))
        ctl_say(REPORT_ITEM "%s", "saved as", field_text(report, "output"));
}

static int fit_model(const struct ctl *ctl, const struct offline *offline)
{
    struct fit fit = {.offline = offline};
    struct error err;
    if (offline_window(offline, &offline->model->window, &fit.window, &err) < 0)
        return ctl_fail(ctl, &err);
    if (fit.window.count < offline->model->min_rows)
        ctl_remark("warning: only %zu rows; the daemon would wait for min_rows, which is %u",
                   fit.window.count, offline->model->min_rows);

    drive_setup(&fit.drive, offline->settings, user_kernel_cache());
    fit.drive.on_progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    fit.drive.context = &fit;
    const int status = learn(&fit, &err) < 0 ? ctl_fail(ctl, &err)
                                             : remote_show(ctl, make_report(&fit), show_report);
    window_free(&fit.window);
    return status;
}

static int run_fit(const struct ctl *ctl, int argc, char **argv)
{
    struct offline offline;
    int status = offline_open(&offline, ctl, argc, argv, true);
    if (status == EXIT_DONE)
        status = fit_model(ctl, &offline);
    offline_close(&offline);
    return status;
}

const struct command fit_command = {
    .name = "fit",
    .arguments = "-c CONFIG [OPTION...] MODEL FILE... [-o FILE.safetensors]",
    .summary = "Train a model once on tables, and score it on the same rows",
    .help = "  -o, --output FILE          saves the model\n" OFFLINE_HELP "\n"
            "  tanhctl fit -c tanhd.ini nox turbine.csv -o nox.safetensors\n"
            "  tanhctl fit -c tanhd.ini nox --set recipe=plain --set steps=500 turbine.csv\n",
    .run = run_fit,
};
