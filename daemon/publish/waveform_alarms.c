#include "publish/waveform_alarms.h"

#include "base/times.h"

bool model_reads_waveform(const struct model *model, const struct waveform_spec *spec)
{
    for (size_t i = 0; i < spec->feature_count; i++)
        if (model_is_concerned(model, spec->features[i].channel, NULL))
            return true;
    return false;
}

bool waveform_is_unusual(const struct registry *registry, const struct waveform_spec *spec)
{
    for (size_t i = 0; i < registry->count; i++) {
        const struct model *model = registry->models[i];
        const struct monitor_status *monitor = &model->monitor;
        if ((monitor->alarm || (!monitor->is_learning && monitor->state == MONITOR_IDLE)) &&
            model_reads_waveform(model, spec))
            return true;
    }
    return false;
}

static void on_model(void *sources, const struct model_event *event)
{
    const bool is_raised = event->kind == MODEL_ALARM && event->alarm_news == ALARM_NEWS_START;
    if (!is_raised && event->kind != MODEL_REBASELINED)
        return;
    struct waveform_work work = {.task = WAVEFORM_FORGET_USUAL};
    if (is_raised) {
        /* One that is over already was found in history, and the newest blocks are not of it. */
        const struct stored_alarm *open = event->model->monitor.alarm;
        if (!open || open->number != event->alarm->number)
            return;
        work.task = WAVEFORM_KEEP;
        work.key = (struct capture_key){open->number, open->alarm.from};
        work.since = time_add(open->alarm.from, -event->model->settings->spec->step);
    }
    for (struct waveform *each = NULL; (each = sources_next_waveform(sources, each));)
        if (model_reads_waveform(event->model, waveform_spec_of(each)))
            waveform_tell(each, &work);
}

void waveform_alarms_start(struct registry_listener *listener, struct registry *registry,
                           struct sources *sources)
{
    *listener = (struct registry_listener){on_model, .context = sources};
    registry_listen(registry, listener);
}
