/* Turns a monitor's scores into the records that monitor_status.h lists. */
#ifndef MODELS_MONITOR_RECORDS_H
#define MODELS_MONITOR_RECORDS_H

#include "evaluate/alarm_tracker.h"
#include "models/version.h"
#include "store/record_batch.h"

struct monitor_records; /* Use it from one thread at a time. */

/* The name and the version must outlive the result, which the caller releases with
 * monitor_records_free(). */
struct monitor_records *
monitor_records_create(const char *model, const struct model_version *version, struct error *err);
void monitor_records_free(struct monitor_records *records); /* Accepts NULL. */

/* Adds to `batch` what there is to record of a row that the tracker has just taken. */
int monitor_records_add(struct monitor_records *records, const struct row_score *row,
                        const struct alarm_tracker *tracker, struct record_batch *batch,
                        struct error *err);

#endif
