/* Signs in a JSON message that its readings need a setting such as `name_field` to be read rightly.
 * The keys that are returned belong to the JSON. */
#ifndef SOURCES_JSON_CLUES_H
#define SOURCES_JSON_CLUES_H

#include <stdbool.h>

#include <jansson.h>

#include "base/name_map.h"
#include "base/names.h"

/* The key under which an object says which device or tag it is about, or NULL. */
const char *clue_identity_key(json_t *object);

/* The key that seems to name an item of a list, or NULL. `before` is the item before it, or NULL.
 */
const char *clue_name_key(json_t *item, const json_t *before, size_t index);

/* The key of a time that differs from that of the item before, or NULL. */
const char *clue_time_key(json_t *item, const json_t *before);

/* Whether an object has a key such as "value", which says nothing of what was measured. */
bool clue_has_bare_value(json_t *object);

/* The key of a quality that says that an object's reading is bad, or NULL. */
const char *clue_bad_quality_key(json_t *object);

/* Whether a value is a date, or a count since 1970 that lies in this century. */
bool clue_is_time(const json_t *value);

/* Remembers in `seen` whom this object was about. Returns true, and writes the path of the field
 * that shows it, if several devices share `place`. Release `seen` with name_map_clear(seen, free).
 */
bool clue_of_sharing(struct name_map *seen, const char *place, json_t *object,
                     char path[NAME_SIZE]);

#endif
