/* What the page and the metrics are made from. It shares nothing with the daemon, so any thread may
 * have it. */
#ifndef PUBLISH_SNAPSHOT_H
#define PUBLISH_SNAPSHOT_H

#include <stdbool.h>
#include <stddef.h>

#include <jansson.h>

#define PAGE_MOST_MODELS 4 /* With plots, on one page. */
#define PAGE_MOST_CHANNELS 50

struct snapshot {
    json_t *status;  /* As the operation gives it. */
    json_t *latency; /* Of predictions, from latency_report(). */

    /* The rest is for the page. */
    json_t *journals;     /* By the name of each model to draw, as journal_recall() gives them. */
    bool is_of_one_model; /* It was asked for by name. */
    json_t *channels;     /* A list of {"name", "count", "time", "value"}. */
    size_t page, pages;   /* Which of the channels those are, from 0. */
};

#endif
