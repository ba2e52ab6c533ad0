/* A metric is one row of a table here. Prometheus wants all series of a metric together, so each
 * table is a function that gives one row for one source, model, target or watched channel. */
#include "publish/metrics.h"

#include <math.h>
#include <string.h>

#include "base/times.h"
#include "publish/problems.h"

struct metric {
    const char *name; /* After "tanhd_". A counter's ends in "_total". NULL ends a table. */
    double value;     /* NaN leaves the series out. */
    const char *help;
};

static double only_if(bool is_known, double value)
{
    return is_known ? value : NAN;
}

static double seconds_since(const struct status *status, int64_t time)
{
    return time == STATUS_NO_TIME ? NAN : (double)time_add(status->time, -time) / SECOND;
}

static struct metric daemon_metric(const struct status *status, size_t row)
{
    const struct store_status *store = &status->store;
    double failed_backends = 0;
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++)
        failed_backends += status->failed_backends.of[backend].code != TANHD_OK;
    const struct metric table[] = {
        {"store_samples", (double)status->samples, "Samples in the store."},
        {"store_channels", (double)status->channels, "Channels that have samples."},
        {"store_size_bytes", (double)store->bytes, "The size of the database and its log."},
        {"store_max_size_bytes", (double)store->max_size, "The size that it is held to."},
        {"store_disk_free_bytes", (double)store->disk_free, "What its disk has left."},
        {"store_failing", store->failure.code != ERROR_NONE, "1 while samples are being refused."},
        {"store_damaged", store->damaged_folder || store->new_lost_blocks > 0,
         "1 if a database has been set aside, or a block lost."},
        {"store_held_samples", (double)store->held, "Samples that wait for a failing disk."},
        {"store_lost_samples_total", (double)store->lost, "Samples that were not stored."},
        {"store_pruned_samples_total", (double)store->pruned, "Samples that made room."},
        {"store_expired_samples_total", (double)store->expired, "Samples past their keep."},
        {"store_lost_records_total", (double)store->lost_records, "Records that were not stored."},
        {"clock_trusted", status->is_clock_trusted, "0 while the clock is in doubt."},
        {"reload_failed", status->reload_failure.code != ERROR_NONE,
         "1 if the last reload changed nothing."},
        {"failed_backends", failed_backends, "Back ends that are left out."},
        {0},
    };
    return table[row];
}

static struct metric source_metric(const struct status *status, const struct source_status *source,
                                   size_t row)
{
    const int64_t last = source->last_sample - time_phase(source->last_sample, MILLISECOND);
    const struct metric table[] = {
        {"source_up", source->state != SOURCE_FAILED && source->state != SOURCE_CONNECTING,
         "0 while a source has failed or is connecting."},
        {"source_samples_total", (double)source->samples, "Samples taken."},
        {"source_rejects_total", (double)source->rejected.count,
         "Lines, messages or requests refused."},
        {"source_ignored_total", (double)source->ignored.count, "Values that were no reading."},
        {"source_published_total", only_if(source->publishes, (double)source->published),
         "Messages sent to a broker."},
        {"source_unpublished_total", only_if(source->publishes, (double)source->unpublished),
         "Those that could not be."},
        {"source_sample_age_seconds", only_if(source->samples > 0, seconds_since(status, last)),
         "Since its last sample came."},
        {0},
    };
    return table[row];
}

