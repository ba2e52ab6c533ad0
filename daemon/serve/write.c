/* The `write` operation: samples go to the store, and are acknowledged once on the disk. */
#include "base/times.h"
#include "loop/clock.h"
#include "protocol/limits.h"
#include "serve/call.h"
#include "serve/commit.h"
#include "serve/connection.h"
#include "serve/rounds.h"
#include "store/owned_sample.h"

/* Samples that may wait for the disk, from all clients together. */
#define MOST_BACKLOG 2000000

static int read_values(struct call *call, const json_t *object, struct error *err)
{
    struct sample sample = {.time = call->arrived_at};
    if (fields_read_time(object, "time", &sample.time, err))
        return -1;
    json_t *values = json_object_get(object, "values");
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        const char *name = json_object_iter_key(at);
        if (fields_read_value(json_object_iter_value(at), &sample, err))
            return error_prefix(err, "the value of \"%.512s\"", name);
        if (sample_batch_add(&call->batch, name, &sample, err))
            return -1;
    }
    return 0;
}

static int read_list_item(struct call *call, json_t *item, struct error *err)
{
    static const struct field fields[] = {
        {"time", FIELD_TIME, false},
        {"values", FIELD_OBJECT, true},
        {0},
    };
    if (!json_is_object(item))
        return error_set(err, ERROR_BAD_REQUEST, "expected an object with \"values\"");
    return fields_check(item, fields, err) ? -1 : read_values(call, item, err);
}

/* A time, and then a value for each channel. "" is no sample, and so is all past the row's end. */
static int read_row(struct call *call, const json_t *channels, const json_t *row, struct error *err)
{
    struct sample sample;
    if (json_array_size(row) == 0 || json_array_size(row) > 1 + json_array_size(channels))
        return error_set(
            err, ERROR_BAD_REQUEST,
            "expected a list of a time and at most one value for each of \"channels\"");
    if (fields_parse_time(json_array_get(row, 0), &sample.time, err))
        return -1;
    for (size_t i = 1; i < json_array_size(row); i++) {
        const json_t *value = json_array_get(row, i);
        const char *name = json_string_value(json_array_get(channels, i - 1));
        if (!name)
            return error_set(err, ERROR_BAD_REQUEST, "channels[%zu] is not text", i - 1);
        if (json_is_string(value) && json_string_length(value) == 0)
            continue;
        if (fields_read_value(value, &sample, err))
            return error_prefix(err, "the value of \"%.512s\"", name);
        if (sample_batch_add(&call->batch, name, &sample, err))
            return -1;
    }
    return 0;
}

static int check_form(const json_t *request, struct error *err)
{
    const bool has_list = json_object_get(request, "samples"),
               has_rows = json_object_get(request, "rows");
    const bool has_values = json_object_get(request, "values");
    if ((has_list || has_rows) && (has_values || json_object_get(request, "time")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "with \"%s\", each of them has its own \"time\" and \"values\"",
                         has_list ? "samples" : "rows");
    if (has_rows != (json_object_get(request, "channels") != NULL))
        return error_set(err, ERROR_BAD_REQUEST, "\"rows\" and \"channels\" go together");
    if (!has_list && !has_rows && !has_values && !json_object_get(request, "import_end"))
        return error_set(err, ERROR_BAD_REQUEST, "a write needs \"values\" or \"samples\"");
    return 0;
}

static int prepare(struct call *call, struct error *err)
{
    const json_t *request = call->request;
    const json_t *list = json_object_get(request, "samples");
    const json_t *rows = json_object_get(request, "rows");
    if (check_form(request, err) || read_values(call, request, err))
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (read_list_item(call, json_array_get(list, i), err))
            return error_prefix(err, "samples[%zu]", i);
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (read_row(call, json_object_get(request, "channels"), json_array_get(rows, i), err))
            return error_prefix(err, "rows[%zu]", i);
    }
    /* Freeing many values takes as long as parsing them, and here may be off the loop. */
    json_object_del(call->request, "samples");
    json_object_del(call->request, "values");
    json_object_del(call->request, "rows");
    return 0;
}

static int check_not_ahead(const struct call *call, struct error *err)
{
    const int64_t now = clock_wall();
    if (!clock_is_trusted())
        return 0;
    for (size_t i = 0; i < call->batch.channel_count; i++) {
        const struct batch_channel *channel = call->batch.channels[i];
        char dated[TIME_TEXT_SIZE], shown[TIME_TEXT_SIZE];
        if (channel->last > now + LIMIT_AHEAD_MINUTES * MINUTE)
            return error_set(err, ERROR_BAD_REQUEST,
                             "a sample of \"%s\" is dated %s, more than %d minutes ahead of the "
                             "clock (%s); check the sender's clock and time zone",
                             channel->name, time_format(channel->last, dated), LIMIT_AHEAD_MINUTES,
                             time_format(now - time_phase(now, SECOND), shown));
    }
    return 0;
}

void write_count_reject(struct daemon *daemon, const struct error *why)
{
    source_reject(&daemon->sources.socket, NULL, why);
}

static void note_import(struct call *call)
{
    const json_t *import_end = json_object_get(call->request, "import_end");
    struct connection *connection = call->connection;
    if (json_is_false(import_end) && !connection->importing_since)
        connection->importing_since = clock_monotonic();
    if (json_is_true(import_end)) {
        connection->importing_since = 0;
        rounds_end_import(call->daemon);
    }
}

/* An import's dates are history, however they lie. */
static void align_with_clock(const struct call *call)
{
    const struct timeline now = clock_timeline();
    const struct sample_batch *batch = &call->batch;
    if (timeline_is_trusted(&now) || json_object_get(call->request, "import_end"))
        return;
    for (size_t i = 0; i < batch->count; i++)
        recent_add(call->daemon->recent, batch->channels[batch->entries[i].channel]->name,
                   &batch->entries[i].sample, &now);
}

static void after_commit(void *context, const struct error *failure)
{
    struct call *call = context;
    struct source *source = &call->daemon->sources.socket;
    if (failure) {
        write_count_reject(call->daemon, failure);
        call_fail(call, failure);
        return;
    }
    source->status.samples += call->batch.count;
    if (call->batch.count > 0)
        source->status.last_sample = call->arrived_at;
    align_with_clock(call);
    note_import(call);
    call_reply(call, json_pack("{s:I}", "stored", (json_int_t)call->batch.count));
}

/* What other sources have brought goes first, so that the later of two values is the one to stay.
 */
static int submit(struct call *call, struct error *err)
{
    struct daemon *daemon = call->daemon;
    if (writer_backlog(daemon->writer) > MOST_BACKLOG * SAMPLE_STORED_BYTES)
        return error_set(err, ERROR_BUSY,
                         "more than %d samples are waiting for the disk; send these again later",
                         MOST_BACKLOG);
    if (check_not_ahead(call, err))
        return -1;
    intake_flush(&daemon->sources.intake);
    const bool importing = json_is_false(json_object_get(call->request, "import_end"));
    return commit_samples(daemon, &call->batch, importing, after_commit, call, err);
}

static int start(struct call *call, struct error *err)
{
    if (submit(call, err) == 0)
        return 0;
    write_count_reject(call->daemon, err);
    return -1;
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
            {0},
        },
    .pipelined = true,
    .prepare = prepare,
    .start = start,
};
