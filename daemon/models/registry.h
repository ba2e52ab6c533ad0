/* The configured models, and the version that serves for each. For the loop's thread.
 *
 * Every change to a model is announced here, and nowhere else. A part of the daemon that must
 * follow models listens, and keeps whatever it needs of each one in an array of its own, by `slot`.
 * The registry does no I/O. */
#ifndef MODELS_REGISTRY_H
#define MODELS_REGISTRY_H

#include <sys/queue.h>

#include "config/settings.h"
#include "evaluate/deployment.h"
#include "evaluate/diagnosis.h"
#include "evaluate/eval_snapshot.h"
#include "models/fleet.h"
#include "models/monitor_status.h"
#include "models/version.h"

#define MODEL_SLOTS SETTINGS_MAX_MODELS

/* It lasts, at one address, for as long as reloads keep its name and kind. Only the registry
 * changes it. */
struct model {
    size_t slot; /* Below MODEL_SLOTS. Another model may get it once this one is removed. */
    const struct model_settings *settings;
    struct deployment deployment;
    struct model_version *serving;  /* NULL before the first version. */
    bool outdated;                  /* That was trained under another configuration. */
    struct eval_snapshot *snapshot; /* Of that version, or NULL. */
    struct diagnosis diagnosis;     /* Finds nothing without a version. */
    struct fleet *fleet;            /* NULL without peers. */
    /* If settings->spec->is_monitor. A version of the other kind never serves, and a monitor has no
     * snapshot. */
    struct monitor_status monitor;
};

/* What the store has of a model. Start from {0}, and release with model_state_free(). */
struct model_state {
    struct deployment deployment;
    struct model_version *serving;
    struct eval_snapshot *snapshot;
    int64_t refusals; /* Of rounds, since the last version. */
    struct monitor_status monitor;
};

void model_state_free(struct model_state *state);

/* What an evaluator has found. Start from {0}, and release with eval_result_free(). */
struct eval_result {
    int64_t version;
    struct eval_snapshot *snapshot; /* NULL if there is no version, or it could not be evaluated. */
    struct findings findings;
    bool is_in_doubt, calls_for_rollback;
    struct verdict verdict; /* Why. */
};

void eval_result_free(struct eval_result *result);

enum deployment_action {
    DEPLOY_ROUND,         /* A round has ended. Its model takes over if the verdict says so. */
    DEPLOY_ADOPT,         /* The same for a model from elsewhere. */
    DEPLOY_ROLLBACK,      /* By the operator. */
    DEPLOY_AUTO_ROLLBACK, /* A rollback that live labels have called for. */
    DEPLOY_PAUSE,
    DEPLOY_RESUME,
};

enum alarm_news {
    ALARM_NEWS_START,
    ALARM_NEWS_END,
    ALARM_NEWS_ACKNOWLEDGED,
};

struct model_event {
    enum {
        MODEL_ADDED,
        MODEL_RECONFIGURED, /* A reload has kept it, with `old_settings` replaced. */
        MODEL_REMOVED,      /* It is freed after this. */
        MODEL_DEPLOYED, /* `action` is on the disk. `report` is its entry in the history, if any. */
        MODEL_FINDING,  /* Drift or an anomaly: `finding`. */
        MODEL_EVALUATED,   /* It has a new snapshot, from `result`. */
        MODEL_SCORED,      /* It has a new `monitor`. This comes after that job's alarms. */
        MODEL_ALARM,       /* `alarm_news` of `alarm` is on the disk. */
        MODEL_REBASELINED, /* It is learning from now on. */
        MODEL_RANKED,      /* It has a new `fleet`, and `old_fleet` was the one before. */
    } kind;
    const struct model *model;
    bool has_new_version; /* One has begun to serve with this event. */

    const struct model_settings *old_settings;
    const struct fleet *old_fleet;
    enum deployment_action action;
    const struct round_report *report;
    const struct finding *finding;
    const struct eval_result *result;
    enum alarm_news alarm_news;
    /* As it was then. After an import, it may have ended by now: model->monitor is the present. */
    const struct stored_alarm *alarm;
};

/* `on_event` must not change the registry. */
struct registry_listener {
    void (*on_event)(void *context, const struct model_event *event);
    void *context;
    SLIST_ENTRY(registry_listener) link;
};

/* Start from {0}. */
struct registry {
    /* For others to read. */
    const struct settings *settings;
    struct model *models[MODEL_SLOTS]; /* One for each of settings->models, in that order. */
    size_t count;
    uint64_t configurations; /* So far. */

    struct model slots[MODEL_SLOTS]; /* A free one has no settings. */
    SLIST_HEAD(, registry_listener) listeners;
};

void registry_listen(struct registry *registry,
                     struct registry_listener *listener); /* Borrows it. */
void registry_free(struct registry *registry);            /* Announces nothing. */

/* Puts settings into effect. They are borrowed, and the ones before must last until this returns.
 * `states` has one for each model. A new model takes what its state holds. One that stays keeps its
 * version, even if the stored copy has since been damaged. */
void registry_configure(struct registry *registry, const struct settings *settings,
                        struct model_state *states);

/* NULL, with ERROR_UNKNOWN_MODEL, if none is configured by that name. `err` may be NULL. */
const struct model *registry_find(const struct registry *registry, const char *name,
                                  struct error *err);

/* The next five do nothing for a model that has been removed. */

/* Takes in a committed deployment. `version` is NULL unless another one serves now. */
void registry_deploy(struct registry *registry, const char *name, enum deployment_action action,
                     const struct deployment *deployment, struct model_version *version,
                     const struct round_report *report);
/* Announces the findings, and takes the snapshot if that is of the serving version. */
void registry_evaluate(struct registry *registry, const char *name, struct eval_result *result);
/* Takes over *status, and announces each of the alarms as a start or, if it has one, an end. After
 * a failed commit `status` is NULL, and there is no news but that the job is over. */
void registry_score(struct registry *registry, const char *name, struct monitor_status *status,
                    const struct alarm_list *alarms, bool is_rebaselined);
void registry_acknowledge(struct registry *registry, const struct stored_alarm *alarm);
void registry_set_fleet(struct registry *registry, const char *name,
                        struct fleet *fleet); /* Retains it. */

/* The version that predictions are made by: the serving one or, until there is one, the stand-in of
 * its fleet. Or NULL. And what is known of its errors, or NULL. */
struct model_version *model_predictor(const struct model *model);
const struct eval_snapshot *model_predictor_snapshot(const struct model *model);

/* The share of its peers in the row of `time`, as a mean over the values. If that is not 0, it has
 * written each value's to `shares`, which may be NULL. */
double model_borrowed_share(const struct model *model, int64_t time, double *shares);

bool model_is_monitor(const struct model *model);
/* To follow a count of too few rows. A monitor's round does not count the idle ones. */
const char *model_note_on_rows(const struct model *model);
bool model_is_trained(const struct model *model); /* It has a version, and has not forgotten it. */
bool model_is_drifting(const struct model *model);
bool model_needs(const struct model *model, const char *channel); /* As it is configured. */
/* Whether a change to this channel's samples or this model's rows reaches it, as it is configured
 * or as it serves. NULL stands for every one. */
bool model_is_concerned(const struct model *model, const char *channel, const char *name);

#endif
