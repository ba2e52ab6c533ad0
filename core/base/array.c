#include "base/array.h"

#include <stdlib.h>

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
