#include "commands/backtest_monitor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "backtest/monitor_backtest.h"
#include "backtest/monitor_page.h"
#include "base/array.h"
#include "base/units.h"
#include "commands/output.h"
#include "commands/report.h"
#include "protocol/message.h"
#include "protocol/reports.h"

#define MOST_SHOWN 20 /* Alarms, and faults. */

struct listener {
    struct output_file output, page;
    bool shows_progress;
    int percent_shown;
};

static int on_row(void *context, const struct row_score *score, enum monitor_state state,
                  double done, struct error *err)
{
    struct listener *listener = context;
    FILE *file = listener->output.file;
    if (file) {
        char time[TIME_TEXT_SIZE];
        fputs(time_format(score->time, time), file);
        csv_print_number(file, score->score);
        csv_print_number(file, state == MONITOR_ALARM);
        csv_print_text(file, score->channel_count > 0 ? score->channels[0].name : "");
        putc('\n', file);
    }
    if (listener->shows_progress && (int)(100 * done) != listener->percent_shown) {
        listener->percent_shown = (int)(100 * done);
        fprintf(stderr, CTL_CLEAR_LINE "replaying: %d%%", listener->percent_shown);
    }
    return file && ferror(file) ? output_file_keep(&listener->output, err) : 0;
}

static double share(int64_t part, int64_t whole)
{
    return (double)part / (double)whole;
}

static void add_detection(json_t *json, const struct monitor_result *result, int64_t step)
{
    const struct detection *detection = &result->detection;
    json_t *faults = json_array();
    for (const struct fault *each = result->faults;
         each != ARRAY_END(result->faults, result->fault_count); each++)
        json_array_append_new(
            faults, json_pack("{so so so}", "from", message_time(each->from), "to",
                              message_time(each->to), "delay",
                              each->caught_at == INT64_MAX
                                  ? json_null()
                                  : json_integer(time_add(each->caught_at, -each->from) / step)));
    json_object_update_new(
        json,
        json_pack("{so so so sI sI so}", "f1", message_number(detection_f1(detection)), "caught",
                  message_number(share(detection->caught, detection->faulty)), "false_alarm_rate",
                  message_number(share(detection->false_alarms, detection->healthy)), "faulty_rows",
                  (json_int_t)detection->faulty, "healthy_rows", (json_int_t)detection->healthy,
                  "faults", faults));
}

/* Adds the fields that docs/monitors.md lists. */
static void describe_result(json_t *json, const struct offline *offline,
                            const struct monitor_result *result)
{
    json_t *alarms = json_array(), *history = json_array();
    for (size_t i = 0; i < result->alarm_count; i++)
        json_array_append_new(
            alarms, alarm_to_json(&result->alarms[i], (int64_t)i + 1, offline->model->name));
    for (size_t i = 0; i < result->history_count; i++)
        json_array_append_new(history, round_report_to_json(&result->history[i]));
    json_object_update_new(
        json, json_pack("{so so sI sI sI so sI so so}", "from", message_time(result->from), "to",
                        message_time(result->to), "rows", (json_int_t)result->rows, "alarm_rows",
                        (json_int_t)result->states[MONITOR_ALARM], "unfamiliar_rows",
                        (json_int_t)result->states[MONITOR_UNFAMILIAR], "alarms", alarms, "rounds",
                        (json_int_t)result->history_count, "history", history, "output",
                        offline->output ? message_text(offline->output) : json_null()));
    json_object_set_new(json, "report",
                        offline->report ? message_text(offline->report) : json_null());
    offline_add_features(json, offline->spec);
    if (offline->truth)
        add_detection(json, result, offline->spec->step);
}

static void show_alarms(const struct monitor_result *result)
{
    ctl_say("%s", "");
    if (result->alarm_count == 0)
        ctl_say("There was no alarm.");
    for (size_t i = 0; i < result->alarm_count && i < MOST_SHOWN; i++) {
        const struct alarm *alarm = &result->alarms[i];
        const struct alarm_channel *worst = &alarm->channels[0];
        char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
        ctl_say("alarm %zu, %s to %s, score %.3g: %s was %.6g, and %.6g was expected", i + 1,
                time_format(alarm->from, from),
                alarm->to == ALARM_OPEN ? "the end" : time_format(alarm->to, to), alarm->score,
                worst->name, worst->actual, worst->expected);
    }
    if (result->alarm_count > MOST_SHOWN)
        ctl_say("and %zu more; --json lists them all", result->alarm_count - MOST_SHOWN);
}

