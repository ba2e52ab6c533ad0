/* Memory that is released all at once: the many small parts of one set of settings. */
#ifndef CONFIG_POOL_H
#define CONFIG_POOL_H

#include <stddef.h>

#include "base/error.h"

/* Start from {0}. */
struct pool {
    struct pool_block *newest;
};

/* Each returns memory that lasts until pool_clear(), or NULL with *err filled in. */
void *pool_array(struct pool *pool, size_t count, size_t size, struct error *err); /* Zeroed. */
char *pool_printf(struct pool *pool, struct error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* As array_grow(), but the array lives in the pool. */
void *pool_grow(struct pool *pool, void *items, size_t *capacity, size_t needed, size_t size,
                struct error *err);

void pool_clear(struct pool *pool);

#endif
