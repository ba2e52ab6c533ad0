#include "base/array.h"

#include <stdlib.h>
#include <string.h>

void *array_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    size_t room = *capacity < 4 ? 8 : *capacity * 2;
    if (room < needed)
        room = needed;
    void *grown = reallocarray(items, room, size);
    if (grown)
        *capacity = room;
    return grown;
}

void *array_copy(const void *items, size_t count, size_t size)
{
    void *copy = count > 0 ? reallocarray(NULL, count, size) : NULL;
    return copy ? memcpy(copy, items, count * size) : NULL;
}
