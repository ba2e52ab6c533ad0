/* Answers the HTTP routes that only look. The loop takes a snapshot in small steps, and a thread of
 * low priority, which lasts for that one answer, writes the text. */
#ifndef SERVE_VIEWER_H
#define SERVE_VIEWER_H

#include "publish/http_routes.h"
#include "serve/daemon.h"

/* Returns the value for daemon->viewer, or NULL. */
struct viewer *viewer_start(struct daemon *daemon, struct error *err);

/* Refuses the views that wait. The loop must run once more. Accepts NULL. */
void viewer_stop(struct viewer *viewer);

struct http_viewer viewer_for_http(struct viewer *viewer);

#endif
