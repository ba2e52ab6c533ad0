/* Logs when a model's diagnosis gains or loses a trouble. For the loop's thread. */
#ifndef MODELS_TROUBLE_LOG_H
#define MODELS_TROUBLE_LOG_H

#include "models/registry.h"

/* Start from {0}. It must not move. */
struct trouble_log {
    struct registry_listener listener;
    struct logged_trouble {
        bool is_open;
        int64_t not_before; /* By the monotonic clock. */
    } of[MODEL_SLOTS][TROUBLES];
};

/* Before the registry has any model. */
void trouble_log_start(struct trouble_log *log, struct registry *registry);

#endif
