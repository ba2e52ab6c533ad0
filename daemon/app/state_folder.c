#include "app/state_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loop/listen.h"

/* The kernel drops the lock however the process ends, so none is ever stale. */
static int lock(struct state_folder *folder, struct error *err)
{
    if (make_parent_folders(folder->path, err))
        return -1;
    if (mkdir(folder->path, 0750) == 0 || errno == EEXIST) {
        folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        folder->is_locked = folder->lock >= 0;
    }
    if (folder->is_locked && flock(folder->lock, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return error_set(err, ERROR_BUSY, "another tanhd is already using %s", folder->path);
    return error_set(err, ERROR_SYSTEM, "use the state folder %s: %s", folder->path,
                     strerror(errno));
}

bool state_folder_is_read_only(const struct state_folder *folder)
{
    return access(folder->path, W_OK) != 0 && errno == EROFS;
}

/* It holds only the store's own files. */
static void remove_stand_in(const char *path)
{
    DIR *files = opendir(path);
    for (const struct dirent *file; files && (file = readdir(files));)
        unlinkat(dirfd(files), file->d_name, 0);
    if (files)
        closedir(files);
    rmdir(path);
}

struct store *state_folder_open(struct state_folder *folder, const struct settings *settings,
                                struct error *err)
{
    folder->path = strdup(settings->state);
    if (!folder->path) {
        error_no_memory(err);
        return NULL;
    }
    if (lock(folder, err))
        return NULL;
    if (!state_folder_is_read_only(folder))
        return store_open(folder->path, settings->max_size, err);

    error_set(
        &folder->refusal, ERROR_STORAGE,
        "%s is on a read-only disk, so nothing is stored or learned, and the last models predict "
        "from live samples alone; check the disk with dmesg and fsck, and mount it for writing",
        folder->path);
    if (asprintf(&folder->stand_in, "%s.stand-in", settings->socket) < 0) {
        folder->stand_in = NULL;
        error_no_memory(err);
        return NULL;
    }
    remove_stand_in(folder->stand_in); /* Of a run that was killed. */
    if (make_parent_folders(folder->stand_in, err) == 0) {
        if (mkdir(folder->stand_in, 0700) == 0)
            return store_open_stand_in(folder->stand_in, folder->path, settings->max_size,
                                       &folder->refusal, err);
        error_set(err, ERROR_SYSTEM, "make %s: %s", folder->stand_in, strerror(errno));
    }
    error_prefix(err, "%s is on a read-only disk", folder->path);
    return NULL;
}

void state_folder_release(struct state_folder *folder)
{
    if (folder->stand_in)
        remove_stand_in(folder->stand_in);
    if (folder->is_locked)
        close(folder->lock);
    free(folder->path);
    free(folder->stand_in);
}
