#include "serve/prediction.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "model/score.h"
#include "protocol/limits.h"
#include "protocol/message.h"

struct prediction *prediction_create(const struct model *model, int64_t time, struct error *err)
{
    struct prediction *prediction = calloc(
        1, sizeof *prediction + model->served->rows->target_count * sizeof(struct correction));
    if (!prediction) {
        error_no_memory(err);
        return NULL;
    }
    memcpy(prediction->name, model->settings->name, strnlen(model->settings->name, NAME_SIZE - 1));
    prediction->served = served_retain(model->served);
    prediction->outdated = model->outdated;
    prediction->time = time;
    prediction->after = INT64_MIN;
    eval_snapshot_correction(model->snapshot, model->served->bundle, time, prediction->correction);
    return prediction;
}

void prediction_free(void *prediction)
{
    struct prediction *self = prediction;
    served_release(self->served);
    free(self->overrides);
    trajectory_free(self->trajectory);
    free(self);
}

static void write_class(struct json_writer *writer, const struct feature_spec *rows,
                        const double *outputs)
{
    const size_t best = score_likeliest(outputs, feature_spec_labels(rows));
    json_writer_text(writer, "{", rows->targets[0].name);
    json_writer_text(writer, ":{\"value\":", feature_spec_label_name(rows, best));
    for (size_t i = 0; i < feature_spec_labels(rows); i++) {
        json_writer_text(writer, i ? "," : ",\"probabilities\":{",
                         feature_spec_label_name(rows, i));
        json_writer_number(writer, ":", outputs[i]);
    }
    json_writer_add(writer, "}}}");
}

/* Returns false if a number is not finite. */
static bool write_values(struct json_writer *writer, const struct served *served,
                         const double *outputs, const struct correction *correction)
{
    for (size_t i = 0; i < feature_spec_labels(served->rows); i++) {
        const struct correction own =
            correction ? correction[i]
                       : (struct correction){.width = served->bundle->stats->targets[i].width};
        const double value = outputs[i] + own.correction;
        if (!isfinite(fabs(value) + own.width))
            return false;
        json_writer_text(writer, i ? "}," : "{", feature_spec_label_name(served->rows, i));
        json_writer_number(writer, ":{\"value\":", value);
        json_writer_number(writer, ",\"low\":", value - own.width);
        json_writer_number(writer, ",\"high\":", value + own.width);
        json_writer_number(writer, ",\"correction\":", own.correction);
    }
    json_writer_add(writer, "}}");
    return true;
}

/* The reply's "outputs", from the workspace's. Without advice, from the model file alone. */
static int write_outputs(struct json_writer *writer, const struct served *served,
                         const struct workspace *workspace, const struct correction *correction,
                         struct error *err)
{
    bool is_finite = true;
    for (size_t i = 0; i < feature_spec_labels(served->rows); i++)
        is_finite &= isfinite(workspace->outputs[i]) != 0;
    if (is_finite && feature_spec_classifies(served->rows))
        write_class(writer, served->rows, workspace->outputs);
    else if (!is_finite || !write_values(writer, served, workspace->outputs, correction))
        return error_set(err, ERROR_BAD_REQUEST,
                         served->rows->is_dynamic
                             ? "the equations give no finite result from these values"
                             : "the inputs are too large to give a finite result");
    return 0;
}

static void write_out_of_range(struct json_writer *writer, const struct served *served,
                               const double *features, const struct trajectory *trajectory)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(served->bundle->model);
    const size_t count = tanhd_graph_inputs(parts->graph);
    const char *separator = "";
    json_writer_add(writer, ",\"out_of_range\":[");
    for (size_t i = 0; i < count; i++) {
        if (features[i] < parts->input_low[i] || features[i] > parts->input_high[i] ||
            (trajectory && trajectory_leaves_range(trajectory, served, i))) {
            json_writer_text(writer, separator, served->feature_names[i]);
            separator = ",";
        }
    }
    json_writer_add(writer, "]");
}

static void write_heading(struct json_writer *writer, const struct prediction *prediction)
{
    writer->size = 0;
    json_writer_text(writer, "{\"model\":", prediction->name);
    json_writer_integer(writer, ",\"version\":", prediction->served->stored.version);
}

