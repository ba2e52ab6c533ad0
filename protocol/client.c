#include "protocol/client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "protocol/message.h"
#include "protocol/stream.h"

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

    struct client *client = malloc(sizeof *client);
    if (!client) {
        error_no_memory(err);
        return NULL;
    }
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

/* A daemon that turns a client away says why and hangs up, perhaps before we have sent anything. */
static void prefer_parting_words(struct client *client, struct error *err)
{
    struct error unread;
    client_interrupt(client);
    json_t *reply = stream_receive(&client->stream, &unread);
    if (reply)
        message_check(reply, err);
    json_decref(reply);
}

int client_send(struct client *client, json_t *request, struct error *err)
{
    if (!request)
        return error_no_memory(err);
    const int result = stream_send(&client->stream, request, err);
    json_decref(request);
    if (result)
        prefer_parting_words(client, err);
    return result;
}

int client_send_line(struct client *client, const char *line, size_t size, struct error *err)
{
    const int result = stream_send_bytes(&client->stream, line, size, err);
    if (result)
        prefer_parting_words(client, err);
    return result;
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
    return client_send(client, request, err) ? NULL : client_reply(client, err);
}
