/* Samples and models on disk: the side that writes. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/timeline.h"
#include "store/reader.h"
#include "store/sample_batch.h"

struct store; /* Use a store from one thread at a time. */

/* Opens or makes the database in the state folder, which must exist. A damaged one is set aside.
 * Returns a store that the caller releases with store_close(), or NULL. */
struct store *store_open(const char *state, int64_t max_size, struct error *err);
/* For a state folder that is read-only: a store in the empty folder `scratch`, with copies of the
 * models that served and nothing else. It refuses every change with `refusal`, which is borrowed.
 */
struct store *store_open_stand_in(const char *scratch, const char *state, int64_t max_size,
                                  const struct error *refusal, struct error *err);
void store_close(struct store *store); /* Accepts NULL. */

/* Reads through the store's own connection, so it sees an open transaction. Do not close it. */
struct store_reader *store_reader(struct store *store);

/* For when reading has failed. If that was for damage, sets the database aside and goes on with a
 * new one, which has only the serving models. Otherwise it returns -1 and leaves *err alone. */
int store_replace_if_damaged(struct store *store, struct error *err);

/* The folder that a damaged database has gone to since the last call, which the caller frees; or
 * NULL. */
char *store_take_set_aside(struct store *store);

/* What a transaction is about to write. */
struct store_need {
    int64_t bytes;
    bool frees;    /* It only deletes, and is let through on a full disk. */
    bool is_alone; /* It shares no commit, so that its failure undoes nothing else. */
};

/* Changes are made between store_begin() and store_commit(), and are on the disk when that
 * returns 0. After any failure call store_rollback(), which may make its message clearer; the store
 * is then as it was, and usable. */
int store_begin(struct store *store, struct store_need need, struct error *err);
int store_commit(struct store *store, struct error *err);
void store_rollback(struct store *store, struct error *err);

/* How often that has been called. What was read in a transaction that was undone is void. */
uint64_t store_rollbacks(const struct store *store);

/* Before store_append(): says when the samples are being stored, and keeps what the next start
 * needs to judge its clock. It writes at most once a minute, unless the clock has stepped. */
int store_note_arrival(struct store *store, const struct timeline_marks *marks, struct error *err);

/* The most that one transaction should add, by sample_batch.bytes. */
int64_t store_largest_write(int64_t max_size);

/* Names are never pruned while they have a sample, so a small store takes fewer. */
size_t store_most_channels(int64_t max_size);

/* The bytes that the database and its log take, and that their disk has left. Any thread may ask.
 */
int64_t store_size(const struct store *store);
int64_t store_disk_free(const struct store *store);

#endif
