#include "cuda/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "support/support.h"

enum {
    MAX_CUBIN_BYTES = 64 << 20
};

/* Ahead of the cubin. The driver is not told an image's size and trusts its contents, so a file
 * that a power cut left half written must never reach it. */
struct header {
    uint32_t size, checksum;
    int32_t compiler_version;
};

/* FNV-1a, with the terminator. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001B3U;
    while (*text++);
    return hash;
}

void cache_locate(struct cache_entry *entry, const char *folder, const char *source,
                  int architecture, int cuda_version)
{
    static const char *const options[] = {COMPILER_OPTIONS};
    uint64_t hash = hash_text(0xCBF29CE484222325U, source);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        hash = hash_text(hash, options[i]);
    for (int i = 0; i < kernel_source_count; i++)
        hash = hash_text(hash, kernel_sources[i].text);
    if (!folder || snprintf(entry->path, sizeof entry->path, "%s/sm_%d-%d-%016" PRIx64 ".kernel",
                            folder, architecture, cuda_version, hash) >= (int)sizeof entry->path)
        entry->path[0] = '\0';
}

static uint32_t checksum_of(const struct cubin *cubin)
{
    return (uint32_t)crc32_z((uLong)cubin->compiler_version, cubin->bytes, cubin->size);
}

static bool read_cubin(FILE *file, struct cubin *cubin)
{
    struct header header;
    if (fread(&header, sizeof header, 1, file) != 1 || header.size == 0 ||
        header.size > MAX_CUBIN_BYTES)
        return false;
    *cubin = (struct cubin){malloc(header.size), header.size, header.compiler_version};
    if (cubin->bytes && fread(cubin->bytes, cubin->size, 1, file) == 1 &&
        checksum_of(cubin) == header.checksum)
        return true;
    free(cubin->bytes);
    return false;
}

enum cache_lookup cache_read(const struct cache_entry *entry, struct cubin *cubin)
{
    FILE *file = fopen(entry->path, "rbe");
    if (!file)
        return CACHE_MISS;
    const bool whole = read_cubin(file, cubin);
    fclose(file);
    return whole ? CACHE_HIT : CACHE_DAMAGED;
}

/* A folder that cannot be made shows when the file is opened. */
static void make_folders_for(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0750);
        *slash = '/';
    }
}

int cache_write(const struct cache_entry *entry, const struct cubin *cubin)
{
    if (!entry->path[0])
        return 0;
    char draft[sizeof entry->path + 16];
    snprintf(draft, sizeof draft, "%s.%d", entry->path, (int)getpid());
    make_folders_for(draft);
    FILE *file = fopen(draft, "wbe");
    if (!file)
        return -1;
    const struct header header = {(uint32_t)cubin->size, checksum_of(cubin),
                                  cubin->compiler_version};
    const bool written = fwrite(&header, sizeof header, 1, file) == 1 &&
                         fwrite(cubin->bytes, cubin->size, 1, file) == 1;
    if (fclose(file) == 0 && written && rename(draft, entry->path) == 0)
        return 0;
    const int cause = errno;
    unlink(draft);
    errno = cause;
    return -1;
}

void cache_remove(const struct cache_entry *entry)
{
    unlink(entry->path);
}
