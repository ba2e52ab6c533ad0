#include "train/round_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <tanhd/dynamics.h>

#include "base/array.h"

int fitted_parameters_of(struct fitted_parameters *parameters, const struct tanhd_model *model,
                         struct error *err)
{
    const struct tanhd_graph *graph = tanhd_model_parts(model)->graph;
    *parameters = (struct fitted_parameters){.applies = tanhd_graph_is_dynamic(graph)};
    if (!parameters->applies)
        return 0;
    parameters->items = calloc(TANHD_MAX_PHYSICAL, sizeof *parameters->items);
    if (!parameters->items)
        return error_no_memory(err);
    double values[TANHD_MAX_PHYSICAL];
    tanhd_model_physical(model, values);
    for (const char *name; (name = tanhd_physical_name(graph, parameters->count));
         parameters->count++) {
        struct fitted_parameter *item = &parameters->items[parameters->count];
        snprintf(item->name, sizeof item->name, "%s", name);
        item->value = values[parameters->count];
    }
    return 0;
}

void round_report_free(struct round_report *report)
{
    free(report->failure);
    free(report->losses);
    free(report->backend);
    free(report->parameters.items);
    *report = ROUND_REPORT_EMPTY;
}

int round_report_copy(struct round_report *copy, const struct round_report *report,
                      struct error *err)
{
    *copy = *report;
    copy->failure = array_copy(report->failure, report->failure != NULL, sizeof *copy->failure);
    copy->backend = array_copy(report->backend, report->backend != NULL, sizeof *copy->backend);
    copy->losses = array_copy(report->losses, report->loss_count, sizeof *copy->losses);
    copy->parameters.items = array_copy(report->parameters.items, report->parameters.count,
                                        sizeof *copy->parameters.items);
    if ((copy->failure || !report->failure) && (copy->backend || !report->backend) &&
        (copy->losses || report->loss_count == 0) &&
        (copy->parameters.items || report->parameters.count == 0))
        return 0;
    round_report_free(copy);
    return error_no_memory(err);
}

void round_report_set_cause(struct round_report *report, int64_t time, const char *cause)
{
    report->time = time;
    snprintf(report->cause, sizeof report->cause, "%s", cause);
}

int round_report_set_window(struct round_report *report, const struct dataset *dataset,
                            struct error *err)
{
    report->losses = array_copy(dataset->losses, dataset->loss_count, sizeof *report->losses);
    if (!report->losses && dataset->loss_count > 0)
        return error_no_memory(err);
    report->loss_count = dataset->loss_count;
    report->rows = (int64_t)dataset->count;
    report->marked = (int64_t)dataset->marked;
    report->idle = (int64_t)dataset->idle;
    report->capped = dataset->capped;
    report->has_window = true;
    return 0;
}

int round_report_set_backend(struct round_report *report, const struct runner_result *backend,
                             struct error *err)
{
    free(report->backend);
    report->backend = array_copy(backend, 1, sizeof *backend);
    return report->backend ? 0 : error_no_memory(err);
}

void round_report_fail(struct round_report *report, const struct error *cause)
{
    free(report->failure);
    report->failure = array_copy(cause, 1, sizeof *cause);
    verdict_set(&report->verdict, VERDICT_FAILED,
                report->failure ? "the round failed" : cause->message);
}

void round_report_describe_rows(const struct round_report *report, int64_t needed, char *text,
                                size_t size)
{
    snprintf(text, size, "%" PRId64 " of %" PRId64, report->rows > 0 ? report->rows : 0, needed);
    const char *joint = "; rows left out:";
    for (size_t i = 0; i < report->loss_count; i++, joint = ",") {
        const struct dataset_loss *loss = &report->losses[i];
        text_append(text, size, "%s %zu lack the %s %s", joint, loss->rows,
                    loss->label ? "label" : "input", loss->channel);
    }
    const int64_t counts[] = {report->marked, report->idle, report->alarmed};
    static const char *const causes[] = {"are marked", "are idle", "belong to alarms"};
    for (size_t i = 0; i < ARRAY_LENGTH(counts); i++) {
        if (counts[i] <= 0)
            continue;
        text_append(text, size, "%s %" PRId64 " %s", joint, counts[i], causes[i]);
        joint = ",";
    }
}
