#include "protocol/client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "protocol/limits.h"
#include "protocol/message.h"

struct stream stream_open(int socket)
{
    return (struct stream){.socket = socket, .input = {.limit = LIMIT_REPLY_BYTES}};
}

void stream_close(struct stream *stream)
{
    close(stream->socket);
    lines_free(&stream->input);
}

int stream_send_bytes(struct stream *stream, const void *bytes, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        const ssize_t sent =
            send(stream->socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return error_set(err, ERROR_SYSTEM, "send to tanhd: %s", strerror(errno));
        done += sent > 0 ? (size_t)sent : 0;
    }
    return 0;
}

int stream_send(struct stream *stream, json_t *message, struct error *err)
{
    size_t size;
    char *line = message_format(message, &size);
    if (!line)
        return error_no_memory(err);
    const int result = stream_send_bytes(stream, line, size, err);
    free(line);
    return result;
}

static int read_more(struct stream *stream, struct error *err)
{
    size_t room;
    char *space = lines_space(&stream->input, &room);
    if (!space)
        return error_no_memory(err);
    const ssize_t size = read(stream->socket, space, room);
    if (size == 0)
        return error_set(err, ERROR_SYSTEM, "tanhd closed the connection");
    if (size < 0 && errno != EINTR)
        return error_set(err, ERROR_SYSTEM, "read from tanhd: %s", strerror(errno));
    lines_add(&stream->input, size > 0 ? (size_t)size : 0);
    return 0;
}

json_t *stream_receive(struct stream *stream, struct error *err)
{
    struct line line;
    enum lines_result result;
    while ((result = lines_next(&stream->input, &line)) == LINES_NEED_MORE) {
        if (read_more(stream, err))
            return NULL;
    }
    if (result == LINES_LINE)
        return message_parse(line.text, line.size, err);
    error_set(err, ERROR_TOO_LARGE, "tanhd sent a line of more than %zu MiB",
              LIMIT_REPLY_BYTES / MIB);
    return NULL;
}

struct client {
    struct stream stream;
};

const char *client_default_socket(void)
{
    const char *named = secure_getenv("TANHD_SOCKET");
    return named && *named ? named : CLIENT_DEFAULT_SOCKET;
}

/* `flags` hold only while connecting. `if_absent` is the remedy when nobody listens. */
static struct client *connect_to(const char *path, int flags, const char *if_absent,
                                 struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        error_set(err, ERROR_CONFIG, "connect to %s: a socket's path may have at most %zu bytes",
                  path, sizeof address.sun_path - 1);
        return NULL;
    }
    memcpy(address.sun_path, path, strlen(path));

    struct client *client = calloc_or_error(1, sizeof *client, err);
    if (!client)
        return NULL;
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    client->stream = stream_open(fd);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        fcntl(fd, F_SETFL, 0) == 0)
        return client;
    const char *remedy = errno == EACCES ? "; join the socket's group, or use sudo" : "";
    if (errno == ENOENT || errno == ECONNREFUSED)
        remedy = if_absent;
    error_set(err, ERROR_SYSTEM, "connect to %s: %s%s", path, strerror(errno), remedy);
    client_close(client);
    return NULL;
}

struct client *client_connect(const char *path, struct error *err)
{
    return connect_to(path, 0, "; start tanhd, or name its socket with -s or TANHD_SOCKET", err);
}

struct client *client_try_connect(const char *path, struct error *err)
{
    return connect_to(path, SOCK_NONBLOCK, "; is tanhd running?", err);
}

void client_interrupt(struct client *client)
{
    shutdown(client->stream.socket, SHUT_RDWR);
}

void client_close(struct client *client)
{
    if (!client)
        return;
    stream_close(&client->stream);
    free(client);
}

int client_send_line(struct client *client, const char *line, size_t size, struct error *err)
{
    if (stream_send_bytes(&client->stream, line, size, err) == 0)
        return 0;

    /* A daemon that turns a client away says why and hangs up, perhaps before we have sent
     * anything. That reason, if there is one, replaces the error from sending. */
    struct error unread;
    client_interrupt(client);
    json_t *reply = stream_receive(&client->stream, &unread);
    if (reply)
        message_check(reply, err);
    json_decref(reply);
    return -1;
}

json_t *client_event(struct client *client, struct error *err)
{
    return stream_receive(&client->stream, err);
}

json_t *client_reply(struct client *client, struct error *err)
{
    json_t *reply = stream_receive(&client->stream, err);
    if (reply && message_check(reply, err)) {
        json_decref(reply);
        return NULL;
    }
    return reply;
}

json_t *client_call(struct client *client, json_t *request, struct error *err)
{
    size_t size;
    char *line = request ? message_format(request, &size) : NULL;
    json_decref(request);
    const int result = line ? client_send_line(client, line, size, err) : error_no_memory(err);
    free(line);
    return result == 0 ? client_reply(client, err) : NULL;
}
