/* When records go: to make room, and some time after their model has. Private to the store. */
#ifndef STORE_RECORD_EXPIRY_H
#define STORE_RECORD_EXPIRY_H

#include "base/names.h"
#include "base/times.h"
#include "store/store.h"

/* So that a section which is left out of the configuration by mistake costs nothing. */
#define RECORDS_OUTLAST_MODEL (30 * DAY)

/* In a transaction. If all records take more than `bytes`, drops a slice of the chunks that were
 * written longest ago. Returns 1 if any went, 0 or -1. */
int records_drop_oldest(struct store *store, int64_t bytes, struct error *err);

/* The time since which a model has had records but no rules is a row of the table `fact`. */
struct record_chore {
    enum {
        RECORDS_NOTE_REMOVAL,
        RECORDS_NOTE_RETURN,
        RECORDS_EXPIRE
    } kind;
    char model[NAME_SIZE];
};

/* Only reads, and only once an hour or after new rules. Returns 1 with a chore, 0 or -1. */
int records_find_chore(struct store *store, struct record_chore *chore, struct error *err);

/* In a transaction. It may leave a part, which is then found again. */
int records_do_chore(struct store *store, const struct record_chore *chore, struct error *err);

#endif
