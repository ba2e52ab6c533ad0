#include "protocol/reports.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "protocol/message.h"

json_t *dataset_losses_to_json(const struct dataset_loss *losses, size_t count)
{
    json_t *list = json_array();
    for (const struct dataset_loss *loss = losses; count-- > 0; loss++)
        json_array_append_new(list, json_pack("{ss ss sI}", "channel", loss->channel, "missing",
                                              loss->label ? "label" : "input", "rows",
                                              (json_int_t)loss->rows));
    return list;
}

json_t *fitted_parameters_to_json(const struct fitted_parameters *parameters)
{
    json_t *object = parameters->applies ? json_object() : NULL;
    for (size_t i = 0; i < parameters->count; i++)
        json_object_set_new(object, parameters->items[i].name,
                            message_number(parameters->items[i].value));
    return object;
}

json_t *runner_reasons_to_json(const struct runner_reasons *reasons)
{
    json_t *list = json_array();
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++)
        if (reasons->of[backend].code != TANHD_OK)
            json_array_append_new(list,
                                  json_pack("{ss so}", "backend", tanhd_backend_name(backend),
                                            "reason", message_text(reasons->of[backend].message)));
    return list;
}

void runner_result_add_to(json_t *object, const struct runner_result *result)
{
    json_object_set_new(object, "backend",
                        runner_result_is_empty(result)
                            ? json_null()
                            : json_string(tanhd_backend_name(result->used)));
    json_object_set_new(object, "details", message_text(result->details));
    json_object_set_new(object, "passed_over", runner_reasons_to_json(&result->passed_over));
}

static void add_count(json_t *object, const char *key, int64_t count)
{
    if (count != REPORT_NONE)
        json_object_set_new(object, key, json_integer(count));
}

static void add_training(json_t *json, const struct round_report *report)
{
    add_count(json, "steps", report->steps);
    add_count(json, "outliers", report->steps == REPORT_NONE ? REPORT_NONE : report->outliers);
    if (report->set_aside > 0)
        add_count(json, "set_aside", report->set_aside);
    if (report->converted > 0)
        json_object_set_new(json, "converted",
                            json_pack("{ss sI}", "channel", report->converted_channel, "rows",
                                      (json_int_t)report->converted));
    json_object_set_new(json, "parameters", fitted_parameters_to_json(&report->parameters));
    if (report->fit_type)
        json_object_set_new(json, report->fit_type->words->fit_key, json_real(report->fit));
    json_t *shares = report->presets ? json_object() : NULL;
    for (enum preset_id preset = 0; preset < PRESETS; preset++)
        if (report->presets & 1U << preset)
            json_object_set_new(shares, member_presets[preset].name,
                                json_real(report->shares[preset]));
    json_object_set_new(json, "shares", shares);
    if (report->backend && !report->failure)
        runner_result_add_to(json, report->backend);
    else if (report->backend)
        json_object_set_new(json, "passed_over",
                            runner_reasons_to_json(&report->backend->passed_over));
}

