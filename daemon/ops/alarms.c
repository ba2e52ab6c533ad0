/* The operations `alarms`, `ack` and `rebaseline`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loop/clock.h"
#include "loop/log.h"
#include "models/waiting.h"
#include "ops/operations.h"
#include "protocol/message.h"

static int list(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct alarm_query query = {request_text(request, "model"), INT64_MIN, .to = INT64_MAX};
    if (schema_read_span(request->fields, &query.from, &query.to, err))
        return -1;
    if (request_flag(request, "open"))
        query.from = ALARM_OPEN;
    struct alarm_list alarms = {0};
    struct store_reader *reader = store_reader_open(services->samples->folder, err);
    const int result = reader ? store_read_alarms(reader, &query, &alarms, err) : -1;
    store_reader_close(reader);
    json_writer_open(&request->reply, "alarms", '[');
    for (size_t i = 0; i < alarms.count; i++)
        json_writer_value(&request->reply, NULL, stored_alarm_to_json(&alarms.items[i]));
    json_writer_close(&request->reply, "]");
    free(alarms.items);
    return result;
}

static const struct model *request_monitor(const struct request *request, struct error *err)
{
    const struct model *model = request_model(request, err);
    if (!model || model_is_monitor(model))
        return model;
    error_set(err, ERROR_BAD_REQUEST,
              "\"%s\" is a [model], and only a [monitor] has alarms and a baseline",
              model->settings->name);
    return NULL;
}

static int start_alarms(struct request *request, struct error *err)
{
    if (request_text(request, "model") && !request_monitor(request, err))
        return -1;
    request_offload(request, list);
    return 0;
}

const struct operation alarms_operation = {
    .name = "alarms",
    .fields =
        (const struct field[]){
            {"model", FIELD_TEXT, false},
            {"open", FIELD_FLAG, false},
            {"from", FIELD_TIME, false},
            {"to", FIELD_TIME, false},
            {0},
        },
    .start = start_alarms,
};

struct acknowledgement {
    struct store_job job;
    struct request *request;
    int64_t number;
    const char *note; /* The request's, or NULL to keep the one that is there. */
    bool is_found;
    struct stored_alarm alarm;
};

static int run_ack(struct store_job *job, struct store *store, struct error *err)
{
    struct acknowledgement *ack = (struct acknowledgement *)job;
    const int found = store_read_alarm(store_reader(store), ack->number, &ack->alarm, err);
    ack->is_found = found == 1;
    if (!ack->is_found)
        return found;
    ack->alarm.is_acknowledged = true;
    if (ack->note)
        snprintf(ack->alarm.note, sizeof ack->alarm.note, "%s", ack->note);
    return store_save_alarm(store, &ack->alarm, err);
}

static void end_ack(struct store_job *job, const struct error *failure)
{
    const struct acknowledgement *ack = (struct acknowledgement *)job;
    const struct services *services = ack->request->context;
    struct error unknown;
    if (failure || !ack->is_found) {
        error_set(&unknown, ERROR_BAD_REQUEST, "there is no alarm %" PRId64, ack->number);
        request_fail(ack->request, failure ? failure : &unknown);
        return;
    }
    log_info("monitor %s: alarm %" PRId64 " has been acknowledged", ack->alarm.model, ack->number);
    registry_acknowledge(services->deployer->registry, &ack->alarm);
    request_reply(ack->request, stored_alarm_to_json(&ack->alarm));
}

static int start_ack(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const char *note = request_text(request, "note");
    if (note && strlen(note) > ALARM_NOTE_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a note may have at most %d bytes",
                         ALARM_NOTE_BYTES);
    struct acknowledgement *ack = request_allocate(request, sizeof *ack, free, err);
    if (!ack)
        return -1;
    ack->job = (struct store_job){.run = run_ack, .done = end_ack};
    ack->request = request;
    ack->number = json_integer_value(json_object_get(request->fields, "alarm"));
    ack->note = note;
    writer_submit(services->samples->writer, &ack->job);
    return 0;
}

/* Whoever may write samples may acknowledge, since that changes nothing that is learned. */
const struct operation ack_operation = {
    .name = "ack",
    .fields =
        (const struct field[]){{"alarm", FIELD_INTEGER, true}, {"note", FIELD_TEXT, false}, {0}},
    .start = start_ack,
};

static void end_rebaseline(void *context, const struct error *failure)
{
    struct request *request = context;
    const struct services *services = request->context;
    struct error removed;
    const struct model *model = failure ? NULL : request_monitor(request, &removed);
    if (!model) {
        request_fail(request, failure ? failure : &removed);
        return;
    }
    struct waiting waiting;
    waiting_describe(&waiting, services->rounds, model);
    request_reply(request, json_pack("{so so so}", "model", message_text(model->settings->name),
                                     "from", message_time(*(const int64_t *)request->data),
                                     "waiting_for", message_text(waiting.text)));
}

static int start_rebaseline(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct model *model = request_monitor(request, err);
    int64_t *from = model ? request_allocate(request, sizeof *from, free, err) : NULL;
    if (!from)
        return -1;
    if (monitor_has_baseline(&model->settings->monitor))
        return error_set(err, ERROR_BAD_REQUEST,
                         "monitor \"%s\" learns only its key baseline; change that, and reload",
                         model->settings->name);
    *from = clock_wall_ms();
    if (schema_read_time(request->fields, "from", from, err))
        return -1;
    if (*from > time_add(clock_wall(), MINUTE))
        return error_set(err, ERROR_BAD_REQUEST, "a baseline cannot begin in the future");
    return monitor_scheduler_rebaseline(services->monitors, model, *from, end_rebaseline, request,
                                        err);
}

const struct operation rebaseline_operation = {
    .name = "rebaseline",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true}, {"from", FIELD_TIME, false}, {0}},
    .privileged = true,
    .start = start_rebaseline,
};
