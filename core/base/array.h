/* Room in arrays that grow. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stddef.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* For an array that is NULL while it is empty: C lets nothing be added to NULL, not even 0. */
#define ARRAY_END(items, count) ((items) ? (items) + (count) : (items))

/* Returns `items`, moved if need be, with room for at least `needed` items of `size` bytes, and
 * updates *capacity. Start from NULL and 0. Returns NULL, and changes nothing, without memory. */
void *array_grow(void *items, size_t *capacity, size_t needed, size_t size);

/* A copy that the caller releases with free(). NULL without memory, and if `count` is 0. */
void *array_copy(const void *items, size_t count, size_t size);

#endif
