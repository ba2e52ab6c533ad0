/* Between a drive and the outside: its settings going in, and its reasons coming out. */
#ifndef TRAINER_SETUP_H
#define TRAINER_SETUP_H

#include <jansson.h>

#include "config/settings.h"
#include "train/runner.h"

/* Makes a drive that trains as [training] says. `kernel_cache` is borrowed, and may be NULL. */
void runner_setup(struct runner *runner, const struct settings *settings, const char *kernel_cache);

/* A new reference to `passed_over`, as the socket and --json give it: a list, in the order tried,
 * of {"backend": "cuda-fused", "reason": "..."}. */
json_t *runner_reasons_json(const struct runner_reasons *reasons);

/* Adds "backend", "details" and "passed_over" to the report of a round that has trained. */
void runner_report(const struct runner *runner, json_t *report);

#endif
