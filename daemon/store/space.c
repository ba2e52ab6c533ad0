#include "store/space.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/units.h"
#include "store/handles.h"
#include "store/model_backup.h"
#include "store/store.h"

#define RESERVE_FILE "reserve"
#define LARGEST_LOG (INT64_C(64) << 20)
#define LARGEST_RESERVE (INT64_C(4) << 20)
#define INDEX_BLOCK INT64_C(32768) /* The -shm file has one for about every 16 MB of log. */
#define SMALLEST_DATABASE (32 * SPACE_PAGE)
#define MOST_CHANNELS 100000
#define BYTES_FOR_A_CHANNEL 2000
#define ROOM_TO_OPEN (8 * INDEX_BLOCK)
#define READER_PATIENCE_MILLISECONDS 500 /* tanhd's own readers take a few. */

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t log_share(int64_t max_size)
{
    return smaller(max_size / 3, LARGEST_LOG);
}

int64_t store_largest_write(int64_t max_size)
{
    return log_share(max_size) / 4 * 3;
}

size_t store_most_channels(int64_t max_size)
{
    return (size_t)smaller(max_size / BYTES_FOR_A_CHANNEL, MOST_CHANNELS);
}

static const char *path_of(const struct store *store, const char *name, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%s", store->state, name) < PATH_MAX ? path : "";
}

static int64_t file_size(const struct store *store, const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    return stat(path_of(store, name, path), &status) == 0 ? status.st_size : 0;
}

int64_t store_size(const struct store *store)
{
    return file_size(store, STORE_FILE_NAME) + file_size(store, STORE_FILE_NAME "-wal");
}

int64_t store_disk_free(const struct store *store)
{
    struct statvfs disk;
    if (statvfs(store->state, &disk) != 0)
        return 0;
    return (int64_t)((geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize);
}

static void release_reserve(struct store *store)
{
    char path[PATH_MAX];
    unlink(path_of(store, RESERVE_FILE, path));
    store->space.has_reserve = false;
}

static int take_reserve(struct store *store, struct error *err)
{
    char path[PATH_MAX], size[UNITS_TEXT_SIZE];
    release_reserve(store);
    const int fd = open(path_of(store, RESERVE_FILE, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0640);
    const int cause = fd < 0 ? errno : posix_fallocate(fd, 0, store->space.reserve);
    if (fd >= 0)
        close(fd);
    store->space.has_reserve = cause == 0;
    if (cause == 0)
        return 0;
    release_reserve(store);
    if (cause != ENOSPC)
        return error_set(err, ERROR_STORAGE, "write %s: %s", path, strerror(cause));
    return error_set(err, ERROR_STORAGE,
                     "write to %s: the disk is full (tanhd keeps %s of it in reserve); make room "
                     "on it, or lower [store] max_size",
                     store->state, size_format(store->space.reserve, size));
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

int space_share_out(struct store *store, struct error *err)
{
    struct space *space = &store->space;
    struct database *db = &store->reader.db;
    int64_t spares;
    if (model_backup_size(db, &spares, err))
        return -1;
    space->log = store->cap.bytes = log_share(space->max_size);
    space->reserve = smaller(space->max_size / 12, LARGEST_RESERVE);
    space->slice = space->reserve / 2;
    space->has_reserve = file_size(store, RESERVE_FILE) == space->reserve;
    const int64_t index = (space->log / (3000 * SPACE_PAGE) + 1) * INDEX_BLOCK;
    const int64_t left = space->max_size - space->log - index - space->reserve - spares;
    space->database = left < SMALLEST_DATABASE ? SMALLEST_DATABASE : left;

    sqlite3_wal_hook(db->handle, note_commit, space);
    char pragmas[128];
    snprintf(
        pragmas, sizeof pragmas, "PRAGMA journal_size_limit = %lld; PRAGMA max_page_count = %lld",
        2 * (long long)space->reserve, (long long)smaller(space->database / SPACE_PAGE, INT32_MAX));
    if (file_size(store, STORE_FILE_NAME "-wal") > space->log)
        space_empty_log(store);
    return database_execute(db, pragmas, err);
}

int space_measure(struct store *store, struct space_use *use, struct error *err)
{
    struct database *db = &store->reader.db;
    if (database_integer(db, "PRAGMA page_count", &use->file, err) ||
        database_integer(db, "PRAGMA freelist_count", &use->free, err))
        return -1;
    use->file *= SPACE_PAGE;
    use->free *= SPACE_PAGE;
    return 0;
}

/* A reader that has outlasted our patience once is not waited for again. */
static void checkpoint(struct store *store, int mode)
{
    struct space *space = &store->space;
    sqlite3 *handle = store->reader.db.handle;
    sqlite3_busy_timeout(handle, space->log_is_held ? 0 : READER_PATIENCE_MILLISECONDS);
    const int code = sqlite3_wal_checkpoint_v2(handle, NULL, mode, NULL, NULL);
    sqlite3_busy_timeout(handle, DATABASE_BUSY_MILLISECONDS);
    space->log_is_held = code == SQLITE_BUSY;
    if (code == SQLITE_OK)
        space->log_used = 0;
}

void space_empty_log(struct store *store)
{
    checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE);
}

int space_prepare(struct store *store, int64_t bytes, bool frees, struct error *err)
{
    struct space *space = &store->space;
    const bool is_short = frees && store_disk_free(store) < 2 * space->reserve;
    if (is_short) {
        release_reserve(store);
        space_empty_log(store);
    } else if (store->cap.was_reached || space->log_used + 2 * bytes > space->log / 2) {
        checkpoint(store, SQLITE_CHECKPOINT_RESTART);
    }
    store->cap.was_reached = false;
    return frees || bytes == 0 || space->has_reserve ? 0 : take_reserve(store, err);
}

void space_prepare_opening(struct store *store)
{
    if (store_disk_free(store) < ROOM_TO_OPEN)
        release_reserve(store);
}

void space_explain(const struct store *store, struct error *err)
{
    const struct space *space = &store->space;
    const struct database *db = &store->reader.db;
    char size[UNITS_TEXT_SIZE];
    if (store->cap.was_reached && space->log_is_held)
        error_set(err, ERROR_STORAGE,
                  "write %s: its log has reached the %s that max_size allows it, because a reader "
                  "such as sqlite3 keeps a transaction open; writing resumes when that ends",
                  db->path, size_format(space->log, size));
    else if (store->cap.was_reached)
        error_set(err, ERROR_TOO_LARGE,
                  "write %s: one write may change at most %s of it; split it up, or raise [store] "
                  "max_size",
                  db->path, size_format(space->log, size));
    else if (db->failure == SQLITE_FULL && store_disk_free(store) < ROOM_TO_OPEN)
        error_set(err, ERROR_STORAGE,
                  "write %s: the disk is full; make room on it, or lower [store] max_size",
                  db->path);
    else if (db->failure == SQLITE_FULL)
        error_set(err, ERROR_STORAGE,
                  "write %s: it is full at %s, which is its share of [store] max_size, or else a "
                  "disk quota is used up",
                  db->path, size_format(space->database, size));
}
