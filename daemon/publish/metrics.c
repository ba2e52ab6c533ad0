#include "publish/metrics.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "publish/reading.h"

/* What a metric has one series for, and so where its path starts. */
enum scope {
    DAEMON,
    SOURCE,
    MODEL,
    LIVE,     /* Each target of each model, under "live"... */
    EXPECTED, /* ...under "expected"... */
    OUTPUT,   /* ...and under the prediction's "outputs". */
};

/* Gives a series' value, or NaN to leave it out. */
typedef double (*reader)(const json_t *status, const json_t *object, const char *path);

struct metric {
    const char *name; /* After "tanhd_". A counter's ends in "_total". */
    enum scope scope;
    reader read;
    const char *path, *help;
};

static double number(const json_t *status, const json_t *object, const char *path)
{
    (void)status;
    const json_t *value = value_at(object, path);
    return json_is_boolean(value) ? json_is_true(value) : number_at(object, path);
}

static double is_there(const json_t *status, const json_t *object, const char *path)
{
    (void)status;
    return value_at(object, path) != NULL;
}

static double is_up(const json_t *status, const json_t *source, const char *path)
{
    (void)status;
    return !text_at_is(source, path, "failed") && !text_at_is(source, path, "connecting");
}

static double length(const json_t *status, const json_t *object, const char *path)
{
    (void)status;
    return (double)json_array_size(value_at(object, path));
}

static double can_predict(const json_t *status, const json_t *model, const char *path)
{
    return integer_at(model, "version") > 0 && !is_there(status, model, path);
}

static const struct metric metrics[] = {
    {"store_samples", DAEMON, number, "samples", "Samples in the store."},
    {"store_channels", DAEMON, number, "channels", "Channels that have samples."},
    {"store_size_bytes", DAEMON, number, "store.bytes", "The size of the database and its log."},
    {"store_max_size_bytes", DAEMON, number, "store.max_size", "The size that it is held to."},
    {"store_disk_free_bytes", DAEMON, number, "store.disk_free", "What its disk has left."},
    {"store_failing", DAEMON, is_there, "store.error", "1 while samples are being refused."},
    {"store_damaged", DAEMON, is_there, "store.damaged", "1 if a database has been set aside."},
    {"store_held_samples", DAEMON, number, "store.held", "Samples that wait for a failing disk."},
    {"store_lost_samples_total", DAEMON, number, "store.lost", "Samples that were not stored."},
    {"store_pruned_samples_total", DAEMON, number, "store.pruned", "Samples that made room."},
    {"store_expired_samples_total", DAEMON, number, "store.expired", "Samples past their keep."},
    {"clock_trusted", DAEMON, number, "clock.trusted", "0 while the clock is in doubt."},
    {"reload_failed", DAEMON, is_there, "reload_error", "1 if the last reload changed nothing."},
    {"failed_backends", DAEMON, length, "training.passed_over", "Back ends that are left out."},

    {"source_up", SOURCE, is_up, "state", "0 while a source has failed or is connecting."},
    {"source_samples_total", SOURCE, number, "samples", "Samples taken."},
    {"source_rejects_total", SOURCE, number, "rejects", "Lines, messages or requests refused."},
    {"source_ignored_total", SOURCE, number, "ignored", "Values that were no reading."},
    {"source_published_total", SOURCE, number, "published", "Messages sent to a broker."},
    {"source_unpublished_total", SOURCE, number, "unpublished", "Those that could not be."},
    {"source_sample_age_seconds", SOURCE, age_at, "last_sample", "Since its last sample came."},

    {"model_version", MODEL, number, "version", "The version that serves, or 0."},
    {"model_can_predict", MODEL, can_predict, "prediction.error", "0 without version or input."},
    {"model_age_seconds", MODEL, age_at, "trained_at", "Since the serving version was trained."},
    {"model_outdated", MODEL, number, "outdated", "1 if the configuration has changed since."},
    {"model_paused", MODEL, number, "paused", "1 while its rounds are paused."},
    {"model_pinned", MODEL, number, "pinned", "1 while a rollback pins its version."},
    {"model_training", MODEL, number, "training", "1 during a round."},
    {"model_drifting", MODEL, number, "drifting", "1 while its error stays far too high."},
    {"model_no_better", MODEL, number, "no_better", "1 if it does not beat a naive baseline."},
    {"model_round_failed", MODEL, is_there, "last_round.error", "1 if its last round failed."},
    {"model_round_seconds", MODEL, number, "last_round.seconds", "What its last round took."},
    {"model_round_rows", MODEL, number, "last_round.rows", "The rows that its last round found."},
    {"model_drifts_total", MODEL, number, "counts.drifts", "Times that drift has set in."},
    {"model_anomalies_total", MODEL, number, "counts.anomalies", "Labels far from the prediction."},

    {"live_error", LIVE, number, "error", "Mean absolute error, or the share of wrong classes."},
    {"live_baseline_error", LIVE, number, "baseline_error", "The same for a naive baseline."},
    {"live_coverage_ratio", LIVE, number, "coverage", "The share of labels in their interval."},
    {"live_labels", LIVE, number, "labels", "The newest labels, which the live figures are of."},
    {"expected_error", EXPECTED, number, "error", "The error on held-back rows."},
    {"prediction", OUTPUT, number, "value", "The prediction of the present moment."},
    {"prediction_low", OUTPUT, number, "low", "The lower end of its interval."},
    {"prediction_high", OUTPUT, number, "high", "The upper end of its interval."},
};