static void show_detection(const struct monitor_result *result, const char *truth)
{
    const struct detection *detection = &result->detection;
    ctl_say("%s", "");
    ctl_say("Beside %s, row by row:", truth);
    if (detection->faulty > 0) {
        ctl_say(REPORT_ITEM "%.1f%% of %" PRId64 " faulty rows", "caught",
                100 * share(detection->caught, detection->faulty), detection->faulty);
        ctl_say(REPORT_ITEM "%.3f", "F1", detection_f1(detection));
    }
    if (detection->healthy > 0)
        ctl_say(REPORT_ITEM "%.1f%% of %" PRId64 " healthy rows", "false alarms",
                100 * share(detection->false_alarms, detection->healthy), detection->healthy);
    for (size_t i = 0; i < result->fault_count && i < MOST_SHOWN; i++) {
        const struct fault *fault = &result->faults[i];
        const bool is_missed = fault->caught_at == INT64_MAX;
        char from[TIME_TEXT_SIZE], delay[UNITS_TEXT_SIZE];
        ctl_say(REPORT_ITEM "from %s, %s%s", "fault", time_format(fault->from, from),
                is_missed ? "missed" : "caught after ",
                is_missed ? "" : duration_format(time_add(fault->caught_at, -fault->from), delay));
    }
}

static void show_result(const struct offline *offline, const struct monitor_result *result,
                        const json_t *json, double seconds)
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    ctl_say("%s: %" PRId64 " rows of %zu channels scored, from %s to %s, in %.1f s",
            offline->model->name, result->rows, offline->spec->watched_count,
            time_format(result->from, from), time_format(result->to, to), seconds);
    ctl_say(REPORT_ITEM "%zu", "rounds", result->history_count);
    ctl_say(REPORT_ITEM "%zu, for %.2f%% of the rows", "alarms", result->alarm_count,
            100 * share(result->states[MONITOR_ALARM], result->rows));
    if (result->states[MONITOR_UNFAMILIAR] > 0)
        ctl_say(REPORT_ITEM "%" PRId64 " rows, whose inputs were beyond what it had learned",
                "unfamiliar", result->states[MONITOR_UNFAMILIAR]);
    report_backend(json);
    if (offline->output)
        ctl_say(REPORT_ITEM "%s", "saved as", offline->output);
    if (offline->report)
        ctl_say(REPORT_ITEM "%s", "report", offline->report);
    show_alarms(result);
    if (offline->truth)
        show_detection(result, offline->truth);
}

static int print_result(const struct ctl *ctl, const struct offline *offline,
                        const struct monitor_result *result, const struct runner_result *backend,
                        double seconds)
{
    json_t *json = offline_result(offline);
    runner_result_add_to(json, backend);
    int status = EXIT_DONE;
    if (ctl->json) {
        describe_result(json, offline, result);
        json_object_set_new(json, "seconds", json_real(seconds));
        status = ctl_print_json(json);
    } else {
        show_result(offline, result, json, seconds);
    }
    json_decref(json);
    return status;
}

static int write_page(struct output_file *file, const struct offline *offline,
                      struct monitor_page *page, struct error *err)
{
    const char **files = offline_file_names(offline, err);
    if (!files)
        return -1;
    page->origin.files = files;
    page->origin.file_count = offline->tables.table_count;
    const int result = monitor_page_write(file->file, page, err);
    free(files);
    return result ? -1 : output_file_keep(file, err);
}

int backtest_monitor(const struct ctl *ctl, const struct offline *offline)
{
    struct listener listener = {.shows_progress = isatty(STDERR_FILENO), .percent_shown = -1};
    struct runner runner = settings_runner(offline->settings, user_kernel_cache());
    struct monitor_data data = {0};
    const struct monitor_backtest backtest = {
        .model = offline->model,
        .spec = offline->spec,
        .samples = offline->samples,
        .baseline = offline->baseline_samples,
        .warm_up = offline->warm_up < 0 ? 0 : offline->warm_up,
        .truth = offline->truth,
        .trainer = {runner_train, &runner},
        .on_row = on_row,
        .context = &listener,
        .data = offline->report ? &data : NULL,
    };
    struct monitor_result result = {0};
    struct error err;
    const double start = runner_clock();
    bool failed = offline->output && output_file_open(&listener.output, offline->output, &err);
    if (!failed && offline->output)
        fputs("time,score,alarm,channel\n", listener.output.file);
    if (!failed && offline->report)
        failed = output_file_open(&listener.page, offline->report, &err);
    failed = failed || monitor_backtest_run(&backtest, &result, &err);
    const double seconds = runner_clock() - start;
    if (listener.shows_progress)
        fputs(CTL_CLEAR_LINE, stderr);
    if (!failed && offline->output)
        failed = output_file_keep(&listener.output, &err);
    struct monitor_page page = {&backtest, &result, offline->baseline,
                                .origin.backend = tanhd_backend_name(runner.result.used)};
    if (!failed && offline->report)
        failed = write_page(&listener.page, offline, &page, &err);
    const int status =
        failed ? ctl_fail(ctl, &err) : print_result(ctl, offline, &result, &runner.result, seconds);
    output_file_discard(&listener.output);
    output_file_discard(&listener.page);
    monitor_data_free(&data);
    monitor_result_free(&result);
    return status;
}
