#include "models/prediction_log.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "loop/clock.h"

/* An index means another class once the categories have changed, so they are part of the name. */
const char *prediction_series(const struct feature_spec *spec, size_t target,
                              char name[SERIES_NAME_SIZE])
{
    const struct channel_spec *channel = &spec->targets[target];
    uint32_t checksum = 0;
    for (size_t i = 0; i < channel->categories.count; i++)
        checksum = checksum_add(checksum, channel->categories.items[i],
                                strlen(channel->categories.items[i]) + 1);
    if (channel->categories.count > 0)
        snprintf(name, SERIES_NAME_SIZE, "class-%08" PRIx32 " %s", checksum, channel->name);
    else
        snprintf(name, SERIES_NAME_SIZE, "prediction %s", channel->name);
    return name;
}

const char *finding_series(enum finding_kind kind, const char *target, char name[SERIES_NAME_SIZE])
{
    snprintf(name, SERIES_NAME_SIZE, "%s %s", finding_names[kind], target);
    return name;
}

static void on_arrival(void *context)
{
    struct prediction_log *log = context;
    log->last_arrival = clock_monotonic();
    if (!log->has_sleepers)
        return;
    log->has_sleepers = false;
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        log->of[slot].is_asleep = false;
    log->on_wake(log->context);
}

static void on_samples(void *context, struct samples_change change)
{
    (void)change;
    on_arrival(context);
}

static void on_model(void *context, const struct model_event *event)
{
    struct prediction_log *log = context;
    if (event->kind == MODEL_ADDED || event->has_new_version ||
        (event->kind == MODEL_RANKED && !event->old_fleet)) {
        log->of[event->model->slot] = (struct logged_model){0};
        log->on_wake(log->context);
    }
    const struct finding *found = event->finding;
    if (!found)
        return;
    char series[SERIES_NAME_SIZE];
    const double value = found->kind == FINDING_DRIFT ? found->error : found->actual;
    recorder_add(log->recorder, event->model->settings->name,
                 finding_series(found->kind, found->target, series),
                 &(struct record){found->time, found->version, value, NAN, NAN});
}

void prediction_log_start(struct prediction_log *log, struct registry *registry,
                          struct samples *samples)
{
    log->last_arrival = clock_monotonic();
    log->registry_listener = (struct registry_listener){on_model, .context = log};
    log->samples_listener = (struct samples_listener){on_samples, .context = log};
    registry_listen(registry, &log->registry_listener);
    samples_listen(samples, &log->samples_listener);
    /* Predictions see a live source's samples before they are committed. */
    samples->intake.on_arrival = on_arrival;
    samples->intake.arrival_context = log;
}

bool prediction_log_wants(const struct prediction_log *log, const struct model *model)
{
    return model_predictor(model) && !model_is_monitor(model) && !log->of[model->slot].is_asleep;
}

/* A model that reads only the calendar never fails, so it is given a day. */
static bool may_sleep(const struct prediction_log *log, const struct feature_spec *spec,
                      bool has_failed)
{
    const int64_t patience = has_failed ? spec->settle : spec->needed_reach + DAY;
    return log->recorder->samples->intake.pending.count == 0 &&
           clock_monotonic() - log->last_arrival > time_add(spec->step, patience);
}

void prediction_log_add(struct prediction_log *log, const struct model *model,
                        const struct prediction *prediction, bool has_failed)
{
    struct logged_model *state = &log->of[model->slot];
    const struct feature_spec *spec = prediction->version->spec;
    state->is_asleep = may_sleep(log, spec, has_failed);
    log->has_sleepers |= state->is_asleep;

    const int64_t period_end = time_step_end(prediction->time + 1, recorder_period(spec->step));
    if (has_failed || period_end == state->period_end)
        return;
    state->period_end = period_end;
    for (size_t t = 0; t < spec->target_count; t++) {
        const struct estimate estimate = prediction_estimate(prediction, t);
        struct record record = {prediction_target_time(prediction, t),
                                model_version_number(prediction->version), estimate.value,
                                estimate.low, estimate.high};
        if (output_type(spec)->is_categorical)
            record.low = record.high = NAN;
        char series[SERIES_NAME_SIZE];
        recorder_add(log->recorder, model->settings->name, prediction_series(spec, t, series),
                     &record);
    }
}
