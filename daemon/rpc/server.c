#include "rpc/server.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/names.h"
#include "base/times.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "loop/limits_reached.h"
#include "loop/listen.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "protocol/lines.h"
#include "rpc/outbox.h"

/* All clients with this much each stay within the limit, so none of them is ever to blame. */
#define FAIR_SHARE (LIMIT_HELD_BYTES / LIMIT_CLIENTS)

/* A few hundred short replies fill a socket's buffer, so even a brisk reader may be behind. */
#define DRAIN_TIMEOUT (2 * SECOND)
#define DRAIN_POLL_EVERY (10 * MILLISECOND)

/* How far one client's writes may run ahead of the disk before reading from it pauses. */
#define MOST_OPEN_REQUESTS 2048
#define MOST_OPEN_BYTES LIMIT_REQUEST_BYTES

/* It frees itself in the end. One that has gone still has what it sent worked through. */
struct client {
    struct server *server;
    LIST_ENTRY(client) link;
    uint64_t number;
    uv_pipe_t pipe;
    bool privileged;
    bool closing, closed;
    struct session session;

    struct lines input;
    bool reading, at_end;
    bool filled_buffer, is_in_mid_line;
    bool advancing, awaits_turn;
    int64_t spent; /* Of the loop's time, since its turn began. */

    STAILQ_HEAD(, request) requests;
    struct request *newest_request; /* NULL when there are none. */
    size_t request_count, request_bytes;

    struct outbox outbox;
    unsigned events;   /* The kinds that it has subscribed to. */
    char *topic;       /* The only one, or NULL. */
    size_t event_room; /* What it may leave unread beyond the limit: its largest event. */

    size_t held_bytes;
    uint64_t held_since; /* By the loop's clock: since when that has been more than its share. */
};

static void advance(struct client *client);
static void give_turns(uv_idle_t *idle);

static void start_turns(struct server *server)
{
    if (!server->stopping)
        uv_idle_start(&server->turns, give_turns);
}

/* Notes how much memory a client holds now. If all hold too much together, those that have been
 * stuck the longest are made to give theirs up, in a later turn. A subscriber's room for a model is
 * its due, so that does not count. */
static void note_held(struct client *client)
{
    struct server *server = client->server;
    const size_t output = outbox_waiting(&client->outbox);
    const size_t unread = output > client->event_room ? output - client->event_room : 0;
    const size_t bytes = client->closing ? 0 : client->input.capacity + unread;
    if (client->held_bytes <= FAIR_SHARE)
        client->held_since = uv_now(server->dispatcher.loop);
    if (bytes < client->held_bytes)
        heap_note_freed(client->held_bytes - bytes);
    server->held_bytes += bytes - client->held_bytes;
    client->held_bytes = bytes;
    if (server->held_bytes > LIMIT_HELD_BYTES)
        start_turns(server);
}

static uv_stream_t *stream_of(struct client *client)
{
    return (uv_stream_t *)&client->pipe;
}

static void on_closed(uv_handle_t *handle)
{
    struct client *client = handle->data;
    client->closed = true;
    advance(client);
}

/* It stays in the server's list until it is freed, so this is safe while walking that. */
static void hang_up(struct client *client)
{
    if (client->closing)
        return;
    client->closing = client->outbox.is_disconnected = true;
    client->events = 0;
    client->server->count--;
    note_held(client);
    uv_close((uv_handle_t *)&client->pipe, on_closed);
}

static void release(struct client *client)
{
    LIST_REMOVE(client, link);
    if (client->session.release)
        client->session.release(client->session.data);
    lines_free(&client->input);
    outbox_free(&client->outbox);
    free(client->topic);
    free(client);
}

static void check_output(struct client *client, int result)
{
    if (result == 0)
        return;
    log_error("dropping a client: out of memory");
    hang_up(client);
}

