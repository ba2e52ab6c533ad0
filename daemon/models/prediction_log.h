/* Records what each model predicts at its steps, and its drift and anomalies. For the loop's
 * thread.
 *
 * It says which models need a prediction at each step. One that cannot predict, while no samples
 * come, needs none until some do. So an idle daemon sleeps. */
#ifndef MODELS_PREDICTION_LOG_H
#define MODELS_PREDICTION_LOG_H

#include "models/prediction.h"
#include "samples/recorder.h"

#define SERIES_NAME_SIZE (NAME_SIZE + 32)

/* The names of a target's series; each returns `name`. A prediction is of the farthest horizon, and
 * has the time of its label, as a finding has. A class is recorded as its index. */
const char *prediction_series(const struct feature_spec *spec, size_t target,
                              char name[SERIES_NAME_SIZE]);
const char *finding_series(enum finding_kind kind, const char *target, char name[SERIES_NAME_SIZE]);

/* Start from {0}, and set the first three. It must not move. */
struct prediction_log {
    struct recorder *recorder;
    void (*on_wake)(void *context); /* prediction_log_wants() has turned true for some model. */
    void *context;

    struct registry_listener registry_listener;
    struct samples_listener samples_listener;
    int64_t last_arrival; /* Of a sample, by the monotonic clock. */
    bool has_sleepers;
    struct logged_model {
        bool is_asleep;
        int64_t period_end; /* Of the recorder_period() that has its last record. */
    } of[MODEL_SLOTS];
};

/* Before the registry has any model. */
void prediction_log_start(struct prediction_log *log, struct registry *registry,
                          struct samples *samples);

bool prediction_log_wants(const struct prediction_log *log, const struct model *model);

/* Takes the prediction of a step that has just ended, or hears that there is none. */
void prediction_log_add(struct prediction_log *log, const struct model *model,
                        const struct prediction *prediction, bool has_failed);

#endif
