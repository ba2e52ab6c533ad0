/* Streams tables to the daemon as one import, in bounded memory. */
#ifndef COMMANDS_UPLOAD_H
#define COMMANDS_UPLOAD_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "protocol/client.h"
#include "tables/table.h"

/* Adds the samples that the daemon has acknowledged to *stored, also if it fails later on. */
int upload_tables(struct client *client, struct table *const *tables, size_t count, int64_t *stored,
                  struct error *err);

#endif
