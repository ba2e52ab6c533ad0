/* The format of the database. Private to the store; docs/storage.md explains it. */
#ifndef STORE_SCHEMA_H
#define STORE_SCHEMA_H

#include "base/error.h"
#include "store/database.h"

/* Makes the tables of an empty database and sets the connection up for durable writing. A
 * database of a later format, or another program's, is refused untouched. */
int schema_prepare(struct database *db, struct error *err);

#endif
