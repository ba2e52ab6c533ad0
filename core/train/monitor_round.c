#include "train/monitor_round.h"

#include <stdlib.h>

#include "train/monitor_anchor.h"
#include "train/monitor_fit.h"
#include "train/monitor_networks.h"

/* A model file needs a member, so a monitor without networks has one of zeros. */
static struct tanhd_model *make_model(const struct monitor *monitor,
                                      const struct monitor_rows *rows,
                                      const struct tanhd_graph *graph,
                                      const struct monitor_task *task, struct error *err)
{
    const struct model_stats stats = {
        .through = rows->table.times[rows->count - 1],
        .rows = (int64_t)rows->count,
        .rounds = 1,
        .coverage = 0.5,
    };
    char *texts[] = {feature_spec_to_json(task->spec, err), model_stats_to_json(&stats, err),
                     monitor_to_json(monitor, err)};
    const struct tanhd_note notes[] = {
        {MODEL_FEATURES_NOTE, texts[0]}, {MODEL_STATS_NOTE, texts[1]}, {MONITOR_NOTE, texts[2]}};
    const struct tanhd_model_parts parts = {.graph = graph,
                                            .members = monitor->networks + (monitor->networks == 0),
                                            .parameters = monitor->parameters,
                                            .notes = notes,
                                            .note_count = 3};
    struct tanhd_error cause;
    struct tanhd_model *model = NULL;
    if (texts[0] && texts[1] && texts[2]) {
        model = tanhd_model_create(&parts, &cause);
        if (!model)
            error_from_engine(err, ERROR_TRAINING, &cause);
    }
    for (size_t i = 0; i < parts.note_count; i++)
        free(texts[i]);
    return model;
}

static void describe_round(const struct monitor *monitor, struct round_report *report)
{
    size_t learned = 0, curved = 0;
    for (size_t i = monitor->first_watched; i < monitor->count; i++) {
        learned += monitor->channels[i].is_learned;
        curved += monitor->channels[i].views[VIEW_STATIC].network >= 0;
    }
    report->steps = monitor->networks > 0 ? MONITOR_STEPS : 0;
    verdict_set(&report->verdict, learned ? VERDICT_PROMOTED : VERDICT_REFUSED, "");
    if (learned == 0)
        text_append(report->verdict.reason, sizeof report->verdict.reason,
                    "no channel has enough values; check step and hold");
    else
        text_append(report->verdict.reason, sizeof report->verdict.reason,
                    "it watches %zu of %zu channels", learned,
                    monitor->count - monitor->first_watched);
    if (learned > 0 && curved > 0)
        text_append(report->verdict.reason, sizeof report->verdict.reason, ", %zu with a network",
                    curved);
}

static int learn(struct monitor_rows *rows, const struct monitor_task *task,
                 struct tanhd_model **model, struct round_report *report, struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_graph *graph = NULL;
    struct monitor_rows anchor = {0};
    struct monitor *monitor = monitor_create(task->spec, err);
    int result = -1;
    if (!monitor || monitor_rows_prepare(rows, monitor, task->spec->step, err))
        goto done;
    for (size_t i = 0; i < monitor->count; i++)
        monitor->holds[i] = monitor_table_usual_hold(&rows->table, task->spec, i);
    graph = tanhd_graph_parse(MONITOR_LAYERS, monitor_network_inputs(monitor), &cause);
    if (!graph) {
        error_from_engine(err, ERROR_TRAINING, &cause);
        goto done;
    }
    if (monitor_anchor_set(monitor, rows, task, &anchor, err) ||
        monitor_fit(monitor, rows, &anchor, graph, task, err) ||
        monitor_anchor_extend(monitor, rows, task, err))
        goto done;
    describe_round(monitor, report);
    if (report->verdict.outcome == VERDICT_PROMOTED)
        *model = make_model(monitor, rows, graph, task, err);
    result = *model || report->verdict.outcome != VERDICT_PROMOTED ? 0 : -1;
done:
    tanhd_graph_free(graph);
    monitor_rows_free(&anchor);
    monitor_free(monitor);
    return result;
}

int monitor_round_run(const struct monitor_task *task, struct tanhd_model **model,
                      struct round_report *report, struct error *err)
{
    struct monitor_rows rows;
    *model = NULL;
    int result = monitor_rows_read(&rows, task, err);
    if (result == 0) {
        const struct dataset window = {rows.count, .capped = rows.capped, .marked = rows.marked};
        result = round_report_set_window(report, &window, err);
        report->alarmed = (int64_t)rows.alarmed;
    }
    if (result == 0 && rows.count > 0 && rows.count >= task->least_rows)
        result = learn(&rows, task, model, report, err);
    monitor_rows_free(&rows);
    return result;
}