static struct metric model_metric(const struct status *status, const struct model_status *model,
                                  size_t row)
{
    const struct round_report *last = &model->last_round;
    const int64_t *findings = model->journal.findings;
    const bool has_targets = !model->is_monitor;
    const struct fleet *fleet = model->peers.fleet;
    const struct metric table[] = {
        {"model_version", (double)model_version_number(model->version),
         "The version that serves, or 0."},
        {"model_can_predict", model_status_can_predict(model), "0 without version or input."},
        {"model_idle", model_status_is_idle(model), "1 while its condition does not hold."},
        {"model_age_seconds", seconds_since(status, model->trained_at),
         "Since the serving version was trained."},
        {"model_label_age_seconds",
         only_if(model->version, seconds_since(status, model->newest_label)),
         "Since the time of its newest label."},
        {"model_outdated", model->outdated, "1 if the configuration has changed since."},
        {"model_paused", model->paused, "1 while its rounds are paused."},
        {"model_pinned", model->pinned, "1 while a rollback pins its version."},
        {"model_training", model->training, "1 during a round."},
        {"model_drifting", only_if(has_targets, model->drifting),
         "1 while its error stays far too high."},
        {"model_no_better", only_if(has_targets, model->no_better),
         "1 if it does not beat a naive baseline."},
        {"model_peers", only_if(fleet, fleet ? (double)fleet->count : 0),
         "Like machines whose models it has."},
        {"model_borrowed_ratio", only_if(fleet, model->peers.share),
         "Their share of a prediction."},
        {"model_round_failed", last->failure != NULL, "1 if its last round failed."},
        {"model_round_seconds",
         only_if(*last->cause && last->seconds != REPORT_NONE, last->seconds),
         "What its last round took."},
        {"model_round_rows", only_if(*last->cause && last->rows != REPORT_NONE, (double)last->rows),
         "The rows that its last round found."},
        {"model_drifts_total", only_if(has_targets, (double)findings[FINDING_DRIFT]),
         "Times that drift has set in."},
        {"model_anomalies_total", only_if(has_targets, (double)findings[FINDING_ANOMALY]),
         "Labels far from the prediction."},
        {0},
    };
    return table[row];
}

/* A `model` of NULL gives only the name and the help. */
static struct metric target_metric(const struct model_status *model, size_t target, size_t row)
{
    const struct target_skill skill = model ? model->skills[target] : (struct target_skill){0};
    const bool is_live = skill.live.labels > 0;
    const bool is_number = model && !output_type(model->version->spec)->is_categorical;
    struct estimate now = {NAN, NAN, NAN};
    if (is_number && model->prediction)
        now = prediction_estimate(model->prediction, target);
    const struct metric table[] = {
        {"live_error", only_if(is_live, skill.live.error),
         "Mean absolute error, or the share of wrong classes."},
        {"live_baseline_error", only_if(is_live, skill.live.baseline_error),
         "The same for a naive baseline."},
        {"live_coverage_ratio", only_if(is_live && is_number, skill.coverage),
         "The share of labels in their interval."},
        {"live_labels", only_if(is_live, trunc(skill.live.labels)),
         "The newest labels, which the live figures are of."},
        {"expected_error", skill.expected.error, "The error on held-back rows."},
        {"measured", is_number ? model->measured[target] : NAN, "The newest label."},
        {"prediction", now.value, "The prediction of the present moment."},
        {"prediction_low", now.low, "The lower end of its interval."},
        {"prediction_high", now.high, "The upper end of its interval."},
        {0},
    };
    return table[row];
}

/* A monitor's newest row, unless that is of the past. */
static const struct row_score *present_row(const struct model_status *model)
{
    return model->is_silent || model_status_is_idle(model) ? NULL : model->monitor.row;
}

static struct metric monitor_metric(const struct status *status, const struct model_status *model,
                                    size_t row)
{
    const struct monitor_status *monitor = &model->monitor;
    const struct row_score *now = present_row(model);
    const struct metric table[] = {
        {"monitor_learning", monitor->is_learning, "1 until it has learned a baseline."},
        {"monitor_score", now ? now->score : NAN, "Above 1, the machine is unlike a well one."},
        {"monitor_score_age_seconds",
         seconds_since(status, monitor->row ? monitor->row->time : STATUS_NO_TIME),
         "Since the time of the newest row that it has scored."},
        {"monitor_unfamiliar", now && now->is_unfamiliar,
         "1 while its inputs are beyond those learned."},
        {"monitor_alarm", monitor->alarm != NULL, "1 while an alarm is open."},
        {"monitor_acknowledged", monitor->alarm && monitor->alarm->is_acknowledged,
         "1 if the open alarm has been acknowledged."},
        {"monitor_alarms_total", (double)model->journal.alarms, "Alarms raised."},
        {0},
    };
    return table[row];
}

