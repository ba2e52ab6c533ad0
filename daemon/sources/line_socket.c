/* The driver of ingest.sock: line protocol in, and nothing out, because Telegraf never reads.
 *
 * Clients take turns of READ_BYTES, so one that floods does not delay the others. While the intake
 * is full, a client is paused after its next read, and its writes soon block. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/times.h"
#include "ingest/line_protocol.h"
#include "loop/clock.h"
#include "loop/limits_reached.h"
#include "loop/listen.h"
#include "sources/source.h"

#define MOST_CLIENTS 128
#define READ_BYTES ((size_t)4096) /* In one turn of the loop. Reading them takes 0.1 ms or so. */
#define MOST_UNFINISHED_BYTES ((size_t)16 << 20) /* Of all clients together. */

/* A string may hold newlines, so only time tells that its quote will never be closed. */
#define QUOTE_TIMEOUT (500 * MILLISECOND)

struct client {
    uv_pipe_t pipe;
    uv_timer_t timer;
    int open_handles;
    struct line_socket *socket;
    LIST_ENTRY(client) link;

    struct line_reader reader;
    char *bytes; /* What has come and is not yet a whole line. */
    size_t size, capacity;
    bool is_paused, has_had_turn;
};

struct line_socket {
    struct source source;
    uv_pipe_t listener;
    LIST_HEAD(, client) clients;
    size_t client_count, unfinished_bytes;
    char path[PATH_MAX];
    bool is_listening;
};

static void on_client_closed(uv_handle_t *handle)
{
    struct client *client = handle->data;
    if (--client->open_handles > 0)
        return;
    free(client->bytes);
    free(client);
}

static void on_quote_timeout(uv_timer_t *timer);

static void read_lines(struct client *client, enum line_ending ending)
{
    source_sink(&client->socket->source, clock_wall());
    size_t used = 0;
    if (client->size > 0)
        used = line_reader_read(&client->reader, client->bytes, client->size, SIZE_MAX, ending);
    client->size -= used;
    client->socket->unfinished_bytes -= used;
    if (used > 0) {
        memmove(client->bytes, client->bytes + used, client->size);
        uv_timer_stop(&client->timer);
    }
    if (client->size < READ_BYTES && client->capacity > 16 * READ_BYTES) {
        char *smaller = realloc(client->bytes, READ_BYTES);
        if (smaller) {
            client->bytes = smaller;
            client->capacity = READ_BYTES;
        }
    }
    if (client->reader.awaits_quote && !uv_is_active((uv_handle_t *)&client->timer))
        clock_set_timer(&client->timer, on_quote_timeout, QUOTE_TIMEOUT);
}

static void on_quote_timeout(uv_timer_t *timer)
{
    struct client *client = timer->data;
    if (client->is_paused) /* The rest may be waiting to be read. */
        clock_set_timer(timer, on_quote_timeout, QUOTE_TIMEOUT);
    else
        read_lines(client, LINE_STALLED);
}

static void drop(struct client *client)
{
    read_lines(client, LINE_CUT);
    LIST_REMOVE(client, link);
    client->socket->client_count--;
    client->socket->unfinished_bytes -= client->size;
    uv_close((uv_handle_t *)&client->pipe, on_client_closed);
    uv_close((uv_handle_t *)&client->timer, on_client_closed);
}

/* Room to read into, which is empty if memory is short. */
static uv_buf_t make_room(struct client *client)
{
    char *bytes = array_grow(client->bytes, &client->capacity, client->size + READ_BYTES, 1);
    if (!bytes)
        return uv_buf_init(NULL, 0);
    client->bytes = bytes;
    return uv_buf_init(bytes + client->size, READ_BYTES);
}

/* Without a newline there is nothing new to read, unless the line has grown too long. */
static void take_bytes(struct client *client, const char *bytes, size_t size)
{
    client->size += size;
    client->socket->unfinished_bytes += size;
    if (memchr(bytes, '\n', size) || client->size > SINK_MAX_BYTES)
        read_lines(client, LINE_MORE);
}

/* libuv would read 32 times in a row. Given no buffer, it goes on with the other sockets. */
static void allocate_in_turn(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct client *client = handle->data;
    *buffer = client->has_had_turn ? uv_buf_init(NULL, 0) : make_room(client);
}

