/* A question put to one version of a model, and its answer as JSON. */
#ifndef SERVE_PREDICTION_H
#define SERVE_PREDICTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "base/error.h"
#include "base/names.h"
#include "protocol/json_writer.h"
#include "serve/daemon.h"
#include "serve/model.h"
#include "serve/trajectory.h"

/* It needs nothing else of the daemon's, so it may be answered on another thread. */
struct prediction {
    char name[NAME_SIZE];
    struct served *served;
    bool outdated;

    int64_t time;
    int64_t after;                  /* Samples up to this time do not count. */
    struct row_override *overrides; /* Owned, though what they point to is not. */
    size_t override_count;
    struct trajectory *trajectory;  /* Owned. NULL unless the answer is to have one. */
    struct correction correction[]; /* For each target, at that time. */
};

/* On the loop. The model must have a version. Release the result with prediction_free(). */
struct prediction *prediction_create(const struct model *model, int64_t time, struct error *err);
void prediction_free(void *prediction);

/* Each makes the draft an object with the fields of the answer. */

/* On the loop. ERROR_STORAGE means that memory does not reach, or that a plan would hold the loop
 * up: go on with the next function then. A prediction that `is_live` is of the present, and so
 * takes only samples whose age is known. */
int prediction_write_from_memory(struct json_writer *writer, struct prediction *prediction,
                                 struct daemon *daemon, bool is_live, struct error *err);

/* Off the loop. */
int prediction_write_from_store(struct json_writer *writer, const struct prediction *prediction,
                                const char *state, struct error *err);

/* On any thread. `rows` is a list of feature vectors. */
int prediction_write_from_rows(struct json_writer *writer, const struct prediction *prediction,
                               const json_t *rows, struct error *err);

/* The first two for events and `status`. Each returns a new reference to that object, or NULL. */
json_t *prediction_from_memory(struct prediction *prediction, struct daemon *daemon, bool is_live,
                               struct error *err);
json_t *prediction_from_store(const struct prediction *prediction, const char *state,
                              struct error *err);

#endif
