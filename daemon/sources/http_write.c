/* A body is gathered whole, and inflated if it is gzip, before any of it is stored. So a request
 * that is cut short or too large stores nothing. Whole bodies then wait in a queue, and are parsed
 * one after the other, a slice in each turn of the loop. The response follows the last commit.
 *
 * Back-pressure: while the intake is full, no slice is parsed and the senders wait for their
 * responses. When the waiting bodies exceed MOST_HELD_BYTES, new ones get 503 and Retry-After. */
#include "sources/http_write.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/array.h"
#include "base/times.h"
#include "ingest/line_protocol.h"
#include "loop/clock.h"
#include "protocol/message.h"
#include "sources/http_influxql.h"

#define MOST_BODY_BYTES ((size_t)32 << 20) /* Once inflated. */
#define MOST_HELD_BYTES (2 * MOST_BODY_BYTES)
#define SLICE_BYTES 8192
#define INFLATE_BYTES 65536
#define GZIP_ONLY 16       /* Added to zlib's window bits. */
#define HTTP_TOO_LARGE 413 /* Its name differs between versions of libmicrohttpd. */

struct http_write {
    struct http_write_queue *queue;
    unsigned status;
    struct error err; /* The response's message. */

    bool is_query;
    const char *query;  /* From the URL, or NULL. It is the connection's. */
    const char *answer; /* To a query. */

    char *body;
    size_t size, capacity;
    bool is_gzip, is_inside_member; /* A gzip stream is a series of members. */
    z_stream stream;

    STAILQ_ENTRY(http_write) link;
    struct line_reader reader;
    size_t position;          /* Up to which the body has been parsed. */
    uint64_t failures_before; /* The intake's, when parsing began. */
    void (*done)(void *context);
    void *context;
};

static void release_body(struct http_write *write)
{
    if (write->is_gzip)
        inflateEnd(&write->stream);
    free(write->body);
    write->queue->body_bytes -= write->size;
    write->is_gzip = false;
    write->body = NULL;
    write->size = write->capacity = 0;
}

static void refuse_as(struct http_write *write, unsigned status, const char *message)
{
    write->status = status;
    error_set(&write->err, ERROR_BAD_REQUEST, "%s", message);
    release_body(write);
    source_reject(write->queue->source, NULL, &write->err);
}

void http_write_refuse(struct http_write *write, const struct error *why)
{
    unsigned status = MHD_HTTP_SERVICE_UNAVAILABLE;
    if (why->code == ERROR_BAD_REQUEST)
        status = MHD_HTTP_BAD_REQUEST;
    else if (why->code == ERROR_TOO_LARGE)
        status = HTTP_TOO_LARGE;
    else if (why->code == ERROR_FORBIDDEN)
        status = MHD_HTTP_UNAUTHORIZED;
    refuse_as(write, status, why->message);
}

static int too_large(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE,
                     "a body may have at most %zu MiB, once inflated; split it up",
                     MOST_BODY_BYTES >> 20);
}

void http_write_refuse_size(struct http_write *write)
{
    struct error err;
    too_large(&err);
    http_write_refuse(write, &err);
}

static int read_precision(struct http_write *write, struct MHD_Connection *connection,
                          struct error *err)
{
    static const struct {
        const char *name;
        int64_t unit;
    } units[] = {{"", 1},
                 {"ns", 1},
                 {"n", 1},
                 {"us", MICROSECOND},
                 {"u", MICROSECOND},
                 {"ms", MILLISECOND},
                 {"s", SECOND},
                 {"m", MINUTE},
                 {"h", HOUR}};
    const char *name = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "precision");
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        write->reader.unit = units[i].unit;
        if (strcasecmp(name ? name : "", units[i].name) == 0)
            return 0;
    }
    return error_set(err, ERROR_BAD_REQUEST, "precision must be ns, us, ms or s");
}

struct http_write *http_write_begin(struct http_write_queue *queue, const struct http_auth *auth,
                                    struct MHD_Connection *connection, const char *path,
                                    const char *method)
{
    struct http_write *write = calloc(1, sizeof *write);
    if (!write)
        return NULL;
    write->queue = queue;
    write->is_query = strcmp(path, "/query") == 0;
    write->query = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "q");
    const char *encoding = http_header(connection, "Content-Encoding");
    struct error err;
    if (strcmp(path, "/ping") == 0) {
        write->status = MHD_HTTP_NO_CONTENT;
    } else if (!write->is_query && strcmp(path, "/api/v2/write") != 0 &&
               strcmp(path, "/write") != 0) {
        error_set(&err, ERROR_BAD_REQUEST, "no route %.100s; samples go to /api/v2/write", path);
        refuse_as(write, MHD_HTTP_NOT_FOUND, err.message);
    } else if (!write->is_query && strcmp(method, "POST") != 0) {
        refuse_as(write, MHD_HTTP_METHOD_NOT_ALLOWED, "samples are sent with POST");
    } else if (http_auth_check_write(auth, connection, &err) ||
               read_precision(write, connection, &err)) {
        http_write_refuse(write, &err);
    } else if (strcasecmp(encoding, "gzip") == 0) {
        write->is_gzip = inflateInit2(&write->stream, GZIP_ONLY + MAX_WBITS) == Z_OK;
        if (!write->is_gzip)
            refuse_as(write, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
    } else if (*encoding && strcasecmp(encoding, "identity") != 0) {
        refuse_as(write, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                  "Content-Encoding must be gzip or identity");
    }
    return write;
}

void http_write_free(struct http_write *write)
{
    if (write)
        release_body(write);
    free(write);
}