static void drop_longest_line(struct line_socket *socket)
{
    struct client *longest = LIST_FIRST(&socket->clients);
    for (struct client *each = longest; each; each = LIST_NEXT(each, link)) {
        if (each->size > longest->size)
            longest = each;
    }
    struct error err;
    error_set(&err, ERROR_BUSY, "a client was dropped: unfinished lines may take at most %zu MiB",
              MOST_UNFINISHED_BYTES >> 20);
    socket->unfinished_bytes -= longest->size;
    longest->size = 0;
    source_reject(&socket->source, NULL, &err);
    drop(longest);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct client *client = stream->data;
    const bool is_others_turn = size == UV_ENOBUFS && client->has_had_turn;
    client->has_had_turn = size == (ssize_t)READ_BYTES;
    if (is_others_turn)
        return;
    if (size < 0) {
        drop(client);
        return;
    }
    take_bytes(client, buffer->base, (size_t)size);
    client->is_paused = intake_is_full(client->socket->source.intake);
    if (client->is_paused)
        uv_read_stop(stream);
    if (client->socket->unfinished_bytes > MOST_UNFINISHED_BYTES)
        drop_longest_line(client->socket);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct line_socket *socket = listener->data;
    struct client *client = status == 0 ? calloc(1, sizeof *client) : NULL;
    if (!client)
        return;
    uv_pipe_init(listener->loop, &client->pipe, false);
    uv_timer_init(listener->loop, &client->timer);
    client->pipe.data = client->timer.data = client;
    client->open_handles = 2;
    client->socket = socket;
    client->reader.sink = source_sink(&socket->source, clock_wall());
    client->reader.unit = 1;
    LIST_INSERT_HEAD(&socket->clients, client, link);
    const bool has_place = ++socket->client_count <= MOST_CLIENTS;
    if (!has_place) {
        struct error err;
        limit_note_reached(LIMIT_OF_INGEST_CLIENTS);
        error_set(&err, ERROR_BUSY, "a client was turned away: there may be at most %d",
                  MOST_CLIENTS);
        source_reject(&socket->source, NULL, &err);
    }
    if (uv_accept(listener, (uv_stream_t *)&client->pipe) != 0 || !has_place ||
        uv_read_start((uv_stream_t *)&client->pipe, allocate_in_turn, on_read) != 0)
        drop(client);
}

static void resume(struct source *source)
{
    const struct line_socket *socket = (struct line_socket *)source;
    for (struct client *client = LIST_FIRST(&socket->clients); client;
         client = LIST_NEXT(client, link)) {
        if (client->is_paused)
            uv_read_start((uv_stream_t *)&client->pipe, allocate_in_turn, on_read);
        client->is_paused = false;
    }
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

/* No key configures it. Like the main socket, it stays where it is until the next start. */
static bool find_section(const struct settings *settings, size_t index,
                         struct source_section *section)
{
    (void)settings;
    *section = (struct source_section){.signature = ""};
    return index == 0;
}

static int start(struct source *source, const struct source_environment *environment,
                 struct error *err)
{
    struct line_socket *socket = (struct line_socket *)source;
    const char *beside = environment->socket;
    snprintf(socket->path, sizeof socket->path, "%.*s/ingest.sock",
             (int)(strrchr(beside, '/') - beside), beside);
    uv_pipe_init(source->intake->host.loop, &socket->listener, false);
    socket->listener.data = socket;
    if (listen_with_pipe(&socket->listener, socket->path, on_connection, err))
        return -1;
    socket->is_listening = true;
    source_set_state(source, SOURCE_LISTENING, socket->path);
    return 0;
}

/* A write that has completed counts as delivered for its sender. Later ones now fail. */
static void drain(struct client *client)
{
    uv_os_fd_t fd;
    if (uv_fileno((uv_handle_t *)&client->pipe, &fd) != 0 || shutdown(fd, SHUT_RD) != 0)
        return;
    for (;;) {
        const uv_buf_t buffer = make_room(client);
        const ssize_t size = buffer.base ? read(fd, buffer.base, buffer.len) : 0;
        if (size <= 0)
            return;
        take_bytes(client, buffer.base, (size_t)size);
    }
}

static void stop(struct source *source)
{
    struct line_socket *socket = (struct line_socket *)source;
    if (socket->is_listening) /* Otherwise the file may be another program's. */
        listen_remove_path(socket->path);
    for (struct client *client = LIST_FIRST(&socket->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        drain(client);
        drop(client);
    }
    uv_close((uv_handle_t *)&socket->listener, on_closed);
}

const struct source_driver line_socket_driver = {
    .name = "ingest",
    .size = sizeof(struct line_socket),
    .find_section = find_section,
    .start = start,
    .stop = stop,
    .resume = resume,
    .is_required = true,
};
