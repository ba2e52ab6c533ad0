#include "rpc/request.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "protocol/limits.h"
#include "protocol/message.h"

/* Parsing this much takes some tenths of a millisecond. More is done off the loop. */
#define LARGE_BYTES 8192

struct request *request_create(struct dispatcher *dispatcher, struct client *client,
                               void (*on_stage)(struct client *client))
{
    struct request *request = malloc(sizeof *request);
    if (request)
        *request = (struct request){dispatcher->context,  client,
                                    clock_wall(),         .dispatcher = dispatcher,
                                    .on_stage = on_stage, .job.data = request};
    return request;
}

static void parse_next_large(struct dispatcher *dispatcher);

/* Says that it has let go of its values, so that the next large request may be parsed. */
static void leave_large_queue(struct request *request)
{
    if (request->dispatcher->large != request)
        return;
    request->dispatcher->large = NULL;
    heap_note_freed(request->size);
    parse_next_large(request->dispatcher);
}

void request_free(struct request *request)
{
    leave_large_queue(request);
    if (request->release)
        request->release(request->data);
    json_decref(request->fields);
    json_decref(request->id);
    free(request->reply.text);
    free(request->failure);
    free(request);
}

void *request_allocate(struct request *request, size_t size, void (*release)(void *data),
                       struct error *err)
{
    request->data = calloc_or_error(1, size, err);
    if (request->data)
        request->release = release;
    return request->data;
}

const char *request_text(const struct request *request, const char *key)
{
    return json_string_value(json_object_get(request->fields, key));
}

bool request_flag(const struct request *request, const char *key)
{
    return json_is_true(json_object_get(request->fields, key));
}

static void begin_reply(struct request *request, bool ok)
{
    request->reply.size = 0;
    request->reply.failed = false;
    json_writer_open(&request->reply, NULL, '{');
    json_writer_flag(&request->reply, "ok", ok);
    if (request->id)
        json_writer_value(&request->reply, "id", json_incref(request->id));
}

/* Completes the reply's line. Any thread may do it. If memory is short even for the error, the
 * line has `failed`, and the client is dropped. */
static void close_reply(struct request *request, const struct error *failure)
{
    struct error no_memory;
    if (!failure && request->reply.failed) {
        error_no_memory(&no_memory);
        failure = &no_memory;
    }
    if (failure) {
        begin_reply(request, false);
        json_writer_value(&request->reply, "error", message_error(failure));
    }
    json_writer_close(&request->reply, "}\n");
    json_decref(request->fields);
    request->fields = NULL;
}

static void end(struct request *request, const struct error *failure)
{
    if (failure && request->operation && request->operation->on_failure)
        request->operation->on_failure(request, failure);
    request->stage = REQUEST_ENDED;
    leave_large_queue(request);
    request->on_stage(request->client);
}

void request_succeed(struct request *request)
{
    close_reply(request, NULL);
    end(request, NULL);
}

void request_reply(struct request *request, json_t *fields)
{
    json_writer_fields(&request->reply, fields);
    request_succeed(request);
}

void request_fail(struct request *request, const struct error *failure)
{
    close_reply(request, failure);
    end(request, failure);
}

static void work_off_loop(uv_work_t *job)
{
    struct request *request = job->data;
    struct error err;
    const bool failed = request->work(request, &err) != 0;
    request->failure = array_copy(&err, failed, sizeof err);
    close_reply(request, failed ? &err : NULL);
}

static void after_work(uv_work_t *job, int status)
{
    (void)status;
    struct request *request = job->data;
    const struct dispatcher *dispatcher = request->dispatcher;
    if (dispatcher->after_offload)
        dispatcher->after_offload(dispatcher->context);
    end(request, request->failure);
}

void request_offload(struct request *request, request_work work)
{
    request->work = work;
    uv_queue_work(request->dispatcher->loop, &request->job, work_off_loop, after_work);
}

static const struct operation *find_operation(const struct operation *const *operations,
                                              const char *name, struct error *err)
{
    if (!name) {
        error_set(err, ERROR_BAD_REQUEST, "a request needs an \"op\", as in {\"op\":\"status\"}");
        return NULL;
    }
    for (size_t i = 0; operations[i]; i++)
        if (strcmp(operations[i]->name, name) == 0)
            return operations[i];
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; operations[i]; i++)
        nearest_name_offer(&nearest, operations[i]->name);
    error_set(err, ERROR_BAD_REQUEST, "unknown op \"%.100s\"", name);
    nearest_name_suggest(&nearest, err);
    return NULL;
}

int request_refuse_size(struct error *err)
{
    return error_set(
        err, ERROR_TOO_LARGE,
        "a request may have at most %zu MiB, or %zu MiB if it is to adopt; split it up",
        LIMIT_REQUEST_BYTES / MIB, LIMIT_ADOPT_BYTES / MIB);
}

/* Spares parsing many megabytes that are sure to be refused. */
static bool may_carry_model(const struct operation *const *operations, const char *line,
                            size_t size)
{
    for (size_t i = 0; operations[i]; i++)
        if (operations[i]->carries_model &&
            memmem(line, size, operations[i]->name, strlen(operations[i]->name)))
            return true;
    return false;
}

