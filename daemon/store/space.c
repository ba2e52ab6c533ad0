#include "store/space.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/units.h"

#define RESERVE_FILE "/reserve"
#define LARGEST_LOG (INT64_C(64) << 20)
#define LARGEST_RESERVE (INT64_C(4) << 20)
#define INDEX_BLOCK INT64_C(32768) /* The -shm file has one for about every 16 MB of log. */
#define SMALLEST_DATABASE (32 * SPACE_PAGE)
#define ROOM_TO_OPEN (8 * INDEX_BLOCK)
#define MOST_CAUTION 6
#define CAUTIOUS_COMMITS 1024            /* After so many, the steps are doubled again. */
#define READER_PATIENCE_MILLISECONDS 500 /* tanhd's own readers take a few. */

/* The log's file, with our xWrite. Lies behind the real VFS's file, which then needs no wrapper for
 * its other methods. */
struct capped_log {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    struct space *space;
};

static int padded_size(const sqlite3_vfs *real)
{
    const int alignment = _Alignof(struct capped_log);
    return (real->szOsFile + alignment - 1) / alignment * alignment;
}

static int write_log(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    const struct capped_log *log = (const struct capped_log *)file->pMethods;
    if (offset + size > log->space->log) {
        log->space->log_was_full = true;
        return SQLITE_FULL;
    }
    const int code = log->real->xWrite(file, bytes, size, offset);
    log->space->disk_was_full |= code == SQLITE_FULL;
    return code;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *got)
{
    struct space *space = (struct space *)vfs;
    const int code = space->real_vfs->xOpen(space->real_vfs, name, file, flags, got);
    if (code != SQLITE_OK || !(flags & SQLITE_OPEN_WAL))
        return code;
    struct capped_log *log = (struct capped_log *)((char *)file + padded_size(space->real_vfs));
    *log = (struct capped_log){*file->pMethods, file->pMethods, space};
    log->methods.xWrite = write_log;
    file->pMethods = &log->methods;
    return SQLITE_OK;
}

void space_open(struct space *space, struct database *db, const char *state, int64_t max_size)
{
    sqlite3_vfs *real = sqlite3_vfs_find(NULL);
    *space = (struct space){*real, real, .db = db, state, max_size, .log = INT64_MAX};
    snprintf(space->vfs_name, sizeof space->vfs_name, "tanhd-%p", (void *)space);
    space->vfs.zName = space->vfs_name;
    space->vfs.szOsFile = padded_size(real) + (int)sizeof(struct capped_log);
    space->vfs.xOpen = open_file;
    sqlite3_vfs_register(&space->vfs, false);
}

