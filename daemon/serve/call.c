#include "serve/call.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "loop/clock.h"
#include "protocol/limits.h"
#include "protocol/message.h"
#include "serve/connection.h"

/* Parsing this much takes some tenths of a millisecond. More is done off the loop. */
#define LARGE_REQUEST_BYTES 8192

static const struct operation *const operations[] = {
    &predict_operation, &write_operation,     &status_operation,    &channels_operation,
    &train_operation,   &get_model_operation, &subscribe_operation, &reload_operation,
    &history_operation, &rollback_operation,  &pause_operation,     &resume_operation,
    &adopt_operation,   &erase_operation,     &read_operation,
};

struct call *call_create(struct daemon *daemon, struct connection *connection, size_t size)
{
    struct call *call = calloc(1, sizeof *call);
    if (!call)
        return NULL;
    call->daemon = daemon;
    call->connection = connection;
    call->arrived_at = clock_wall();
    call->size = size;
    call->job.data = call;
    return call;
}

void call_free(struct call *call)
{
    large_calls_release(call);
    if (call->release)
        call->release(call->data);
    sample_batch_free(&call->batch);
    json_decref(call->request);
    json_decref(call->id);
    free(call->writer.text);
    free(call->line);
    free(call->refusal);
    free(call);
}

const char *call_text(const struct call *call, const char *key)
{
    return json_string_value(json_object_get(call->request, key));
}

static void compose_from_values(struct call *call, json_t *fields, const struct error *err)
{
    json_t *reply = fields ? json_pack("{s:b}", "ok", true) : message_failure(err);
    if (call->id)
        json_object_set(reply, "id", call->id);
    const bool whole = !fields || json_object_update(reply, fields) == 0;
    call->line = whole ? message_format(reply, &call->line_size) : NULL;
    json_decref(reply);
    json_decref(fields);
}

static void compose_from_draft(struct call *call)
{
    struct json_writer line = {0};
    json_writer_add(&line, "{\"ok\":true");
    if (call->id)
        json_writer_value(&line, ",\"id\":", call->id);
    json_writer_add(&line, ",");
    json_writer_add_bytes(&line, call->writer.text + 1, call->writer.size - 1);
    json_writer_add(&line, "\n");
    call->line = line.failed ? NULL : line.text;
    call->line_size = line.size;
    if (line.failed)
        free(line.text);
}

/* Turns `fields`, or the error if there are none, into the call's line. Any thread may do it. If
 * memory is short there is no line, and the connection is closed. */
static void compose(struct call *call, json_t *fields, const struct error *err)
{
    if (fields == CALL_DRAFTED)
        compose_from_draft(call);
    else
        compose_from_values(call, fields, err);
    json_decref(call->request);
    call->request = NULL;
}

static void end(struct call *call)
{
    call->stage = CALL_ENDED;
    large_calls_release(call);
    connection_advance(call->connection);
}

void call_reply(struct call *call, json_t *fields)
{
    struct error err;
    if (!fields)
        error_no_memory(&err);
    compose(call, fields, &err);
    end(call);
}

void call_fail(struct call *call, const struct error *err)
{
    compose(call, NULL, err);
    end(call);
}

static void work_off_loop(uv_work_t *job)
{
    struct call *call = job->data;
    struct error err;
    error_no_memory(&err);
    json_t *fields = call->work(call, &err);
    call->met_storage_failure = !fields && err.code == ERROR_STORAGE;
    compose(call, fields, &err);
}

static void after_work(uv_work_t *job, int status)
{
    (void)status;
    struct call *call = job->data;
    if (call->met_storage_failure && !call->daemon->stopping)
        writer_nudge(call->daemon->writer);
    end(call);
}

void call_offload(struct call *call, call_work work)
{
    call->work = work;
    uv_queue_work(&call->daemon->loop, &call->job, work_off_loop, after_work);
}

static const struct operation *find_operation(const char *name, struct error *err)
{
    if (!name) {
        error_set(err, ERROR_BAD_REQUEST, "a request needs an \"op\", as in {\"op\":\"status\"}");
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(operations); i++) {
        if (strcmp(operations[i]->name, name) == 0)
            return operations[i];
    }
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < ARRAY_LENGTH(operations); i++)
        nearest_name_offer(&nearest, operations[i]->name);
    error_set(err, ERROR_BAD_REQUEST, "unknown op \"%.100s\"", name);
    nearest_name_suggest(&nearest, err);
    return NULL;
}

int call_refuse_size(struct error *err)
{
    return error_set(
        err, ERROR_TOO_LARGE,
        "a request may have at most %zu MiB, or %zu MiB if it is to adopt; split it up",
        LIMIT_REQUEST_BYTES / MIB, LIMIT_ADOPT_BYTES / MIB);
}

static int read_request(struct call *call, const char *text, struct error *err)
{
    static const char adopt[] = "\"adopt\"";
    const bool is_oversized = call->size > LIMIT_REQUEST_BYTES;
    if (is_oversized && !memmem(text, call->size, adopt, strlen(adopt)))
        return call_refuse_size(err);
    if (call->size > LARGE_REQUEST_BYTES && message_check_cost(text, call->size, err))
        return -1;
    call->request = message_parse(text, call->size, err);
    if (!call->request)
        return -1;
    call->id = json_incref(json_object_get(call->request, "id"));
    call->operation = find_operation(call_text(call, "op"), err);
    if (is_oversized && call->operation != &adopt_operation)
        return call_refuse_size(err);
    json_object_del(call->request, "id");
    json_object_del(call->request, "op");
    if (!call->operation || fields_check(call->request, call->operation->fields, err))
        return -1;
    return call->operation->prepare ? call->operation->prepare(call, err) : 0;
}

void call_read(struct call *call, const char *text)
{
    struct error err;
    if (read_request(call, text, &err) == 0)
        return;
    if (call->operation == &write_operation)
        call->refusal = strdup(err.message);
    call->operation = NULL;
    compose(call, NULL, &err);
}

void call_after_reading(struct call *call)
{
    if (call->refusal) {
        struct error err;
        error_set(&err, ERROR_BAD_REQUEST, "%s", call->refusal);
        write_count_reject(call->daemon, &err);
    }
    if (!call->operation) {
        end(call);
        return;
    }
    if (call->operation == &write_operation) /* It has turned its values into samples. */
        large_calls_release(call);
    call->stage = CALL_READY;
    connection_advance(call->connection);
}

static void read_or_repeat(struct call *call, const char *text)
{
    struct repeated *last = &call->connection->repeated;
    if (last->request && last->size == call->size && memcmp(last->text, text, call->size) == 0) {
        call->operation = &predict_operation;
        call->request = json_incref(last->request);
        return;
    }
    call_read(call, text);
    if (call->operation != &predict_operation || call->id || call->size > sizeof last->text)
        return;
    json_decref(last->request);
    last->request = json_incref(call->request);
    last->size = call->size;
    memcpy(last->text, text, call->size);
}

void call_parse(struct call *call, const char *text)
{
    struct error err;
    if (call->size <= LARGE_REQUEST_BYTES) {
        read_or_repeat(call, text);
        call_after_reading(call);
    } else if (large_calls_add(call, text, &err)) {
        call_fail(call, &err);
    }
}

void call_start(struct call *call, bool privileged)
{
    struct error err;
    call->stage = CALL_STARTED;
    if (call->operation->privileged && !privileged)
        error_set(&err, ERROR_FORBIDDEN, "\"%s\" is for root and the daemon's own user; use sudo",
                  call->operation->name);
    else if (call->operation->start(call, &err) == 0)
        return;
    call_fail(call, &err);
}
