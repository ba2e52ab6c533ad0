/* One request, from its line to its reply. It knows nothing of sockets, nor of what any operation
 * does: a dispatcher has the table of those.
 *
 * A line is parsed, its operation is looked up and its fields are checked. A large line is parsed
 * off the loop, and one at a time, since as JSON values it takes up to fifty times its size. The
 * request is then ready. Its owner starts it when its turn has come, and the operation ends it. */
#ifndef RPC_REQUEST_H
#define RPC_REQUEST_H

#include <sys/queue.h>

#include <uv.h>

#include "protocol/json_writer.h"
#include "rpc/schema.h"

struct request;

struct operation {
    const char *name;
    const struct field *fields; /* Beside "op" and "id". */
    bool privileged;            /* For root and the daemon's own user. */
    bool carries_model;         /* It may be up to LIMIT_ADOPT_BYTES long. */
    /* May start while the client's earlier requests, if of this kind too, await their replies. Any
     * other request waits for those before it, and so sees what they wrote. */
    bool pipelined;

    /* Optional, and perhaps off the loop: turns the bulk of the fields into `data`, and drops them.
     */
    int (*prepare)(struct request *request, struct error *err);
    /* Optional: a shortcut for a large request. It is `prepare` for fields whose "rows" are empty,
     * with their text beside them. If it returns false, the request is parsed again as a whole. */
    bool (*prepare_from_text)(struct request *request, const char *rows, size_t size);
    /* On the loop. Either fails, or sees to it that the request is ended, now or later. */
    int (*start)(struct request *request, struct error *err);
    /* Optional, on the loop: hears of each failure, also of one before `start`. */
    void (*on_failure)(struct request *request, const struct error *failure);
};

/* Set the first four, and leave the rest zero. */
struct dispatcher {
    uv_loop_t *loop;
    const struct operation *const *operations; /* The last is NULL. */
    void *context;                             /* For the operations. */
    /* Optional: some work off the loop has ended. It may have met damage, even if it succeeded. */
    void (*after_offload)(void *context);

    struct request *large;                    /* The one that has its values in memory. */
    struct request *first_large, *last_large; /* Those that wait to be parsed. */
    size_t waiting_bytes;
};

/* Adds the fields of the reply to request->reply, on another thread. */
typedef int (*request_work)(struct request *request, struct error *err);

/* A request outlives a client that hangs up, until it is ended. */
struct request {
    /* For the operation. */
    void *context; /* The dispatcher's. */
    struct client *client;
    int64_t arrived_at; /* By the wall clock. */
    const struct operation *operation;
    json_t *fields;
    struct json_writer
        reply; /* An open object, which has "ok" and "id". Once ended, the whole line. */
    /* Set it if the request ends in the middle of other work. Its client's next one then starts in
     * a later turn of the loop, and not from within the call that ends this one. */
    bool yields;
    bool has_events; /* The operation has put lines of events behind the reply. */
    void *data;      /* The operation's own. If set, `release` frees it, on the loop. */
    void (*release)(void *data);

    /* For its owner. */
    enum {
        REQUEST_PARSING,
        REQUEST_READY,
        REQUEST_STARTED,
        REQUEST_ENDED
    } stage;
    size_t size; /* Of its line. */
    STAILQ_ENTRY(request) link;

    struct dispatcher *dispatcher;
    void (*on_stage)(struct client *client);
    json_t *id;
    struct error *failure; /* Met off the loop. */
    char *line;            /* A copy of a large one. */
    struct request *next_large;
    uv_work_t job;
    request_work work;
};

/* For the owner. */

/* `on_stage` is called when it has become ready or has ended, and may free one that has ended. NULL
 * if memory is short. */
struct request *request_create(struct dispatcher *dispatcher, struct client *client,
                               void (*on_stage)(struct client *client));
void request_free(struct request *request);

/* Leaves it ready, or ended with an error, perhaps only later. `line` is borrowed. */
void request_parse(struct request *request, const char *line, size_t size);
void request_start(struct request *request, bool privileged);
int request_refuse_size(struct error *err); /* What one that is too long is told. Returns -1. */

/* For the operation. Each of the first four ends the request, which must not be used afterwards. */

void request_succeed(struct request *request);
void request_reply(struct request *request,
                   json_t *fields); /* Takes them over, adds them, and succeeds. */
void request_fail(struct request *request, const struct error *failure);
void request_offload(struct request *request, request_work work);

/* Sets `data` to zeroed memory, which `release` is to free. NULL on failure. */
void *request_allocate(struct request *request, size_t size, void (*release)(void *data),
                       struct error *err);

const char *request_text(const struct request *request, const char *key); /* Or NULL. */
bool request_flag(const struct request *request, const char *key);

#endif
