#include "serve/clients.h"

#include <sys/socket.h>
#include <unistd.h>

#include "loop/clock.h"
#include "loop/listen.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "serve/connection.h"

/* All clients with this much each stay within the limit, so none of them is ever to blame. */
#define FAIR_SHARE (LIMIT_HELD_BYTES / LIMIT_CLIENTS)

/* A few hundred short replies fill a socket's buffer, so even a brisk reader may be behind. */
#define PARTING_PATIENCE (2 * SECOND)
#define PARTING_LOOK_EVERY (10 * MILLISECOND)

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
static void drop_departed_subscribers(struct clients *clients)
{
    for (struct connection *each = LIST_FIRST(&clients->all); each; each = LIST_NEXT(each, link)) {
        if (each->events)
            connection_advance(each);
    }
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct daemon *daemon = listener->data;
    struct connection *connection = status == 0 ? connection_accept(daemon, listener) : NULL;
    if (!connection) {
        log_warning("accept a client: %s", uv_strerror(status ? status : UV_ENOMEM));
        return;
    }
    connection->privileged = is_privileged(&connection->pipe);
    connection->input.limit = connection->privileged ? LIMIT_ADOPT_BYTES : LIMIT_REQUEST_BYTES;
    const size_t limit = LIMIT_CLIENTS - (connection->privileged ? 0 : LIMIT_CLIENTS_RESERVED);
    if (daemon->clients.count > limit)
        drop_departed_subscribers(&daemon->clients);
    if (daemon->clients.count <= limit) {
        connection_advance(connection);
        return;
    }
    struct error err;
    error_set(&err, ERROR_BUSY, "there may be at most %zu clients at once", limit);
    connection_turn_away(connection, &err);
}

int clients_listen(struct daemon *daemon, struct error *err)
{
    struct clients *clients = &daemon->clients;
    uv_idle_init(&daemon->loop, &clients->turns);
    uv_pipe_init(&daemon->loop, &clients->listener, false);
    clients->listener.data = daemon;
    clients->turns.data = clients;
    clients->is_listening =
        listen_with_pipe(&clients->listener, daemon->socket, on_connection, err) == 0;
    return clients->is_listening ? 0 : -1;
}

static void part_with_all(uv_timer_t *timer)
{
    struct clients *clients = timer->data;
    const bool may_wait = clock_monotonic() < clients->parting_ends;
    for (struct connection *each = LIST_FIRST(&clients->all); each; each = LIST_NEXT(each, link))
        connection_part(each, may_wait);
    if (clients->count > 0)
        clock_set_timer(timer, part_with_all, PARTING_LOOK_EVERY);
    else
        uv_close((uv_handle_t *)timer, NULL);
}

void clients_close(struct daemon *daemon)
{
    struct clients *clients = &daemon->clients;
    uv_timer_init(&daemon->loop, &clients->parting);
    clients->parting.data = clients;
    clients->parting_ends = clock_monotonic() + PARTING_PATIENCE;
    part_with_all(&clients->parting);
    if (clients->is_listening)
        listen_remove_path(daemon->socket);
}

bool clients_need(const struct clients *clients, const uv_handle_t *handle)
{
    for (struct connection *each = LIST_FIRST(&clients->all); each; each = LIST_NEXT(each, link)) {
        if (handle == (const uv_handle_t *)&each->pipe)
            return true;
    }
    return handle == (const uv_handle_t *)&clients->parting;
}

static struct connection *find_longest_stuck(const struct clients *clients)
{
    struct connection *found = NULL;
    for (struct connection *each = LIST_FIRST(&clients->all); each; each = LIST_NEXT(each, link)) {
        if (each->held_bytes > FAIR_SHARE && (!found || each->held_since < found->held_since))
            found = each;
    }
    return found;
}

static void give_turns(uv_idle_t *idle)
{
    struct clients *clients = idle->data;
    uv_idle_stop(idle);
    for (struct connection *stuck;
         clients->held_bytes > LIMIT_HELD_BYTES && (stuck = find_longest_stuck(clients));)
        connection_give_up_memory(stuck);
    for (struct connection *each = LIST_FIRST(&clients->all), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!each->awaits_turn)
            continue;
        each->awaits_turn = false;
        each->spent = 0;
        connection_advance(each);
    }
}

static void start_turns(struct daemon *daemon)
{
    if (!daemon->stopping)
        uv_idle_start(&daemon->clients.turns, give_turns);
}

void clients_await_turn(struct connection *connection)
{
    connection->awaits_turn = true;
    start_turns(connection->daemon);
}

void clients_note_held(struct connection *connection, size_t bytes)
{
    struct daemon *daemon = connection->daemon;
    if (connection->held_bytes <= FAIR_SHARE)
        connection->held_since = uv_now(&daemon->loop);
    if (bytes < connection->held_bytes)
        upkeep_note_memory(daemon, connection->held_bytes - bytes);
    daemon->clients.held_bytes += bytes - connection->held_bytes;
    connection->held_bytes = bytes;
    if (daemon->clients.held_bytes > LIMIT_HELD_BYTES)
        start_turns(daemon);
}
