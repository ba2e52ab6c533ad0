#include "serve/connection.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "serve/rounds.h"

/* How far one client's writes may run ahead of the disk before reading from it pauses. */
#define MOST_OPEN_CALLS 2048
#define MOST_OPEN_BYTES LIMIT_REQUEST_BYTES

struct sending {
    uv_write_t request;
    char *bytes;
};

static uv_stream_t *stream_of(struct connection *connection)
{
    return (uv_stream_t *)&connection->pipe;
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    connection->closed = true;
    connection_advance(connection);
}

/* It stays in the daemon's list until it is freed, so this is safe while walking that. */
static void hang_up(struct connection *connection)
{
    if (connection->closing)
        return;
    connection->closing = connection->deaf = true;
    connection->events = 0;
    uv_close((uv_handle_t *)&connection->pipe, on_closed);
}

static void release(struct connection *connection)
{
    struct daemon *daemon = connection->daemon;
    LIST_REMOVE(connection, link);
    daemon->connection_count--;
    if (connection->importing_since)
        rounds_reconsider(daemon);
    lines_free(&connection->input);
    free(connection->output);
    free(connection->only_model);
    free(connection);
}

static size_t waiting_output(struct connection *connection)
{
    return connection->output_size + uv_stream_get_write_queue_size(stream_of(connection));
}

static void add_output(struct connection *connection, const char *bytes, size_t size)
{
    if (connection->deaf)
        return;
    char *output = bytes ? array_grow(connection->output, &connection->output_capacity,
                                      connection->output_size + size, 1)
                         : NULL;
    if (!output) {
        log_error("dropping a client: out of memory");
        hang_up(connection);
        return;
    }
    memcpy(output + connection->output_size, bytes, size);
    connection->output = output;
    connection->output_size += size;
}

static void on_sent(uv_write_t *request, int status)
{
    struct sending *sending = (struct sending *)request;
    struct connection *connection = request->handle->data;
    free(sending->bytes);
    free(sending);
    connection->open_writes--;
    connection->deaf |= status < 0;
    connection_advance(connection);
}

static void write_output(struct connection *connection)
{
    if (connection->output_size == 0)
        return;
    const uv_buf_t buffer = {.base = connection->output, .len = connection->output_size};
    connection->output = NULL;
    connection->output_size = connection->output_capacity = 0;

    struct sending *sending = connection->deaf ? NULL : malloc(sizeof *sending);
    if (sending) {
        sending->bytes = buffer.base;
        if (uv_write(&sending->request, stream_of(connection), &buffer, 1, on_sent) == 0) {
            connection->open_writes++;
            return;
        }
    }
    connection->deaf = true;
    free(sending);
    free(buffer.base);
}

/* Lines gather behind a write that is under way, since each write costs a system call and takes up
 * far more of the socket's buffer than a short line does. */
static void flush(struct connection *connection)
{
    if (connection->open_writes == 0)
        write_output(connection);
}

/* Moves the replies that are next in line to the output. */
static void collect_replies(struct connection *connection)
{
    for (struct call *call; (call = STAILQ_FIRST(&connection->calls));) {
        const bool abandoned = call->stage == CALL_READY && connection->closing;
        if (call->stage != CALL_ENDED && !abandoned)
            return;
        STAILQ_REMOVE_HEAD(&connection->calls, in_order);
        if (--connection->call_count == 0)
            connection->newest_call = NULL;
        connection->call_bytes -= call->size;
        add_output(connection, call->line, call->line_size);
        call_free(call);
    }
}

static struct call *add_call(struct connection *connection, size_t size)
{
    struct call *call = call_create(connection->daemon, connection, size);
    if (!call) {
        log_error("dropping a client: out of memory");
        hang_up(connection);
        return NULL;
    }
    STAILQ_INSERT_TAIL(&connection->calls, call, in_order);
    connection->newest_call = call;
    connection->call_count++;
    connection->call_bytes += size;
    return call;
}

static void refuse(struct connection *connection, const struct error *err)
{
    struct call *call = add_call(connection, 0);
    if (call)
        call_fail(call, err);
}

/* Only the newest call can be unstarted, and all before it are pipelined or have ended. */
static bool can_take_line(struct connection *connection)
{
    const struct call *newest = connection->newest_call;
    if (newest && newest->stage != CALL_ENDED &&
        !(newest->stage == CALL_STARTED && newest->operation->pipelined))
        return false;
    return connection->call_count < MOST_OPEN_CALLS && connection->call_bytes < MOST_OPEN_BYTES &&
           (connection->deaf || waiting_output(connection) < LIMIT_WAITING_OUTPUT);
}

static bool is_blank(const struct line *line)
{
    return line->size == 0 || (line->size == 1 && line->text[0] == '\r');
}