static int append(struct http_write *write, const void *bytes, size_t size, struct error *err)
{
    if (size > MOST_BODY_BYTES - write->size)
        return too_large(err);
    if (size == 0)
        return 0;
    char *grown = array_grow(write->body, &write->capacity, write->size + size, 1);
    if (!grown)
        return error_no_memory(err);
    write->body = grown;
    memcpy(grown + write->size, bytes, size);
    write->size += size;
    write->queue->body_bytes += size;
    return 0;
}

static int decode(struct http_write *write, const char *bytes, size_t size, struct error *err)
{
    if (!write->is_gzip)
        return append(write, bytes, size, err);
    z_stream *stream = &write->stream;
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
        if (append(write, inflated, sizeof inflated - stream->avail_out, err))
            return -1;
        write->is_inside_member = status != Z_STREAM_END;
        if (status == Z_STREAM_END)
            inflateReset(stream); /* Another member may follow. */
    } while (stream->avail_in > 0 || (stream->avail_out == 0 && write->is_inside_member));
    return 0;
}

void http_write_add(struct http_write *write, const char *bytes, size_t size)
{
    struct error err;
    if (write->status)
        return;
    if (decode(write, bytes, size, &err)) {
        http_write_refuse(write, &err);
    } else if (write->queue->body_bytes > MOST_HELD_BYTES) {
        error_set(&err, ERROR_BUSY, "more than %zu MiB of requests are waiting",
                  MOST_HELD_BYTES >> 20);
        http_write_refuse(write, &err);
    }
}

static void answer_query(struct http_write *write)
{
    struct error err;
    write->answer = influxql_answer(write->query, write->body, write->size, &err);
    release_body(write);
    if (write->answer)
        write->status = MHD_HTTP_OK;
    else
        http_write_refuse(write, &err);
}

void http_write_submit(struct http_write *write, void (*done)(void *context), void *context)
{
    if (write->is_inside_member) {
        refuse_as(write, MHD_HTTP_BAD_REQUEST, "the body's gzip is cut short");
        return;
    }
    if (write->is_query) {
        answer_query(write);
        return;
    }
    write->done = done;
    write->context = context;
    STAILQ_INSERT_TAIL(&write->queue->waiting, write, link);
}

/* A long body is spread over several commits, and any of them may have failed. */
static void on_committed(void *context, const struct error *last_failure)
{
    (void)last_failure;
    struct http_write *write = context;
    const struct intake *intake = write->queue->source->intake;
    release_body(write);
    if (intake->failures != write->failures_before) {
        refuse_as(write, MHD_HTTP_SERVICE_UNAVAILABLE, intake->failure.message);
    } else if (write->reader.rejected > 0) {
        write->status = MHD_HTTP_BAD_REQUEST;
        write->err = write->reader.first_reject;
        error_prefix(&write->err, "partial write: %" PRIu64 " rejected, and the rest stored",
                     write->reader.rejected);
    } else {
        write->status = MHD_HTTP_NO_CONTENT;
    }
    write->done(write->context);
}

bool http_write_queue_advance(struct http_write_queue *queue)
{
    struct http_write *write = STAILQ_FIRST(&queue->waiting);
    struct intake *intake = queue->source->intake;
    if (!write || intake_is_full(intake))
        return false;
    if (write->position == 0)
        write->failures_before = intake->failures;
    write->reader.sink = source_sink(queue->source, clock_wall());
    if (write->position < write->size)
        write->position += line_reader_read(&write->reader, write->body + write->position,
                                            write->size - write->position, SLICE_BYTES, LINE_WHOLE);
    if (write->position == write->size) {
        STAILQ_REMOVE_HEAD(&queue->waiting, link);
        intake_flush_then(intake, on_committed, write);
    }
    return !STAILQ_EMPTY(&queue->waiting);
}

void http_write_queue_abandon(struct http_write_queue *queue, const struct error *why)
{
    for (struct http_write *write; (write = STAILQ_FIRST(&queue->waiting));) {
        STAILQ_REMOVE_HEAD(&queue->waiting, link);
        refuse_as(write, MHD_HTTP_SERVICE_UNAVAILABLE, why->message);
        write->done(write->context);
    }
}

unsigned http_write_status(const struct http_write *write)
{
    return write->status;
}

/* InfluxDB's word for a status. */
static const char *code_of(unsigned status)
{
    return status == MHD_HTTP_UNAUTHORIZED          ? "unauthorized"
           : status == MHD_HTTP_NOT_FOUND           ? "not found"
           : status == HTTP_TOO_LARGE               ? "request too large"
           : status == MHD_HTTP_SERVICE_UNAVAILABLE ? "unavailable"
                                                    : "invalid";
}

/* InfluxDB 2's clients read `code` and `message`, and those of InfluxDB 1 read `error`. */
static char *format_refusal(const struct http_write *write, size_t *size)
{
    json_t *reply =
        json_pack("{s:s, s:o, s:o}", "code", code_of(write->status), "message",
                  message_text(write->err.message), "error", message_text(write->err.message));
    char *text = reply ? message_format(reply, size) : NULL;
    json_decref(reply);
    return text;
}

struct MHD_Response *http_write_response(const struct http_write *write)
{
    size_t size = write->answer ? strlen(write->answer) : 0;
    char *refusal = write->status >= MHD_HTTP_BAD_REQUEST ? format_refusal(write, &size) : NULL;
    const char *text = refusal ? refusal : write->answer;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(text ? size : 0, (void *)text, MHD_RESPMEM_MUST_COPY);
    free(refusal);
    if (!response)
        return NULL;
    if (size > 0)
        MHD_add_response_header(response, "Content-Type", "application/json");
    if (write->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "10");
    return response;
}