void space_close(struct space *space)
{
    sqlite3_vfs_unregister(&space->vfs);
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int64_t space_log_share(int64_t max_size)
{
    return smaller(max_size / 3, LARGEST_LOG);
}

int64_t space_file_size(const char *path, const char *ending)
{
    char joined[PATH_MAX];
    struct stat status;
    if (snprintf(joined, sizeof joined, "%s%s", path, ending) >= PATH_MAX || stat(joined, &status))
        return 0;
    return status.st_size;
}

static const char *reserve_path(const struct space *space, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s" RESERVE_FILE, space->state) < PATH_MAX ? path : "";
}

int64_t space_disk_free(const struct space *space)
{
    struct statvfs disk;
    if (statvfs(space->state, &disk) != 0)
        return 0;
    return (int64_t)((geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize);
}

bool space_release_reserve(struct space *space)
{
    char path[PATH_MAX];
    const bool was_there = unlink(reserve_path(space, path)) == 0;
    space->has_reserve = false;
    space->has_lent_reserve |= was_there;
    return was_there;
}

static int take_reserve(struct space *space, struct error *err)
{
    char path[PATH_MAX], size[UNITS_TEXT_SIZE];
    space_release_reserve(space);
    const int fd = open(reserve_path(space, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0640);
    const int cause = fd < 0 ? errno : posix_fallocate(fd, 0, space->reserve);
    if (fd >= 0)
        close(fd);
    space->has_reserve = cause == 0;
    space->has_lent_reserve &= cause != 0;
    if (cause == 0)
        return 0;
    space_release_reserve(space);
    if (cause != ENOSPC)
        return error_set(err, ERROR_STORAGE, "write %s: %s", path, strerror(cause));
    return error_set(err, ERROR_STORAGE,
                     "write to %s: the disk is full (tanhd keeps %s of it in reserve); make room "
                     "on it, or lower [store] max_size",
                     space->state, size_format(space->reserve, size));
}

void space_restore_reserve(struct space *space)
{
    struct error ignored; /* The next write that adds anything tries again, and reports it. */
    if (space->has_lent_reserve && space_disk_free(space) >= space->reserve + ROOM_TO_OPEN)
        take_reserve(space, &ignored);
}

static int note_commit(void *context, sqlite3 *handle, const char *name, int pages)
{
    struct space *space = context;
    space->log_used = pages * SPACE_PAGE;
    int logged = 0, copied = -1;
    if (space->log_used >= space->reserve)
        sqlite3_wal_checkpoint_v2(handle, name, SQLITE_CHECKPOINT_PASSIVE, &logged, &copied);
    space->log_is_held &= logged != copied;
    return SQLITE_OK;
}

static int limit_database(struct space *space, int64_t bytes, struct error *err)
{
    char pragma[64];
    snprintf(pragma, sizeof pragma, "PRAGMA max_page_count = %lld",
             (long long)smaller(bytes / SPACE_PAGE, INT32_MAX));
    return database_execute(space->db, pragma, err);
}

int space_share_out(struct space *space, int64_t model_backup, struct error *err)
{
    struct database *db = space->db;
    space->log = space_log_share(space->max_size);
    space->reserve = smaller(space->max_size / 12, LARGEST_RESERVE);
    space->slice = space->reserve / 2;
    space->has_reserve = space_file_size(space->state, RESERVE_FILE) == space->reserve;
    const int64_t index = (space->log / (3000 * SPACE_PAGE) + 1) * INDEX_BLOCK;
    const int64_t left = space->max_size - space->log - index - space->reserve - model_backup;
    space->database = left < SMALLEST_DATABASE ? SMALLEST_DATABASE : left;

    sqlite3_wal_hook(db->handle, note_commit, space);
    char pragma[64];
    snprintf(pragma, sizeof pragma, "PRAGMA journal_size_limit = %lld",
             2 * (long long)space->reserve);
    if (space_file_size(db->path, "-wal") > space->log)
        space_empty_log(space);
    space->overdraws_from = 0;
    if (database_execute(db, pragma, err))
        return -1;
    return limit_database(space, space->database, err);
}

int space_measure(struct space *space, struct space_use *use, struct error *err)
{
    struct database *db = space->db;
    if (database_integer(db, "PRAGMA page_count", &use->file, err) ||
        database_integer(db, "PRAGMA freelist_count", &use->free, err))
        return -1;
    use->file *= SPACE_PAGE;
    use->free *= SPACE_PAGE;
    return 0;
}

/* A reader that has outlasted our patience once is not waited for again. */
static void checkpoint(struct space *space, int mode)
{
    sqlite3 *handle = space->db->handle;
    sqlite3_busy_timeout(handle, space->log_is_held ? 0 : READER_PATIENCE_MILLISECONDS);
    const int code = sqlite3_wal_checkpoint_v2(handle, NULL, mode, NULL, NULL);
    sqlite3_busy_timeout(handle, DATABASE_BUSY_MILLISECONDS);
    space->log_is_held = code == SQLITE_BUSY;
    if (code == SQLITE_OK)
        space->log_used = 0;
}

void space_empty_log(struct space *space)
{
    checkpoint(space, SQLITE_CHECKPOINT_TRUNCATE);
}

int space_prepare(struct space *space, int64_t bytes, bool frees, struct error *err)
{
    const bool is_short = frees && space_disk_free(space) < 2 * space->reserve;
    if (is_short) {
        space_release_reserve(space);
        space_empty_log(space);
    } else if (space->log_was_full || space->log_used + 2 * bytes > space->log / 2) {
        checkpoint(space, SQLITE_CHECKPOINT_RESTART);
    }
    space->log_was_full = space->disk_was_full = false;
    space->is_writing = frees || bytes > 0;
    if (space_allow_overdraft(space, frees, err))
        return -1;
    if (frees || bytes == 0 || space->has_reserve)
        return 0;
    return take_reserve(space, err);
}

int space_allow_overdraft(struct space *space, bool allows, struct error *err)
{
    struct space_use use = {0};
    if (!allows && space->overdraws_from == 0)
        return 0;
    if (allows && space_measure(space, &use, err))
        return -1;
    const int64_t limit = use.file > space->database ? use.file : space->database;
    if (limit_database(space, limit + (allows ? space->reserve : 0), err))
        return -1;
    space->overdraws_from = allows ? limit : 0;
    return 0;
}

int space_before_commit(struct space *space, struct error *err)
{
    struct space_use use;
    if (space->overdraws_from == 0)
        return 0;
    if (space_measure(space, &use, err))
        return -1;
    if (use.file > space->overdraws_from)
        space_release_reserve(space);
    return 0;
}

void space_note_success(struct space *space)
{
    if (space->is_writing && space->overdraws_from == 0)
        space->shortfall = 0;
    if (++space->commits % CAUTIOUS_COMMITS == 0 && space->caution > 0)
        space->caution--;
}

int64_t space_taken_by(int64_t bytes)
{
    return bytes + bytes / 8;
}

int space_spare(struct space *space, int64_t bytes, int64_t *spare, struct error *err)
{
    struct space_use use;
    if (space_measure(space, &use, err))
        return -1;
    const int64_t limit = use.file > space->database ? use.file : space->database;
    const int64_t of_log = space->log - space->log_used - space_taken_by(bytes);
    *spare =
        smaller(of_log / 2 - 2 * SPACE_SEEK, limit - (use.file - use.free) - space_taken_by(bytes));
    return 0;
}

int64_t space_slice(const struct space *space)
{
    return space->slice >> space->caution;
}

void space_prepare_opening(struct space *space)
{
    if (space_disk_free(space) < ROOM_TO_OPEN)
        space_release_reserve(space);
}

static void explain(const struct space *space, struct error *err)
{
    const struct database *db = space->db;
    char size[UNITS_TEXT_SIZE];
    if (space->log_was_full && space->log_is_held)
        error_set(err, ERROR_STORAGE,
                  "write %s: its log has reached the %s that max_size allows it, because a reader "
                  "such as sqlite3 keeps a transaction open; writing resumes when that ends",
                  db->path, size_format(space->log, size));
    else if (space->log_was_full)
        error_set(err, ERROR_TOO_LARGE,
                  "write %s: one write may change at most %s of it; split it up, or raise [store] "
                  "max_size",
                  db->path, size_format(space->log, size));
    else if (db->failure == SQLITE_FULL && space_disk_free(space) < ROOM_TO_OPEN)
        error_set(err, ERROR_STORAGE,
                  "write %s: the disk is full; make room on it, or lower [store] max_size",
                  db->path);
    else if (db->failure == SQLITE_FULL)
        error_set(err, ERROR_STORAGE,
                  "write %s: it is full at %s, which is its share of [store] max_size, or else a "
                  "disk quota is used up",
                  db->path, size_format(space->database, size));
}

/* SQLite has one code for a full disk and for `max_page_count`. Only the second is a reason to
 * prune, and it can only have been that if a transaction could fill what is left. */
void space_note_failure(struct space *space, struct error *err)
{
    explain(space, err);
    if (space->db->failure != SQLITE_FULL || space->disk_was_full)
        return;
    struct error ignored;
    struct space_use use;
    if (space->log_was_full || space->overdraws_from > 0)
        space->caution += !space->log_is_held && space->caution < MOST_CAUTION;
    else if (space_measure(space, &use, &ignored) == 0 &&
             space->database - (use.file - use.free) < space->log)
        space->shortfall = smaller(2 * space->shortfall + space->reserve, space->database / 2);
}
