/* Which samples a model still needs: those of the labelled rows in its window, and the newest,
 * which predictions read. Pruning removes everything else first.
 *
 * Labels may be rare, such as a lab value a day. So the search walks back through the labels until
 * it has a window's worth, and each channel then keeps only the steps that their rows read. */
#ifndef FEATURES_RETENTION_H
#define FEATURES_RETENTION_H

#include <stddef.h>
#include <stdint.h>

#include "features/dataset.h"

/* The times with from <= time <= to. */
struct span {
    int64_t from, to;
};

/* Start from {0}. In order, and apart from each other. */
struct spans {
    struct span *items;
    size_t count, capacity;
};

void spans_free(struct spans *spans);

/* Finds the stretches of a model's window in which it has labels, up to `until`. A monitor's rows
 * count as its labels. */
int retention_find_labels(struct spans *labels, const struct feature_spec *spec,
                          const struct window_size *window, int64_t until,
                          const struct sample_source *source, struct error *err);

/* Adds to *spans what the model needs of one channel. A row may also hold on to the last sample
 * before a span. If the channel is written `ahead`, the present may lie that far before its newest
 * sample. */
int retention_add(struct spans *spans, const char *channel, int64_t ahead,
                  const struct feature_spec *spec, const struct spans *labels,
                  const struct sample_source *source, struct error *err);

#endif
