#include "config/pool.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pool_block {
    struct pool_block *older;
    max_align_t bytes[];
};

void *pool_array(struct pool *pool, size_t count, size_t size, struct error *err)
{
    struct pool_block *block = NULL;
    if (count <= SIZE_MAX / 2 / size)
        block = calloc(1, sizeof *block + count * size);
    if (!block) {
        error_no_memory(err);
        return NULL;
    }
    block->older = pool->newest;
    pool->newest = block;
    return block->bytes;
}

char *pool_printf(struct pool *pool, struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = pool_array(pool, size, 1, err);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void *pool_grow(struct pool *pool, void *items, size_t *capacity, size_t needed, size_t size,
                struct error *err)
{
    if (items && needed <= *capacity)
        return items;
    void *grown = pool_array(pool, 2 * needed, size, err);
    if (!grown)
        return NULL;
    if (items)
        memcpy(grown, items, *capacity * size);
    *capacity = 2 * needed;
    return grown;
}

void pool_clear(struct pool *pool)
{
    while (pool->newest) {
        struct pool_block *block = pool->newest;
        pool->newest = block->older;
        free(block);
    }
}
