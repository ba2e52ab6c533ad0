/* Compiled kernels on disk, each in a file named for all that went into it. */
#ifndef CUDA_CACHE_H
#define CUDA_CACHE_H

#include <limits.h>

#include "cuda/compiler.h"

struct cache_entry {
    char path[PATH_MAX]; /* Empty if there is no cache. */
};

enum cache_lookup {
    CACHE_HIT,
    CACHE_MISS,
    CACHE_DAMAGED,
};

/* `folder` may be NULL. */
void cache_locate(struct cache_entry *entry, const char *folder, const char *source,
                  int architecture, int cuda_version);

enum cache_lookup cache_read(const struct cache_entry *entry, struct cubin *cubin);

/* Makes the folders that it needs. Returns 0, or -1 with errno set. */
int cache_write(const struct cache_entry *entry, const struct cubin *cubin);

void cache_remove(const struct cache_entry *entry);

#endif
