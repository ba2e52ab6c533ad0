/* What has happened to a model since the daemon started: counts, and the newest events. */
#ifndef SERVE_JOURNAL_H
#define SERVE_JOURNAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "features/feature_spec.h"

#define JOURNAL_EVENTS 32
#define JOURNAL_VERDICTS 4

/* Start from {0}, and set `complete_after`. It holds no pointers. */
struct journal {
    int64_t verdicts[JOURNAL_VERDICTS];
    int64_t drifts, anomalies;

    int64_t complete_after; /* It has every event whose label is later than this. */
    struct journal_event {
        int64_t time, version;
        uint32_t target;
        bool is_drift;
    } events[JOURNAL_EVENTS]; /* A ring. */
};

/* An entry of the history. */
void journal_add_round(struct journal *journal, const json_t *entry);

/* A `drift` or an `anomaly`. `rows` are the serving version's, here and below. */
void journal_add_event(struct journal *journal, const struct feature_spec *rows,
                       const json_t *event);

/* A new reference to a model's `counts`, as `status` gives them. */
json_t *journal_counts(const struct journal *journal);

/* A new reference to {"complete_after", "events": [{"event", "time", "version", "target"}]}. */
json_t *journal_recall(const struct journal *journal, const struct feature_spec *rows);

#endif