/* Moves the replies that are next in line to the output. */
static void collect_replies(struct client *client)
{
    for (struct request *request; (request = STAILQ_FIRST(&client->requests));) {
        const bool abandoned = request->stage == REQUEST_READY && client->closing;
        if (request->stage != REQUEST_ENDED && !abandoned)
            return;
        STAILQ_REMOVE_HEAD(&client->requests, link);
        if (--client->request_count == 0)
            client->newest_request = NULL;
        client->request_bytes -= request->size;
        /* The client has had no chance to read those events, so they do not count as being behind.
         */
        if (request->has_events && request->reply.size > client->event_room)
            client->event_room = request->reply.size;
        client->awaits_turn |= request->yields;
        check_output(client, outbox_take(&client->outbox, &request->reply));
        request_free(request);
    }
}

static struct request *add_request(struct client *client, size_t size)
{
    struct request *request = request_create(&client->server->dispatcher, client, advance);
    if (!request) {
        log_error("dropping a client: out of memory");
        hang_up(client);
        return NULL;
    }
    STAILQ_INSERT_TAIL(&client->requests, request, link);
    client->newest_request = request;
    client->request_count++;
    client->request_bytes += size;
    return request;
}

static void refuse(struct client *client, const struct error *err)
{
    struct request *request = add_request(client, 0);
    if (request)
        request_fail(request, err);
}

/* Only the newest request can be unstarted, and all before it are pipelined or have ended. */
static bool can_take_line(struct client *client)
{
    const struct request *newest = client->newest_request;
    if (newest && newest->stage != REQUEST_ENDED &&
        !(newest->stage == REQUEST_STARTED && newest->operation->pipelined))
        return false;
    return client->request_count < MOST_OPEN_REQUESTS && client->request_bytes < MOST_OPEN_BYTES &&
           (client->outbox.is_disconnected ||
            outbox_waiting(&client->outbox) < LIMIT_WAITING_OUTPUT);
}

static bool is_blank(const struct line *line)
{
    return line->size == 0 || (line->size == 1 && line->text[0] == '\r');
}

/* Returns false if no whole line is waiting. */
static bool take_line(struct client *client)
{
    struct line line;
    const enum lines_result result = lines_next(&client->input, &line);
    if (result == LINES_TOO_LONG) {
        struct error err;
        request_refuse_size(&err);
        refuse(client, &err);
    } else if (result == LINES_LINE && !is_blank(&line)) {
        struct request *request = add_request(client, line.size);
        if (request)
            request_parse(request, line.text, line.size);
    }
    return result != LINES_NEED_MORE;
}

/* Returns true if it stopped for want of input. */
static bool work_through_input(struct client *client)
{
    const int64_t start = clock_monotonic() - client->spent;
    while (!client->closing && !client->server->stopping && !client->awaits_turn) {
        client->spent = clock_monotonic() - start;
        struct request *newest = client->newest_request;
        if (newest && newest->stage == REQUEST_READY &&
            (newest->operation->pipelined || client->request_count == 1))
            request_start(newest, client->privileged);
        else if (!can_take_line(client))
            return false;
        else if (client->spent > LOOP_TURN)
            client->awaits_turn = true;
        else if (!take_line(client))
            return true;
    }
    if (client->awaits_turn)
        start_turns(client->server);
    return false;
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct client *client = handle->data;
    buffer->len = 0;
    buffer->base = lines_space(&client->input, &buffer->len);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct client *client = stream->data;
    /* After a full buffer libuv reads on at once. Otherwise the others have had their turn. */
    if (!client->filled_buffer)
        client->spent = 0;
    client->filled_buffer = size == (ssize_t)buffer->len;
    if (size >= 0) {
        lines_add(&client->input, (size_t)size);
    } else {
        lines_finish(&client->input);
        client->at_end = true;
    }
    advance(client);
}

static void set_reading(struct client *client, bool reading)
{
    if (reading && !client->reading)
        client->at_end |= uv_read_start(stream_of(client), on_alloc, on_read) != 0;
    else if (!reading && client->reading)
        uv_read_stop(stream_of(client));
    client->reading = reading;
}

/* A subscriber may close its own half, as `echo ... | nc` does, and go on listening. */
static bool is_listening(struct client *client)
{
    struct pollfd peer = {.fd = -1};
    uv_fileno((uv_handle_t *)&client->pipe, &peer.fd);
    return client->events && poll(&peer, 1, 0) == 0;
}

