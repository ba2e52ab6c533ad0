/* All the clients of the socket together: who is let in, and how they share the loop's time and the
 * daemon's memory. */
#ifndef SERVE_CLIENTS_H
#define SERVE_CLIENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include <uv.h>

#include "base/error.h"

struct connection;
struct daemon;

/* Start from {0}. */
struct clients {
    LIST_HEAD(, connection) all;
    size_t count;

    uv_pipe_t listener;
    bool is_listening;
    uv_idle_t turns; /* Runs while some have had to stop in the middle of their input. */
    size_t held_bytes;

    uv_timer_t parting; /* Runs while the daemon stops and some have replies left to read. */
    int64_t parting_ends;
};

int clients_listen(struct daemon *daemon, struct error *err);

/* Hangs up on each once it has been sent its replies, or has had a short time to read them. Accepts
 * clients that never listened. */
void clients_close(struct daemon *daemon);

/* Whether clients_close() still needs this handle, and will close it. */
bool clients_need(const struct clients *clients, const uv_handle_t *handle);

/* Calls connection_advance() once the others have had their turn. */
void clients_await_turn(struct connection *connection);

/* Says how much memory the connection holds now. If all hold too much together, those that have
 * been stuck the longest are made to give theirs up, in a later turn. */
void clients_note_held(struct connection *connection, size_t bytes);

#endif
