/* Reads the samples that are left in a damaged database, without changing it. */
#ifndef STORE_REMAINS_H
#define STORE_REMAINS_H

#include <stdint.h>

#include "base/timeline.h"
#include "store/sample_batch.h"

struct remains; /* Use it from one thread at a time. */

/* `folder` is where the database has been set aside. Nothing is read yet. Returns a handle that the
 * caller releases with remains_close(), or NULL if memory is short. */
struct remains *remains_open(const char *folder);
void remains_close(struct remains *remains); /* Accepts NULL. */

/* Adds the next samples to the batch, until that has about `bytes`. It adds none at the end. The
 * smallest channels come first, since those tend to be the labels. */
void remains_read(struct remains *remains, struct sample_batch *batch, int64_t bytes);

/* store_read_arrival() for such a folder. */
int remains_read_arrival(const char *folder, struct timeline_marks *marks, struct error *err);

#endif