static bool is_finished(struct client *client)
{
    return client->at_end && client->request_count == 0 &&
           (client->outbox.is_disconnected ||
            (outbox_waiting(&client->outbox) == 0 && !is_listening(client)));
}

/* Sends the replies that are due and starts the requests that can start. It may free requests that
 * have ended, and the client. */
static void advance(struct client *client)
{
    collect_replies(client);
    if (client->advancing)
        return;
    client->advancing = true;
    const bool wants_input = client->is_in_mid_line = work_through_input(client);
    client->advancing = false;
    outbox_flush(&client->outbox);

    if (client->closed && client->request_count == 0) {
        release(client);
    } else if (!client->closing) {
        lines_trim(&client->input);
        note_held(client);
        set_reading(client, wants_input && !client->at_end);
        if (wants_input && is_finished(client))
            hang_up(client);
    }
}

uint64_t client_number(const struct client *client)
{
    return client->number;
}

struct session *client_session(struct client *client)
{
    return &client->session;
}

int client_subscribe(struct client *client, unsigned kinds, const char *topic, struct error *err)
{
    char *copy = topic ? strdup(topic) : NULL;
    if (topic && !copy)
        return error_no_memory(err);
    free(client->topic);
    client->topic = copy;
    client->events = kinds;
    return 0;
}

bool client_wants(const struct client *client, unsigned kind, const char *topic)
{
    return (client->events & 1U << kind) && (!client->topic || name_equal(client->topic, topic));
}

bool server_has_subscriber(const struct server *server, unsigned kind, const char *topic)
{
    const struct client *each = LIST_FIRST(&server->clients);
    while (each && !client_wants(each, kind, topic))
        each = LIST_NEXT(each, link);
    return each;
}

static void send_event(struct client *client, const struct json_writer *line)
{
    if (line->size > client->event_room)
        client->event_room = line->size;
    if (outbox_waiting(&client->outbox) > LIMIT_WAITING_OUTPUT + client->event_room) {
        log_warning("dropping a subscriber that has left more than %zu MiB unread",
                    LIMIT_WAITING_OUTPUT / MIB);
        hang_up(client);
        return;
    }
    check_output(client, outbox_add(&client->outbox, line));
    outbox_flush(&client->outbox);
    note_held(client);
}

void server_broadcast(struct server *server, unsigned kind, const char *topic,
                      const struct json_writer *line)
{
    for (struct client *each = LIST_FIRST(&server->clients); each; each = LIST_NEXT(each, link))
        if (client_wants(each, kind, topic))
            send_event(each, line);
}

static void on_sent(uv_stream_t *stream)
{
    advance(stream->data);
}

/* Refuses its unfinished line or, if its memory is in replies that it does not read, hangs up. */
static void give_up_memory(struct client *client)
{
    struct error err;
    limit_note_reached(LIMIT_OF_CLIENT_MEMORY);
    error_set(&err, ERROR_BUSY,
              "unfinished requests and unread replies of all clients may take at most %zu MiB",
              LIMIT_HELD_BYTES / MIB);
    if (client->is_in_mid_line && client->input.capacity > client->held_bytes / 2) {
        lines_drop(&client->input);
        refuse(client, &err);
        return;
    }
    log_warning("dropping a client that does not read: %s", err.message);
    hang_up(client);
}

static bool is_privileged(const uv_pipe_t *pipe)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    int fd;
    return uv_fileno((const uv_handle_t *)pipe, &fd) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

/* One that has closed its own half is not read, so its going shows only when it is looked at. */
static void drop_departed_subscribers(struct server *server)
{
    for (struct client *each = LIST_FIRST(&server->clients); each; each = LIST_NEXT(each, link))
        if (each->events)
            advance(each);
}

