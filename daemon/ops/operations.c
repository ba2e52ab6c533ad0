#include "ops/operations.h"

#include "models/waiting.h"

static const struct operation *const operations[] = {
    &predict_operation,   &write_operation,
    &status_operation,    &channels_operation,
    &train_operation,     &get_model_operation,
    &subscribe_operation, &reload_operation,
    &history_operation,   &rollback_operation,
    &pause_operation,     &resume_operation,
    &adopt_operation,     &erase_operation,
    &mark_operation,      &unmark_operation,
    &marks_operation,     &alarms_operation,
    &ack_operation,       &rebaseline_operation,
    &read_operation,      &offer_operation,
    &withdraw_operation,  &waveforms_operation,
    &capture_operation,   NULL,
};

static void look_for_damage(void *context)
{
    const struct services *services = context;
    if (!services->samples->stopping)
        writer_nudge(services->samples->writer);
}

struct dispatcher operations_dispatcher(uv_loop_t *loop, struct services *services)
{
    return (struct dispatcher){loop, operations, services, .after_offload = look_for_damage};
}

const struct model *request_model(const struct request *request, struct error *err)
{
    const struct services *services = request->context;
    return registry_find(services->registry, request_text(request, "model"), err);
}

const struct model *request_trained_model(const struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct model *model = request_model(request, err);
    if (!model || model_is_trained(model))
        return model;
    struct waiting waiting;
    waiting_describe(&waiting, services->rounds, model);
    error_set(err, ERROR_NOT_TRAINED, "model \"%s\" %s; it is waiting for %s",
              model->settings->name,
              model->serving ? "is learning a new baseline" : "has no version yet", waiting.text);
    return NULL;
}
