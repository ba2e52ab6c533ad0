/* One version of a model, ready to predict. It is shared by counting references, so a request that
 * is at work on another thread keeps its version while a newer one is published. */
#ifndef SERVE_SERVED_H
#define SERVE_SERVED_H

#include <stddef.h>
#include <stdint.h>

#include <jansson.h>
#include <tanhd/model.h>

#include "base/error.h"
#include "features/live_row.h"
#include "model/model_bundle.h"
#include "store/models.h"

/* Working memory for predictions on one thread. */
struct workspace {
    struct tanhd_predictor *predictor;
    struct live_row *row;
    double *outputs;
};

struct served {
    /* Any thread that holds a reference may read these. */
    struct stored_model stored;
    struct model_bundle *bundle;
    const struct feature_spec *rows; /* learned->rows */
    struct channel_need *needs;
    size_t need_count;
    int64_t reach; /* The longest of theirs. */
    char **feature_names;

    /* These are for the loop. */
    json_t *round; /* stored.round, parsed. */
    struct workspace workspace;
    size_t references;
};

/* Takes over *stored, even on failure. Returns a first reference, or NULL if the file is damaged or
 * cannot be served. */
struct served *served_create(struct stored_model *stored, struct error *err);
struct served *served_retain(struct served *served);
void served_release(struct served *served); /* Accepts NULL. */

/* Finds the newest version up to `latest` that can be served. *served is NULL if there is none. */
int served_load(struct store_reader *reader, const char *name, int64_t latest, bool logs_damage,
                struct served **served, struct error *err);

/* Exactly this version, or NULL. */
struct served *served_read(struct store_reader *reader, const char *name, int64_t version,
                           struct error *err);

/* A new reference to {"model", "version", "data"}, with the file in base64. */
json_t *served_describe(const struct served *served, const char *name);

/* Free a workspace after a failure too. */
int workspace_init(struct workspace *workspace, const struct served *served, struct error *err);
void workspace_free(struct workspace *workspace);

#endif
