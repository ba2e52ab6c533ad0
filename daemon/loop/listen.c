#include "loop/listen.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "loop/service.h"

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define BACKLOG 512

int make_parent_folders(const char *path, struct error *err)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (mkdir(folder, 0755) != 0 && errno != EEXIST)
            return error_set(err, ERROR_SYSTEM, "make the folder %s: %s", folder, strerror(errno));
    }
    return 0;
}

/* A socket's file outlives a process that was killed. Only a refused connection shows that nobody
 * listens there any more. */
static int remove_stale_socket(const struct sockaddr_un *address, struct error *err)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(err, ERROR_CONFIG, "a file that is not a socket is in the way");

    const int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return error_set(err, ERROR_SYSTEM, "%s", strerror(errno));
    const int cause = connect(probe, (const struct sockaddr *)address, sizeof *address) ? errno : 0;
    close(probe);
    if (cause == 0 || cause == EAGAIN)
        return error_set(err, ERROR_BUSY, "another program is already listening there");
    if (cause != ECONNREFUSED)
        return error_set(err, ERROR_SYSTEM, "%s", strerror(cause));
    if (unlink(address->sun_path) != 0)
        return error_set(err, ERROR_SYSTEM, "%s", strerror(errno));
    return 0;
}

/* Nobody can connect before the listening starts, so a file's mode is right in time. */
static int open_socket(const struct sockaddr *address, socklen_t size, const char *file,
                       struct error *err)
{
    const int fd = socket(address->sa_family, SOCKET_TYPE, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, address, size) == 0 && (!file || chmod(file, 0660) == 0) &&
        listen(fd, BACKLOG) == 0)
        return fd;
    error_set(err, ERROR_SYSTEM, "%s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

int listen_on_path(const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = service_socket(path);
    if (fd >= 0)
        return fd;
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >=
        sizeof address.sun_path)
        error_set(err, ERROR_CONFIG, "a socket's path may have at most %zu bytes",
                  sizeof address.sun_path - 1);
    else if (make_parent_folders(path, err) == 0 && remove_stale_socket(&address, err) == 0)
        fd = open_socket((struct sockaddr *)&address, sizeof address, path, err);
    if (fd < 0)
        return error_prefix(err, "listen on %s", path);
    return fd;
}

void listen_remove_path(const char *path)
{
    const int passed = service_socket(path);
    if (passed >= 0)
        close(passed);
    else
        unlink(path);
}

int listen_on_port(const char *host, int port, struct error *err)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    int fd = -1;
    const int cause = getaddrinfo(host, service, &hints, &found);
    if (cause) {
        error_set(err, ERROR_CONFIG, "%s", gai_strerror(cause));
    } else {
        fd = open_socket(found->ai_addr, found->ai_addrlen, NULL, err);
        freeaddrinfo(found);
    }
    if (fd < 0)
        return error_prefix(err, "listen on %s, port %d", host, port);
    return fd;
}

int listen_with_pipe(uv_pipe_t *pipe, const char *path, uv_connection_cb on_connection,
                     struct error *err)
{
    const int fd = listen_on_path(path, err);
    if (fd < 0)
        return -1;
    int cause = uv_pipe_open(pipe, fd);
    if (cause)
        close(fd);
    else
        cause = uv_listen((uv_stream_t *)pipe, BACKLOG, on_connection);
    if (cause)
        return error_set(err, ERROR_SYSTEM, "listen on %s: %s", path, uv_strerror(cause));
    return 0;
}
