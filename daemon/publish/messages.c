#include "publish/messages.h"

#include <math.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/times.h"
#include "base/units.h"
#include "protocol/message.h"
#include "protocol/reports.h"

void message_add_heading(struct json_writer *writer, const char *model,
                         const struct model_version *version)
{
    json_writer_text(writer, "model", model);
    json_writer_integer(writer, "version", model_version_number(version));
}

void message_add_model_file(struct json_writer *writer, const char *model,
                            const struct model_version *version)
{
    message_add_heading(writer, model, version);
    size_t size;
    void *file = model_version_file(version, &size);
    json_writer_value(writer, "data", file ? base64_to_json(file, size) : NULL);
    free(file);
}

void message_add_round(struct json_writer *writer, const char *model,
                       const struct round_report *report)
{
    json_writer_text(writer, "model", model);
    json_writer_fields(writer, round_report_to_json(report));
}

static void add_estimate(struct json_writer *writer, const struct prediction *prediction,
                         size_t value)
{
    const struct feature_spec *spec = prediction->version->spec;
    const struct estimate estimate = prediction_estimate(prediction, value);
    const char *class = output_class(spec, estimate.value);
    if (class) {
        json_writer_text(writer, "value", class);
        json_writer_open(writer, "probabilities", '{');
        for (size_t i = 0; i < spec->output_count; i++)
            json_writer_number(writer, spec->outputs[i].name, prediction->outputs[i]);
        json_writer_close(writer, "}");
    } else {
        json_writer_number(writer, "value", estimate.value);
        json_writer_number(writer, "low", estimate.low);
        json_writer_number(writer, "high", estimate.high);
        json_writer_number(writer, "correction", prediction->corrections[value].bias);
    }
}

/* Each target at one horizon, whose values begin at `first`. */
static void add_outputs_at(struct json_writer *writer, const char *key,
                           const struct prediction *prediction, size_t first)
{
    const struct feature_spec *spec = prediction->version->spec;
    json_writer_open(writer, key, '{');
    for (size_t t = 0; t < spec->target_count; t++) {
        json_writer_open(writer, spec->targets[t].name, '{');
        add_estimate(writer, prediction, first + t);
        json_writer_close(writer, "}");
    }
    json_writer_close(writer, "}");
}

void message_add_outputs(struct json_writer *writer, const char *key,
                         const struct prediction *prediction)
{
    add_outputs_at(writer, key, prediction, 0);
}

static void add_target_time(struct json_writer *writer, const struct prediction *prediction,
                            size_t value)
{
    char time[TIME_TEXT_SIZE];
    json_writer_text(writer, "target_time",
                     time_format(prediction_target_time(prediction, value), time));
}

static void open_point(struct json_writer *writer, const struct prediction *prediction,
                       size_t value, bool has_time)
{
    const struct feature_spec *spec = prediction->version->spec;
    json_writer_open(writer, NULL, '{');
    json_writer_integer(writer, "horizon", spec->outputs[value].horizon / spec->step);
    if (has_time)
        add_target_time(writer, prediction, value);
}

void message_add_curve(struct json_writer *writer, const char *key,
                       const struct prediction *prediction, bool has_times)
{
    const struct feature_spec *spec = prediction->version->spec;
    json_writer_open(writer, key, '[');
    for (size_t h = spec->horizon_count; h-- > 0;) {
        open_point(writer, prediction, h * spec->target_count, has_times);
        add_outputs_at(writer, "outputs", prediction, h * spec->target_count);
        json_writer_close(writer, "}");
    }
    json_writer_close(writer, "]");
}

void message_add_target(struct json_writer *writer, const struct prediction *prediction,
                        size_t target)
{
    const struct feature_spec *spec = prediction->version->spec;
    add_target_time(writer, prediction, target);
    add_estimate(writer, prediction, target);
    if (spec->horizon_count == 1)
        return;
    json_writer_open(writer, "curve", '[');
    for (size_t h = spec->horizon_count; h-- > 0;) {
        open_point(writer, prediction, h * spec->target_count + target, true);
        add_estimate(writer, prediction, h * spec->target_count + target);
        json_writer_close(writer, "}");
    }
    json_writer_close(writer, "]");
}

void message_add_features(struct json_writer *writer, const struct prediction *prediction)
{
    const struct feature_spec *spec = prediction->version->spec;
    json_writer_open(writer, "features", '{');
    for (size_t i = 0; i < spec->feature_count; i++) {
        if (isfinite(prediction->features[i]))
            json_writer_number(writer, spec->features[i].name, prediction->features[i]);
        else
            json_writer_value(writer, spec->features[i].name, json_null());
    }
    json_writer_close(writer, "}");
}

void message_add_out_of_range(struct json_writer *writer, const char *key,
                              const struct prediction *prediction)
{
    const struct feature_spec *spec = prediction->version->spec;
    json_writer_open(writer, key, '[');
    for (size_t i = 0; i < spec->feature_count; i++)
        if (prediction_is_out_of_range(prediction, i))
            json_writer_text(writer, NULL, spec->features[i].name);
    json_writer_close(writer, "]");
}

static void add_trajectory(struct json_writer *writer, const struct trajectory *trajectory)
{
    char step[UNITS_TEXT_SIZE];
    json_writer_text(writer, "step", duration_format(trajectory->version->spec->step, step));
    json_writer_open(writer, "trajectory", '{');
    for (size_t state = 0; state < trajectory->state_count; state++) {
        json_writer_open(writer, trajectory_state_name(trajectory, state), '[');
        for (size_t i = 0; i < trajectory->steps; i++)
            json_writer_number(writer, NULL,
                               trajectory->states[i * trajectory->state_count + state]);
        json_writer_close(writer, "]");
    }
    json_writer_close(writer, "}");
}

void message_add_origin(struct json_writer *writer, const struct prediction *prediction)
{
    const struct borrowing *borrowing = prediction->borrowing;
    if (prediction->outdated)
        json_writer_flag(writer, "outdated", true);
    if (!borrowing || borrowing->answered == 0)
        return;
    json_writer_open(writer, "borrowed", '{');
    json_writer_number(writer, "share", borrowing->share);
    json_writer_open(writer, "peers", '[');
    for (size_t i = 0; i < borrowing->fleet->count; i++)
        if (borrowing->has_answered[i])
            json_writer_text(writer, NULL, borrowing->fleet->peers[i].name);
    json_writer_close(writer, "]}");
}

void message_add_prediction(struct json_writer *writer, const struct prediction *prediction)
{
    const struct feature_spec *spec = prediction->version->spec;
    char time[TIME_TEXT_SIZE];
    message_add_heading(writer, prediction->name, prediction->version);
    json_writer_text(writer, "time", time_format(prediction->time, time));
    add_target_time(writer, prediction, 0);
    message_add_outputs(writer, "outputs", prediction);
    if (spec->horizon_count > 1)
        message_add_curve(writer, "curve", prediction, true);
    if (prediction->trajectory)
        add_trajectory(writer, prediction->trajectory);
    message_add_out_of_range(writer, "out_of_range", prediction);
    message_add_origin(writer, prediction);
}
