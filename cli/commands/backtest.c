/* tanhctl backtest */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "backtest/backtest.h"
#include "backtest/page.h"
#include "base/times.h"
#include "commands/command.h"
#include "commands/offline.h"
#include "commands/output.h"
#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/message.h"
#include "trainer/setup.h"

struct listener {
    const struct feature_spec *rows;
    struct output_file output, page;
    bool shows_progress;
    int percent_shown;
};

static void print_class(FILE *file, const struct feature_spec *rows, double index)
{
    if (isnan(index))
        putc(',', file);
    else
        csv_print_text(file, feature_spec_label_name(rows, (size_t)index));
}

static void print_outcome(FILE *file, const struct feature_spec *rows,
                          const struct outcome *outcome)
{
    if (feature_spec_classifies(rows)) {
        print_class(file, rows, outcome->actual);
        print_class(file, rows, outcome->predicted);
        fputs(",,\n", file);
        return;
    }
    csv_print_number(file, outcome->actual);
    csv_print_number(file, outcome->predicted);
    csv_print_number(file, outcome->low);
    csv_print_number(file, outcome->high);
    putc('\n', file);
}

static int on_row(void *context, int64_t time, const struct outcome *outcomes, double done,
                  struct error *err)
{
    struct listener *listener = context;
    FILE *file = listener->output.file;
    for (size_t t = 0; file && t < listener->rows->target_count; t++) {
        char text[TIME_TEXT_SIZE];
        fputs(time_format(time, text), file);
        csv_print_text(file, listener->rows->targets[t].name);
        print_outcome(file, listener->rows, &outcomes[t]);
    }
    if (listener->shows_progress && (int)(100 * done) != listener->percent_shown) {
        listener->percent_shown = (int)(100 * done);
        fprintf(stderr, CTL_CLEAR_LINE "replaying: %d%%", listener->percent_shown);
    }
    return file && ferror(file) ? output_file_keep(&listener->output, err) : 0;
}

static int write_page(struct output_file *page, const struct backtest *backtest, json_t *result,
                      struct error *err)
{
    json_object_set_new(result, "report", page->file ? message_text(page->path) : json_null());
    if (!page->file)
        return 0;
    return page_write(page->file, backtest, result, err) ? -1 : output_file_keep(page, err);
}

static int replay(const struct offline *offline, struct listener *listener, json_t *result,
                  struct error *err)
{
    struct report_data data = {0};
    struct runner runner;
    runner_setup(&runner, offline->settings, user_kernel_cache());
    const struct backtest backtest = {
        .model = offline->model,
        .samples = offline->samples,
        .trainer = {runner_train, &runner},
        .warm_up = offline->warm_up,
        .label_delay = offline->label_delay < 0 ? BACKTEST_AT_NEXT_ROUND : offline->label_delay,
        .on_row = on_row,
        .context = listener,
        .report_data = listener->page.file ? &data : NULL,
    };
    const double start = runner_clock();
    int status = backtest_run(&backtest, result, err);
    if (listener->shows_progress)
        fputs(CTL_CLEAR_LINE, stderr);
    json_object_set_new(result, "seconds", json_real(runner_clock() - start));
    json_object_set_new(result, "output",
                        offline->output ? message_text(offline->output) : json_null());
    runner_report(&runner, result);
    if (status == 0 && listener->output.file)
        status = output_file_keep(&listener->output, err);
    if (status == 0)
        status = write_page(&listener->page, &backtest, result, err);
    report_data_free(&data);
    return status;
}

static int replay_to_files(const struct offline *offline, json_t *result, struct error *err)
{
    struct listener listener = {offline->model->rows, .shows_progress = isatty(STDERR_FILENO),
                                .percent_shown = -1};
    int status = offline->output ? output_file_open(&listener.output, offline->output, err) : 0;
    if (status == 0 && offline->report)
        status = output_file_open(&listener.page, offline->report, err);
    if (status == 0 && listener.output.file)
        fputs("time,target,actual,predicted,low,high\n", listener.output.file);
    if (status == 0)
        status = replay(offline, &listener, result, err);
    output_file_discard(&listener.output);
    output_file_discard(&listener.page);
    return status;
}

static void show_score(const char *method, double score, bool classes)
{
    ctl_say("  %-28s %.4g%s", method, classes ? 100 * score : score, classes ? "%" : "");
}