static void write_heading(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP tanhd_%s %s\n# TYPE tanhd_%s %s\n", name, help, name, type);
}

static void write_label_value(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            fputc('\\', out);
        fputc(*text == '\n' ? 'n' : *text, out);
    }
}

/* `labels` is names and values in turn, and then NULL. */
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

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS ((const char *const[]){NULL})

static void write_targets(FILE *out, const struct metric *metric, const json_t *status,
                          const char *name, const json_t *model)
{
    json_t *targets = value_at(model, metric->scope == LIVE       ? "live"
                                      : metric->scope == EXPECTED ? "expected"
                                                                  : "prediction.outputs");
    const char *target;
    json_t *each;
    json_object_foreach (targets, target, each) {
        write_series(out, metric->name, LABELS("model", name, "target", target),
                     metric->read(status, each, metric->path));
    }
}

static void write_metric(FILE *out, const struct metric *metric, const json_t *status)
{
    write_heading(out, metric->name, strstr(metric->name, "_total") ? "counter" : "gauge",
                  metric->help);
    if (metric->scope == DAEMON) {
        write_series(out, metric->name, NO_LABELS, metric->read(status, status, metric->path));
        return;
    }
    const bool of_sources = metric->scope == SOURCE;
    const char *name;
    json_t *each;
    json_object_foreach (value_at(status, of_sources ? "sources" : "models"), name, each) {
        if (of_sources || metric->scope == MODEL)
            write_series(out, metric->name, LABELS(of_sources ? "source" : "model", name),
                         metric->read(status, each, metric->path));
        else
            write_targets(out, metric, status, name, each);
    }
}

static void write_rounds(FILE *out, json_t *models)
{
    const char *name, *verdict;
    json_t *model, *count;
    write_heading(out, "model_rounds_total", "counter", "Rounds, adoptions and rollbacks.");
    json_object_foreach (models, name, model) {
        json_object_foreach (value_at(model, "counts.rounds"), verdict, count) {
            write_series(out, "model_rounds_total", LABELS("model", name, "verdict", verdict),
                         json_number_value(count));
        }
    }
    write_heading(out, "model_backend_info", "gauge", "What trained the serving version.");
    json_object_foreach (models, name, model) {
        const char *backend = text_at(model, "backend");
        write_series(out, "model_backend_info", LABELS("model", name, "backend", backend),
                     *backend ? 1 : NAN);
    }
}

static void write_problems(FILE *out, const json_t *problems)
{
    size_t errors = 0;
    for (size_t i = 0; i < json_array_size(problems); i++)
        errors += text_at_is(json_array_get(problems, i), "level", "error");
    write_heading(out, "problems", "gauge", "What the status lists as wrong.");
    write_series(out, "problems", LABELS("level", "error"), (double)errors);
    write_series(out, "problems", LABELS("level", "warning"),
                 (double)(json_array_size(problems) - errors));
}

static void write_latency(FILE *out, const json_t *latency)
{
    const json_t *buckets = value_at(latency, "buckets");
    const double count = number_at(latency, "count");
    write_heading(out, "predict_duration_seconds", "histogram",
                  "From reading a predict request to having its answer.");
    for (size_t i = 0; i < json_array_size(buckets); i++) {
        const json_t *bucket = json_array_get(buckets, i);
        char bound[UNITS_TEXT_SIZE];
        write_series(out, "predict_duration_seconds_bucket",
                     LABELS("le", number_format(number_at(bucket, "within"), bound)),
                     number_at(bucket, "count"));
    }
    write_series(out, "predict_duration_seconds_bucket", LABELS("le", "+Inf"), count);
    write_series(out, "predict_duration_seconds_sum", NO_LABELS, number_at(latency, "seconds"));
    write_series(out, "predict_duration_seconds_count", NO_LABELS, count);
}

void metrics_write(FILE *out, const struct snapshot *snapshot)
{
    const json_t *status = snapshot->status;
    write_heading(out, "build_info", "gauge", "The release of tanhd.");
    write_series(out, "build_info", LABELS("release", text_at(status, "release")), 1);
    write_problems(out, value_at(status, "problems"));
    for (size_t i = 0; i < ARRAY_LENGTH(metrics); i++)
        write_metric(out, &metrics[i], status);
    write_rounds(out, value_at(status, "models"));
    write_latency(out, snapshot->latency);
}
