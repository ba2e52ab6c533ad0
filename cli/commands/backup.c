/* tanhctl backup
 *
 * The copy is made here and not by the daemon, whose service may write to its state folder alone.
 * SQLite's backup API reads it in one transaction, so it is the store as of one commit. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sqlite3.h>

#include "base/units.h"
#include "commands/remote.h"
#include "protocol/message.h"

#define BUSY_MILLISECONDS 5000

/* An empty write commits what live sources have brought, so that the copy has it too. If the disk
 * refuses that, a backup is the more welcome. */
static int find_database(const struct ctl *ctl, char path[PATH_MAX], struct error *err)
{
    struct client *client = client_connect(ctl->socket, err);
    if (!client)
        return -1;
    json_t *reply = client_call(client, json_pack("{s:s, s:{}}", "op", "write", "values"), err);
    if (!reply)
        ctl_remark("warning: the newest samples may be missing (%s)", err->message);
    json_decref(reply);
    reply = remote_status(client, err);
    client_close(client);
    if (!reply)
        return -1;
    snprintf(path, PATH_MAX, "%s/tanhd.db", field_text(json_object_get(reply, "store"), "folder"));
    json_decref(reply);
    if (access(path, R_OK) == 0)
        return 0;
    return error_set(err, ERROR_SYSTEM, "read %s: %s%s", path, strerror(errno),
                     errno == EACCES ? "; use sudo" : "");
}

static int copy_database(const char *from, const char *to, struct error *err)
{
    sqlite3 *source = NULL, *copy = NULL;
    int code = sqlite3_open_v2(from, &source, SQLITE_OPEN_READONLY, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_open_v2(to, &copy, SQLITE_OPEN_READWRITE, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_exec(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL", NULL,
                            NULL, NULL);
    if (code == SQLITE_OK) {
        sqlite3_busy_timeout(source, BUSY_MILLISECONDS);
        sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
        code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
        sqlite3_backup_finish(backup);
    }
    sqlite3_close(source);
    sqlite3_close(copy);
    if (code == SQLITE_DONE)
        return 0;
    return error_set(err, ERROR_STORAGE, "copy %s: %s", from, sqlite3_errstr(code));
}

/* Renaming over the store, its log or a device would destroy it. */
static int check_target(const char *database, const char *file, struct error *err)
{
    char state[PATH_MAX], folder[PATH_MAX];
    struct stat a, b;
    snprintf(state, sizeof state, "%s", database);
    snprintf(folder, sizeof folder, "%s", file);
    if (stat(dirname(state), &a) == 0 && stat(dirname(folder), &b) == 0 && a.st_dev == b.st_dev &&
        a.st_ino == b.st_ino)
        return error_set(err, ERROR_BAD_REQUEST, "it is in the state folder; choose another");
    if (stat(file, &a) == 0 && !S_ISREG(a.st_mode))
        return error_set(err, ERROR_BAD_REQUEST, "it is not a regular file");
    return 0;
}

static int sync_folder_of(const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", file);
    const int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    const int result = fsync(folder) && errno != EINVAL ? -1 : 0;
    close(folder);
    return result;
}

/* The file appears whole or not at all, so an earlier backup by that name is never spoilt. */
static int back_up(const char *database, const char *file, struct stat *made, struct error *err)
{
    char partial[PATH_MAX];
    if (check_target(database, file, err))
        return -1;
    errno = ENAMETOOLONG;
    const int fd = snprintf(partial, sizeof partial, "%s.XXXXXX", file) < PATH_MAX
                       ? mkostemp(partial, O_CLOEXEC)
                       : -1;
    if (fd < 0)
        return error_set(err, ERROR_SYSTEM, "%s", strerror(errno));
    close(fd);
    int result = copy_database(database, partial, err);
    if (result == 0 && (rename(partial, file) || sync_folder_of(file) || stat(file, made)))
        result = error_set(err, ERROR_SYSTEM, "%s", strerror(errno));
    if (result)
        unlink(partial);
    return result;
}

static void show_backup(json_t *result)
{
    char size[UNITS_TEXT_SIZE];
    ctl_say("Copied the store to %s (%s).", field_text(result, "file"),
            size_format(field_integer(result, "bytes"), size));
}

static int run_backup(const struct ctl *ctl, int argc, char **argv)
{
    if (getopt_long(argc, argv, "", (const struct option[]){{0}}, NULL) != -1)
        return ctl_bad_option(ctl);
    if (argc - optind != 1 || strcmp(argv[optind], "-") == 0)
        return ctl_usage(ctl, "name one file to write");
    const char *file = argv[optind];
    char database[PATH_MAX];
    struct error err;
    struct stat made = {0};
    if (find_database(ctl, database, &err))
        return ctl_fail(ctl, &err);
    if (back_up(database, file, &made, &err)) {
        error_prefix(&err, "write %s", file);
        return ctl_fail(ctl, &err);
    }
    return remote_show(ctl,
                       json_pack("{s:b, s:o, s:I}", "ok", true, "file", message_text(file), "bytes",
                                 (json_int_t)made.st_size),
                       show_backup);
}

const struct command backup_command = {
    .name = "backup",
    .arguments = "FILE",
    .summary = "Copy the samples and models to a file, while tanhd runs",
    .help = "To restore it, stop tanhd, and put the file in an empty state folder.\n"
            "\n"
            "  sudo tanhctl backup monday.db\n",
    .run = run_backup,
};