static struct metric channel_metric(const struct channel_score *channel, size_t row)
{
    const struct metric table[] = {
        {"monitor_channel_score", channel->score, "A watched channel's share of the blame."},
        {"monitor_measured", channel->actual, "Its value in the newest row."},
        {"monitor_expected", channel->expected, "What the monitor expected of it."},
        {0},
    };
    return table[row];
}

static void write_heading(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP tanhd_%s %s\n# TYPE tanhd_%s %s\n", name, help, name, type);
}

/* Writes its heading, or returns false at the end of a table. */
static bool begin_metric(FILE *out, struct metric metric)
{
    if (!metric.name)
        return false;
    write_heading(out, metric.name, strstr(metric.name, "_total") ? "counter" : "gauge",
                  metric.help);
    return true;
}

static void write_label_value(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            fputc('\\', out);
        fputc(*text == '\n' ? 'n' : *text, out);
    }
}

/* Names and values in turn. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS ((const char *const[]){NULL})

static void write_series(FILE *out, const char *name, const char *const *labels, double value)
{
    if (isnan(value))
        return;
    fprintf(out, "tanhd_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        fprintf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        write_label_value(out, labels[i + 1]);
        fputs(labels[i + 2] ? "\"" : "\"}", out);
    }
    char text[UNITS_TEXT_SIZE];
    fprintf(out, " %s\n", number_format(value, text));
}

static void write_metric(FILE *out, struct metric metric, const char *const *labels)
{
    write_series(out, metric.name, labels, metric.value);
}

/* Headings come from blank items, since a metric has one even if it has no series. */
static void write_tables(FILE *out, const struct status *status)
{
    static const struct source_status no_source;
    static const struct model_status no_model;
    const struct source_status *sources = status->sources;
    const struct model_status *models = status->models;

    for (size_t row = 0; begin_metric(out, daemon_metric(status, row)); row++)
        write_metric(out, daemon_metric(status, row), NO_LABELS);
    for (size_t row = 0; begin_metric(out, source_metric(status, &no_source, row)); row++)
        for (size_t i = 0; i < status->source_count; i++)
            write_metric(out, source_metric(status, &sources[i], row),
                         LABELS("source", sources[i].name));
    for (size_t row = 0; begin_metric(out, model_metric(status, &no_model, row)); row++)
        for (size_t i = 0; i < status->model_count; i++)
            write_metric(out, model_metric(status, &models[i], row),
                         LABELS("model", models[i].name));
    for (size_t row = 0; begin_metric(out, target_metric(NULL, 0, row)); row++)
        for (const struct model_status *model = models; model < models + status->model_count;
             model++)
            for (size_t t = 0; t < model->target_count; t++)
                write_metric(
                    out, target_metric(model, t, row),
                    LABELS("model", model->name, "target", model->version->spec->targets[t].name));
}

