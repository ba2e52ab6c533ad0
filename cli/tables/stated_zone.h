/* The zone that a table states once for all its times, in its header or above it. */
#ifndef TABLES_STATED_ZONE_H
#define TABLES_STATED_ZONE_H

#include "tables/time_columns.h"

/* Sets times->zone, if the table states one that is to be used. Fails if it states one that is
 * unclear, and the user gave none. */
int stated_zone_find(struct time_columns *times, struct error *err);

#endif
