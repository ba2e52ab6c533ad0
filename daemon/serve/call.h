/* One request, from its line to its reply, and the table entry that says how to serve it. */
#ifndef SERVE_CALL_H
#define SERVE_CALL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include <jansson.h>
#include <uv.h>

#include "base/error.h"
#include "protocol/json_writer.h"
#include "serve/daemon.h"
#include "serve/fields.h"
#include "store/sample_batch.h"

struct call;

struct operation {
    const char *name;
    const struct field *fields; /* Beside "op" and "id". */
    bool privileged;            /* For root and the daemon's own user. */

    /* May start while the connection's earlier calls, if of this kind too, await their replies. Any
     * other call waits for those before it, and so sees what they wrote. */
    bool pipelined;

    /* Optional: work on the request that needs nothing else. It may run off the loop. */
    int (*prepare)(struct call *call, struct error *err);

    /* On the loop. Either fails, or sees to it that the call is ended, now or later, by one of
     * call_reply(), call_fail() and call_offload(). */
    int (*start)(struct call *call, struct error *err);
};

extern const struct operation write_operation, predict_operation, status_operation,
    channels_operation, train_operation, get_model_operation, subscribe_operation, reload_operation,
    history_operation, rollback_operation, pause_operation, resume_operation, adopt_operation,
    erase_operation, read_operation;

/* Counts a write that was refused, for `status`. */
void write_count_reject(struct daemon *daemon, const struct error *why);

/* Returns the reply's fields or CALL_DRAFTED, or NULL. */
typedef json_t *(*call_work)(struct call *call, struct error *err);

/* A call outlives a client that hangs up, until it is ended. */
struct call {
    struct daemon *daemon;
    struct connection *connection;
    int64_t arrived_at; /* By the wall clock. */
    size_t size;        /* Of its line. */

    const struct operation *operation;
    json_t *request, *id;
    struct sample_batch batch; /* A write's samples. */
    char *refusal;             /* Why they could not be read, until the loop has counted that. */

    struct json_writer writer; /* See CALL_DRAFTED. */
    void *data;                /* The operation's own. If set, `release` frees it, on the loop. */
    void (*release)(void *data);
    STAILQ_ENTRY(call) waiting; /* For the operation's use. */

    /* The rest is the connection's. */
    STAILQ_ENTRY(call) in_order;
    struct call *next_large;
    uv_work_t job;
    call_work work;
    bool met_storage_failure; /* In that work. */
    char *line;               /* A copy of a large request, and later the reply. */
    size_t line_size;
    enum {
        CALL_PARSING,
        CALL_READY,
        CALL_STARTED,
        CALL_ENDED
    } stage;
};

STAILQ_HEAD(call_queue, call);

/* Returns a call that the connection releases with call_free(), or NULL if memory is short. */
struct call *call_create(struct daemon *daemon, struct connection *connection, size_t size);
void call_free(struct call *call);

/* What a request that is too long is told. Returns -1. */
int call_refuse_size(struct error *err);

/* Leaves the call ready, or ended with an error, perhaps only later. `text` is borrowed. */
void call_parse(struct call *call, const char *text);

/* Its two halves. The first runs on any thread, and leaves a request that it refuses with its reply
 * and no operation. */
void call_read(struct call *call, const char *text);
void call_after_reading(struct call *call);

void call_start(struct call *call, bool privileged);

/* In the place of a reply's fields, says that call->draft holds them, as an object that has some.
 */
#define CALL_DRAFTED json_null()

/* Takes over `fields`, to which it adds "ok" and "id". NULL counts as lack of memory. The call
 * must not be used afterwards. */
void call_reply(struct call *call, json_t *fields);
void call_fail(struct call *call, const struct error *err);

/* Runs `work` on the thread pool, and replies with its result. */
void call_offload(struct call *call, call_work work);

/* A text field of the request, or NULL. */
const char *call_text(const struct call *call, const char *key);

#endif
