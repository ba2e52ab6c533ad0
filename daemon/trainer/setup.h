/* Between a drive and the outside: its settings going in, and its reasons coming out. */
#ifndef TRAINER_SETUP_H
#define TRAINER_SETUP_H

#include <jansson.h>

#include "settings/settings.h"
#include "trainer/drive.h"

/* Makes a drive that trains as [training] says. `kernel_cache` is borrowed, and may be NULL. */
void drive_setup(struct drive *drive, const struct settings *settings, const char *kernel_cache);

/* A new reference to `passed_over`, as the socket and --json give it: a list, in the order tried,
 * of {"backend": "cuda-fused", "reason": "..."}. */
json_t *drive_reasons_json(const struct drive_reasons *reasons);

/* Adds "backend", "details" and "passed_over" to the report of a round that has trained. */
void drive_report(const struct drive *drive, json_t *report);

#endif
