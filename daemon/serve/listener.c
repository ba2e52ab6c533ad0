#include "serve/listener.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "protocol/limits.h"
#include "serve/connection.h"
#include "serve/log.h"

static int clear_the_way(const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return error_set(err, ERROR_CONFIG, "a socket's path may have at most %zu bytes",
                         sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));

    struct stat status;
    if (lstat(path, &status) != 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(err, ERROR_CONFIG, "a file that is not a socket is in the way");

    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return error_set(err, ERROR_SYSTEM, "%s", strerror(errno));
    const int cause = connect(probe, (struct sockaddr *)&address, sizeof address) ? errno : 0;
    close(probe);
    if (cause == 0 || cause == EAGAIN)
        return error_set(err, ERROR_BUSY, "another program is already listening there");
    if (cause != ECONNREFUSED || unlink(path) != 0)
        return error_set(err, ERROR_SYSTEM, "%s", strerror(cause == ECONNREFUSED ? errno : cause));
    return 0;
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status == 0)
        connection_accept(listener->data);
    else
        log_warning("accept a client: %s", uv_strerror(status));
}

int listener_start(struct daemon *daemon, struct error *err)
{
    if (clear_the_way(daemon->socket, err))
        return error_prefix(err, "listen on %s", daemon->socket);
    uv_pipe_init(&daemon->loop, &daemon->listener, false);
    daemon->listener.data = daemon;

    /* Nobody can connect before the listening starts, so the mode is right in time. */
    int cause = uv_pipe_bind(&daemon->listener, daemon->socket);
    if (cause == 0 && chmod(daemon->socket, 0660) != 0)
        cause = uv_translate_sys_error(errno);
    if (cause == 0)
        cause = uv_listen((uv_stream_t *)&daemon->listener, LIMIT_CLIENTS, on_connection);
    if (cause)
        return error_set(err, ERROR_SYSTEM, "listen on %s: %s", daemon->socket, uv_strerror(cause));
    return 0;
}
