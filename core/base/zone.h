/* Time zones from the system's database. The C library offers only one zone for the whole process,
 * where each model may have its own. */
#ifndef BASE_ZONE_H
#define BASE_ZONE_H

#include <stdint.h>

#include "base/error.h"

struct zone; /* Immutable, so threads may share it. Wherever one is read, NULL means UTC. */

/* Takes "Europe/Madrid", "UTC" or an offset such as "+02:00". Returns a zone that the caller
 * releases with zone_free(), or NULL with ERROR_BAD_REQUEST. */
struct zone *zone_load(const char *name, struct error *err);
void zone_free(struct zone *zone); /* Accepts NULL. */

const char *zone_name(const struct zone *zone);

/* The nanoseconds by which the zone's clocks are ahead of UTC at `time`. */
int64_t zone_offset(const struct zone *zone, int64_t time);

/* Writes the times at which the zone's clocks show `wall`, earlier first, and returns how many
 * there are: 0 in an hour that is skipped, 2 in one that is repeated. */
int zone_times_of_wall(const struct zone *zone, int64_t wall, int64_t times[2]);

#endif
