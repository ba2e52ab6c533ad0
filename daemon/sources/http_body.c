#include "sources/http_body.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define INFLATE_BYTES 65536
#define GZIP_ONLY 16 /* Added to zlib's window bits. */

int http_body_expect_gzip(struct http_body *body, struct error *err)
{
    body->is_gzip = inflateInit2(&body->stream, GZIP_ONLY + MAX_WBITS) == Z_OK;
    return body->is_gzip ? 0 : error_no_memory(err);
}

int http_body_refuse_size(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE,
                     "a body may have at most %zu MiB, once inflated; split it up",
                     HTTP_BODY_MAX_BYTES >> 20);
}

static int append(struct http_body *body, const void *bytes, size_t size, struct error *err)
{
    if (size > HTTP_BODY_MAX_BYTES - body->size)
        return http_body_refuse_size(err);
    if (size == 0)
        return 0;
    char *grown = array_grow(body->bytes, &body->capacity, body->size + size, 1);
    if (!grown)
        return error_no_memory(err);
    body->bytes = grown;
    memcpy(grown + body->size, bytes, size);
    body->size += size;
    return 0;
}

int http_body_add(struct http_body *body, const char *bytes, size_t size, struct error *err)
{
    if (!body->is_gzip)
        return append(body, bytes, size, err);
    z_stream *stream = &body->stream;
    stream->next_in = (const Bytef *)bytes;
    stream->avail_in = (uInt)size;
    do {
        Bytef inflated[INFLATE_BYTES];
        stream->next_out = inflated;
        stream->avail_out = sizeof inflated;
        const int status = inflate(stream, Z_NO_FLUSH);
        stream->next_out = NULL;
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return error_set(err, ERROR_BAD_REQUEST, "the body is not valid gzip: %s",
                             stream->msg ? stream->msg : zError(status));
        if (append(body, inflated, sizeof inflated - stream->avail_out, err))
            return -1;
        body->is_inside_member = status != Z_STREAM_END;
        if (status == Z_STREAM_END)
            inflateReset(stream); /* Another member may follow. */
    } while (stream->avail_in > 0 || (stream->avail_out == 0 && body->is_inside_member));
    return 0;
}

int http_body_finish(const struct http_body *body, struct error *err)
{
    return body->is_inside_member
               ? error_set(err, ERROR_BAD_REQUEST, "the body's gzip is cut short")
               : 0;
}

void http_body_free(struct http_body *body)
{
    if (body->is_gzip)
        inflateEnd(&body->stream);
    free(body->bytes);
    *body = (struct http_body){0};
}
