/* A configured model: the version that serves, its schedule, and how its samples stand. */
#ifndef SERVE_MODEL_H
#define SERVE_MODEL_H

#include <stdbool.h>
#include <stddef.h>

#include <jansson.h>

#include "evaluate/schedule.h"
#include "serve/call.h"
#include "serve/daemon.h"
#include "serve/journal.h"
#include "serve/served.h"

struct model {
    const struct model_settings *settings;
    struct channel_need *needs;
    size_t need_count;

    struct served *served; /* NULL before the first version. */
    bool outdated;         /* It was trained under another configuration. */
    bool pinned, paused;

    struct eval_snapshot *snapshot; /* Of that version, or NULL. */
    int64_t followed;               /* The last step whose labels have been followed. */
    int64_t changed;                /* The earliest late sample since, or EVALUATOR_NO_CHANGE. */
    bool missed; /* Its last visit failed with its commit, so the next write brings another. */
    bool rolling_back;

    struct schedule schedule;
    json_t *last_round;        /* As `status` gives it, or NULL. */
    struct call_queue waiting; /* `train` calls for a round that has yet to start. */

    struct journal journal;

    int64_t next_prediction; /* The wall time of its next `prediction` event, or 0. */
    bool is_published;       /* The brokers have its newest prediction. */
    bool predicting;         /* One is being made off the loop. */
};

/* Any thread may make one. It borrows `settings`, and takes over `served`, which may be NULL, even
 * on failure. Returns a model that the caller releases with model_free(), or NULL. */
struct model *model_create(const struct model_settings *settings, struct served *served,
                           struct error *err);
void model_free(struct model *model); /* Accepts NULL. */

/* NULL, with ERROR_UNKNOWN_MODEL, if none is configured by that name. */
struct model *model_find(const struct daemon *daemon, const char *name, struct error *err);

/* The same, and NULL with ERROR_NOT_TRAINED if it has no version. */
struct model *model_find_trained(const struct daemon *daemon, const char *name, struct error *err);

/* Takes over the reference, and puts it in the place of the version that was serving. */
void model_serve(struct model *model, struct served *served);

/* Makes this its `last_round`. */
void model_keep_report(struct model *model, json_t *report);

/* A new reference to the keys, beside its rows, that make a version outdated by changing. */
json_t *model_training_keys(const struct model_settings *settings);

struct schedule_data model_survey(const struct model *model, const struct catalog *catalog);
struct schedule_plan model_plan(const struct model *model, const struct schedule_data *data);

bool model_needs(const struct model *model, const char *channel);

/* A channel that it needs and that has no sample under any of its names, or NULL. */
const struct channel_spec *model_absent_channel(const struct model *model,
                                                const struct catalog *catalog);

/* What is stored with a version, as text that the caller frees, or NULL: the round's report, and
 * what it takes to pick the schedule up again. Takes over `keys`, from model_training_keys() when
 * the round started. */
char *model_round_record(json_t *report, json_t *keys, const struct schedule_data *data);

/* Picks the schedule up from the served version's record. */
void model_resume(struct model *model);

#endif