static int write_ending(struct json_writer *writer, const struct prediction *prediction,
                        struct error *err)
{
    json_writer_add(writer, prediction->outdated ? ",\"outdated\":true}" : "}");
    return writer->failed ? error_no_memory(err) : 0;
}

struct known_samples {
    const struct sample_source *all;
    int64_t after;
};

static int scan_known(void *context, const char *channel, int64_t after, int64_t until,
                      sample_visitor visit, void *visit_context, struct error *err)
{
    const struct known_samples *known = context;
    return known->all->scan(known->all->context, channel,
                            after > known->after ? after : known->after, until, visit,
                            visit_context, err);
}

static const double *find_features(const struct prediction *prediction,
                                   const struct workspace *workspace,
                                   const struct sample_source *source, struct error *err)
{
    struct known_samples known = {source, prediction->after};
    const double *features =
        live_row_build(workspace->row, &(struct sample_source){scan_known, &known},
                       prediction->time, prediction->overrides, prediction->override_count, err);
    if (!features && err->code == ERROR_MISSING_INPUT && prediction->after != INT64_MIN)
        error_prefix(err, "the clock had gone back, so samples from before that do not count");
    return features;
}

static bool has_plan(const struct prediction *prediction)
{
    return prediction->trajectory && prediction->trajectory->has_plan;
}

/* `features` is NULL after a failure. The running correction is that of forecasts with the inputs
 * held, so a plan gets none. */
static int predict(struct json_writer *writer, const struct prediction *prediction,
                   const struct workspace *workspace, const double *features, struct error *err)
{
    const struct served *served = prediction->served;
    const struct trajectory *trajectory = prediction->trajectory;
    if (!features || (trajectory && trajectory_run(trajectory, served, workspace, features, err)))
        return -1;
    if (!trajectory)
        tanhd_predict(workspace->predictor, features, workspace->outputs);
    char time[TIME_TEXT_SIZE];
    write_heading(writer, prediction);
    json_writer_text(writer, ",\"time\":", time_format(prediction->time, time));
    if (served->rows->horizon > 0)
        time_format(time_add(prediction->time, served->rows->horizon), time);
    json_writer_text(writer, ",\"target_time\":", time);
    json_writer_add(writer, ",\"outputs\":");
    if (write_outputs(writer, served, workspace,
                      has_plan(prediction) ? NULL : prediction->correction, err))
        return -1;
    if (trajectory)
        trajectory_write(trajectory, served, writer);
    write_out_of_range(writer, served, features, trajectory);
    return write_ending(writer, prediction, err);
}

static bool is_overridden(const struct prediction *prediction, const struct channel_spec *channel)
{
    for (size_t i = 0; i < prediction->override_count; i++) {
        if (name_equal(prediction->overrides[i].channel, channel->name))
            return true;
    }
    return false;
}

/* Of a sender that is days ahead, the samples that are dated now are days old. */
static int check_senders(const struct prediction *prediction, const struct catalog *catalog,
                         const struct timeline *now, struct error *err)
{
    const struct served *served = prediction->served;
    for (const struct channel_need *need = served->needs; need < served->needs + served->need_count;
         need++) {
        const struct channel *channel = need->reach > 0 ? catalog_find(catalog, need->name) : NULL;
        if (channel && channel->is_ahead && !is_overridden(prediction, need->channel) &&
            (!timeline_is_trusted(now) || channel->newest.time <= now->time))
            return error_set(err, ERROR_MISSING_INPUT,
                             "the age of %s is unknown: its last sample was dated far ahead of "
                             "the clock; check that and the sender's",
                             channel->name);
    }
    return 0;
}