json_t *round_report_to_json(const struct round_report *report)
{
    const struct verdict *verdict = &report->verdict;
    const struct verdict_scores *scores = &verdict->scores;
    json_t *json =
        json_pack("{so ss ss sb so}", "time", message_time(report->time), "cause", report->cause,
                  "verdict", verdict_names[verdict->outcome], "promoted",
                  verdict->outcome == VERDICT_PROMOTED, "reason", message_text(verdict->reason));
    if (verdict->is_deferred)
        json_object_set_new(json, "deferred", json_true());
    if (scores->rows > 0)
        json_object_set_new(json, "scores",
                            json_pack("{ss ss sI sf sf}", "target", scores->target, "metric",
                                      scores->metric, "rows", (json_int_t)scores->rows, "candidate",
                                      scores->candidate, "incumbent", scores->incumbent));
    if (report->failure)
        json_object_set_new(json, "error", message_error(report->failure));
    add_count(json, "version", report->version);
    add_count(json, "replaced", report->replaced);
    add_count(json, "rows", report->rows);
    if (report->has_window) {
        json_object_set_new(json, "left_out",
                            dataset_losses_to_json(report->losses, report->loss_count));
        if (report->marked > 0)
            add_count(json, "marked", report->marked);
        if (report->idle > 0)
            add_count(json, "idle", report->idle);
        if (report->alarmed > 0)
            add_count(json, "alarmed", report->alarmed);
        json_object_set_new(json, "capped", json_boolean(report->capped));
    }
    add_training(json, report);
    if (report->seconds != REPORT_NONE)
        json_object_set_new(json, "seconds", json_real(report->seconds));
    return json;
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double number_at(const json_t *object, const char *key, double otherwise)
{
    const json_t *number = json_object_get(object, key);
    return json_is_number(number) ? json_number_value(number) : otherwise;
}

static void read_verdict(struct verdict *verdict, const json_t *json)
{
    enum verdict_outcome outcome = 0;
    while (outcome < VERDICT_FAILED &&
           strcmp(verdict_names[outcome], text_at(json, "verdict")) != 0)
        outcome++;
    verdict_set(verdict, outcome, text_at(json, "reason"));
    verdict->is_deferred = json_is_true(json_object_get(json, "deferred"));
    const json_t *given = json_object_get(json, "scores");
    struct verdict_scores *scores = &verdict->scores;
    scores->rows = (int64_t)number_at(given, "rows", 0);
    scores->candidate = number_at(given, "candidate", 0);
    scores->incumbent = number_at(given, "incumbent", 0);
    snprintf(scores->target, sizeof scores->target, "%s", text_at(given, "target"));
    snprintf(scores->metric, sizeof scores->metric, "%s", text_at(given, "metric"));
}

static int read_losses(struct round_report *report, const json_t *list, struct error *err)
{
    report->has_window = list != NULL;
    if (json_array_size(list) == 0)
        return 0;
    report->losses = calloc(json_array_size(list), sizeof *report->losses);
    if (!report->losses)
        return error_no_memory(err);
    for (; report->loss_count < json_array_size(list); report->loss_count++) {
        const json_t *item = json_array_get(list, report->loss_count);
        struct dataset_loss *loss = &report->losses[report->loss_count];
        snprintf(loss->channel, sizeof loss->channel, "%s", text_at(item, "channel"));
        loss->label = strcmp(text_at(item, "missing"), "label") == 0;
        loss->rows = (size_t)number_at(item, "rows", 0);
    }
    return 0;
}

static int read_parameters(struct fitted_parameters *parameters, json_t *object, struct error *err)
{
    parameters->applies = object != NULL;
    if (json_object_size(object) == 0)
        return 0;
    parameters->items = calloc(json_object_size(object), sizeof *parameters->items);
    if (!parameters->items)
        return error_no_memory(err);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        struct fitted_parameter *item = &parameters->items[parameters->count++];
        snprintf(item->name, sizeof item->name, "%s", json_object_iter_key(at));
        item->value = number_at(object, json_object_iter_key(at), NAN);
    }
    return 0;
}

/* The text does not say how a back end failed, so each counts as having declined. */
static int read_backend(struct round_report *report, const json_t *json, struct error *err)
{
    const json_t *list = json_object_get(json, "passed_over");
    struct runner_result result = {0};
    if (!list)
        return 0;
    runner_find_backend(text_at(json, "backend"), &result.used, err);
    snprintf(result.details, sizeof result.details, "%s", text_at(json, "details"));
    for (size_t i = 0; i < json_array_size(list); i++) {
        enum tanhd_backend backend;
        if (runner_find_backend(text_at(json_array_get(list, i), "backend"), &backend, err))
            continue;
        struct tanhd_error *reason = &result.passed_over.of[backend];
        reason->code = TANHD_DECLINED;
        snprintf(reason->message, sizeof reason->message, "%s",
                 text_at(json_array_get(list, i), "reason"));
    }
    return round_report_set_backend(report, &result, err);
}

