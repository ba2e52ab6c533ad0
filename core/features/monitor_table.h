/* A monitor's rows. Unlike a model's they need no label, and may lack any channel: a row is each
 * step in which the machine runs and some watched channel has a value. */
#ifndef FEATURES_MONITOR_TABLE_H
#define FEATURES_MONITOR_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/feature_spec.h"
#include "features/history.h"
#include "features/source.h"

/* Oldest first. */
struct monitor_table {
    size_t count, width;
    int64_t *times;
    double *values; /* [count][width]: the spec's features, or NaN. */
    size_t (
        *ages)[HISTORY_AGES]; /* [width]: as a history counts them, at a channel's first feature. */
    bool is_cut;              /* Older rows were left out for `most_rows`. */
};

/* Reads the newest rows in (after, until], on steps that end whole steps before `until`. Silence
 * costs nothing. `holds` is NULL, or has for each feature the most steps that it may be held.
 * Release the table with monitor_table_free(), also after a failure. */
int monitor_table_read(struct monitor_table *table, const struct feature_spec *spec,
                       const int *holds, const struct sample_source *source, int64_t after,
                       int64_t until, size_t most_rows, struct error *err);
void monitor_table_free(struct monitor_table *table); /* Leaves it all zero. */

#define MONITOR_ANY_HOLD (-1)

/* For how many steps a feature's samples have had to last, or MONITOR_ANY_HOLD.
 *
 * `hold` lets the last sample of a sensor that has died stand for a few steps. Against neighbours
 * that move on, that looks like a fault of the machine. So a value that is older than the monitor
 * is used to counts as missing. A long `hold` means that samples come only on change, and stays. */
int monitor_table_usual_hold(const struct monitor_table *table, const struct feature_spec *spec,
                             size_t feature);

#endif
