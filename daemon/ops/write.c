/* The `write` operation: samples go to the store, and are acknowledged once on the disk. */
#include <stdlib.h>

#include "base/times.h"
#include "base/units.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "loop/limits_reached.h"
#include "ops/operations.h"
#include "ops/write_rows.h"
#include "ops/write_waveforms.h"
#include "protocol/limits.h"
#include "store/owned_sample.h"

/* Samples that may wait for the disk, from all clients together. */
#define MOST_BACKLOG 2000000
#define MOST_FREED_ON_LOOP 5000 /* Samples. */

/* A request's `data`, which may be used as its batch. */
struct write {
    struct sample_batch batch;
    struct waveform_write *waveforms; /* Or NULL. */
};

static int read_values(struct request *request, const json_t *object, struct error *err)
{
    struct sample sample = {.time = request->arrived_at};
    if (schema_read_time(object, "time", &sample.time, err))
        return -1;
    json_t *values = json_object_get(object, "values");
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        const char *name = json_object_iter_key(at);
        if (schema_read_value(json_object_iter_value(at), &sample, err))
            return error_prefix(err, "the value of \"%.512s\"", name);
        if (sample_batch_add(request->data, name, &sample, err))
            return -1;
    }
    return 0;
}

static int read_list_item(struct request *request, json_t *item, struct error *err)
{
    static const struct field fields[] = {
        {"time", FIELD_TIME, false},
        {"values", FIELD_OBJECT, true},
        {0},
    };
    if (!json_is_object(item))
        return error_set(err, ERROR_BAD_REQUEST, "expected an object with \"values\"");
    return schema_check(item, fields, err) ? -1 : read_values(request, item, err);
}

/* A time, and then a value for each channel. "" is no sample, and so is all past the row's end. */
static int read_row(struct request *request, const json_t *channels, const json_t *row,
                    struct error *err)
{
    struct sample sample;
    if (json_array_size(row) == 0 || json_array_size(row) > 1 + json_array_size(channels))
        return error_set(
            err, ERROR_BAD_REQUEST,
            "expected a list of a time and at most one value for each of \"channels\"");
    if (schema_parse_time(json_array_get(row, 0), request->arrived_at, &sample.time, err))
        return -1;
    for (size_t i = 1; i < json_array_size(row); i++) {
        const json_t *value = json_array_get(row, i);
        const char *name = json_string_value(json_array_get(channels, i - 1));
        if (!name)
            return error_set(err, ERROR_BAD_REQUEST, "channels[%zu] is not text", i - 1);
        if (json_is_string(value) && json_string_length(value) == 0)
            continue;
        if (schema_read_value(value, &sample, err))
            return error_prefix(err, "the value of \"%.512s\"", name);
        if (sample_batch_add(request->data, name, &sample, err))
            return -1;
    }
    return 0;
}