static void show_target(const char *name, const json_t *target)
{
    const bool classes = json_object_get(target, "accuracy");
    ctl_say("%s", "");
    if (field_integer(target, "scored") == 0) {
        ctl_say("%s: none of the predicted rows has a label", name);
        return;
    }
    ctl_say("%s: %s on %lld labels", name, classes ? "accuracy" : "mean absolute error",
            field_integer(target, "scored"));
    show_score("the model", field_number(target, classes ? "accuracy" : "mae"), classes);
    for (enum baseline each = 0; each < BASELINES; each++) {
        const json_t *score =
            json_object_get(json_object_get(target, "baselines"), baseline_key(each, classes));
        if (score)
            show_score(baseline_name(each, classes), json_number_value(score), classes);
    }
    if (!classes)
        ctl_say("  %.1f%% of the labels lay within their interval, which was %.4g wide on average",
                100 * field_number(target, "coverage"), field_number(target, "interval"));
}

static void show_rounds(const json_t *result)
{
    const json_t *history = json_object_get(result, "history");
    long long refused = 0, undone = 0;
    for (size_t i = 0; i < json_array_size(history); i++) {
        const char *verdict = field_text(json_array_get(history, i), "verdict");
        refused += strcmp(verdict, "refused") == 0;
        undone += strcmp(verdict, "rolled_back") == 0;
    }
    ctl_say(REPORT_ITEM "%lld, of which %lld were refused and %lld rolled back", "rounds",
            field_integer(result, "rounds"), refused, undone);
}

static void show_result(json_t *result)
{
    ctl_say("%s: %lld rows predicted, from %s to %s, in %.1f s", field_text(result, "model"),
            field_integer(result, "rows"), field_text(result, "from"), field_text(result, "to"),
            field_number(result, "seconds"));
    show_rounds(result);
    ctl_say(REPORT_ITEM "%lld of drift, %lld of an anomaly", "events",
            field_integer(result, "drifts"), field_integer(result, "anomalies"));
    if (field_integer(result, "skipped") > 0)
        ctl_say(REPORT_ITEM "%lld rows that lack an input", "skipped",
                field_integer(result, "skipped"));
    report_backend(result);
    if (*field_text(result, "output"))
        ctl_say(REPORT_ITEM "%s", "saved as", field_text(result, "output"));
    if (*field_text(result, "report"))
        ctl_say(REPORT_ITEM "%s", "report", field_text(result, "report"));
    json_t *targets = json_object_get(result, "targets");
    for (void *at = json_object_iter(targets); at; at = json_object_iter_next(targets, at))
        show_target(json_object_iter_key(at), json_object_iter_value(at));
}

/* So that files which give no row at all are refused with the reason. */
static int check_for_rows(const struct offline *offline, struct error *err)
{
    struct dataset dataset;
    if (offline_window(offline, &(struct window_size){.rows = 1}, &dataset, err))
        return -1;
    dataset_free(&dataset);
    return 0;
}

static int run_backtest(const struct ctl *ctl, int argc, char **argv)
{
    struct offline offline;
    int status = offline_open(&offline, ctl, argc, argv, OFFLINE_BACKTEST);
    if (status == EXIT_DONE) {
        struct error err;
        json_t *result = offline_result(&offline);
        status = check_for_rows(&offline, &err) || replay_to_files(&offline, result, &err)
                     ? ctl_fail(ctl, &err)
                     : remote_show(ctl, json_incref(result), show_result);
        json_decref(result);
    }
    offline_close(&offline);
    return status;
}

const struct command backtest_command = {
    .name = "backtest",
    .arguments =
        "-c CONFIG [OPTION...] MODEL FILE... --warm-up D [-o FILE.csv] [--report FILE.html]",
    .summary = "Replay tables through the daemon's own code, and score its predictions",
    .help = "  --warm-up D                the first round runs this long after the first sample\n"
            "  --label-delay D            labels come this late; by default, at the next round\n"
            "  -o, --output FILE          saves time,target,actual,predicted,low,high\n"
            "  --report FILE              saves a page of plots and figures, for a "
            "browser\n" OFFLINE_HELP "\n"
            "  tanhctl backtest -c tanhd.ini nox turbine.csv --warm-up 30d --report nox.html\n"
            "  tanhctl backtest -c tanhd.ini nox turbine.csv --warm-up 30d --label-delay 8h\n",
    .run = run_backtest,
};
