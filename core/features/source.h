/* Where rows get their samples: the store, the daemon's recent values, or a set in memory. */
#ifndef FEATURES_SOURCE_H
#define FEATURES_SOURCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sample.h"
#include "features/marks.h"

/* Returns false to end the scan. The sample is borrowed for the call, which starts no scan. */
typedef bool (*sample_visitor)(void *visit_context, const struct sample *sample);

/* The same for samples that follow each other, given OLDEST first. */
typedef bool (*run_visitor)(void *visit_context, const struct sample *samples, size_t count);

/* Stands in for a channel's samples at every lag or, for equations, as docs/dynamics.md says.
 * The channel's rules apply to it. */
struct row_override {
    const char *channel; /* Its own name, or one of its `from`. */
    struct sample value; /* The time is not used. */
};

struct sample_source {
    /* Visits the samples of `channel` with after < time <= until, NEWEST FIRST, each time once.
     * `channel` is spelt as in the configuration: match it by base/names.h. One that does not exist
     * has no samples. Returns 0, also when the visitor ends the scan, or -1.
     *
     * Ranges are often far wider than what gets read, up to all of time, so a scan must cost in
     * proportion to the samples visited. Scans need not see the same snapshot. */
    int (*scan)(void *context, const char *channel, int64_t after, int64_t until,
                sample_visitor visit, void *visit_context, struct error *err);
    void *context;

    /* Optional: `scan` in runs, the newest run first. It saves a call for each sample. */
    int (*scan_runs)(void *context, const char *channel, int64_t after, int64_t until,
                     run_visitor visit, void *visit_context, struct error *err);

    /* NULL if there are no marks. Adds to the list every mark that overlaps the times `from` to
     * `to`, whatever its kind, model and channel, in any order. Returns 0 or -1. */
    int (*list_marks)(void *context, int64_t from, int64_t to, struct mark_list *marks,
                      struct error *err);
    const char *model; /* Whose rows are made. If NULL, marks that name a model do not count. */

    /* What formulas take in place of these operands. Only live_row.c sets them. */
    const struct row_override *overrides;
    size_t override_count;
};

#endif
