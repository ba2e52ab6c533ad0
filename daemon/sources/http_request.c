#include "sources/http_request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/times.h"
#include "loop/clock.h"
#include "protocol/message.h"
#include "sources/http_look.h"

#define HTTP_TOO_LARGE 413 /* Its name differs between versions of libmicrohttpd. */
#define MOST_BODY_BYTES (2 * HTTP_BODY_MAX_BYTES) /* Held at once. */

/* A refused body is still read, or its sender would see a broken pipe and not the answer. */
#define MOST_DISCARDED (8 * HTTP_BODY_MAX_BYTES)

struct request {
    struct http_write write;
    struct http_site *site;
    struct MHD_Connection *connection;
    size_t received;
    unsigned status; /* 0 until the answer is known. */
    struct error err;

    bool is_look;
    struct http_look look;
};

void http_site_suspend(struct http_site *site, struct MHD_Connection *connection)
{
    site->suspended++;
    MHD_suspend_connection(connection);
}

void http_site_resume(struct http_site *site, struct MHD_Connection *connection)
{
    MHD_resume_connection(connection);
    site->suspended--;
    site->on_answered(site);
}

static void release_body(struct request *request)
{
    request->site->body_bytes -= request->write.body.size;
    http_body_free(&request->write.body);
}

/* request->err says why. */
static void refuse(struct request *request, unsigned status)
{
    struct sink *sink = source_sink(&request->site->source, clock_wall());
    request->status = status;
    release_body(request);
    sink->reject(sink, NULL, &request->err);
}

static void refuse_by_code(struct request *request)
{
    const enum error_code code = request->err.code;
    refuse(request, code == ERROR_BAD_REQUEST ? MHD_HTTP_BAD_REQUEST
                    : code == ERROR_TOO_LARGE ? HTTP_TOO_LARGE
                    : code == ERROR_FORBIDDEN ? MHD_HTTP_UNAUTHORIZED
                                              : MHD_HTTP_SERVICE_UNAVAILABLE);
}

static int read_precision(struct request *request)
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
    const char *name =
        MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, "precision");
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        request->write.reader.unit = units[i].unit;
        if (strcasecmp(name ? name : "", units[i].name) == 0)
            return 0;
    }
    return error_set(&request->err, ERROR_BAD_REQUEST, "precision must be ns, us, ms or s");
}

static void read_headers(struct request *request, const char *url, const char *method)
{
    const char *encoding = http_header(request->connection, "Content-Encoding");
    const bool is_gzip = strcasecmp(encoding, "gzip") == 0;
    if (strcmp(url, "/ping") == 0) {
        request->status = MHD_HTTP_NO_CONTENT;
    } else if (strcmp(url, "/api/v2/write") != 0 && strcmp(url, "/write") != 0) {
        error_set(&request->err, ERROR_BAD_REQUEST, "no route %.100s; samples go to /api/v2/write",
                  url);
        refuse(request, MHD_HTTP_NOT_FOUND);
    } else if (strcmp(method, "POST") != 0) {
        error_set(&request->err, ERROR_BAD_REQUEST, "samples are sent with POST");
        refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED);
    } else if (http_access_write(&request->site->access, request->connection, &request->err) ||
               read_precision(request) ||
               (is_gzip && http_body_expect_gzip(&request->write.body, &request->err))) {
        refuse_by_code(request);
    } else if (*encoding && !is_gzip && strcasecmp(encoding, "identity") != 0) {
        error_set(&request->err, ERROR_BAD_REQUEST, "Content-Encoding must be gzip or identity");
        refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE);
    }
}

static void read_bytes(struct request *request, const char *bytes, size_t size)
{
    struct http_body *body = &request->write.body;
    const size_t before = body->size;
    int result = http_body_add(body, bytes, size, &request->err);
    request->site->body_bytes += body->size - before;
    if (result == 0 && request->site->body_bytes > MOST_BODY_BYTES)
        result = error_set(&request->err, ERROR_BUSY, "more than %zu MiB of requests are waiting",
                           MOST_BODY_BYTES >> 20);
    if (result)
        refuse_by_code(request);
}

