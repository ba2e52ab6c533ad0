/* One version of a model, as it is stored and ready to predict. It is shared by counting
 * references, so work on another thread keeps its version while a newer one takes over. */
#ifndef MODELS_VERSION_H
#define MODELS_VERSION_H

#include <stdatomic.h>

#include "evaluate/schedule.h"
#include "features/live_row.h"
#include "model/model_bundle.h"
#include "store/models.h"
#include "train/round_report.h"

/* Working memory for predictions on one thread. */
struct workspace {
    struct tanhd_predictor *predictor; /* NULL for a bundle that has no network. */
    struct live_row *row;
};

/* How a version came about, which is what it takes to pick its schedule up after a restart. */
struct version_record {
    struct round_report report;
    char *keys;                /* The model's `training_keys` when its round began, or NULL. */
    struct schedule_data data; /* What that round saw. Its time is by the wall clock. */
    int64_t ended;
};

/* Any thread that holds a reference may read it, and release that. */
struct model_version {
    struct stored_model stored; /* Its texts may be gone: see model_version_compact(). */
    struct model_bundle *bundle;
    const struct feature_spec *spec; /* The bundle's. */
    struct version_record record;

    struct workspace workspace; /* For the loop alone. See model_version_workspace(). */
    atomic_size_t references;
};

/* Takes over *stored, even on failure. Returns a first reference, or NULL: with ERROR_STORAGE if
 * the file is damaged or cannot be served. */
struct model_version *model_version_create(struct stored_model *stored, struct error *err);
/* The same for a bundle that is no version of this daemon's, such as a peer's. Its number is 0. */
struct model_version *model_version_wrap(struct model_bundle *bundle, struct error *err);
struct model_version *model_version_retain(struct model_version *version); /* Accepts NULL. */
void model_version_release(struct model_version *version);                 /* Accepts NULL. */

int64_t model_version_number(const struct model_version *version); /* 0 for NULL. */

/* Before it is shared: frees the stored record, and the file too if saving the model gives the very
 * same bytes. That halves its memory. Versions that are loaded or read come that way. */
void model_version_compact(struct model_version *version);
/* The bytes of its file, which the caller frees, or NULL. */
void *model_version_file(const struct model_version *version, size_t *size);

/* Finds the newest version up to `latest` that can be served. *version is NULL if there is none. */
int model_version_load(struct store_reader *reader, const char *name, int64_t latest,
                       bool logs_damage, struct model_version **version, struct error *err);
/* Exactly this version, or NULL. */
struct model_version *model_version_read(struct store_reader *reader, const char *name,
                                         int64_t number, struct error *err);

/* The text for stored_model.round, which the caller frees, or NULL. `data` is on the monotonic
 * clock. */
char *version_record_format(const struct round_report *report, const char *keys,
                            const struct schedule_data *data);

/* The loop's workspace, which is made when it is first needed; or NULL. */
const struct workspace *model_version_workspace(struct model_version *version, struct error *err);
int workspace_init(struct workspace *workspace, const struct model_version *version,
                   struct error *err);
void workspace_free(struct workspace *workspace); /* Leaves it all zero, as a failure does. */

#endif
