#include "publish/messages.h"

#include "base/times.h"
#include "base/units.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include <stdlib.h>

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
    json_writer_value(writer, "data", file ? message_base64(file, size) : NULL);
    free(file);
}

void message_add_round(struct json_writer *writer, const char *model,
                       const struct round_report *report)
{
    json_writer_text(writer, "model", model);
    json_writer_fields(writer, round_report_to_json(report));
}

void message_add_outputs(struct json_writer *writer, const char *key,
                         const struct prediction *prediction)
{
    const struct feature_spec *spec = prediction->version->spec;
    json_writer_open(writer, key, '{');
    for (size_t t = 0; t < spec->target_count; t++) {
        const struct estimate estimate = prediction_estimate(prediction, t);
        const char *class = output_class(spec, estimate.value);
        json_writer_open(writer, spec->targets[t].name, '{');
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
            json_writer_number(writer, "correction", prediction->corrections[t].bias);
        }
        json_writer_close(writer, "}");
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

void message_add_prediction(struct json_writer *writer, const struct prediction *prediction)
{
    const struct feature_spec *spec = prediction->version->spec;
    char time[TIME_TEXT_SIZE];
    message_add_heading(writer, prediction->name, prediction->version);
    json_writer_text(writer, "time", time_format(prediction->time, time));
    if (spec->horizon > 0)
        time_format(time_add(prediction->time, spec->horizon), time);
    json_writer_text(writer, "target_time", time);
    message_add_outputs(writer, "outputs", prediction);
    if (prediction->trajectory)
        add_trajectory(writer, prediction->trajectory);
    message_add_out_of_range(writer, "out_of_range", prediction);
    if (prediction->outdated)
        json_writer_flag(writer, "outdated", true);
}
