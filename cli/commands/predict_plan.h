/* tanhctl predict --plan */
#ifndef COMMANDS_PREDICT_PLAN_H
#define COMMANDS_PREDICT_PLAN_H

#include "commands/span.h"

/* Adds the plans to the `predict` request, which it takes over, and prints the trajectory. Returns
 * the exit status. */
int predict_plan(const struct ctl *ctl, json_t *request, const struct span_args *span);

#endif
