/* tanhctl backtest */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backtest/backtest.h"
#include "backtest/page.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/backtest_monitor.h"
#include "commands/command.h"
#include "commands/offline.h"
#include "commands/output.h"
#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/message.h"
#include "protocol/reports.h"

#define MOST_HORIZONS_SHOWN 24

struct listener {
    const struct feature_spec *spec;
    struct output_file output, page;
    bool shows_progress;
    int percent_shown;
};

static void print_value(FILE *file, const struct feature_spec *spec, double value)
{
    const char *class = output_class(spec, value);
    if (class)
        csv_print_text(file, class);
    else
        csv_print_number(file, value);
}

static void print_outcome(FILE *file, const struct feature_spec *spec,
                          const struct outcome *outcome)
{
    const bool has_interval = !output_type(spec)->is_categorical;
    print_value(file, spec, outcome->actual);
    print_value(file, spec, outcome->predicted.value);
    csv_print_number(file, has_interval ? outcome->predicted.low : NAN);
    csv_print_number(file, has_interval ? outcome->predicted.high : NAN);
}

static int on_row(void *context, int64_t time, const struct outcome *outcomes, double done,
                  struct error *err)
{
    struct listener *listener = context;
    FILE *file = listener->output.file;
    const struct feature_spec *spec = listener->spec;
    for (size_t i = 0; file && i < spec->value_count; i++) {
        const size_t value = feature_spec_nearest_first(spec, i);
        char text[TIME_TEXT_SIZE];
        fputs(time_format(time, text), file);
        csv_print_text(file, feature_spec_target_name(spec, value));
        print_outcome(file, spec, &outcomes[value]);
        if (spec->horizon_count > 1)
            fprintf(file, ",%" PRId64, spec->outputs[value].horizon / spec->step);
        putc('\n', file);
    }
    if (listener->shows_progress && (int)(100 * done) != listener->percent_shown) {
        listener->percent_shown = (int)(100 * done);
        fprintf(stderr, CTL_CLEAR_LINE "replaying: %d%%", listener->percent_shown);
    }
    return file && ferror(file) ? output_file_keep(&listener->output, err) : 0;
}

static int write_page(struct output_file *file, const struct offline *offline,
                      struct backtest_page *page, struct error *err)
{
    const char **files = offline_file_names(offline, err);
    if (!files)
        return -1;
    page->origin.files = files;
    page->origin.file_count = offline->tables.table_count;
    const int result = page_write(file->file, page, err);
    free(files);
    return result ? -1 : output_file_keep(file, err);
}

static void add_figures(json_t *object, const struct figures *figures, size_t count,
                        const struct feature_spec *spec)
{
    const struct output_type *type = output_type(spec);
    const struct figure_means means = figures_means(figures, count, spec);
    json_object_set_new(object, type->words->score_key,
                        message_number(output_score(type, means.error)));
    if (!type->is_categorical) {
        json_object_set_new(object, "rmse", message_number(means.rmse));
        json_object_set_new(object, "coverage", message_number(means.coverage));
        json_object_set_new(object, "interval", message_number(means.interval));
    }
    json_t *baselines = json_object();
    for (enum baseline each = 0; each < BASELINES; each++)
        if (means.has_baseline[each])
            json_object_set_new(baselines, type->words->baselines[each].key,
                                message_number(output_score(type, means.baselines[each])));
    json_object_set_new(object, "baselines", baselines);
    json_object_set_new(object, "scored", json_integer(means.scored));
}

static json_t *describe_curve(const struct feature_spec *spec, const struct figures *figures,
                              size_t target)
{
    json_t *curve = json_array();
    for (size_t i = target; i < spec->value_count; i += spec->target_count) {
        const size_t value = feature_spec_nearest_first(spec, i);
        json_t *point =
            json_pack("{sI}", "horizon", (json_int_t)(spec->outputs[value].horizon / spec->step));
        add_figures(point, &figures[value], 1, spec);
        json_array_append_new(curve, point);
    }
    return curve;
}

static void add_importance(json_t *object, const struct importance *importance, size_t target)
{
    json_t *inputs = json_object(), *delays = json_object();
    for (size_t i = 0; i < importance_groups(importance); i++) {
        const struct importance_group *group = importance_group(importance, i);
        json_t *rise = message_number(importance_rise(importance, i, target));
        if (*group->delay && !json_object_get(delays, group->input))
            json_object_set_new(delays, group->input, json_object());
        if (*group->delay)
            json_object_set_new(json_object_get(delays, group->input), group->delay, rise);
        else
            json_object_set_new(inputs, group->input, rise);
    }
    json_object_set_new(object, "importance", inputs);
    json_object_set_new(object, "importance_by_delay", delays);
}

