#include "ops/write_waveforms.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "ops/operations.h"
#include "publish/waveform_alarms.h"
#include "waveform/sample_clock.h"

/* A sender that says its samples continue is believed, unless their time is further off. */
#define CONTINUING_SLACK SECOND

struct part {
    struct waveform_job job; /* It owns the samples of its parcel. */
    char name[NAME_SIZE];
    struct waveform *waveform; /* Until the job is done. */
};

struct waveform_write {
    struct request *request;
    struct sample_batch *batch;
    int (*commit)(struct request *request, struct error *err);
    struct error failure;
    size_t unfinished, count;
    struct part parts[];
};

void waveform_write_free(struct waveform_write *write)
{
    for (size_t i = 0; write && i < write->count; i++) {
        free((float *)write->parts[i].job.work.parcel.samples);
        waveform_work_free(&write->parts[i].job.work);
    }
    free(write);
}

static int read_samples(const json_t *given, struct parcel *parcel, struct error *err)
{
    if (json_is_string(given)) {
        size_t size;
        if (!(parcel->samples = base64_from_json(given, &size)))
            return error_no_memory(err);
        parcel->count = size / sizeof(float);
        /* The decoder passes over what is not base64. */
        if (size % sizeof(float) == 0 && json_string_length(given) == (size + 2) / 3 * 4)
            return 0;
    }
    if (!json_is_array(given))
        return error_set(
            err, ERROR_BAD_REQUEST,
            "expected a list of numbers, or little-endian floats of 32 bits in base64");
    parcel->count = json_array_size(given);
    float *samples = calloc_or_error(parcel->count + 1, sizeof *samples, err);
    parcel->samples = samples;
    for (size_t i = 0; samples && i < parcel->count; i++) {
        const json_t *sample = json_array_get(given, i);
        if (!json_is_null(sample) &&
            (!json_is_number(sample) || fabs(json_number_value(sample)) > FLT_MAX))
            return error_set(err, ERROR_BAD_REQUEST,
                             "sample %zu is neither null nor a number that fits a float", i);
        samples[i] = json_is_null(sample) ? NAN : (float)json_number_value(sample);
    }
    return samples ? 0 : -1;
}

struct waveform_write *waveform_write_read(struct request *request, struct error *err)
{
    json_t *waveforms = json_object_get(request->fields, "waveforms"), *given;
    const size_t count = json_object_size(waveforms);
    if (count == 0 || count > WAVEFORM_MOST) {
        error_set(err, ERROR_BAD_REQUEST, "\"waveforms\" must name 1 to %d of them", WAVEFORM_MOST);
        return NULL;
    }
    struct waveform_write *write =
        calloc_or_error(1, sizeof *write + count * sizeof *write->parts, err);
    if (!write)
        return NULL;
    write->request = request;
    const char *name;
    json_object_foreach (waveforms, name, given) {
        struct part *part = &write->parts[write->count++];
        if (name_check(name, err) || read_samples(given, &part->job.work.parcel, err)) {
            error_prefix(err, "the waveform \"%.*s\"", (int)text_cut(name, strlen(name), 80), name);
            waveform_write_free(write);
            return NULL;
        }
        text_append(part->name, sizeof part->name, "%s", name);
    }
    json_object_del(request->fields, "waveforms");
    return write;
}

/* Finds the part's waveform, and dates its samples. */
static int check_part(const struct request *request, struct part *part, struct error *err)
{
    const struct services *services = request->context;
    struct parcel *parcel = &part->job.work.parcel;
    part->waveform = sources_find_waveform(services->sources, part->name, err);
    if (!part->waveform || waveform_check_room(part->waveform, err))
        return -1;
    const struct waveform_spec *spec = waveform_spec_of(part->waveform);
    const json_t *rate = json_object_get(request->fields, "rate");
    if (rate && json_number_value(rate) != spec->rate)
        return error_set(err, ERROR_BAD_REQUEST, "the waveform %s has rate = %.10g, not %.10g",
                         spec->name, spec->rate, json_number_value(rate));

    const int64_t duration = waveform_duration(spec->rate, parcel->count);
    parcel->time = request->arrived_at - duration;
    if (schema_read_time(request->fields, "time", &parcel->time, err))
        return -1;
    const struct sink *sink = source_sink((struct source *)part->waveform, request->arrived_at);
    const int64_t end = time_add(parcel->time, duration);
    if ((end > sink->latest || !time_is_in_range(end)) && sink_check_time(sink, end, 0, err))
        return error_prefix(err, "the last sample of the waveform %s", spec->name);
    return 0;
}

