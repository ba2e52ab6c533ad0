/* ingest.sock: line protocol in, and nothing out, because Telegraf never reads. */
#ifndef SOURCES_LINE_SOCKET_H
#define SOURCES_LINE_SOCKET_H

#include "sources/source.h"

struct line_socket;

/* Returns one that the caller releases with line_socket_close(), or NULL. */
struct line_socket *line_socket_open(struct intake *intake, const char *path, struct error *err);

/* First takes in what its clients have already sent. Accepts NULL. */
void line_socket_close(struct line_socket *socket);

void line_socket_resume(struct line_socket *socket); /* The intake has room again. */
const struct source *line_socket_source(const struct line_socket *socket);

#endif
