#include "store/damage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"

#define MARK "-mark"

static const char *join(char joined[PATH_MAX], const char *start, const char *end)
{
    return snprintf(joined, PATH_MAX, "%s%s", start, end) < PATH_MAX ? joined : "";
}

void damage_mark(const char *path)
{
    char mark[PATH_MAX];
    mknod(join(mark, path, MARK), S_IFREG | 0640, 0);
}

bool damage_is_marked(const char *path)
{
    char mark[PATH_MAX];
    return access(join(mark, path, MARK), F_OK) == 0;
}

/* The first of tanhd.db.damaged-1, -2 and so on that holds no database yet. */
static int make_folder(const char *path, char folder[PATH_MAX])
{
    char number[32], moved[PATH_MAX];
    int n = 0;
    do {
        snprintf(number, sizeof number, ".damaged-%d", ++n);
        join(folder, path, number);
    } while (access(join(moved, folder, strrchr(path, '/')), F_OK) == 0);
    return mkdir(folder, 0750) == 0 || errno == EEXIST ? 0 : -1;
}

/* The database goes last, so that a new one never meets the old one's log. */
static int move_files(const char *path, const char *folder)
{
    static const char *const endings[] = {"-wal", "-shm", ""};
    char moved[PATH_MAX], from[PATH_MAX], to[PATH_MAX];
    join(moved, folder, strrchr(path, '/'));
    for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
        if (rename(join(from, path, endings[i]), join(to, moved, endings[i])) && errno != ENOENT)
            return -1;
    }
    return 0;
}

int damage_set_aside(const char *path, char folder[PATH_MAX], struct error *err)
{
    char mark[PATH_MAX];
    if (make_folder(path, folder) == 0 && move_files(path, folder) == 0 &&
        unlink(join(mark, path, MARK)) == 0)
        return 0;
    return error_set(err, ERROR_STORAGE, "set the damaged %s aside: %s", path, strerror(errno));
}
