/* Records in memory, on their way to the store.
 *
 * A model has any number of *series*, each with a name of its own choosing and at most one record
 * for each time. Names match without regard to ASCII case. */
#ifndef STORE_RECORD_BATCH_H
#define STORE_RECORD_BATCH_H

#include "codec/record_chunk.h"

struct record_series {
    char *model, *name;
    struct record *records; /* Oldest first. There is at least one. */
    size_t count, capacity;
};

/* Start from {0}. It owns all that it points to, so any thread may have it. */
struct record_batch {
    struct record_series *series; /* In the order of their models, and then of their names. */
    size_t series_count, capacity;
    size_t count; /* Of all records. */
};

/* In any order. A record replaces one of the same time. A failure leaves the batch as it was. */
int record_batch_add(struct record_batch *batch, const char *model, const char *series,
                     const struct record *record, struct error *err);

/* Adds the records that `from` has of this model, or of all if that is NULL. */
int record_batch_copy(struct record_batch *batch, const struct record_batch *from,
                      const char *model, struct error *err);

/* NULL if the batch has no record of it. */
const struct record_series *record_batch_find(const struct record_batch *batch, const char *model,
                                              const char *series);

void record_batch_free(struct record_batch *batch); /* Leaves it empty. */

/* Of records in the order of time, how many are not after `time`. */
size_t records_until(const struct record *records, size_t count, int64_t time);

#endif
