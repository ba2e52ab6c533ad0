#include "trainer/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "protocol/limits.h"
#include "protocol/message.h"
#include "trainer/wire.h"

struct child {
    uv_process_t process;
    uv_pipe_t pipe;
    int open_handles;
    struct child_listener listener;

    struct lines input;
    json_t *heading; /* A message whose raw bytes are still coming. */
    bool dismissed, hung_up, exited;
    char how[96];
};

struct sending {
    uv_write_t request;
    char *line;
};

static void on_closed(uv_handle_t *handle)
{
    struct child *child = handle->data;
    if (--child->open_handles > 0)
        return;
    lines_free(&child->input);
    json_decref(child->heading);
    free(child);
}

/* Its last lines say what it was doing, so a death is told only when those have been read. */
static void tell_if_dead(struct child *child)
{
    if (child->exited && child->hung_up && !child->dismissed)
        child->listener.on_death(child->listener.context, child->how);
}

static void on_process_exit(uv_process_t *process, int64_t status, int signal_number)
{
    struct child *child = process->data;
    if (signal_number)
        snprintf(child->how, sizeof child->how, "was killed by signal %d (%s)", signal_number,
                 strsignal(signal_number));
    else
        snprintf(child->how, sizeof child->how, "exited with status %d", (int)status);
    child->exited = true;
    uv_close((uv_handle_t *)process, on_closed);
    tell_if_dead(child);
}

static void give_up(struct child *child)
{
    uv_read_stop((uv_stream_t *)&child->pipe);
    child->hung_up = true;
    if (!child->exited)
        uv_process_kill(&child->process, SIGKILL);
    tell_if_dead(child);
}

/* Returns whether there may be another. */
static bool deliver_message(struct child *child)
{
    struct line line;
    if (!child->heading) {
        const enum lines_result result = lines_next(&child->input, &line);
        if (result == LINES_NEED_MORE)
            return false;
        struct error err;
        child->heading = result == LINES_LINE ? message_parse(line.text, line.size, &err) : NULL;
    }
    if (!child->heading) {
        give_up(child);
        return false;
    }
    const json_int_t size = json_integer_value(json_object_get(child->heading, "size"));
    if (!lines_take(&child->input, (size_t)size, &line))
        return false;
    child->listener.on_message(child->listener.context, child->heading, &line);
    json_decref(child->heading);
    child->heading = NULL;
    return !child->dismissed;
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct child *child = handle->data;
    buffer->len = 0;
    buffer->base = lines_space(&child->input, &buffer->len);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    (void)buffer;
    struct child *child = stream->data;
    if (size < 0) {
        give_up(child);
        return;
    }
    lines_add(&child->input, (size_t)size);
    while (deliver_message(child))
        continue;
    lines_trim(&child->input);
}

struct child *child_start(uv_loop_t *loop, const struct child_listener *listener, struct error *err)
{
    struct child *child = calloc_or_error(1, sizeof *child, err);
    if (!child)
        return NULL;
    child->listener = *listener;
    child->input.limit = LIMIT_REPLY_BYTES;
    child->open_handles = 2;
    uv_pipe_init(loop, &child->pipe, false);

    uv_stdio_container_t files[] = {
        [STDIN_FILENO] = {.flags = UV_IGNORE},
        [STDOUT_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [WIRE_SOCKET] = {.flags = UV_CREATE_PIPE | UV_READABLE_PIPE | UV_WRITABLE_PIPE,
                         .data.stream = (uv_stream_t *)&child->pipe},
    };
    char *arguments[] = {"tanhd", WIRE_FLAG, NULL};
    const uv_process_options_t options = {
        .file = "/proc/self/exe", /* This very program, even if an upgrade has replaced it. */
        .args = arguments,
        .stdio = files,
        .stdio_count = WIRE_SOCKET + 1,
        .exit_cb = on_process_exit,
    };
    int cause = uv_spawn(loop, &child->process, &options);
    child->pipe.data = child->process.data = child;
    if (cause) {
        child->exited = true;
        uv_close((uv_handle_t *)&child->process, on_closed);
    } else {
        cause = uv_read_start((uv_stream_t *)&child->pipe, on_alloc, on_read);
    }
    if (cause == 0)
        return child;
    error_set(err, ERROR_TRAINING, "start the trainer: %s", uv_strerror(cause));
    child_dismiss(child, true);
    return NULL;
}

/* A write fails because the process has died, and that is reported by itself. */
static void on_sent(uv_write_t *request, int status)
{
    (void)status;
    struct sending *sending = (struct sending *)request;
    free(sending->line);
    free(sending);
}

int child_send(struct child *child, json_t *message, struct error *err)
{
    struct sending *sending = malloc(sizeof *sending);
    if (!sending)
        return error_no_memory(err);
    uv_buf_t buffer;
    buffer.base = sending->line = message_format(message, &buffer.len);
    const int cause = sending->line ? uv_write(&sending->request, (uv_stream_t *)&child->pipe,
                                               &buffer, 1, on_sent)
                                    : UV_ENOMEM;
    if (cause == 0)
        return 0;
    on_sent(&sending->request, cause);
    return error_set(err, ERROR_TRAINING, "instruct the trainer: %s", uv_strerror(cause));
}

void child_suspend(struct child *child, bool suspends)
{
    if (!child->exited)
        uv_process_kill(&child->process, suspends ? SIGSTOP : SIGCONT);
}

void child_dismiss(struct child *child, bool by_force)
{
    if (!child)
        return;
    child->dismissed = true;
    if (by_force && !child->exited)
        uv_process_kill(&child->process, SIGKILL);
    uv_close((uv_handle_t *)&child->pipe, on_closed);
}

static void abandon(uv_handle_t *handle, void *context)
{
    (void)context;
    uv_process_t *process = (uv_process_t *)handle;
    if (handle->type != UV_PROCESS || uv_is_closing(handle) || process->exit_cb != on_process_exit)
        return;
    uv_process_kill(process, SIGKILL);
    uv_close(handle, on_closed);
}

void child_abandon_all(uv_loop_t *loop)
{
    uv_walk(loop, abandon, NULL);
}