static int check_form(const json_t *fields, struct error *err)
{
    const bool has_list = json_object_get(fields, "samples"),
               has_rows = json_object_get(fields, "rows");
    const bool has_values = json_object_get(fields, "values");
    const bool has_waveforms = json_object_get(fields, "waveforms");
    if (!has_waveforms && (json_object_get(fields, "rate") || json_object_get(fields, "continues")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"rate\" and \"continues\" are for \"waveforms\"");
    if (json_is_true(json_object_get(fields, "buffered")) &&
        (!has_waveforms || has_list || has_rows || has_values ||
         json_object_get(fields, "import_end")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"buffered\" is for a write of only \"waveforms\"");
    if ((has_list || has_rows) && (has_values || json_object_get(fields, "time")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "with \"%s\", each of them has its own \"time\" and \"values\"",
                         has_list ? "samples" : "rows");
    if (has_rows != (json_object_get(fields, "channels") != NULL))
        return error_set(err, ERROR_BAD_REQUEST, "\"rows\" and \"channels\" go together");
    if (!has_list && !has_rows && !has_values && !has_waveforms &&
        !json_object_get(fields, "import_end"))
        return error_set(err, ERROR_BAD_REQUEST, "a write needs \"values\" or \"samples\"");
    return 0;
}

static void free_batch(void *batch)
{
    waveform_write_free(((struct write *)batch)->waveforms);
    sample_batch_free(batch);
    free(batch);
}

static void release_batch(void *batch)
{
    sample_batch_release_channels(batch);
    if (((const struct sample_batch *)batch)->count > MOST_FREED_ON_LOOP)
        heap_release_later(free_batch, batch);
    else
        free_batch(batch);
}

static int prepare(struct request *request, struct error *err)
{
    const json_t *fields = request->fields;
    const json_t *list = json_object_get(fields, "samples");
    const json_t *rows = json_object_get(fields, "rows");
    if (check_form(fields, err) ||
        !request_allocate(request, sizeof(struct write), release_batch, err) ||
        read_values(request, fields, err))
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (read_list_item(request, json_array_get(list, i), err))
            return error_prefix(err, "samples[%zu]", i);
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (read_row(request, json_object_get(fields, "channels"), json_array_get(rows, i), err))
            return error_prefix(err, "rows[%zu]", i);
    }
    struct write *write = request->data;
    if (json_object_get(fields, "waveforms") &&
        !(write->waveforms = waveform_write_read(request, err)))
        return -1;
    /* Freeing many values takes as long as parsing them, and here may be off the loop. */
    json_object_del(request->fields, "samples");
    json_object_del(request->fields, "values");
    json_object_del(request->fields, "rows");
    return 0;
}

static bool prepare_from_text(struct request *request, const char *rows, size_t size)
{
    struct error err;
    if (prepare(request, &err) == 0 &&
        write_rows_read(request->data, json_object_get(request->fields, "channels"), rows, size))
        return true;
    if (request->data)
        free_batch(request->data);
    request->data = NULL;
    request->release = NULL;
    return false;
}

static int check_not_ahead(const struct sample_batch *batch, const struct settings *settings,
                           struct error *err)
{
    const int64_t now = clock_wall(), latest = now + LIMIT_AHEAD_MINUTES * MINUTE;
    if (!clock_is_trusted())
        return 0;
    for (size_t i = 0; i < batch->channel_count; i++) {
        const struct batch_channel *channel = batch->channels[i];
        const int64_t ahead = channel->last > latest ? settings_ahead(settings, channel->name) : 0;
        if (channel->last <= time_add(latest, ahead))
            continue;
        char dated[TIME_TEXT_SIZE], shown[TIME_TEXT_SIZE], allowed[UNITS_TEXT_SIZE];
        time_format(channel->last, dated);
        time_format(now - time_phase(now, SECOND), shown);
        if (ahead > 0)
            return error_set(err, ERROR_BAD_REQUEST,
                             "a sample of \"%s\" is dated %s, further ahead of the clock (%s) than "
                             "its [channel] ahead = %s allows",
                             channel->name, dated, shown, duration_format(ahead, allowed));
        return error_set(err, ERROR_BAD_REQUEST,
                         "a sample of \"%s\" is dated %s, more than %d minutes ahead of the "
                         "clock (%s); check the sender's clock and time zone, or for a forecast "
                         "set [channel] ahead",
                         channel->name, dated, LIMIT_AHEAD_MINUTES, shown);
    }
    return 0;
}

static int check_stored(const struct sample_batch *batch, const struct settings *settings,
                        struct error *err)
{
    for (size_t i = 0; i < batch->channel_count; i++)
        if (batch->channels[i]->count > 0 &&
            settings_check_stored(settings, batch->channels[i]->name, err))
            return -1;
    return 0;
}

static void count_reject(struct request *request, const struct error *failure)
{
    const struct services *services = request->context;
    source_reject(&services->sources->socket, NULL, failure);
}

/* A client's session, once it has begun an import. */
struct importer {
    struct samples *samples;
    struct import import;
    bool has_history; /* A part of it so far has been no forecast. */
};

static void leave_import(void *data)
{
    struct importer *importer = data;
    samples_end_import(importer->samples, &importer->import, false);
    free(importer);
}

/* Whether it has samples, and all are of channels that are written ahead, and yet to come. */
static bool is_forecast(const struct sample_batch *batch, const struct settings *settings)
{
    const int64_t now = clock_rows_until();
    for (size_t i = 0; i < batch->channel_count; i++)
        if (batch->channels[i]->first <= now ||
            settings_ahead(settings, batch->channels[i]->name) == 0)
            return false;
    return batch->count > 0;
}

/* An import of nothing but forecasts changes no row, so it calls for no round. */
static void note_import(struct samples *samples, struct session *session,
                        const struct sample_batch *batch, bool has_ended)
{
    struct importer *importer = session->data;
    bool has_history = !is_forecast(batch, samples->settings);
    if (importer && importer->import.since)
        has_history = importer->has_history || (has_history && batch->count > 0);
    if (has_ended) {
        samples_end_import(samples, importer ? &importer->import : &(struct import){0},
                           has_history);
        return;
    }
    if (!importer)
        importer = calloc(1, sizeof *importer);
    if (!importer)
        return; /* Rounds then do not wait for it, which does no harm. */
    importer->samples = samples;
    importer->has_history = has_history;
    *session = (struct session){importer, leave_import};
    samples_begin_import(samples, &importer->import);
}

static void align_with_clock(struct cache *cache, const struct sample_batch *batch)
{
    const struct timeline now = clock_timeline();
    for (size_t i = 0; !timeline_is_trusted(&now) && i < batch->count; i++)
        cache_add(cache, batch->channels[batch->entries[i].channel]->name,
                  &batch->entries[i].sample, &now);
}

static void after_commit(void *context, const struct error *failure)
{
    struct request *request = context;
    const struct services *services = request->context;
    const struct sample_batch *batch = request->data;
    if (failure) {
        request_fail(request, failure);
        return;
    }
    struct source_status *status = &services->sources->socket.status;
    status->samples += batch->count;
    if (batch->count > 0)
        status->last_sample = request->arrived_at;
    /* An import's dates are history, however they lie. */
    const json_t *import_end = json_object_get(request->fields, "import_end");
    if (import_end)
        note_import(services->samples, client_session(request->client), batch,
                    json_is_true(import_end));
    else
        align_with_clock(services->samples->cache, batch);
    json_writer_integer(&request->reply, "stored", (int64_t)batch->count);
    request_succeed(request);
}

/* What other sources have brought goes first, so that the later of two values is the one to stay.
 */
static int commit(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    intake_flush(&services->samples->intake);
    const bool importing = json_is_false(json_object_get(request->fields, "import_end"));
    return samples_commit(services->samples, request->data, importing, after_commit, request, err);
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct write *write = request->data;
    if (writer_backlog(services->samples->writer) > MOST_BACKLOG * SAMPLE_STORED_BYTES) {
        limit_note_reached(LIMIT_OF_BACKLOG);
        return error_set(err, ERROR_BUSY,
                         "more than %d samples are waiting for the disk; send these again later",
                         MOST_BACKLOG);
    }
    if (check_not_ahead(request->data, services->samples->settings, err))
        return -1;
    if (check_stored(request->data, services->samples->settings, err))
        return -1;
    if (write->waveforms)
        return waveform_write_start(write->waveforms, &write->batch, commit, err);
    return commit(request, err);
}

const struct operation write_operation = {
    .name = "write",
    .fields =
        (const struct field[]){
            {"time", FIELD_TIME, false},
            {"values", FIELD_OBJECT, false},
            {"samples", FIELD_LIST, false},
            {"channels", FIELD_LIST, false},
            {"rows", FIELD_LIST, false},
            {"import_end", FIELD_FLAG, false},
            {"waveforms", FIELD_OBJECT, false},
            {"rate", FIELD_REAL, false},
            {"continues", FIELD_FLAG, false},
            {"buffered", FIELD_FLAG, false},
            {0},
        },
    .pipelined = true,
    .prepare = prepare,
    .prepare_from_text = prepare_from_text,
    .on_failure = count_reject,
    .start = start,
};
