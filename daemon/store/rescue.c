#include "store/rescue.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "store/reader.h"

#define COPY_NAME STORE_FILE_NAME "-rescued"

static const char *const endings[] = {"", "-wal", "-shm"};

static const char *join(char joined[PATH_MAX], const char *start, const char *between,
                        const char *end)
{
    return snprintf(joined, PATH_MAX, "%s%s%s", start, between, end) < PATH_MAX ? joined : "";
}

void rescue_note_files(struct open_files *open, const char *path)
{
    char file[PATH_MAX];
    for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
        if (stat(join(file, path, "", endings[i]), &open->files[i]))
            open->files[i].st_ino = 0;
    }
}

enum whereabouts {
    IN_PLACE,
    REMOVED,
    REPLACED
};

/* A failing disk is not taken for a removal. The commit meets that by itself. */
static enum whereabouts look_for(const struct open_files *open, const char *path, size_t index)
{
    char file[PATH_MAX];
    struct stat found;
    const struct stat *known = &open->files[index];
    if (known->st_ino == 0)
        return IN_PLACE;
    if (stat(join(file, path, "", endings[index]), &found))
        return errno == ENOENT || errno == ENOTDIR ? REMOVED : IN_PLACE;
    return found.st_ino == known->st_ino && found.st_dev == known->st_dev ? IN_PLACE : REPLACED;
}

bool rescue_is_needed(const struct open_files *open, const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
        if (look_for(open, path, i) != IN_PLACE)
            return true;
    }
    return false;
}

int rescue_copy(struct database *db, const char *state, struct error *err)
{
    char path[PATH_MAX];
    struct database copy;
    unlink(join(path, state, "/", COPY_NAME));
    int result = database_open(&copy, state, COPY_NAME, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                               NULL, err);
    if (result == 0)
        result =
            database_execute(&copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL", err);
    if (result == 0) {
        sqlite3_backup *backup = sqlite3_backup_init(copy.handle, "main", db->handle, "main");
        const bool is_whole = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
        if (sqlite3_backup_finish(backup) != SQLITE_OK || !is_whole)
            result = database_fail(&copy, "write", err);
    }
    database_close(&copy);
    if (result)
        unlink(path);
    return result;
}

static int rename_durably(const char *state, const char *from, const char *to, struct error *err)
{
    const int folder = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = 0;
    if (folder < 0 || rename(from, to) || fsync(folder))
        result = error_set(err, ERROR_STORAGE, "move %s to %s: %s", from, to, strerror(errno));
    if (folder >= 0)
        close(folder);
    return result;
}

/* Our old log goes last. Until then it holds commits that our old database lacks, and its pages are
 * the same as the copy's. */
int rescue_install(const struct open_files *open, const char *state, const char *path,
                   struct error *err)
{
    char file[PATH_MAX];
    if (look_for(open, path, 0) == REPLACED && damage_set_aside(path, file, err))
        return -1;
    if (look_for(open, path, 1) == REPLACED)
        unlink(join(file, path, "", endings[1]));
    if (rename_durably(state, join(file, state, "/", COPY_NAME), path, err))
        return -1;
    for (size_t i = 1; i < ARRAY_LENGTH(endings); i++)
        unlink(join(file, path, "", endings[i]));
    return 0;
}

/* SQLite's header starts with its name, and has the application's id at byte 68. */
static bool is_our_database(const char *path)
{
    char header[72];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    const bool is_read = fread(header, sizeof header, 1, file) == 1;
    fclose(file);
    return is_read && memcmp(header, "SQLite format 3", 16) == 0 &&
           memcmp(header + 68, "tanh", 4) == 0;
}

int rescue_adopt_backup(const char *state, const char *path, struct error *err)
{
    DIR *folder = access(path, F_OK) == 0 ? NULL : opendir(state);
    if (!folder)
        return 0;
    char only[PATH_MAX];
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0 && count++ == 0)
            join(only, state, "/", entry->d_name);
    }
    closedir(folder);
    struct stat status;
    if (count != 1 || stat(only, &status) || !S_ISREG(status.st_mode) || !is_our_database(only))
        return 0;
    return rename_durably(state, only, path, err);
}
