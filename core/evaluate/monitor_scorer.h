/* Scores a monitor's rows in turn, and says which channels are to blame. */
#ifndef EVALUATE_MONITOR_SCORER_H
#define EVALUATE_MONITOR_SCORER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/source.h"
#include "model/model_bundle.h"

/* A watched channel in one row. */
struct channel_score {
    const char *name;        /* In the bundle's spec. */
    double actual, expected; /* In its own unit. */
    double score;            /* While the row's is above 1, that in proportion to its blame. */
};

struct row_score {
    int64_t time;
    double score;       /* The worst channel's. Above 1, the row is unlike a well machine's. */
    bool is_unfamiliar; /* An input is beyond what was learned, so the score proves nothing. */

    const struct channel_score *channels; /* Those that have a value, worst first. */
    size_t channel_count;
    const char *const *missing; /* The other channels, and inputs, that had enough rows to learn. */
    size_t missing_count;
};

struct monitor_scorer; /* Use it from one thread at a time. */

/* The bundle has a monitor, and must outlive the result, which the caller releases with
 * monitor_scorer_free(). Scores are multiplied by `sensitivity`. */
struct monitor_scorer *monitor_scorer_create(const struct model_bundle *bundle, double sensitivity,
                                             struct error *err);
void monitor_scorer_free(struct monitor_scorer *scorer); /* Accepts NULL. */

/* Returns 0 to go on, 1 to stop after this row, or -1. The score is borrowed for the call. */
typedef int (*score_visitor)(void *context, const struct row_score *score, struct error *err);

/* Scores the rows in (after, until], oldest first, on steps that end whole steps before `until`. A
 * step that is idle, or has no watched value, is no row. Returns 0, 1 if the visitor has stopped
 * it, or -1.
 *
 * A score rests on the rows of the MONITOR_MEMORY steps before it. Those are read and scored first,
 * unless `after` is where the last call ended. So a restart changes a score only in its fourth
 * digit.
 */
int monitor_scorer_run(struct monitor_scorer *scorer, const struct sample_source *source,
                       int64_t after, int64_t until, score_visitor visit, void *context,
                       struct error *err);

/* Scores one row of the spec's features, which is later than the last. The result is valid until
 * the next call. It reads no samples and allocates nothing. */
const struct row_score *monitor_scorer_add(struct monitor_scorer *scorer, int64_t time,
                                           const double *values);

#endif