/* Nothing is read before advance(). */
static void on_connection(uv_stream_t *listener, int status)
{
    struct server *server = listener->data;
    struct client *client = status == 0 ? calloc(1, sizeof *client) : NULL;
    if (!client) {
        log_warning("accept a client: %s", uv_strerror(status ? status : UV_ENOMEM));
        return;
    }
    client->server = server;
    client->number = ++server->accepted;
    client->outbox = (struct outbox){stream_of(client), .on_sent = on_sent};
    STAILQ_INIT(&client->requests);
    LIST_INSERT_HEAD(&server->clients, client, link);
    server->count++;
    uv_pipe_init(server->dispatcher.loop, &client->pipe, false);
    client->pipe.data = client;
    if (uv_accept(listener, stream_of(client)) != 0)
        hang_up(client);

    client->privileged = is_privileged(&client->pipe);
    client->input.limit = client->privileged ? LIMIT_ADOPT_BYTES : LIMIT_REQUEST_BYTES;
    const size_t limit = LIMIT_CLIENTS - (client->privileged ? 0 : LIMIT_CLIENTS_RESERVED);
    if (server->count > limit)
        drop_departed_subscribers(server);
    if (server->count <= limit) {
        advance(client);
        return;
    }
    struct error err;
    limit_note_reached(LIMIT_OF_CLIENTS);
    error_set(&err, ERROR_BUSY, "there may be at most %zu clients at once", limit);
    client->at_end = true;
    refuse(client, &err);
}

int server_listen(struct server *server, const char *path, struct error *err)
{
    uv_idle_init(server->dispatcher.loop, &server->turns);
    uv_pipe_init(server->dispatcher.loop, &server->listener, false);
    server->listener.data = server->turns.data = server;
    if (listen_with_pipe(&server->listener, path, on_connection, err))
        return -1;
    server->path = path;
    return 0;
}

/* Sends each client what it can, and hangs up unless some is left and there is time to wait. */
static void drain_clients(uv_timer_t *timer)
{
    struct server *server = timer->data;
    const bool may_wait = clock_monotonic() < server->drain_deadline;
    for (struct client *each = LIST_FIRST(&server->clients); each; each = LIST_NEXT(each, link)) {
        outbox_flush_now(&each->outbox);
        int fd;
        if (!may_wait || each->outbox.is_disconnected || outbox_waiting(&each->outbox) == 0)
            hang_up(each);
        else if (uv_fileno((uv_handle_t *)&each->pipe, &fd) == 0)
            shutdown(fd, SHUT_RD); /* A client that is stuck in sending would never come to read. */
    }
    if (server->count > 0)
        clock_set_timer(timer, drain_clients, DRAIN_POLL_EVERY);
    else
        uv_close((uv_handle_t *)timer, NULL);
}

void server_stop(struct server *server)
{
    server->stopping = true;
}

void server_close(struct server *server)
{
    uv_timer_init(server->dispatcher.loop, &server->drain_timer);
    server->drain_timer.data = server;
    server->drain_deadline = clock_monotonic() + DRAIN_TIMEOUT;
    drain_clients(&server->drain_timer);
    if (server->path)
        listen_remove_path(server->path);
}

bool server_needs(const struct server *server, const uv_handle_t *handle)
{
    for (struct client *each = LIST_FIRST(&server->clients); each; each = LIST_NEXT(each, link)) {
        if (handle == (const uv_handle_t *)&each->pipe)
            return true;
    }
    return handle == (const uv_handle_t *)&server->drain_timer;
}

static struct client *find_longest_stuck(const struct server *server)
{
    struct client *found = NULL;
    for (struct client *each = LIST_FIRST(&server->clients); each; each = LIST_NEXT(each, link)) {
        if (each->held_bytes > FAIR_SHARE && (!found || each->held_since < found->held_since))
            found = each;
    }
    return found;
}

static void give_turns(uv_idle_t *idle)
{
    struct server *server = idle->data;
    uv_idle_stop(idle);
    for (struct client *stuck;
         server->held_bytes > LIMIT_HELD_BYTES && (stuck = find_longest_stuck(server));)
        give_up_memory(stuck);
    for (struct client *each = LIST_FIRST(&server->clients), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!each->awaits_turn)
            continue;
        each->awaits_turn = false;
        each->spent = 0;
        advance(each);
    }
}
