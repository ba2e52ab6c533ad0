/* The space budget: how `max_size` is shared out among the files, and how each is held to its
 * share. Private to the store; docs/storage.md has the figures.
 *
 * The database is held by SQLite's `max_page_count`. Its write-ahead log ("the log") has no such
 * setting, and grows for as long as a reader keeps an old snapshot, so a VFS refuses writes beyond
 * its share. Even deleting needs room in the log, so a reserve file holds some of the disk, and is
 * given up when that is full.
 *
 * Deleting can need pages of the database too: a key moves up the tree, or the rest of a block is
 * written anew. So a transaction that frees room may overdraw the share by the reserve's size, and
 * if it does, the reserve goes until the upkeep has shrunk the file again. */
#ifndef STORE_SPACE_H
#define STORE_SPACE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "store/database.h"

#define SPACE_PAGE INT64_C(4096)
/* What changing a row costs the log beyond its own bytes, if no neighbour changes with it: its
 * page, the one that it may split into, and their parent. */
#define SPACE_SEEK (3 * SPACE_PAGE)

/* Sizes are in bytes. It must outlive the connection, and must not move. */
struct space {
    sqlite3_vfs vfs; /* Open `db` through this one. */
    sqlite3_vfs *real_vfs;
    char vfs_name[40];
    struct database *db;
    const char *state; /* The folder. */

    int64_t max_size;
    int64_t database, log;
    int64_t reserve; /* The log is emptied into the database whenever it holds this much, too. */
    int64_t slice;   /* Of samples to delete in one transaction. */

    bool has_reserve, has_lent_reserve;
    bool log_is_held;  /* By a reader, when we last wanted to empty it. */
    bool log_was_full; /* A write to it has failed with SQLITE_FULL for that. */
    bool disk_was_full;
    int64_t log_used;
    bool is_writing; /* This transaction has said that it adds or frees something. */
    int64_t
        overdraws_from; /* The size beyond which this transaction overdraws, or 0 if it may not. */

    /* What has been learned from transactions that did not fit. Success undoes it. */
    int caution;       /* The upkeep's steps are halved this many times. */
    int64_t shortfall; /* Writes need this much more room than they seem to. */
    uint64_t commits;
};

struct space_use {
    int64_t file; /* The database's size once the log is in it. */
    int64_t free; /* Pages in there that hold nothing. */
};

/* `db`, which is not open yet, and `state` are borrowed until space_close(). */
void space_open(struct space *space, struct database *db, const char *state, int64_t max_size);
void space_close(struct space *space);

int64_t space_log_share(int64_t max_size);
int64_t space_file_size(const char *path, const char *ending); /* 0 if there is none. */
int64_t space_disk_free(const struct space *space);

/* Outside a transaction: after opening, and when `max_size` or the bytes that the model backup
 * takes have changed. */
int space_share_out(struct space *space, int64_t model_backup, struct error *err);

int space_measure(struct space *space, struct space_use *use, struct error *err);

/* Before a transaction that writes about `bytes`. One that `frees` may use up the reserve; any
 * other that writes is refused while the disk has no room for the reserve. */
int space_prepare(struct space *space, int64_t bytes, bool frees, struct error *err);

/* Allows or forbids it to the transaction that follows or is open. */
int space_allow_overdraft(struct space *space, bool allows, struct error *err);

/* Just before a commit, and just after one that has succeeded. */
int space_before_commit(struct space *space, struct error *err);
void space_note_success(struct space *space);

/* After a rollback. If the transaction failed for want of room, says which room and why. */
void space_note_failure(struct space *space, struct error *err);

/* The most that samples of this many bytes add to the database, in pages that are not quite full.
 */
int64_t space_taken_by(int64_t bytes);

/* What the open transaction can use of both the log and the database, beyond such samples. */
int space_spare(struct space *space, int64_t bytes, int64_t *spare, struct error *err);

int64_t space_slice(const struct space *space); /* `slice`, with caution. */

/* Before opening the database, which needs some room too. */
void space_prepare_opening(struct space *space);

bool space_release_reserve(struct space *space); /* Returns whether there was one. */
void space_restore_reserve(struct space *space); /* If it was released, and the disk has room. */

/* Moves the log into the database and gives its space back, unless a reader holds it. */
void space_empty_log(struct space *space);

#endif
