#include "store/log_cap.h"

#include <stddef.h>
#include <stdio.h>

/* Lies behind the real VFS's file, which then needs no wrapper for its other methods. */
struct capped_log {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    struct log_cap *cap;
};

static int padded_size(const sqlite3_vfs *real)
{
    const int alignment = _Alignof(struct capped_log);
    return (real->szOsFile + alignment - 1) / alignment * alignment;
}

static int write_log(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    const struct capped_log *log = (const struct capped_log *)file->pMethods;
    if (offset + size <= log->cap->bytes)
        return log->real->xWrite(file, bytes, size, offset);
    log->cap->was_reached = true;
    return SQLITE_FULL;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *got)
{
    struct log_cap *cap = (struct log_cap *)vfs;
    const int code = cap->real->xOpen(cap->real, name, file, flags, got);
    if (code != SQLITE_OK || !(flags & SQLITE_OPEN_WAL))
        return code;
    struct capped_log *log = (struct capped_log *)((char *)file + padded_size(cap->real));
    *log = (struct capped_log){*file->pMethods, file->pMethods, cap};
    log->methods.xWrite = write_log;
    file->pMethods = &log->methods;
    return SQLITE_OK;
}

void log_cap_register(struct log_cap *cap)
{
    sqlite3_vfs *real = sqlite3_vfs_find(NULL);
    *cap = (struct log_cap){.vfs = *real, .real = real, .bytes = INT64_MAX};
    snprintf(cap->name, sizeof cap->name, "tanhd-%p", (void *)cap);
    cap->vfs.zName = cap->name;
    cap->vfs.szOsFile = padded_size(real) + (int)sizeof(struct capped_log);
    cap->vfs.xOpen = open_file;
    sqlite3_vfs_register(&cap->vfs, false);
}

void log_cap_unregister(struct log_cap *cap)
{
    sqlite3_vfs_unregister(&cap->vfs);
}
