/* Requests on the socket of a running daemon. An input is what one client sends, where "$MODEL"
 * stands for a sound model file. Each line must get its reply, and no refusal may blame the disk or
 * the system. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <jansson.h>

#include "fuzz.h"
#include "live_daemon.h"
#include "mutate.h"

#define MODEL_MARK "$MODEL"

/* Inputs meet what earlier ones have stored and erased, until there is a new daemon. */
#define INPUTS_FOR_A_DAEMON 500

/* What an input covers depends on the threads' timing, so no seed repeats the fuzzer's choices. For
 * a run that does repeat, give -runs=0 and this: each input is followed by so many variants. */
#define VARIANTS_FLAG "--variants="

int LLVMFuzzerInitialize(int *argc, char ***argv);

static size_t inputs, variants;

static int connect_to_daemon(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", live_daemon_socket());
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static void send_all(int fd, const void *bytes, size_t size)
{
    REQUIRE(write(fd, bytes, size) == (ssize_t)size);
}

/* A long request is parsed on another thread. */
static void send_padding(int fd)
{
    char spaces[1 << 15];
    send_all(fd, memset(spaces, ' ', sizeof spaces), sizeof spaces);
}

static void send_input(int fd, const uint8_t *data, size_t size)
{
    const uint8_t *mark = memmem(data, size, MODEL_MARK, strlen(MODEL_MARK)), *end = data + size;
    if (size % 16 == 1 && *data == '{')
        send_padding(fd);
    if (mark) {
        send_all(fd, data, (size_t)(mark - data));
        send_all(fd, live_daemon_model(), strlen(live_daemon_model()));
        data = mark + strlen(MODEL_MARK);
    }
    send_all(fd, data, (size_t)(end - data));
    shutdown(fd, SHUT_WR);
}

static size_t count_requests(const uint8_t *data, size_t size)
{
    size_t count = 0;
    for (size_t start = 0, at = 0; at <= size; at++) {
        if (at < size && data[at] != '\n')
            continue;
        count += at - start > 1 || (at > start && data[start] != '\r');
        start = at + 1;
    }
    return count;
}

/* Returns false for an event, which answers no request. */
static bool check_line(const char *line)
{
    json_t *reply = json_loads(line, JSON_ALLOW_NUL, NULL), *ok = json_object_get(reply, "ok");
    REQUIRE_OK(json_is_boolean(ok) || json_object_get(reply, "event"), line);
    if (json_is_true(ok))
        fuzz_count_accepted();
    if (json_is_false(ok)) {
        const char *code, *message;
        REQUIRE_OK(json_unpack(reply, "{s{ss ss}}", "error", "code", &code, "message", &message) ==
                       0,
                   line);
        REQUIRE_OK(*message && strcmp(code, "none") != 0 && strcmp(code, "system") != 0 &&
                       strcmp(code, "storage") != 0,
                   line);
    }
    const bool is_reply = ok != NULL;
    json_decref(reply);
    return is_reply;
}

/* The fuzzer's own timer interrupts a read. */
static ssize_t read_on(void *fd, char *bytes, size_t size)
{
    return TEMP_FAILURE_RETRY(read(*(int *)fd, bytes, size));
}

static void converse(const uint8_t *data, size_t size)
{
    int fd = connect_to_daemon();
    send_input(fd, data, size);
    FILE *replies = fopencookie(&fd, "r", (cookie_io_functions_t){.read = read_on});
    REQUIRE(replies);
    char *line = NULL;
    size_t capacity = 0;
    for (size_t due = count_requests(data, size); due > 0; due -= check_line(line))
        REQUIRE(getline(&line, &capacity, replies) > 0);
    free(line);
    fclose(replies);
    close(fd);
}

static void try_input(const uint8_t *data, size_t size)
{
    if (inputs % INPUTS_FOR_A_DAEMON == 0) {
        if (inputs > 0)
            live_daemon_stop();
        live_daemon_start();
    }
    inputs++;
    converse(data, size);
}

static void try_variant(const uint8_t *data, size_t size, unsigned *seed)
{
    const size_t room = 2 * size + 1;
    uint8_t *variant = malloc(room);
    REQUIRE(variant);
    try_input(variant, mutate_word(memcpy(variant, data, size), size, room, seed));
    free(variant);
}

static void stop_at_exit(void)
{
    if (inputs > 0)
        live_daemon_stop();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    live_daemon_become_trainer(*argc, *argv);
    for (char **argument = *argv; *argument; argument++)
        if (strncmp(*argument, VARIANTS_FLAG, strlen(VARIANTS_FLAG)) == 0)
            variants = strtoul(*argument + strlen(VARIANTS_FLAG), NULL, 10);
    return atexit(stop_at_exit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned seed = 1;
    try_input(data, size);
    for (size_t i = 0; i < variants; i++)
        try_variant(data, size, &seed);
    return 0;
}
