#include "frail_disk.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sqlite3.h>

#include "base/array.h"
#include "store_fixture.h"

#define SECTOR 512

struct bytes {
    char *data;
    size_t size;
};

/* A write or, without data, a truncation to `offset`. */
struct change {
    size_t offset;
    struct bytes bytes;
};

struct image {
    char name[64];
    struct bytes synced;
    struct change *changes;
    size_t change_count, change_capacity;
};

/* Lies behind the real VFS's file. */
struct watched {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    struct image *image; /* NULL if it is not watched. */
};

static sqlite3_vfs vfs, *real_vfs;
static struct frail_disk disk;
static struct image images[8];
static bool is_in_call;
static uint64_t syncs;

static int announce(const struct image *image)
{
    if (!image)
        return SQLITE_OK;
    is_in_call = true;
    const int code = disk.before(disk.context);
    is_in_call = false;
    return code;
}

static struct image *image_of(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    struct image *image = images;
    while (*image->name && strcmp(image->name, name) != 0)
        assert_true(++image < images + ARRAY_LENGTH(images));
    snprintf(image->name, sizeof image->name, "%s", name);
    return image;
}

static void resize(struct bytes *bytes, size_t size)
{
    char *data = realloc(bytes->data, size + 1);
    if (!data)
        abort();
    if (size > bytes->size)
        memset(data + bytes->size, 0, size - bytes->size);
    *bytes = (struct bytes){data, size};
}

static void put(struct bytes *bytes, size_t offset, const char *data, size_t size)
{
    if (!bytes->data || offset + size > bytes->size)
        resize(bytes, offset + size);
    if (size > 0)
        memcpy(bytes->data + offset, data, size);
}

/* Applies the first `size` bytes of a write, or a truncation. */
static void apply(struct bytes *bytes, const struct change *change, size_t size)
{
    if (change->bytes.data)
        put(bytes, change->offset, change->bytes.data, size);
    else
        resize(bytes, change->offset);
}

static void record(struct image *image, size_t offset, const void *data, size_t size)
{
    if (!image)
        return;
    image->changes = array_grow(image->changes, &image->change_capacity, image->change_count + 1,
                                sizeof *image->changes);
    struct change *change = &image->changes[image->change_count++];
    *change = (struct change){.offset = offset};
    if (data)
        put(&change->bytes, 0, data, size);
}

static void make_durable(struct image *image)
{
    for (size_t i = 0; i < image->change_count; i++) {
        apply(&image->synced, &image->changes[i], image->changes[i].bytes.size);
        free(image->changes[i].bytes.data);
    }
    image->change_count = 0;
    syncs++;
}

/* The store's own VFS lies on top of this one, and has put its own methods in the file. */
static const struct watched *watched_of(const sqlite3_file *file)
{
    return (const struct watched *)((const char *)file + real_vfs->szOsFile);
}

static int write_file(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    const struct watched *watched = watched_of(file);
    const int code = announce(watched->image);
    if (code != SQLITE_OK)
        return code;
    record(watched->image, (size_t)offset, data, (size_t)size);
    return watched->real->xWrite(file, data, size, offset);
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
    const struct watched *watched = watched_of(file);
    const int code = announce(watched->image);
    if (code != SQLITE_OK)
        return code;
    record(watched->image, (size_t)size, NULL, 0);
    return watched->real->xTruncate(file, size);
}

static int sync_file(sqlite3_file *file, int flags)
{
    (void)flags;
    struct image *image = watched_of(file)->image;
    const int code = announce(image);
    if (code == SQLITE_OK && image)
        make_durable(image);
    return code;
}

static int open_file(sqlite3_vfs *self, const char *path, sqlite3_file *file, int flags, int *got)
{
    (void)self;
    const int code = real_vfs->xOpen(real_vfs, path, file, flags, got);
    if (code != SQLITE_OK)
        return code;
    struct watched *watched = (struct watched *)watched_of(file);
    *watched = (struct watched){*file->pMethods, file->pMethods,
                                path && !is_in_call ? image_of(path) : NULL};
    watched->methods.xWrite = write_file;
    watched->methods.xTruncate = truncate_file;
    watched->methods.xSync = sync_file;
    file->pMethods = &watched->methods;
    return SQLITE_OK;
}

static int delete_file(sqlite3_vfs *self, const char *path, int syncs_folder)
{
    (void)self, (void)syncs_folder;
    struct image *image = is_in_call ? NULL : image_of(path);
    const int code = announce(image);
    if (code != SQLITE_OK)
        return code;
    record(image, 0, NULL, 0);
    if (image)
        make_durable(image);
    return real_vfs->xDelete(real_vfs, path, false);
}

void frail_disk_install(const struct frail_disk *wanted)
{
    disk = *wanted;
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.zName = "frail";
    vfs.szOsFile += (int)sizeof(struct watched);
    vfs.xOpen = open_file;
    vfs.xDelete = delete_file;
    sqlite3_vfs_register(&vfs, true);
}

void frail_disk_remove(void)
{
    sqlite3_vfs_unregister(&vfs);
    sqlite3_vfs_register(real_vfs, true);
    for (struct image *image = images; image < images + ARRAY_LENGTH(images); image++) {
        make_durable(image);
        free(image->changes);
        free(image->synced.data);
        *image = (struct image){0};
    }
}

uint64_t frail_disk_syncs(void)
{
    return syncs;
}

static struct bytes what_is_left(const struct image *image, uint64_t *seed)
{
    struct bytes left = {0};
    put(&left, 0, image->synced.data, image->synced.size);
    for (size_t i = 0; seed && i < image->change_count; i++) {
        const struct change *change = &image->changes[i];
        const uint32_t fate = random_below(seed, 8);
        const size_t sectors = random_below(seed, (uint32_t)(change->bytes.size / SECTOR + 1));
        if (fate > 0)
            apply(&left, change, fate == 1 ? sectors * SECTOR : change->bytes.size);
    }
    return left;
}

void frail_disk_cut_power(const char *folder, uint64_t *seed)
{
    for (const struct image *image = images; *image->name; image++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%.63s", folder, image->name);
        unlink(path);
        const struct bytes left = what_is_left(image, seed);
        FILE *file = left.size > 0 ? fopen(path, "wb") : NULL;
        if (file) {
            assert_int_equal(fwrite(left.data, 1, left.size, file), left.size);
            fclose(file);
        }
        free(left.data);
    }
}
