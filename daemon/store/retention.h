/* Which samples the models still need: those of the labelled rows in their windows, and the newest,
 * which predictions read. Private to the store. */
#ifndef STORE_RETENTION_H
#define STORE_RETENTION_H

#include <stddef.h>
#include <stdint.h>

#include "store/reader.h"
#include "store/upkeep.h"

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

/* Finds the stretches of a model's window in which it has labels. */
int retention_find_labels(struct spans *labels, const struct store_model *model,
                          struct store_reader *reader, struct error *err);

/* Adds to *spans what the model needs of one channel. A row may also hold on to the last sample
 * before a span. */
int retention_add(struct spans *spans, const char *channel, const struct store_model *model,
                  const struct spans *labels, struct store_reader *reader, struct error *err);

#endif