int round_report_from_json(struct round_report *report, const json_t *json, struct error *err)
{
    *report = ROUND_REPORT_EMPTY;
    int64_t time = 0;
    time_parse(text_at(json, "time"), &time, err);
    round_report_set_cause(report, time, text_at(json, "cause"));
    if (json_object_get(json, "error") && message_check(json, err))
        round_report_fail(report, err);
    read_verdict(&report->verdict, json);
    report->version = (int64_t)number_at(json, "version", REPORT_NONE);
    report->replaced = (int64_t)number_at(json, "replaced", REPORT_NONE);
    report->rows = (int64_t)number_at(json, "rows", REPORT_NONE);
    report->steps = (int64_t)number_at(json, "steps", REPORT_NONE);
    report->outliers = (int64_t)number_at(json, "outliers", 0);
    report->set_aside = (int64_t)number_at(json, "set_aside", 0);
    const json_t *converted = json_object_get(json, "converted");
    report->converted = (int64_t)number_at(converted, "rows", 0);
    snprintf(report->converted_channel, sizeof report->converted_channel, "%s",
             text_at(converted, "channel"));
    report->marked = (int64_t)number_at(json, "marked", 0);
    report->idle = (int64_t)number_at(json, "idle", 0);
    report->alarmed = (int64_t)number_at(json, "alarmed", 0);
    report->seconds = number_at(json, "seconds", REPORT_NONE);
    report->capped = json_is_true(json_object_get(json, "capped"));
    for (const struct output_type *type = output_types;
         type < output_types + OUTPUT_KINDS && !report->fit_type; type++) {
        report->fit = number_at(json, type->words->fit_key, NAN);
        report->fit_type = isnan(report->fit) ? NULL : type;
    }
    for (enum preset_id preset = 0; preset < PRESETS; preset++) {
        report->shares[preset] =
            number_at(json_object_get(json, "shares"), member_presets[preset].name, NAN);
        report->presets |= isnan(report->shares[preset]) ? 0 : 1U << preset;
    }
    if (read_losses(report, json_object_get(json, "left_out"), err) ||
        read_parameters(&report->parameters, json_object_get(json, "parameters"), err))
        return -1;
    return read_backend(report, json, err);
}

json_t *finding_to_json(const struct finding *finding, const char *model)
{
    json_t *json = json_pack("{ss ss* sI so ss}", "event", finding_names[finding->kind], "model",
                             model, "version", (json_int_t)finding->version, "time",
                             message_time(finding->time), "target", finding->target);
    if (finding->kind == FINDING_DRIFT) {
        json_object_set_new(json, "error", json_real(finding->error));
        json_object_set_new(json, "expected", json_real(finding->expected));
        return json;
    }
    json_object_set_new(json, "actual", json_real(finding->actual));
    json_object_set_new(json, "value", json_real(finding->estimate.value));
    json_object_set_new(json, "low", json_real(finding->estimate.low));
    json_object_set_new(json, "high", json_real(finding->estimate.high));
    json_object_set_new(json, "score", json_real(finding->score));
    return json;
}

json_t *channel_score_to_json(const struct channel_score *channel)
{
    return json_pack("{so so so so}", "name", message_text(channel->name), "actual",
                     message_number(channel->actual), "expected", message_number(channel->expected),
                     "score", message_number(channel->score));
}

json_t *alarm_to_json(const struct alarm *alarm, int64_t number, const char *model)
{
    json_t *channels = json_array();
    for (size_t i = 0; i < alarm->channel_count; i++) {
        const struct alarm_channel *each = &alarm->channels[i];
        const struct channel_score score = {each->name, each->actual, each->expected, each->score};
        json_array_append_new(channels, channel_score_to_json(&score));
    }
    return json_pack("{sI so so so so so}", "alarm", (json_int_t)number, "model",
                     message_text(model), "from", message_time(alarm->from), "to",
                     alarm->to == ALARM_OPEN ? json_null() : message_time(alarm->to), "score",
                     message_number(alarm->score), "channels", channels);
}
