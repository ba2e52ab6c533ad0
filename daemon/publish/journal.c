#include "publish/journal.h"

static void on_model(void *context, const struct model_event *event)
{
    struct journals *journals = context;
    const struct model *model = event->model;
    struct journal *journal = &journals->of[model->slot];
    if (event->kind == MODEL_ADDED)
        *journal = (struct journal){0};
    else if (event->kind == MODEL_DEPLOYED && event->report)
        journal->verdicts[event->report->verdict.outcome]++;
    else if (event->kind == MODEL_FINDING)
        journal->findings[event->finding->kind]++;
    else if (event->kind == MODEL_ALARM && event->alarm_news == ALARM_NEWS_START)
        journal->alarms++;
}

void journals_start(struct journals *journals, struct registry *registry)
{
    journals->listener = (struct registry_listener){on_model, .context = journals};
    registry_listen(registry, &journals->listener);
}
