/* Samples and models on disk: the side that writes. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <stdint.h>

#include "base/error.h"
#include "store/reader.h"
#include "store/sample_batch.h"

#define STORE_FILE_NAME "tanhd.db"

struct store; /* Use a store from one thread at a time. */

/* Opens or makes the database in the state folder, which must exist. Returns a store that the
 * caller releases with store_close(), or NULL. */
struct store *store_open(const char *state, struct error *err);
void store_close(struct store *store); /* Accepts NULL. */

/* Reads through the store's own connection, so it sees an open transaction. Do not close it. */
struct store_reader *store_reader(struct store *store);

/* Changes are made between store_begin() and store_commit(), and are on the disk when that
 * returns 0. After any failure call store_rollback(); the store is then as it was, and usable. */
int store_begin(struct store *store, struct error *err);
int store_commit(struct store *store, struct error *err);
void store_rollback(struct store *store);

/* How often that has been called. What was read in a transaction that was undone is void. */
uint64_t store_rollbacks(const struct store *store);

/* Stores a resolved batch and sets its outcomes. `now` is the time of its arrival. */
int store_append(struct store *store, struct sample_batch *batch, int64_t now, struct error *err);

/* Removes the samples that the erasure names, and fills in its results. */
int store_erase(struct store *store, struct erasure *erasure, struct error *err);

/* The bytes that the database and its log take. Any thread may ask. */
int64_t store_size(const struct store *store);

#endif
