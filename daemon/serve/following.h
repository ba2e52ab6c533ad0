/* The followers of all models. They work in the writer's jobs, so that a label has had its effect
 * on predictions by the time that it is acknowledged. All they hold can be made again from the
 * store, and is whenever a transaction has failed. */
#ifndef SERVE_FOLLOWING_H
#define SERVE_FOLLOWING_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "base/name_map.h"
#include "evaluate/evaluator.h"
#include "store/store.h"

/* Start from {0}. For the thread that has the store. */
struct following {
    struct name_map by_model;
    uint64_t rollbacks;  /* The store's, when last seen. */
    bool has_complained; /* Of a failure, with no success since. */
};

void following_clear(struct following *following);

/* What a follower found, for the loop. Start from {0}, and release with sight_free(). */
struct sight {
    int64_t version;
    struct eval_snapshot
        *snapshot;  /* NULL if the model has no version, or could not be followed. */
    json_t *events; /* A list, or NULL. */
    bool is_in_doubt, calls_for_rollback;
    struct verdict verdict; /* Why. */
};

void sight_free(struct sight *sight);

/* Follows a model's labels up to `now`; `changed` is as evaluator_update() takes it. It writes
 * nothing. A failure is only logged, since predictions do without a follower. */
void following_look(struct following *following, struct store *store, const char *name, int64_t now,
                    int64_t changed, struct sight *sight);

/* Stores the model's checkpoint if that has moved. */
int following_save(struct following *following, struct store *store, const char *name,
                   struct error *err);

/* Goes on under the versions that the model's stored standing now names. */
int following_hand_over(struct following *following, struct store *store, const char *name,
                        int64_t now, struct error *err);

#endif
