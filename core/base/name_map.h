/* A hash map from names, which match as base/names.h says, to pointers. */
#ifndef BASE_NAME_MAP_H
#define BASE_NAME_MAP_H

#include <stddef.h>

#include "base/error.h"

/* Start from {0}. Read `count`; the rest is private. Threads may share a map that none changes. */
struct name_map {
    size_t count, capacity;
    struct name_slot *slots;
};

/* The value under `name`, or NULL. Does not allocate. */
void *name_map_get(const struct name_map *map, const char *name);

/* Adds or replaces. The name is copied; the value, which must not be NULL, stays the caller's.
 * A failure leaves the entries as they were. */
int name_map_put(struct name_map *map, const char *name, void *value, struct error *err);

void name_map_remove(struct name_map *map, const char *name); /* If it is there. */

/* Each value in turn, in no particular order, and then NULL. Start with *cursor at 0. */
void *name_map_next(const struct name_map *map, size_t *cursor);

/* Empties the map and frees its memory. `release`, unless NULL, is called on each value. */
void name_map_clear(struct name_map *map, void (*release)(void *value));

#endif