static int read_fields(struct request *request, const char *line, size_t size, struct error *err)
{
    request->fields = message_parse(line, size, err);
    if (!request->fields)
        return -1;
    request->id = json_incref(json_object_get(request->fields, "id"));
    const struct operation *operation = request->operation =
        find_operation(request->dispatcher->operations, request_text(request, "op"), err);
    if (size > LIMIT_REQUEST_BYTES && !(operation && operation->carries_model))
        return request_refuse_size(err);
    json_object_del(request->fields, "id");
    json_object_del(request->fields, "op");
    return operation ? schema_check(request->fields, operation->fields, err) : -1;
}

/* Returns false, and leaves the request as it was, if the operation has no shortcut for it. */
static bool read_by_shortcut(struct request *request, const char *line)
{
    size_t size;
    const char *rows = message_find_list(line, request->size, "rows", &size);
    char *rest = rows ? malloc(request->size - size + 2) : NULL;
    if (!rest)
        return false;
    char *end = mempcpy(rest, line, (size_t)(rows + 1 - line));
    end = mempcpy(end, rows + size - 1, (size_t)(line + request->size - (rows + size - 1)));
    struct error err;
    const bool is_read = read_fields(request, rest, (size_t)(end - rest), &err) == 0 &&
                         request->operation->prepare_from_text &&
                         request->operation->prepare_from_text(request, rows, size);
    free(rest);
    if (is_read)
        return true;
    json_decref(request->fields);
    json_decref(request->id);
    request->fields = request->id = NULL;
    request->operation = NULL;
    return false;
}

static int read_line(struct request *request, const char *line, struct error *err)
{
    const bool is_large = request->size > LARGE_BYTES;
    const bool is_oversized = request->size > LIMIT_REQUEST_BYTES;
    if (is_oversized && !may_carry_model(request->dispatcher->operations, line, request->size))
        return request_refuse_size(err);
    if (is_large && message_check_cost(line, request->size, err))
        return -1;
    if (is_large && !is_oversized && read_by_shortcut(request, line))
        return 0;
    if (read_fields(request, line, request->size, err))
        return -1;
    return request->operation->prepare ? request->operation->prepare(request, err) : 0;
}

static void become_ready(struct request *request)
{
    if (request->operation->prepare)
        leave_large_queue(request);
    request->stage = REQUEST_READY;
    request->on_stage(request->client);
}

static void read_off_loop(uv_work_t *job)
{
    struct request *request = job->data;
    struct error err;
    if (request->size > MIB) /* Another thread may have kept the last one's memory. */
        malloc_trim(0);
    if (read_line(request, request->line, &err)) {
        request->failure = array_copy(&err, 1, sizeof err);
        close_reply(request, &err);
    }
    free(request->line);
}

static void after_reading(uv_work_t *job, int status)
{
    (void)status;
    struct request *request = job->data;
    if (request->fields)
        become_ready(request);
    else
        end(request, request->failure);
}

static void parse_next_large(struct dispatcher *dispatcher)
{
    if (dispatcher->large || !dispatcher->first_large)
        return;
    struct request *request = dispatcher->large = dispatcher->first_large;
    dispatcher->first_large = request->next_large;
    dispatcher->waiting_bytes -= request->size;
    uv_queue_work(dispatcher->loop, &request->job, read_off_loop, after_reading);
}

static int join_large_queue(struct request *request, const char *line, struct error *err)
{
    struct dispatcher *dispatcher = request->dispatcher;
    const bool is_modest = request->size <= LIMIT_WAITING_REQUESTS / LIMIT_CLIENTS;
    if (!is_modest && dispatcher->first_large &&
        dispatcher->waiting_bytes + request->size > LIMIT_WAITING_REQUESTS)
        return error_set(err, ERROR_BUSY,
                         "more than %zu MiB of requests are waiting; send this one again later",
                         LIMIT_WAITING_REQUESTS / MIB);
    request->line = array_copy(line, request->size, 1);
    if (!request->line)
        return error_no_memory(err);
    if (dispatcher->first_large)
        dispatcher->last_large->next_large = request;
    else
        dispatcher->first_large = request;
    dispatcher->last_large = request;
    dispatcher->waiting_bytes += request->size;
    parse_next_large(dispatcher);
    return 0;
}

void request_parse(struct request *request, const char *line, size_t size)
{
    struct error err;
    request->size = size;
    if (size > LARGE_BYTES ? join_large_queue(request, line, &err) : read_line(request, line, &err))
        request_fail(request, &err);
    else if (size <= LARGE_BYTES)
        become_ready(request);
}

void request_start(struct request *request, bool privileged)
{
    struct error err;
    request->stage = REQUEST_STARTED;
    begin_reply(request, true);
    if (request->operation->privileged && !privileged)
        error_set(&err, ERROR_FORBIDDEN, "\"%s\" is for root and the daemon's own user; use sudo",
                  request->operation->name);
    else if (request->operation->start(request, &err) == 0)
        return;
    request_fail(request, &err);
}