static const char *code_of(unsigned status)
{
    return status == MHD_HTTP_UNAUTHORIZED          ? "unauthorized"
           : status == MHD_HTTP_NOT_FOUND           ? "not found"
           : status == HTTP_TOO_LARGE               ? "request too large"
           : status == MHD_HTTP_SERVICE_UNAVAILABLE ? "unavailable"
                                                    : "invalid";
}

static http_result answer(const struct request *request)
{
    json_t *reply = request->status == MHD_HTTP_NO_CONTENT
                        ? NULL
                        : json_pack("{s:s, s:o}", "code", code_of(request->status), "message",
                                    message_text(request->err.message));
    size_t size = 0;
    char *text = reply ? message_format(reply, &size) : NULL;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(text ? size : 0, text, MHD_RESPMEM_MUST_COPY);
    free(text);
    json_decref(reply);
    if (!response)
        return MHD_NO;
    if (size > 0)
        MHD_add_response_header(response, "Content-Type", "application/json");
    if (request->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "10");
    const http_result result = MHD_queue_response(request->connection, request->status, response);
    MHD_destroy_response(response);
    return result;
}

static void end_write(struct http_write *write, const struct error *failure)
{
    struct request *request = (struct request *)write;
    release_body(request);
    request->status = write->reader.rejected ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_NO_CONTENT;
    request->err = failure ? *failure : write->reader.first_reject;
    if (failure)
        refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE);
    else
        error_prefix(&request->err, "partial write: %" PRIu64 " rejected, and the rest stored",
                     write->reader.rejected);
    http_site_resume(request->site, request->connection);
}

static http_result store_body(struct request *request)
{
    struct http_site *site = request->site;
    if (site->is_closed)
        error_set(&request->err, ERROR_BUSY, "this listener is closing");
    if (site->is_closed || http_body_finish(&request->write.body, &request->err)) {
        refuse_by_code(request);
        return answer(request);
    }
    request->write.done = end_write;
    STAILQ_INSERT_TAIL(&site->writes, &request->write, link);
    http_site_suspend(site, request->connection);
    return MHD_YES;
}

static http_result begin(struct request *request, const char *url, const char *method)
{
    read_headers(request, url, method);
    if (strtoull(http_header(request->connection, "Content-Length"), NULL, 10) > MOST_DISCARDED) {
        http_body_refuse_size(&request->err);
        refuse_by_code(request);
        return answer(request);
    }
    return MHD_YES;
}

/* It is called for the headers, for each part of the body, at its end, and after a suspension. */
http_result http_request_handle(void *site, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *bytes,
                                size_t *size, void **context)
{
    (void)version;
    struct request *request = *context;
    if (!request) {
        request = *context = calloc(1, sizeof *request);
        if (!request)
            return MHD_NO;
        request->site = site;
        request->connection = connection;
        request->is_look = http_look_has_route(url);
        return request->is_look ? MHD_YES : begin(request, url, method);
    }
    if (*size == 0 && request->is_look)
        return http_look_answer(&request->look, site, connection, url, method);
    if (*size == 0)
        return request->status ? answer(request) : store_body(request);
    request->received += *size;
    if (!request->status && !request->is_look)
        read_bytes(request, bytes, *size);
    *size = 0;
    return request->received <= MOST_DISCARDED ? MHD_YES : MHD_NO;
}

void http_request_end(void *unused, struct MHD_Connection *connection, void **context,
                      enum MHD_RequestTerminationCode reason)
{
    (void)unused;
    (void)connection;
    (void)reason;
    struct request *request = *context;
    if (!request)
        return;
    release_body(request);
    line_reader_free(&request->write.reader);
    http_look_free(&request->look);
    free(request);
    *context = NULL;
}
