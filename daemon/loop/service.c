#include "loop/service.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <systemd/sd-daemon.h>

#include "base/names.h"
#include "base/times.h"
#include "loop/log.h"

#define MOST_SOCKETS 8

static struct {
    struct sockaddr_un address;
    bool is_used;
} sockets[MOST_SOCKETS];
static int socket_count;
static uint64_t watchdog_microseconds;

void service_start(void)
{
    sd_watchdog_enabled(true, &watchdog_microseconds);
    const int passed = sd_listen_fds(true);
    for (; socket_count < passed && socket_count < MOST_SOCKETS; socket_count++) {
        const int fd = SD_LISTEN_FDS_START + socket_count;
        socklen_t size = sizeof sockets[0].address - 1;
        if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) > 0)
            getsockname(fd, (struct sockaddr *)&sockets[socket_count].address, &size);
    }
}

bool service_is_watched(void)
{
    return getenv("NOTIFY_SOCKET");
}

void service_notify(const char *state)
{
    sd_notify(false, state);
}

void service_set_status(const char *text)
{
    char line[1024];
    snprintf(line, sizeof line, "STATUS=%s", text);
    service_notify(make_printable(line)); /* A newline would start another assignment. */
}

int64_t service_watchdog(void)
{
    return (int64_t)watchdog_microseconds * MICROSECOND;
}

/* By the file, since /var/run and /run are one folder. */
static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int service_socket(const char *path)
{
    for (int i = 0; i < socket_count; i++) {
        if (!is_same_file(sockets[i].address.sun_path, path))
            continue;
        sockets[i].is_used = true;
        const int fd = fcntl(SD_LISTEN_FDS_START + i, F_DUPFD_CLOEXEC, 0);
        fcntl(fd, F_SETFL, O_NONBLOCK);
        return fd;
    }
    return -1;
}

void service_warn_of_unused_sockets(void)
{
    for (int i = 0; i < socket_count; i++) {
        if (!sockets[i].is_used)
            log_warning("systemd has passed the socket \"%s\", which the configuration does not "
                        "name; its clients get no answer",
                        sockets[i].address.sun_path);
    }
}
