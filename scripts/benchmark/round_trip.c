/* Times lines over a Unix socket, with none of an interpreter's own delay.
 *
 *   round_trip echo SOCKET                    a bare server: it blocks in read() and writes back
 *   round_trip ping SOCKET LINE COUNT PAUSE   prints the median and the 99th percentile, and the
 *                                             PAUSE between requests is in microseconds too
 *   round_trip pipe SOCKET LINE COUNT         prints the replies each second */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define LINES_IN_A_WRITE 100

struct run {
    int fd;
    char line[256];
    size_t size, count;
};

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void send_all(int fd, const char *bytes, size_t size)
{
    if (write(fd, bytes, size) != (ssize_t)size)
        err(1, "write");
}

static void await_lines(int fd, size_t count)
{
    static char bytes[1 << 16];
    while (count > 0) {
        const ssize_t size = read(fd, bytes, sizeof bytes);
        if (size <= 0 || memmem(bytes, (size_t)size, "false", 5))
            errx(1, "no good reply: %.200s", bytes);
        for (char *at = bytes; (at = memchr(at, '\n', (size_t)(bytes + size - at))); at++)
            count--;
    }
}

static void echo(int listener)
{
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd)) {
        char bytes[4096];
        for (ssize_t size; (size = read(fd, bytes, sizeof bytes)) > 0;)
            send_all(fd, bytes, (size_t)size);
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void ping(const struct run *run, unsigned pause)
{
    double *times = calloc(run->count, sizeof *times);
    if (!times)
        err(1, "calloc");
    for (size_t i = 0; i < run->count; i++) {
        const double start = microseconds();
        send_all(run->fd, run->line, run->size);
        await_lines(run->fd, 1);
        times[i] = microseconds() - start;
        if (pause > 0)
            usleep(pause);
    }
    qsort(times, run->count, sizeof *times, compare);
    printf("%.1f %.1f\n", times[run->count / 2], times[run->count / 100 * 99]);
    free(times);
}

static void *send_lines(void *context)
{
    const struct run *run = context;
    static char lines[LINES_IN_A_WRITE * sizeof run->line];
    for (size_t i = 0; i < LINES_IN_A_WRITE; i++)
        memcpy(lines + i * run->size, run->line, run->size);
    for (size_t sent = 0; sent < run->count; sent += LINES_IN_A_WRITE)
        send_all(run->fd, lines, LINES_IN_A_WRITE * run->size);
    return NULL;
}

static void pipeline(struct run *run)
{
    run->count -= run->count % LINES_IN_A_WRITE;
    const double start = microseconds();
    pthread_t sender;
    pthread_create(&sender, NULL, send_lines, run);
    await_lines(run->fd, run->count);
    printf("%.0f\n", (double)run->count / (microseconds() - start) * 1e6);
    pthread_join(sender, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5 && argc != 6)
        errx(2, "see the top of round_trip.c for the arguments");
    struct run run = {.fd = socket(AF_UNIX, SOCK_STREAM, 0)};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[2]);
    if (argc == 3) {
        if (bind(run.fd, (struct sockaddr *)&address, sizeof address) || listen(run.fd, 1))
            err(1, "%s", argv[2]);
        echo(run.fd);
        return 0;
    }
    if (connect(run.fd, (struct sockaddr *)&address, sizeof address))
        err(1, "%s", argv[2]);
    run.size = (size_t)snprintf(run.line, sizeof run.line, "%.250s\n", argv[3]);
    run.count = strtoul(argv[4], NULL, 10);
    if (argc == 6)
        ping(&run, (unsigned)strtoul(argv[5], NULL, 10));
    else
        pipeline(&run);
    return 0;
}
