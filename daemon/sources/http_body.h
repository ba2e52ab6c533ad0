/* The body of an HTTP request, gathered as it comes and inflated if it is gzip. */
#ifndef SOURCES_HTTP_BODY_H
#define SOURCES_HTTP_BODY_H

#include <stdbool.h>
#include <stddef.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"

#define HTTP_BODY_MAX_BYTES ((size_t)32 << 20)

/* Start from {0}, and release with http_body_free(). */
struct http_body {
    char *bytes;
    size_t size, capacity;
    bool is_gzip, is_inside_member;
    z_stream stream;
};

int http_body_expect_gzip(struct http_body *body, struct error *err);

/* Fails with ERROR_TOO_LARGE, ERROR_BAD_REQUEST for damaged gzip, or ERROR_SYSTEM. */
int http_body_add(struct http_body *body, const char *bytes, size_t size, struct error *err);
int http_body_finish(const struct http_body *body, struct error *err);

int http_body_refuse_size(struct error *err); /* Returns -1. */

void http_body_free(struct http_body *body); /* Leaves it all zero. */

#endif