static json_t *describe_targets(const struct backtest *backtest,
                                const struct backtest_result *result)
{
    const struct feature_spec *spec = backtest->model->spec;
    const struct importance *importance =
        backtest->report_data ? backtest->report_data->importance : NULL;
    json_t *targets = json_object();
    for (size_t t = 0; t < spec->target_count; t++) {
        json_t *target = json_object();
        add_figures(target, &result->figures[t], 1, spec);
        if (spec->horizon_count > 1)
            json_object_set_new(target, "curve", describe_curve(spec, result->figures, t));
        if (importance)
            add_importance(target, importance, t);
        json_object_set_new(targets, spec->targets[t].name, target);
    }
    return targets;
}

/* Adds the fields that docs/backtest.md lists. */
static void describe_result(json_t *json, const struct backtest *backtest,
                            const struct backtest_result *result)
{
    json_t *history = json_array(), *events = json_array();
    for (size_t i = 0; i < result->history_count; i++)
        json_array_append_new(history, round_report_to_json(&result->history[i]));
    for (size_t i = 0; i < result->findings.count; i++)
        json_array_append_new(events, finding_to_json(&result->findings.items[i], NULL));
    add_figures(json, result->figures, backtest->model->spec->target_count, backtest->model->spec);
    json_t *fields = json_pack(
        "{so so so sI sI sI sI sI sI so so}", "targets", describe_targets(backtest, result), "from",
        message_time(result->from), "to", message_time(result->to), "rows",
        (json_int_t)result->rows, "skipped", (json_int_t)result->skipped, "marked",
        (json_int_t)result->marked, "rounds", (json_int_t)result->rounds, "drifts",
        (json_int_t)result->finding_counts[FINDING_DRIFT], "anomalies",
        (json_int_t)result->finding_counts[FINDING_ANOMALY], "history", history, "events", events);
    if (backtest->model->spec->when)
        json_object_set_new(fields, "idle", json_integer(result->idle));
    json_object_update(json, fields);
    json_decref(fields);
    json_object_set_new(json, "feature_changes", json_integer(result->feature_changes));
    json_object_set_new(json, "advice",
                        *result->advice ? json_string(result->advice) : json_null());
    if (result->spec->known_count > 0)
        json_object_set_new(json, "caveat", json_string(BACKTEST_KNOWN_CAVEAT));
}

static void show_score(const struct output_type *type, const char *method, double error)
{
    ctl_say("  %-28s %.4g%s", method, (type->is_categorical ? 100 : 1) * output_score(type, error),
            type->is_categorical ? "%" : "");
}

static void show_curve(const struct feature_spec *spec, size_t t, const struct figures *figures)
{
    const size_t stride = (spec->horizon_count - 1) / MOST_HORIZONS_SHOWN + 1;
    ctl_say("  %-10s %10s %14s %9s", "horizon", "error", "best baseline", "coverage");
    for (size_t back = spec->horizon_count; back-- > 0;) {
        const size_t value = back * spec->target_count + t;
        const struct figure_means means = figures_means(&figures[value], 1, spec);
        char text[UNITS_TEXT_SIZE];
        if (back % stride == 0 || back == spec->horizon_count - 1)
            ctl_say("  %-10s %10.4g %14.4g %8.1f%%",
                    duration_format(spec->outputs[value].horizon, text), means.error,
                    means.baselines[means.best], 100 * means.coverage);
    }
}

static void show_target(const struct feature_spec *spec, size_t t, const struct figures *figures)
{
    const struct output_type *type = output_type(spec);
    const struct figure_means means = figures_means(&figures[t], 1, spec);
    ctl_say("%s", "");
    if (means.scored == 0) {
        ctl_say("%s: none of the predicted rows has a label", spec->targets[t].name);
        return;
    }
    ctl_say("%s: %s on %" PRId64 " labels%s", spec->targets[t].name, type->words->score_name,
            means.scored, spec->horizon_count > 1 ? ", at the farthest horizon" : "");
    show_score(type, "the model", means.error);
    for (enum baseline each = 0; each < BASELINES; each++)
        if (means.has_baseline[each])
            show_score(type, type->words->baselines[each].name, means.baselines[each]);
    if (!type->is_categorical)
        ctl_say("  %.1f%% of the labels lay within their interval, which was %.4g wide on average",
                100 * means.coverage, means.interval);
    if (spec->horizon_count > 1)
        show_curve(spec, t, figures);
}

