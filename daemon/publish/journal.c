#include "publish/journal.h"

#include <string.h>

static void add_finding(struct journal *journal, const struct feature_spec *spec,
                        const struct finding *finding)
{
    int64_t count = 0;
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        count += journal->findings[kind];
    struct journal_finding *entry = &journal->newest[count % JOURNAL_FINDINGS];
    if (journal->kept < JOURNAL_FINDINGS)
        journal->kept++;
    else if (entry->time > journal->complete_after)
        journal->complete_after = entry->time;

    uint32_t target = 0;
    while (target < spec->target_count && strcmp(spec->targets[target].name, finding->target) != 0)
        target++;
    *entry = (struct journal_finding){finding->time, finding->version, target, finding->kind};
    journal->findings[finding->kind]++;
}

static void on_model(void *context, const struct model_event *event)
{
    struct journals *journals = context;
    const struct model *model = event->model;
    struct journal *journal = &journals->of[model->slot];
    if (event->kind == MODEL_ADDED) {
        /* The labels that it has taken in by now bring no findings. */
        *journal = (struct journal){
            .complete_after = model->snapshot ? model->snapshot->after->through : INT64_MIN};
    } else if (event->kind == MODEL_DEPLOYED && event->report) {
        journal->verdicts[event->report->verdict.outcome]++;
    } else if (event->kind == MODEL_FINDING) {
        add_finding(journal, model->serving->spec, event->finding);
    }
}

void journals_start(struct journals *journals, struct registry *registry)
{
    journals->listener = (struct registry_listener){on_model, .context = journals};
    registry_listen(registry, &journals->listener);
}
