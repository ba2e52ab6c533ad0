/* Rounds, findings and alarms as JSON: as the socket, the history in the store and `--json` have
 * them. Each function that returns a value gives a new reference. */
#ifndef PROTOCOL_REPORTS_H
#define PROTOCOL_REPORTS_H

#include <jansson.h>

#include "evaluate/alarm_tracker.h"
#include "evaluate/error_tracker.h"
#include "train/round_report.h"

json_t *round_report_to_json(const struct round_report *report);
/* The reverse. It leaves out whatever is missing or malformed, so it fails only without memory.
 * Release the report with round_report_free() either way. */
int round_report_from_json(struct round_report *report, const json_t *json, struct error *err);

/* A list of {"channel": "AT", "missing": "input" or "label", "rows": 12}. */
json_t *dataset_losses_to_json(const struct dataset_loss *losses, size_t count);
/* NULL for a model without equations. */
json_t *fitted_parameters_to_json(const struct fitted_parameters *parameters);
/* A list, in the order tried, of {"backend": "cuda-fused", "reason": "..."}. */
json_t *runner_reasons_to_json(const struct runner_reasons *reasons);
/* Adds "backend", "details" and "passed_over" to an object. */
void runner_result_add_to(json_t *object, const struct runner_result *result);

/* An event. `model` may be NULL. */
json_t *finding_to_json(const struct finding *finding, const char *model);

json_t *channel_score_to_json(const struct channel_score *channel);
json_t *alarm_to_json(const struct alarm *alarm, int64_t number, const char *model);

#endif