int prediction_write_from_memory(struct json_writer *writer, struct prediction *prediction,
                                 struct daemon *daemon, bool is_live, struct error *err)
{
    const struct timeline now = clock_timeline();
    struct recent *recent = recall_recent(daemon, &now);
    if (is_live && check_senders(prediction, &daemon->catalog, &now, err))
        return -1;
    if (is_live && now.ages_known_from > time_add(now.time, -prediction->served->reach))
        prediction->after = now.ages_known_from - 1;
    const bool is_in_reach = prediction->time <= time_add(now.time, LIMIT_AHEAD_MINUTES * MINUTE);
    const struct sample_source source = recent_source(is_in_reach ? recent : NULL);
    const struct served *served = prediction->served;
    const double *features = find_features(prediction, &served->workspace, &source, err);
    if (!features || !has_plan(prediction))
        return predict(writer, prediction, &served->workspace, features, err);
    memcpy(prediction->trajectory->features, features,
           feature_spec_features(served->rows) * sizeof *features);
    prediction->trajectory->has_features = true;
    return error_set(err, ERROR_STORAGE, "a plan is followed off the loop");
}

static const double *read_features_from_store(const struct prediction *prediction,
                                              const struct workspace *workspace, const char *state,
                                              struct error *err)
{
    struct store_reader *reader = store_reader_open(state, err);
    if (!reader)
        return NULL;
    const struct sample_source source = store_reader_source(reader);
    const double *features = find_features(prediction, workspace, &source, err);
    store_reader_close(reader);
    return features;
}

int prediction_write_from_store(struct json_writer *writer, const struct prediction *prediction,
                                const char *state, struct error *err)
{
    const struct trajectory *trajectory = prediction->trajectory;
    struct workspace workspace;
    int result = workspace_init(&workspace, prediction->served, err);
    if (result == 0)
        result = predict(writer, prediction, &workspace,
                         trajectory && trajectory->has_features
                             ? trajectory->features
                             : read_features_from_store(prediction, &workspace, state, err),
                         err);
    workspace_free(&workspace);
    return result;
}

/* Frees the draft. */
static json_t *read_back(struct json_writer *writer, int result, struct error *err)
{
    json_t *answer = result == 0 ? message_parse(writer->text, writer->size, err) : NULL;
    free(writer->text);
    return answer;
}

json_t *prediction_from_memory(struct prediction *prediction, struct daemon *daemon, bool is_live,
                               struct error *err)
{
    struct json_writer writer = {0};
    return read_back(&writer,
                     prediction_write_from_memory(&writer, prediction, daemon, is_live, err), err);
}

json_t *prediction_from_store(const struct prediction *prediction, const char *state,
                              struct error *err)
{
    struct json_writer writer = {0};
    return read_back(&writer, prediction_write_from_store(&writer, prediction, state, err), err);
}

static int read_features(const json_t *row, const struct feature_spec *rows, double *features,
                         struct error *err)
{
    const size_t count = feature_spec_features(rows);
    bool valid = json_array_size(row) == count;
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *value = json_array_get(row, i);
        valid = json_is_number(value) || (rows->is_dynamic && json_is_null(value));
        features[i] = json_is_number(value) ? json_number_value(value) : NAN;
    }
    if (valid)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "expected a list of %zu numbers, in the order that \"tanhctl rows\" prints",
                     count);
}

static int write_rows(struct json_writer *writer, const struct served *served,
                      const struct workspace *workspace, const json_t *rows, struct error *err)
{
    const size_t count = feature_spec_features(served->rows);
    double *features = calloc(count, sizeof *features);
    if (!features)
        return error_no_memory(err);
    int result = 0;
    json_writer_add(writer, ",\"rows\":[");
    for (size_t i = 0; result == 0 && i < json_array_size(rows); i++) {
        json_writer_add(writer, i ? "," : "");
        result = read_features(json_array_get(rows, i), served->rows, features, err);
        if (result == 0)
            tanhd_predict(workspace->predictor, features, workspace->outputs);
        if (result || write_outputs(writer, served, workspace, NULL, err))
            result = error_prefix(err, "rows[%zu]", i);
    }
    json_writer_add(writer, "]");
    free(features);
    return result;
}

int prediction_write_from_rows(struct json_writer *writer, const struct prediction *prediction,
                               const json_t *rows, struct error *err)
{
    struct workspace workspace;
    write_heading(writer, prediction);
    const bool failed = workspace_init(&workspace, prediction->served, err) ||
                        write_rows(writer, prediction->served, &workspace, rows, err);
    workspace_free(&workspace);
    return failed ? -1 : write_ending(writer, prediction, err);
}
