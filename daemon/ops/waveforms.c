/* The operation `waveforms`, which lists their settings, and `capture`, which gives raw samples. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/units.h"
#include "ops/operations.h"
#include "protocol/message.h"

static json_t *describe(const struct waveform_settings *waveform)
{
    const struct waveform_spec *spec = waveform->spec;
    json_t *channels = json_array();
    for (size_t i = 0; i < spec->feature_count; i++)
        json_array_append_new(channels, json_string(spec->features[i].channel));
    char block[UNITS_TEXT_SIZE];
    return json_pack("{ss sf ss sf ss so}", "name", spec->name, "rate", spec->rate, "block",
                     duration_format(waveform->block, block), "scale", spec->scale, "features",
                     waveform->features, "channels", channels);
}

static int start_listing(struct request *request, struct error *err)
{
    (void)err;
    const struct services *services = request->context;
    const struct settings *settings = services->registry->settings;
    json_t *list = json_array();
    for (size_t i = 0; i < settings->waveform_specs.count; i++)
        json_array_append_new(list, describe(&settings->waveforms[i]));
    request_reply(request, json_pack("{so}", "waveforms", list));
    return 0;
}

const struct operation waveforms_operation = {
    .name = "waveforms",
    .fields = (const struct field[]){{0}},
    .start = start_listing,
};

static void free_job(void *data)
{
    struct waveform_job *job = data;
    waveform_work_free(&job->work);
    free(job);
}

static int write_capture(struct request *request, struct error *err)
{
    const struct waveform_work *work = &((struct waveform_job *)request->data)->work;
    const struct capture *capture = &work->capture;
    const char *name = request_text(request, "waveform");
    if (work->failure.code != ERROR_NONE) {
        *err = work->failure;
        return -1;
    }
    if (capture->count == 0 && work->key.alarm)
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s has no raw samples of alarm %" PRId64
                         ": its monitor does not watch that waveform, none were coming at the "
                         "time, or newer alarms have taken their room in alarm_size",
                         name, work->key.alarm);
    if (capture->count == 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "no whole block of %s has come since tanhd started, or its alarm_blocks "
                         "and alarm_size let it keep none",
                         name);
    json_writer_text(&request->reply, "waveform", name);
    json_writer_number(&request->reply, "rate", capture->rate);
    json_writer_value(&request->reply, "time", message_time(capture->time));
    json_writer_integer(&request->reply, "count", (int64_t)capture->count);
    json_writer_value(&request->reply, "data",
                      base64_to_json(capture->samples, capture->count * sizeof(float)));
    return 0;
}

static void after_fetching(struct waveform_job *job, struct waveform *waveform)
{
    (void)waveform;
    request_offload(job->context, write_capture);
}

static int fetch(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct waveform *waveform =
        sources_find_waveform(services->sources, request_text(request, "waveform"), err);
    if (!waveform)
        return -1;
    waveform_submit(waveform, request->data);
    return 0;
}

/* Finds when the alarm began, which is part of its key. */
struct lookup {
    struct waveform_job job;
    uv_work_t work;
};

static void look_up_alarm(uv_work_t *running)
{
    struct request *request = running->data;
    const struct services *services = request->context;
    struct waveform_work *work = &((struct waveform_job *)request->data)->work;
    struct store_reader *reader = store_reader_open(services->samples->folder, &work->failure);
    struct stored_alarm stored;
    const int found =
        reader ? store_read_alarm(reader, work->key.alarm, &stored, &work->failure) : -1;
    if (found == 0)
        error_set(&work->failure, ERROR_BAD_REQUEST, "there is no alarm %" PRId64, work->key.alarm);
    if (found > 0)
        work->key.from = stored.alarm.from;
    store_reader_close(reader);
}

static void after_lookup(uv_work_t *running, int status)
{
    (void)status;
    struct request *request = running->data;
    struct error err = ((struct waveform_job *)request->data)->work.failure;
    if (err.code != ERROR_NONE || fetch(request, &err))
        request_fail(request, &err);
}

static int start_capture(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const json_t *alarm = json_object_get(request->fields, "alarm");
    struct lookup *lookup = request_allocate(request, sizeof *lookup, free_job, err);
    if (!lookup)
        return -1;
    lookup->job.work.task = WAVEFORM_FETCH;
    lookup->job.work.key.alarm = json_integer_value(alarm);
    lookup->job.done = after_fetching;
    lookup->job.context = lookup->work.data = request;
    if (!alarm)
        return fetch(request, err);
    uv_queue_work(services->samples->loop, &lookup->work, look_up_alarm, after_lookup);
    return 0;
}

const struct operation capture_operation = {
    .name = "capture",
    .fields = (const struct field[]){{"waveform", FIELD_TEXT, true},
                                     {"alarm", FIELD_INTEGER, false},
                                     {0}},
    .start = start_capture,
};
