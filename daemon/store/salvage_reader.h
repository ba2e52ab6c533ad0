/* Salvage: reads the samples and records that are left in a damaged database, without changing it.
 *
 * It does what `sqlite3 .recover` does, but unattended. Each table is read in the order of its key
 * until SQLite meets a bad page. An exponential search then finds the first key beyond that page
 * that can be reached from the root, and reading goes on from there.
 *
 * A file beside the database says how far that has got, so it goes on after a restart. */
#ifndef STORE_SALVAGE_READER_H
#define STORE_SALVAGE_READER_H

#include <stdint.h>

#include "base/timeline.h"
#include "store/peer_table.h"
#include "store/record_batch.h"
#include "store/sample_batch.h"

/* The newest damaged database in the state folder that has not been read to its end. Returns its
 * folder, which the caller frees, or NULL. */
char *salvage_find_unfinished(const char *state);

struct salvage_reader; /* Use it from one thread at a time. */

/* `folder` is where the database has been set aside. Nothing is read yet. Returns a handle that the
 * caller releases with salvage_reader_close(), or NULL if memory is short. */
struct salvage_reader *salvage_reader_open(const char *folder);
void salvage_reader_close(struct salvage_reader *reader); /* Accepts NULL. */

/* Adds the next samples to the batch, until that has about `bytes`. Of two values for one time the
 * later comes first, so the batch should only add. After the last sample it adds to `records`
 * instead, and at the end to neither. Calling it says that all it gave before has been stored. */
void salvage_reader_read(struct salvage_reader *reader, struct sample_batch *batch,
                         struct record_batch *records, int64_t bytes);

/* store_read_arrival() for such a folder. */
int salvage_reader_read_arrival(const char *folder, struct timeline_marks *marks,
                                struct error *err);

/* Visits such a folder's peers, of all models, until it meets damage or `visit` fails. */
void salvage_reader_read_peers(const char *folder, peer_visitor visit, void *context);

#endif
