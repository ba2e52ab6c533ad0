/* What the store keeps of each model: its versions, which of them serves, and its history. */
#ifndef STORE_MODELS_H
#define STORE_MODELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "evaluate/deployment.h"
#include "store/reader.h"

struct store;

#define STORE_VERSIONS_KEPT 16 /* And those of its deployment, however old. */
#define STORE_HISTORY_KEPT 1000

/* One version of a model. It owns `round` and `file`. */
struct stored_model {
    int64_t version;
    char *round; /* JSON: how it came about. */
    void *file;
    size_t size;
};

void stored_model_free(struct stored_model *model); /* Leaves it all zero. */

/* Reads the model's newest version up to `latest`. Returns 1, or 0 if there is none, or -1. */
int store_read_model(struct store_reader *reader, const char *name, int64_t latest,
                     struct stored_model *model, struct error *err);

/* Stores the next version of a model, sets model->version, and drops versions that are too old. */
int store_save_model(struct store *store, const char *name, struct stored_model *model,
                     struct error *err);

/* For a store that is full: drops some of the oldest versions that no deployment names, if all
 * versions take more than `version_bytes`, and likewise of the history. Returns 1 if any went, 0 or
 * -1. */
int store_drop_old(struct store *store, int64_t version_bytes, int64_t history_bytes,
                   struct error *err);

/* Notes that a version has been rolled back from. */
int store_mark_undone(struct store *store, const char *name, int64_t version, struct error *err);

/* The newest version before this one that has not been, or 0, or -1. */
int64_t store_find_earlier(struct store_reader *reader, const char *name, int64_t version,
                           struct error *err);

/* All zero for a model that has none stored. */
int store_read_deployment(struct store_reader *reader, const char *name,
                          struct deployment *deployment, struct error *err);
int store_save_deployment(struct store *store, const char *name,
                          const struct deployment *deployment, struct error *err);

/* The evaluator's checkpoint, which is saved only for a model that has a deployment. Reading
 * returns bytes that the caller frees, perhaps none, or NULL. */
void *store_read_checkpoint(struct store_reader *reader, const char *name, size_t *size,
                            struct error *err);
int store_save_checkpoint(struct store *store, const char *name, const void *bytes, size_t size,
                          struct error *err);

/* Entries are JSON. Adding one drops any that are too old, and reading visits the oldest first. */
int store_add_history(struct store *store, const char *name, const char *entry, struct error *err);
int store_read_history(struct store_reader *reader, const char *name,
                       void (*visit)(void *context, const char *entry), void *context,
                       struct error *err);
/* Visits the newest first, for as long as `visit` returns true. */
int store_read_history_back(struct store_reader *reader, const char *name,
                            bool (*visit)(void *context, const char *entry), void *context,
                            struct error *err);

#endif
