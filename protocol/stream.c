#include "protocol/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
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
