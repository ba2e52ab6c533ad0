#include "serve/large_calls.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/limits.h"
#include "serve/call.h"

#define HUGE_BYTES MIB

static void read_off_loop(uv_work_t *job)
{
    struct call *call = job->data;
    char *text = call->line;
    call->line = NULL;
    if (call->size > HUGE_BYTES) /* Another thread may have kept the last one's memory. */
        malloc_trim(0);
    call_read(call, text);
    free(text);
}

static void after_reading(uv_work_t *job, int status)
{
    (void)status;
    call_after_reading(job->data);
}

static void start_next(struct daemon *daemon)
{
    struct large_calls *calls = &daemon->large_calls;
    if (calls->current || !calls->first)
        return;
    struct call *call = calls->current = calls->first;
    calls->first = call->next_large;
    calls->waiting_bytes -= call->size;
    uv_queue_work(&daemon->loop, &call->job, read_off_loop, after_reading);
}

int large_calls_add(struct call *call, const char *text, struct error *err)
{
    struct large_calls *calls = &call->daemon->large_calls;
    const bool is_modest = call->size <= LIMIT_WAITING_REQUESTS / LIMIT_CLIENTS;
    if (!is_modest && calls->first && calls->waiting_bytes + call->size > LIMIT_WAITING_REQUESTS)
        return error_set(err, ERROR_BUSY,
                         "more than %zu MiB of requests are waiting; send this one again later",
                         LIMIT_WAITING_REQUESTS / MIB);
    call->line = malloc(call->size);
    if (!call->line)
        return error_no_memory(err);
    memcpy(call->line, text, call->size);
    *(calls->first ? &calls->last->next_large : &calls->first) = call;
    calls->last = call;
    calls->waiting_bytes += call->size;
    start_next(call->daemon);
    return 0;
}

void large_calls_release(struct call *call)
{
    struct daemon *daemon = call->daemon;
    if (daemon->large_calls.current != call)
        return;
    daemon->large_calls.current = NULL;
    upkeep_note_memory(daemon, call->size);
    start_next(daemon);
}
