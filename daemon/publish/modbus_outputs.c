#include "publish/modbus_outputs.h"

#include <math.h>
#include <stdlib.h>

#include "loop/clock.h"
#include "publish/monitor_summary.h"

/* One write that needs a prediction. The first of each model makes and owns that. */
struct wanted {
    struct wanted *owner;
    struct prediction *prediction;
    enum prediction_state state;
    enum modbus_quantity quantity;
    char target[NAME_SIZE];
};

/* It needs nothing of the settings, which a reload may free while it is off the loop. */
struct evaluation {
    uv_work_t job;
    const struct modbus_outputs *outputs;
    double *values;
    void (*done)(void *argument);
    void *argument;
    size_t count;
    struct wanted items[];
};

/* An open alarm hides that the machine is idle, but its newest row then falls behind the scoring.
 */
static bool has_present_score(const struct model *model, const struct settings *settings)
{
    const struct monitor_status *monitor = &model->monitor;
    if (!model_is_trained(model) || !monitor->row || monitor->state == MONITOR_IDLE)
        return false;
    const struct feature_spec *spec = model->serving->spec;
    return clock_wall() < monitor_silent_from(model, settings) &&
           monitor->scored <= time_add(monitor->row->time, spec->reach + spec->step);
}

static double monitor_value(const struct model *model, enum modbus_quantity quantity,
                            const struct settings *settings)
{
    if (quantity == MODBUS_ALARM)
        return model->monitor.alarm != NULL;
    const bool has_score = has_present_score(model, settings);
    if (quantity == MODBUS_VALID)
        return has_score && !model->monitor.row->is_unfamiliar;
    return has_score ? model->monitor.row->score : NAN;
}

/* The serving version may be outdated, and so have other targets and classes than the settings. A
 * class is numbered as the settings list it, since that is what the controller was told. */
static double predicted_value(const struct wanted *wanted, const struct settings *settings)
{
    const struct prediction *prediction = wanted->owner->prediction;
    const bool is_done = wanted->owner->state == PREDICTION_DONE;
    if (wanted->quantity == MODBUS_VALID)
        return is_done;
    const struct feature_spec *spec = is_done ? prediction->version->spec : NULL;
    for (size_t t = 0; spec && t < spec->target_count; t++) {
        if (!name_equal(spec->targets[t].name, wanted->target))
            continue;
        const struct estimate estimate = prediction_estimate(prediction, t);
        const char *class = output_class(spec, estimate.value);
        const struct word_list *classes = settings_categories(settings, wanted->target);
        for (size_t i = 0; class && classes && i < classes->count; i++)
            if (name_equal(classes->items[i], class))
                return (double)i;
        if (class || classes)
            return NAN;
        if (wanted->quantity == MODBUS_VALUE)
            return estimate.value;
        return wanted->quantity == MODBUS_LOW ? estimate.low : estimate.high;
    }
    return NAN;
}

static void finish_off_loop(uv_work_t *job)
{
    struct evaluation *evaluation = job->data;
    for (size_t i = 0; i < evaluation->count; i++) {
        struct wanted *wanted = &evaluation->items[i];
        struct error shown_by_status;
        if (!wanted->prediction || wanted->state != PREDICTION_DEFERRED)
            continue;
        const char *folder = evaluation->outputs->samples->folder;
        wanted->state = prediction_finish(wanted->prediction, folder, &shown_by_status)
                            ? PREDICTION_FAILED
                            : PREDICTION_DONE;
    }
}

static void deliver(uv_work_t *job, int status)
{
    (void)status;
    struct evaluation *evaluation = job->data;
    const struct settings *settings = evaluation->outputs->registry->settings;
    for (size_t i = 0; i < evaluation->count; i++)
        if (evaluation->items[i].owner)
            evaluation->values[i] = predicted_value(&evaluation->items[i], settings);
    for (size_t i = 0; i < evaluation->count; i++)
        prediction_free(evaluation->items[i].prediction);
    evaluation->done(evaluation->argument);
    free(evaluation);
}

static void predict(struct wanted *wanted, const struct model *model, struct samples *samples)
{
    struct error shown_by_status;
    const struct timeline now = clock_timeline();
    wanted->state = PREDICTION_FAILED;
    if (model_predictor(model))
        wanted->prediction =
            prediction_create(model, time_step_end(now.time, MILLISECOND), &shown_by_status);
    if (wanted->prediction)
        wanted->state = prediction_try(wanted->prediction, samples, &now, true, &shown_by_status);
}

static void evaluate(void *context, const struct modbus_settings *device, double *values,
                     void (*done)(void *argument), void *argument)
{
    const struct modbus_outputs *outputs = context;
    const size_t count = device->write_count;
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
    struct evaluation *evaluation = calloc(1, sizeof *evaluation + count * sizeof(struct wanted));
    if (!evaluation) {
        done(argument);
        return;
    }
    *evaluation = (struct evaluation){{.data = evaluation}, outputs, values, done, argument, count};
    bool is_deferred = false;
    for (size_t i = 0; i < count; i++) {
        const struct modbus_write *write = &device->writes[i];
        if (write->quantity == MODBUS_HEARTBEAT)
            continue;
        const struct model *model = outputs->registry->models[write->model];
        if (model_is_monitor(model)) {
            values[i] = monitor_value(model, write->quantity, outputs->registry->settings);
            continue;
        }
        struct wanted *wanted = &evaluation->items[i];
        wanted->quantity = write->quantity;
        text_append(wanted->target, sizeof wanted->target, "%s",
                    model->settings->spec->targets[write->target].name);
        size_t first = 0;
        while (first < i &&
               (!evaluation->items[first].owner || device->writes[first].model != write->model))
            first++;
        wanted->owner = &evaluation->items[first];
        if (first == i)
            predict(wanted, model, outputs->samples);
        is_deferred |= wanted->owner->state == PREDICTION_DEFERRED;
    }
    if (is_deferred)
        uv_queue_work(outputs->samples->loop, &evaluation->job, finish_off_loop, deliver);
    else
        deliver(&evaluation->job, 0);
}

struct modbus_handler modbus_outputs_handler(struct modbus_outputs *outputs)
{
    return (struct modbus_handler){evaluate, outputs};
}
