/* The format of the database, and the migrations that lead to it. Private to the store;
 * docs/contributing/reliability.md explains the tables. */
#ifndef STORE_SCHEMA_H
#define STORE_SCHEMA_H

#include "base/error.h"
#include "store/database.h"

#define SCHEMA_APPLICATION_ID 1952542312 /* "tanh" */

#define SCHEMA_QUOTE(text) #text
#define SCHEMA_QUOTED(macro) SCHEMA_QUOTE(macro)

/* `arrival` is keyed first by bank: a channel's id divided by this. */
#define BANK_CHANNELS 128
#define BANK_OF(channel) channel " / " SCHEMA_QUOTED(BANK_CHANNELS)
#define ARRIVAL_OF_CHANNEL "bank = " BANK_OF("?1") " AND channel = ?1"

/* The virtual table that the loadable extension adds. Its name is what a user without the extension
 * reads in SQLite's "no such table". */
#define SCHEMA_EXTENSION_TABLE "samples_need_the_extension_tanhd_sqlite"

/* Sets the connection up for durable writing, and brings an empty or older database to the present
 * format. One of a later format, or another program's, is refused untouched. */
int schema_prepare(struct database *db, struct error *err);

/* Whether the view `samples` reads through the extension. It must once anything is packed. */
int schema_view_is_packed(struct database *db, bool *is_packed, struct error *err);
int schema_set_view(struct database *db, bool is_packed, struct error *err); /* In a transaction. */

#endif
