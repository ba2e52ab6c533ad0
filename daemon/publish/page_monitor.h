/* What the status page says of monitors: their open alarms, and each one's scores and alarms. */
#ifndef PUBLISH_PAGE_MONITOR_H
#define PUBLISH_PAGE_MONITOR_H

#include <stdio.h>

#include "publish/page_plots.h"
#include "publish/page_scores.h"

/* For the top of the page. Nothing if there is none. */
void page_monitor_write_open_alarms(FILE *out, const struct status *status);

/* The request's `reader` is NULL if the store cannot be read, and `most_samples` is for all plots.
 */
void page_monitor_write(FILE *out, const struct status *status,
                        const struct page_scores_request *request,
                        const struct page_history *history);

#endif
