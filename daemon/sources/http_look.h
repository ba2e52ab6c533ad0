/* A request for the status page, the metrics or the health. A refusal is plain text for a person,
 * and is not counted among the rejects, which are about samples. */
#ifndef SOURCES_HTTP_LOOK_H
#define SOURCES_HTTP_LOOK_H

#include "sources/http_request.h"

/* Start from {0}. */
struct http_look {
    struct http_view view;
    struct http_site *site;
    struct MHD_Connection *connection;
    unsigned status; /* 0 until the answer is known. */
    struct MHD_Response *response;
};

bool http_look_has_route(const char *url);

/* Call it once the request has been read, and again after the suspension that it may cause. */
http_result http_look_answer(struct http_look *look, struct http_site *site,
                             struct MHD_Connection *connection, const char *url,
                             const char *method);

void http_look_free(struct http_look *look);

#endif
