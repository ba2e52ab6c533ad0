#include "serve/connection.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "serve/rounds.h"

/* How far one client's writes may run ahead of the disk before reading from it pauses. */
#define MOST_OPEN_CALLS 2048
#define MOST_OPEN_BYTES LIMIT_REQUEST_BYTES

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
    connection->closing = connection->outbox.is_deaf = true;
    connection->events = 0;
    connection->daemon->clients.count--;
    clients_note_held(connection, 0);
    uv_close((uv_handle_t *)&connection->pipe, on_closed);
}

static void release(struct connection *connection)
{
    struct daemon *daemon = connection->daemon;
    LIST_REMOVE(connection, link);
    if (connection->importing_since)
        rounds_reconsider(daemon);
    lines_free(&connection->input);
    outbox_free(&connection->outbox);
    json_decref(connection->repeated.request);
    free(connection->only_model);
    free(connection);
}

static void add_output(struct connection *connection, const char *bytes, size_t size)
{
    if (outbox_add(&connection->outbox, bytes, size) == 0)
        return;
    log_error("dropping a client: out of memory");
    hang_up(connection);
}

/* A subscriber's room for a model is its due, so that does not count. */
static void note_held(struct connection *connection)
{
    const size_t output = outbox_waiting(&connection->outbox);
    const size_t unread = output > connection->model_room ? output - connection->model_room : 0;
    clients_note_held(connection, connection->closing ? 0 : connection->input.capacity + unread);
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
           (connection->outbox.is_deaf ||
            outbox_waiting(&connection->outbox) < LIMIT_WAITING_OUTPUT);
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
    const int64_t start = clock_monotonic() - connection->spent;
    while (!connection->closing && !connection->daemon->stopping && !connection->awaits_turn) {
        connection->spent = clock_monotonic() - start;
        struct call *newest = connection->newest_call;
        if (newest && newest->stage == CALL_READY &&
            (newest->operation->pipelined || connection->call_count == 1))
            call_start(newest, connection->privileged);
        else if (!can_take_line(connection))
            return false;
        else if (connection->spent > LOOP_TURN)
            clients_await_turn(connection);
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
    struct connection *connection = stream->data;
    /* After a full buffer libuv reads on at once. Otherwise the others have had their turn. */
    if (!connection->filled_buffer)
        connection->spent = 0;
    connection->filled_buffer = size == (ssize_t)buffer->len;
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
           (connection->outbox.is_deaf ||
            (outbox_waiting(&connection->outbox) == 0 && !is_listening(connection)));
}

void connection_advance(struct connection *connection)
{
    collect_replies(connection);
    if (connection->advancing)
        return;
    connection->advancing = true;
    const bool wants_input = connection->is_in_mid_line = work_through_input(connection);
    connection->advancing = false;
    outbox_flush(&connection->outbox);

    if (connection->closed && connection->call_count == 0) {
        release(connection);
    } else if (!connection->closing) {
        lines_trim(&connection->input);
        note_held(connection);
        set_reading(connection, wants_input && !connection->at_end);
        if (wants_input && is_finished(connection))
            hang_up(connection);
    }
}

void connection_send_event(struct connection *connection, const char *line, size_t size)
{
    if (size > connection->model_room)
        connection->model_room = size;
    if (outbox_waiting(&connection->outbox) > LIMIT_WAITING_OUTPUT + connection->model_room) {
        log_warning("dropping a subscriber that has left more than %zu MiB unread",
                    LIMIT_WAITING_OUTPUT / MIB);
        hang_up(connection);
        return;
    }
    add_output(connection, line, size);
    outbox_flush(&connection->outbox);
    note_held(connection);
}

void connection_send_sequel(struct connection *connection, const char *line, size_t size)
{
    add_output(connection, line, size);
    if (connection->outbox.size > connection->model_room)
        connection->model_room = connection->outbox.size;
}

static void on_sent(uv_stream_t *stream)
{
    connection_advance(stream->data);
}

struct connection *connection_accept(struct daemon *daemon, uv_stream_t *listener)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return NULL;
    connection->daemon = daemon;
    connection->outbox = (struct outbox){stream_of(connection), .on_sent = on_sent};
    STAILQ_INIT(&connection->calls);
    LIST_INSERT_HEAD(&daemon->clients.all, connection, link);
    daemon->clients.count++;
    uv_pipe_init(&daemon->loop, &connection->pipe, false);
    connection->pipe.data = connection;
    if (uv_accept(listener, stream_of(connection)) != 0)
        hang_up(connection);
    return connection;
}

void connection_turn_away(struct connection *connection, const struct error *why)
{
    connection->at_end = true;
    refuse(connection, why);
}

void connection_give_up_memory(struct connection *connection)
{
    struct error err;
    error_set(&err, ERROR_BUSY,
              "unfinished requests and unread replies of all clients may take at most %zu MiB",
              LIMIT_HELD_BYTES / MIB);
    if (connection->is_in_mid_line && connection->input.capacity > connection->held_bytes / 2) {
        lines_drop(&connection->input);
        refuse(connection, &err);
        return;
    }
    log_warning("dropping a client that does not read: %s", err.message);
    hang_up(connection);
}

void connection_part(struct connection *connection, bool may_wait)
{
    outbox_flush_now(&connection->outbox);
    int fd;
    if (!may_wait || connection->outbox.is_deaf || outbox_waiting(&connection->outbox) == 0)
        hang_up(connection);
    else if (uv_fileno((uv_handle_t *)&connection->pipe, &fd) == 0)
        shutdown(fd, SHUT_RD); /* A client that is stuck in sending would never come to read. */
}