/* Returns false if no whole line is waiting. */
static bool take_line(struct connection *connection)
{
    struct line line;
    const enum lines_result result = lines_next(&connection->input, &line);
    if (result == LINES_TOO_LONG) {
        struct error err;
        call_refuse_size(&err);
        refuse(connection, &err);
    } else if (result == LINES_LINE && !is_blank(&line)) {
        struct call *call = add_call(connection, line.size);
        if (call)
            call_parse(call, line.text);
    }
    return result != LINES_NEED_MORE;
}

/* Returns true if it stopped for want of input. */
static bool work_through_input(struct connection *connection)
{
    while (!connection->closing && !connection->daemon->stopping) {
        struct call *newest = connection->newest_call;
        if (newest && newest->stage == CALL_READY &&
            (newest->operation->pipelined || connection->call_count == 1))
            call_start(newest, connection->privileged);
        else if (!can_take_line(connection))
            return false;
        else if (!take_line(connection))
            return true;
    }
    return false;
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct connection *connection = handle->data;
    buffer->len = 0;
    buffer->base = lines_space(&connection->input, &buffer->len);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    (void)buffer;
    struct connection *connection = stream->data;
    if (size >= 0) {
        lines_add(&connection->input, (size_t)size);
    } else {
        lines_finish(&connection->input);
        connection->at_end = true;
    }
    connection_advance(connection);
}

static void set_reading(struct connection *connection, bool reading)
{
    if (reading && !connection->reading)
        connection->at_end |= uv_read_start(stream_of(connection), on_alloc, on_read) != 0;
    else if (!reading && connection->reading)
        uv_read_stop(stream_of(connection));
    connection->reading = reading;
}

/* A subscriber may close its own half, as `echo ... | nc` does, and go on listening. */
static bool is_listening(struct connection *connection)
{
    struct pollfd peer = {.fd = -1};
    uv_fileno((uv_handle_t *)&connection->pipe, &peer.fd);
    return connection->events && poll(&peer, 1, 0) == 0;
}

static bool is_finished(struct connection *connection)
{
    return connection->at_end && connection->call_count == 0 &&
           (connection->deaf || (waiting_output(connection) == 0 && !is_listening(connection)));
}

void connection_advance(struct connection *connection)
{
    collect_replies(connection);
    if (connection->advancing)
        return;
    connection->advancing = true;
    const bool wants_input = work_through_input(connection);
    connection->advancing = false;
    flush(connection);

    if (connection->closed && connection->call_count == 0) {
        release(connection);
    } else if (!connection->closing) {
        lines_trim(&connection->input);
        set_reading(connection, wants_input && !connection->at_end);
        if (wants_input && is_finished(connection))
            hang_up(connection);
    }
}

void connection_send_event(struct connection *connection, const char *line, size_t size)
{
    if (size > connection->model_room)
        connection->model_room = size;
    if (waiting_output(connection) > LIMIT_WAITING_OUTPUT + connection->model_room) {
        log_warning("dropping a subscriber that has left more than %zu MiB unread",
                    LIMIT_WAITING_OUTPUT / MIB);
        hang_up(connection);
        return;
    }
    add_output(connection, line, size);
    flush(connection);
}

void connection_send_sequel(struct connection *connection, const char *line, size_t size)
{
    add_output(connection, line, size);
    if (connection->output_size > connection->model_room)
        connection->model_room = connection->output_size;
}

static bool is_privileged(struct connection *connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    int fd;
    return uv_fileno((uv_handle_t *)&connection->pipe, &fd) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

void connection_accept(struct daemon *daemon)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        log_error("accept a client: out of memory");
        return;
    }
    connection->daemon = daemon;
    STAILQ_INIT(&connection->calls);
    LIST_INSERT_HEAD(&daemon->connections, connection, link);
    daemon->connection_count++;
    uv_pipe_init(&daemon->loop, &connection->pipe, false);
    connection->pipe.data = connection;
    if (uv_accept((uv_stream_t *)&daemon->listener, stream_of(connection)) != 0) {
        hang_up(connection);
        return;
    }

    connection->privileged = is_privileged(connection);
    connection->input.limit = connection->privileged ? LIMIT_ADOPT_BYTES : LIMIT_REQUEST_BYTES;
    const size_t limit = LIMIT_CLIENTS - (connection->privileged ? 0 : LIMIT_CLIENTS_RESERVED);
    if (daemon->connection_count <= limit) {
        connection_advance(connection);
        return;
    }
    struct error err;
    error_set(&err, ERROR_BUSY, "there may be at most %zu clients at once", limit);
    connection->at_end = true;
    refuse(connection, &err);
}

void connections_close(struct daemon *daemon)
{
    for (struct connection *each = LIST_FIRST(&daemon->connections); each;
         each = LIST_NEXT(each, link)) {
        write_output(each);
        hang_up(each);
    }
}
