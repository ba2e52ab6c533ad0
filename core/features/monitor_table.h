/* A monitor's rows. Unlike a model's they need no label, and may lack any channel: a row is each
 * step in which the machine runs and some watched channel has a value. */
#ifndef FEATURES_MONITOR_TABLE_H
#define FEATURES_MONITOR_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/feature_spec.h"
#include "features/source.h"

/* Oldest first. */
struct monitor_table {
    size_t count, width;
    int64_t *times;
    double *values; /* [count][width]: the spec's features, or NaN. */
    bool is_cut;    /* Older rows were left out for `most_rows`. */
};

/* Reads the newest rows in (after, until], on steps that end whole steps before `until`. Silence
 * costs nothing. Release the table with monitor_table_free(), also after a failure. */
int monitor_table_read(struct monitor_table *table, const struct feature_spec *spec,
                       const struct sample_source *source, int64_t after, int64_t until,
                       size_t most_rows, struct error *err);
void monitor_table_free(struct monitor_table *table); /* Leaves it all zero. */

#endif
