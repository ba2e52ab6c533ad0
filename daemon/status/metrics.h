/* The daemon's status in Prometheus's text format. */
#ifndef STATUS_METRICS_H
#define STATUS_METRICS_H

#include <stdio.h>

#include "status/snapshot.h"

void metrics_write(FILE *out, const struct snapshot *snapshot);

#endif
