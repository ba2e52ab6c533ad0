/* A second copy of each serving model, of the marks and of the alarms, in a file of its own, so
 * that they outlive a damaged database. Private to the store. */
#ifndef STORE_MODEL_BACKUP_H
#define STORE_MODEL_BACKUP_H

#include <stdint.h>

#include "store/database.h"

/* The most that the copies take, while they are being replaced. */
int model_backup_size(struct database *db, int64_t *bytes, struct error *err);

/* Brings the copies up to date, and writes nothing if they are. Damaged ones are made anew. */
int model_backup_update(struct database *db, const char *state, struct error *err);

/* Puts back the copies of models that the database does not know. Outside a transaction. */
int model_backup_restore(struct database *db, const char *state, struct error *err);

#endif
