#include "rpc/outbox.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define LONG_LINE (256 << 10)

struct sending {
    uv_write_t request;
    struct outbox *outbox;
    char *bytes;
};

void outbox_free(struct outbox *outbox)
{
    free(outbox->bytes);
    outbox->bytes = NULL;
    outbox->size = outbox->capacity = 0;
}

int outbox_add(struct outbox *outbox, const struct json_writer *line)
{
    if (outbox->is_disconnected)
        return 0;
    char *bytes = line->failed
                      ? NULL
                      : array_grow(outbox->bytes, &outbox->capacity, outbox->size + line->size, 1);
    if (!bytes)
        return -1;
    memcpy(bytes + outbox->size, line->text, line->size);
    outbox->bytes = bytes;
    outbox->size += line->size;
    return 0;
}

int outbox_take(struct outbox *outbox, struct json_writer *line)
{
    if (line->size < LONG_LINE || line->failed)
        return outbox_add(outbox, line);
    outbox_flush_now(outbox);
    outbox->bytes = line->text;
    outbox->size = line->size;
    outbox->capacity = line->capacity;
    *line = (struct json_writer){0};
    outbox_flush_now(outbox);
    return 0;
}

static void on_written(uv_write_t *request, int status)
{
    struct sending *sending = (struct sending *)request;
    struct outbox *outbox = sending->outbox;
    free(sending->bytes);
    free(sending);
    outbox->open_writes--;
    outbox->is_disconnected |= status < 0;
    outbox->on_sent(outbox->stream);
}

/* Hands the bytes from `start` on to libuv, which waits for the client. */
static int queue_rest(struct outbox *outbox, size_t start)
{
    struct sending *sending = malloc(sizeof *sending);
    if (!sending)
        return -1;
    *sending = (struct sending){.outbox = outbox, .bytes = outbox->bytes};
    const uv_buf_t rest = {.base = outbox->bytes + start, .len = outbox->size - start};
    if (uv_write(&sending->request, outbox->stream, &rest, 1, on_written) != 0) {
        free(sending);
        return -1;
    }
    outbox->open_writes++;
    outbox->bytes = NULL;
    return 0;
}

void outbox_flush_now(struct outbox *outbox)
{
    if (outbox->size > 0 && !outbox->is_disconnected) {
        const uv_buf_t all = {.base = outbox->bytes, .len = outbox->size};
        const int sent = uv_try_write(outbox->stream, &all, 1);
        const size_t start = sent > 0 ? (size_t)sent : 0;
        outbox->is_disconnected = start < outbox->size && queue_rest(outbox, start) != 0;
    }
    outbox_free(outbox);
}

void outbox_flush(struct outbox *outbox)
{
    if (outbox->open_writes == 0)
        outbox_flush_now(outbox);
}

size_t outbox_waiting(const struct outbox *outbox)
{
    return outbox->size + uv_stream_get_write_queue_size(outbox->stream);
}