static void write_monitors(FILE *out, const struct status *status)
{
    static const struct model_status no_model;
    static const struct channel_score no_channel;
    const struct model_status *const first = status->models, *const end =
                                                                 first + status->model_count;

    for (size_t row = 0; begin_metric(out, monitor_metric(status, &no_model, row)); row++)
        for (const struct model_status *model = first; model < end; model++)
            if (model->is_monitor)
                write_metric(out, monitor_metric(status, model, row), LABELS("model", model->name));
    for (size_t row = 0; begin_metric(out, channel_metric(&no_channel, row)); row++)
        for (const struct model_status *model = first; model < end; model++) {
            const struct row_score *now = present_row(model);
            for (size_t i = 0; now && i < now->channel_count; i++)
                write_metric(out, channel_metric(&now->channels[i], row),
                             LABELS("model", model->name, "channel", now->channels[i].name));
        }
    write_heading(out, "monitor_missing", "gauge", "1 for each channel that has no fresh value.");
    for (const struct model_status *model = first; model < end; model++) {
        const struct row_score *now = present_row(model);
        for (size_t i = 0; now && i < now->missing_count; i++)
            write_series(out, "monitor_missing",
                         LABELS("model", model->name, "channel", now->missing[i]), 1);
    }
    write_heading(out, "monitor_blamed", "gauge",
                  "1 for the channel that an open alarm blames most.");
    for (const struct model_status *model = first; model < end; model++)
        if (model->monitor.alarm)
            write_series(out, "monitor_blamed",
                         LABELS("model", model->name, "channel",
                                model->monitor.alarm->alarm.channels[0].name),
                         1);
}

static void write_rounds(FILE *out, const struct model_status *models, size_t count)
{
    write_heading(out, "model_problem", "gauge", "1 while its learning has this problem.");
    for (size_t i = 0; i < count; i++)
        for (enum trouble trouble = 0; trouble < TROUBLES; trouble++)
            if (!models[i].is_monitor || trouble == TROUBLE_REFUSED_ROUNDS)
                write_series(out, "model_problem",
                             LABELS("model", models[i].name, "problem", trouble_names[trouble]),
                             models[i].diagnosis.has[trouble]);
    write_heading(out, "model_rounds_total", "counter", "Rounds, adoptions and rollbacks.");
    for (size_t i = 0; i < count; i++)
        for (enum verdict_outcome outcome = 0; outcome < VERDICT_OUTCOMES; outcome++)
            write_series(out, "model_rounds_total",
                         LABELS("model", models[i].name, "verdict", verdict_names[outcome]),
                         (double)models[i].journal.verdicts[outcome]);
    write_heading(out, "model_backend_info", "gauge", "What trained the serving version.");
    for (size_t i = 0; i < count; i++) {
        const struct runner_result *backend = model_status_backend(&models[i]);
        if (backend)
            write_series(
                out, "model_backend_info",
                LABELS("model", models[i].name, "backend", tanhd_backend_name(backend->used)), 1);
    }
}

static void write_problems(FILE *out, const struct status *status)
{
    struct problems problems = problems_find(status);
    write_heading(out, "problems", "gauge", "What the status lists as wrong.");
    for (enum problem_level level = 0; level < PROBLEM_LEVELS; level++)
        write_series(out, "problems", LABELS("level", problem_level_names[level]),
                     (double)problems.totals[level]);
    problems_free(&problems);
}

static void write_latency(FILE *out, const struct latency_totals *latency)
{
    const double count = (double)latency->count;
    write_heading(out, "predict_duration_seconds", "histogram",
                  "From reading a predict request to having its answer.");
    for (size_t i = 0; i < LATENCY_BOUNDS; i++) {
        char bound[UNITS_TEXT_SIZE];
        write_series(out, "predict_duration_seconds_bucket",
                     LABELS("le", number_format((double)latency_bounds[i] / SECOND, bound)),
                     (double)latency->within[i]);
    }
    write_series(out, "predict_duration_seconds_bucket", LABELS("le", "+Inf"), count);
    write_series(out, "predict_duration_seconds_sum", NO_LABELS, (double)latency->sum / SECOND);
    write_series(out, "predict_duration_seconds_count", NO_LABELS, count);
}

void metrics_write(FILE *out, const struct status *status)
{
    write_heading(out, "build_info", "gauge", "The release of tanhd.");
    write_series(out, "build_info", LABELS("release", TANHD_VERSION), 1);
    write_problems(out, status);
    write_tables(out, status);
    write_monitors(out, status);
    write_rounds(out, status->models, status->model_count);
    write_latency(out, &status->predict_latency);
}
