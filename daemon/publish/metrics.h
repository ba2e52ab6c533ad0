/* The daemon's status in Prometheus's text format. */
#ifndef PUBLISH_METRICS_H
#define PUBLISH_METRICS_H

#include <stdio.h>

#include "publish/status.h"

void metrics_write(FILE *out, const struct status *status);

#endif