static int take_features(struct waveform_write *write, const struct waveform_work *work,
                         struct waveform *waveform, struct error *err)
{
    const struct waveform_spec *spec = waveform_spec_of(waveform);
    struct source *source = (struct source *)waveform;
    struct sink *sink = source_sink(source, write->request->arrived_at);
    const bool is_buffered = request_flag(write->request, "buffered");
    for (size_t i = 0; i < work->result_count; i++) {
        const struct waveform_result *result = &work->results[i];
        const char *channel = spec->features[i % spec->feature_count].channel;
        const bool is_gap = !isfinite(result->value);
        const struct sample sample = {result->end, is_gap ? SAMPLE_GAP : SAMPLE_NUMBER,
                                      is_gap ? 0 : result->value, NULL};
        if (is_buffered ? sink->take(sink, channel, &sample, err)
                        : sample_batch_add(write->batch, channel, &sample, err))
            return -1;
    }
    if (!is_buffered && work->result_count > 0) {
        source->status.samples += work->result_count;
        source->status.last_sample = sink->now;
    }
    return 0;
}

static void after_analysis(struct waveform_job *job, struct waveform *waveform)
{
    struct waveform_write *write = job->context;
    struct request *request = write->request;
    const struct services *services = request->context;
    struct error *failure = &write->failure;
    if (services->samples->stopping)
        error_stopping(failure);
    else if (job->work.failure.code != ERROR_NONE)
        *failure = job->work.failure;
    else
        take_features(write, &job->work, waveform, failure);
    if (--write->unfinished > 0)
        return;
    struct error err = *failure; /* Ending the request frees the other. */
    if (err.code == ERROR_NONE && request_flag(request, "buffered"))
        request_succeed(request);
    else if (err.code != ERROR_NONE || write->commit(request, &err))
        request_fail(request, &err);
}

int waveform_write_start(struct waveform_write *write, struct sample_batch *batch,
                         int (*commit)(struct request *request, struct error *err),
                         struct error *err)
{
    const struct request *request = write->request;
    const struct services *services = request->context;
    for (size_t i = 0; i < write->count; i++) {
        if (check_part(request, &write->parts[i], err))
            return -1;
        for (size_t k = 0; k < i; k++)
            if (write->parts[k].waveform == write->parts[i].waveform)
                return error_set(err, ERROR_BAD_REQUEST, "the waveform %s is named twice",
                                 write->parts[i].name);
    }
    write->batch = batch;
    write->commit = commit;
    write->unfinished = write->count;
    for (size_t i = 0; i < write->count; i++) {
        struct part *part = &write->parts[i];
        struct waveform_work *work = &part->job.work;
        const bool is_same_sender =
            waveform_note_sender(part->waveform, client_number(request->client));
        if (!json_object_get(request->fields, "time")) {
            work->parcel.may_be_late = SAMPLE_CLOCK_LATE;
            work->parcel.may_be_early =
                waveform_duration(waveform_spec_of(part->waveform)->rate, work->parcel.count) +
                SAMPLE_CLOCK_LATE;
        } else if (is_same_sender && request_flag(request, "continues")) {
            work->parcel.may_be_late = work->parcel.may_be_early = CONTINUING_SLACK;
        }
        work->is_unusual =
            waveform_is_unusual(services->registry, waveform_spec_of(part->waveform));
        part->job.done = after_analysis;
        part->job.context = write;
        waveform_submit(part->waveform, &part->job);
    }
    return 0;
}
