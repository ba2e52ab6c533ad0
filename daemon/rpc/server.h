/* The main socket: who is let in, and how clients share the loop's time and the daemon's memory.
 *
 * A client's lines become requests, and their replies go back in the same order. One that floods,
 * or does not read, is made to wait and costs the others nothing. */
#ifndef RPC_SERVER_H
#define RPC_SERVER_H

#include "rpc/request.h"

/* Start from {0}, and set the dispatcher. It must not move. */
struct server {
    struct dispatcher dispatcher;

    const char *path; /* Once it listens. */
    uv_pipe_t listener;
    LIST_HEAD(, client) clients;
    size_t count;      /* Of those that have not been hung up on. */
    uint64_t accepted; /* All that have ever connected. */
    size_t held_bytes;
    uv_idle_t turns; /* Runs while some have had to stop in the middle of their input. */
    bool stopping;
    uv_timer_t drain_timer; /* Runs while it stops and some have replies left to read. */
    int64_t drain_deadline;
};

int server_listen(struct server *server, const char *path,
                  struct error *err); /* Borrows the path. */

/* Starts no more requests. Those under way still get their replies. */
void server_stop(struct server *server);
/* After that: hangs up on each client once it has been sent its replies, or has had a short time to
 * read them. Accepts a server that never listened. */
void server_close(struct server *server);
/* Whether server_close() still needs this handle, and will close it. */
bool server_needs(const struct server *server, const uv_handle_t *handle);

/* Events are of up to 32 kinds, and each is about a named topic. A subscription replaces the one
 * before. `kinds` has a bit for each, and a NULL topic stands for all. */
int client_subscribe(struct client *client, unsigned kinds, const char *topic, struct error *err);
bool client_wants(const struct client *client, unsigned kind, const char *topic);
bool server_has_subscriber(const struct server *server, unsigned kind, const char *topic);

/* Sends a line to each subscriber, or drops one that has fallen too far behind. */
void server_broadcast(struct server *server, unsigned kind, const char *topic,
                      const struct json_writer *line);

/* What the operations keep of a client. All zero at first. `release` is called when it has gone. */
struct session {
    void *data;
    void (*release)(void *data);
};

struct session *client_session(struct client *client);

/* From 1. Unlike its address, it is never that of an earlier client. */
uint64_t client_number(const struct client *client);

#endif
