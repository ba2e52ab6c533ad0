/* What is done when somebody else changes the state folder. Private to the store.
 *
 * A database that is removed or replaced while it is open goes on taking commits, which then vanish
 * with the process. So no commit is made unless the files are still in their place. If they are
 * not, the open connection still has everything, and a copy of it is put there. */
#ifndef STORE_RESCUE_H
#define STORE_RESCUE_H

#include <stdbool.h>
#include <sys/stat.h>

#include "store/database.h"

/* Of the database, its log and the log's index. */
struct open_files {
    struct stat files[3];
};

void rescue_note_files(struct open_files *open, const char *path);
bool rescue_is_needed(const struct open_files *open, const char *path);

/* Copies the open database to a file beside its place. */
int rescue_copy(struct database *db, const char *state, struct error *err);

/* Once it is closed, puts that copy in its place. Another database that is there is set aside. */
int rescue_install(const struct open_files *open, const char *state, const char *path,
                   struct error *err);

/* If the folder holds nothing but a tanhd database by another name, such as a backup, it is renamed
 * to `path`. */
int rescue_adopt_backup(const char *state, const char *path, struct error *err);

#endif
