/* Reading the store, from any thread or process, without holding up its writer. */
#ifndef STORE_READER_H
#define STORE_READER_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/timeline.h"
#include "features/source.h"
#include "store/catalog.h"

#define STORE_FILE_NAME "tanhd.db"

struct store_reader; /* Use a reader from one thread at a time. */

/* Opens the database in the state folder. Returns a reader that the caller releases with
 * store_reader_close(), or NULL. */
struct store_reader *store_reader_open(const char *state, struct error *err);
void store_reader_close(struct store_reader *reader); /* Accepts NULL. */

/* Valid as long as the reader. A long scan is many short transactions, so the WAL can shrink. */
struct sample_source store_reader_source(struct store_reader *reader);

/* Visits a channel's samples with from <= time <= to, OLDEST first, in one transaction. */
int store_read_forward(struct store_reader *reader, const char *channel, int64_t from, int64_t to,
                       sample_visitor visit, void *context, struct error *err);

/* Fills an empty catalog. The cost follows the channels, not the samples. */
int store_read_catalog(struct store_reader *reader, struct catalog *catalog, struct error *err);

/* What store_note_arrival() has kept. All zero for a store that has had no sample. */
int store_read_arrival(struct store_reader *reader, struct timeline_marks *marks,
                       struct error *err);

#endif
