/* A change in which version of a model serves, or in whether it trains, with its entry in the
 * history. It takes effect only once it is on the disk. */
#ifndef SERVE_CHANGE_H
#define SERVE_CHANGE_H

#include <stdint.h>

#include <jansson.h>

#include "base/names.h"
#include "serve/daemon.h"
#include "serve/following.h"
#include "serve/served.h"

enum change_kind {
    CHANGE_NOTE,     /* Only the entry. */
    CHANGE_PROMOTE,  /* `stored` becomes the next version. A pin turns the entry into a refusal. */
    CHANGE_ROLLBACK, /* To `version`, or if that is 0 to the one before; and pin it. */
    CHANGE_UNDO,     /* To the predecessor, if `version` still serves. */
    CHANGE_PAUSE,
    CHANGE_RESUME,
};

struct change {
    struct store_job job;
    struct daemon *daemon;
    char name[NAME_SIZE];
    enum change_kind kind;

    /* Set by the caller, as the kind needs. The change owns `stored` and `entry`. */
    struct stored_model stored;
    int64_t version;
    json_t *entry; /* Gets the "version" that serves afterwards. Not to be shared before `done`. */
    void (*done)(struct change *change, const struct error *failure); /* Optional. */
    void *context;

    /* For `done` to read. The change is freed after it. */
    struct standing standing;
    struct served *served; /* If another version now serves. */
    struct error refusal;  /* The failure, if it was the request's and not the store's. */

    int64_t now;
    struct sight sight;
};

/* Returns a change that the caller must submit, or NULL. */
struct change *change_create(struct daemon *daemon, const char *name, enum change_kind kind,
                             struct error *err);
void change_submit(struct change *change);

/* A new reference to the start of an entry, dated now. `verdict` may be NULL. */
json_t *change_entry(const char *cause, const struct verdict *verdict);

/* A new reference to the reply of `train` and `adopt`. */
json_t *change_reply(const char *name, json_t *entry);

#endif
