#include "base/name_map.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"

/* Open addressing: the capacity is a power of two, and at least half of the slots are free. */
struct name_slot {
    char *key;
    void *value;
};

/* FNV-1a, with its better-mixed upper half folded in. */
static size_t hash(const char *key)
{
    uint64_t state = UINT64_C(14695981039346656037);
    for (; *key; key++)
        state = (state ^ (unsigned char)*key) * UINT64_C(1099511628211);
    return (size_t)(state ^ state >> 32);
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct name_slot *find_slot(struct name_slot *slots, size_t capacity, const char *key)
{
    size_t index = hash(key) & (capacity - 1);
    while (slots[index].key && strcmp(slots[index].key, key) != 0)
        index = (index + 1) & (capacity - 1);
    return &slots[index];
}

static int grow(struct name_map *map, struct error *err)
{
    const size_t capacity = map->capacity ? map->capacity * 2 : 16;
    struct name_slot *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return error_no_memory(err);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *find_slot(slots, capacity, map->slots[i].key) = map->slots[i];
    free(map->slots);
    map->slots = slots;
    map->capacity = capacity;
    return 0;
}

void *name_map_get(const struct name_map *map, const char *name)
{
    if (map->count == 0)
        return NULL;
    char key[NAME_SIZE];
    name_key(name, key);
    return find_slot(map->slots, map->capacity, key)->value;
}

int name_map_put(struct name_map *map, const char *name, void *value, struct error *err)
{
    if (map->count >= map->capacity / 2 && grow(map, err) < 0)
        return -1;
    char key[NAME_SIZE];
    name_key(name, key);
    struct name_slot *slot = find_slot(map->slots, map->capacity, key);
    if (!slot->key) {
        slot->key = strdup(key);
        if (!slot->key)
            return error_no_memory(err);
        map->count++;
    }
    slot->value = value;
    return 0;
}

/* The rest of the cluster is placed anew, so that no search ends early at the hole. */
void name_map_remove(struct name_map *map, const char *name)
{
    if (!name_map_get(map, name))
        return;
    char key[NAME_SIZE];
    name_key(name, key);
    size_t index = (size_t)(find_slot(map->slots, map->capacity, key) - map->slots);
    free(map->slots[index].key);
    map->slots[index] = (struct name_slot){0};
    map->count--;
    for (;;) {
        index = (index + 1) & (map->capacity - 1);
        const struct name_slot moved = map->slots[index];
        if (!moved.key)
            return;
        map->slots[index] = (struct name_slot){0};
        *find_slot(map->slots, map->capacity, moved.key) = moved;
    }
}

void *name_map_next(const struct name_map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void name_map_clear(struct name_map *map, void (*release)(void *value))
{
    for (size_t i = 0; i < map->capacity; i++) {
        if (release && map->slots[i].value)
            release(map->slots[i].value);
        free(map->slots[i].key);
    }
    free(map->slots);
    *map = (struct name_map){0};
}
