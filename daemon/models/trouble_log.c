#include "models/trouble_log.h"

#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"

/* A trouble that comes and goes is logged no more often than this. */
#define LEAST_INTERVAL (10 * MINUTE)

static void on_model(void *context, const struct model_event *event)
{
    struct trouble_log *log = context;
    const struct model *model = event->model;
    const char *name = model->settings->name;
    if (event->kind == MODEL_ADDED)
        memset(log->of[model->slot], 0, sizeof log->of[0]);
    if (event->kind != MODEL_ADDED && event->kind != MODEL_EVALUATED)
        return;
    for (enum trouble trouble = 0; trouble < TROUBLES; trouble++) {
        struct logged_trouble *logged = &log->of[model->slot][trouble];
        const bool is_there = model->diagnosis.has[trouble];
        if (is_there && !logged->is_open && clock_monotonic() >= logged->not_before) {
            char text[DIAGNOSIS_TEXT_SIZE];
            log_warning("model %s", diagnosis_describe(&model->diagnosis, trouble, name,
                                                       model->serving->bundle, text));
            *logged = (struct logged_trouble){true, clock_monotonic() + LEAST_INTERVAL};
        } else if (!is_there && logged->is_open) {
            log_info("model %s: the problem %s is over", name, trouble_names[trouble]);
            logged->is_open = false;
        }
    }
}

void trouble_log_start(struct trouble_log *log, struct registry *registry)
{
    log->listener = (struct registry_listener){on_model, .context = log};
    registry_listen(registry, &log->listener);
}