static void show_result(const struct offline *offline, const struct backtest_result *result,
                        const json_t *json, double seconds)
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    ctl_say("%s: %" PRId64 " rows predicted, from %s to %s, in %.1f s", offline->model->name,
            result->rows, time_format(result->from, from), time_format(result->to, to), seconds);
    ctl_say(REPORT_ITEM "%" PRId64 ", of which %" PRId64 " were refused and %" PRId64
                        " rolled back",
            "rounds", result->rounds, result->verdicts[VERDICT_REFUSED],
            result->verdicts[VERDICT_ROLLED_BACK]);
    ctl_say(REPORT_ITEM "%" PRId64 " of drift, %" PRId64 " of an anomaly", "events",
            result->finding_counts[FINDING_DRIFT], result->finding_counts[FINDING_ANOMALY]);
    if (result->skipped > 0)
        ctl_say(REPORT_ITEM "%" PRId64 " rows that lack an input", "skipped", result->skipped);
    if (result->idle > 0)
        ctl_say(REPORT_ITEM "%" PRId64 " steps, which have no row", "idle", result->idle);
    if (result->marked > 0)
        ctl_say(REPORT_ITEM "%" PRId64 " rows, which are not scored", "marked", result->marked);
    offline_show_features(json);
    if (result->spec->known_count > 0)
        ctl_say(REPORT_ITEM "%s", "known", BACKTEST_KNOWN_CAVEAT);
    report_backend(json);
    if (offline->output)
        ctl_say(REPORT_ITEM "%s", "saved as", offline->output);
    if (offline->report)
        ctl_say(REPORT_ITEM "%s", "report", offline->report);
    for (size_t t = 0; t < offline->model->spec->target_count; t++)
        show_target(offline->model->spec, t, result->figures);
    if (*result->advice) {
        ctl_say("%s", "");
        ctl_say("%s", result->advice);
    }
}

static int print_result(const struct ctl *ctl, const struct offline *offline,
                        const struct backtest_page *run, const struct runner_result *backend,
                        double seconds)
{
    json_t *json = offline_result(offline);
    offline_add_features(json, run->result->spec);
    runner_result_add_to(json, backend);
    int status = EXIT_DONE;
    if (ctl->json) {
        describe_result(json, run->backtest, run->result);
        json_object_set_new(json, "seconds", json_real(seconds));
        json_object_set_new(json, "output",
                            offline->output ? message_text(offline->output) : json_null());
        json_object_set_new(json, "report",
                            offline->report ? message_text(offline->report) : json_null());
        status = ctl_print_json(json);
    } else {
        show_result(offline, run->result, json, seconds);
    }
    json_decref(json);
    return status;
}

static int open_files(const struct offline *offline, struct listener *listener, struct error *err)
{
    /* So that files which give no row at all are refused with the reason. */
    struct dataset dataset;
    if (offline_window(offline, &(struct window_size){.rows = 1}, &dataset, err))
        return -1;
    dataset_free(&dataset);

    if ((offline->output && output_file_open(&listener->output, offline->output, err)) ||
        (offline->report && output_file_open(&listener->page, offline->report, err)))
        return -1;
    if (offline->output)
        fprintf(listener->output.file, "time,target,actual,predicted,low,high%s\n",
                listener->spec->horizon_count > 1 ? ",horizon" : "");
    return 0;
}

static int replay(const struct ctl *ctl, const struct offline *offline)
{
    struct listener listener = {offline->model->spec, .shows_progress = isatty(STDERR_FILENO),
                                .percent_shown = -1};
    struct report_data data = {0};
    struct runner runner = settings_runner(offline->settings, user_kernel_cache());
    const struct backtest backtest = {
        .model = offline->model,
        .samples = offline->samples,
        .trainer = {runner_train, &runner},
        .warm_up = offline->warm_up,
        .label_delay = offline->label_delay < 0 ? BACKTEST_AT_NEXT_ROUND : offline->label_delay,
        .on_row = on_row,
        .context = &listener,
        .report_data = offline->report ? &data : NULL,
    };
    struct backtest_result result = {0};
    struct error err;
    const double start = runner_clock();
    bool failed = open_files(offline, &listener, &err) || backtest_run(&backtest, &result, &err);
    const double seconds = runner_clock() - start;
    if (listener.shows_progress)
        fputs(CTL_CLEAR_LINE, stderr);

    struct backtest_page page = {&backtest, &result,
                                 .origin.backend = tanhd_backend_name(runner.result.used)};
    if (!failed && offline->output)
        failed = output_file_keep(&listener.output, &err);
    if (!failed && offline->report)
        failed = write_page(&listener.page, offline, &page, &err);
    const int status =
        failed ? ctl_fail(ctl, &err) : print_result(ctl, offline, &page, &runner.result, seconds);
    output_file_discard(&listener.output);
    output_file_discard(&listener.page);
    backtest_result_free(&result);
    report_data_free(&data);
    return status;
}

static int run_backtest(const struct ctl *ctl, int argc, char **argv)
{
    struct offline offline;
    int status = offline_open(&offline, ctl, argc, argv, OFFLINE_BACKTEST);
    if (status == EXIT_DONE)
        status = (offline.spec->is_monitor ? backtest_monitor : replay)(ctl, &offline);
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
            "  --truth COLUMN             scores a monitor by a column that is not 0 in a fault\n"
            "  --baseline FILE            a monitor learns from this table alone, and needs no "
            "warm-up\n"
            "  --report FILE              saves a page of plots and figures, for a "
            "browser\n" OFFLINE_HELP "\n"
            "  tanhctl backtest -c tanhd.ini nox turbine.csv --warm-up 30d --report nox.html\n"
            "  tanhctl backtest -c tanhd.ini nox turbine.csv --warm-up 30d --label-delay 8h\n",
    .run = run_backtest,
};
