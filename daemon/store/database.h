/* One SQLite connection, its prepared statements, and what becomes of a damaged file. Private to
 * the store. */
#ifndef STORE_DATABASE_H
#define STORE_DATABASE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A loadable extension calls the SQLite of the program that has loaded it. */
#ifdef STORE_IN_EXTENSION
#include <sqlite3ext.h>
SQLITE_EXTENSION_INIT3
#else
#include <sqlite3.h>
#endif

#include "base/error.h"
#include "base/sample.h"

#define DATABASE_BUSY_MILLISECONDS 5000

struct database {
    sqlite3 *handle;
    char *path;
    int failure;       /* SQLite's code for the last one. */
    bool marks_damage; /* By damage_mark(). */
    struct prepared *prepared;
    size_t prepared_count, prepared_capacity;
};

struct store_reader {
    struct database db;
    struct block_cache *blocks; /* This and the next are NULL until they are needed. */
    struct segment_cache *segments;
};

/* Opens a file in a folder, through the VFS of that name or NULL. Close it after a failure too. */
int database_open(struct database *db, const char *folder, const char *name, int flags,
                  const char *vfs, struct error *err);
void database_close(struct database *db); /* Leaves it all zero. */

/* Finalizes the statements, and leaves the connection open. */
void database_forget_statements(struct database *db);

/* Reports SQLite's last error as ERROR_STORAGE, and returns -1. */
int database_fail(struct database *db, const char *action, struct error *err);

/* The same for contents that make no sense, though SQLite has found no fault. */
int database_fail_damaged(struct database *db, const char *finding, struct error *err);

int database_execute(struct database *db, const char *sql, struct error *err);
void database_rollback(struct database *db); /* If a transaction is open. */

/* Returns the statement for `sql`, or NULL. It is prepared once and known by its address, so the
 * text must be static. The caller resets it after use, which ends a read. */
sqlite3_stmt *database_statement(struct database *db, const char *sql, struct error *err);

/* Returns 1 with a row to read. Otherwise it resets the statement, and returns 0 or -1. It passes
 * on the failure of a statement that is NULL. */
int database_step(struct database *db, sqlite3_stmt *statement, struct error *err);

/* These take an integer from `values` for each parameter of `sql`. The first returns the statement,
 * the second the number of rows that it changes, and the third asks it for one integer. */
sqlite3_stmt *database_bound(struct database *db, const char *sql, const int64_t *values,
                             struct error *err);
int64_t database_change(struct database *db, const char *sql, const int64_t *values,
                        struct error *err);
int database_ask(struct database *db, const char *sql, const int64_t *values, int64_t *answer,
                 struct error *err);

/* database_change() that returns 0 or -1. */
int database_run(struct database *db, const char *sql, const int64_t *values, struct error *err);

/* Gives each column of the first row. Returns 1, or 0 with `columns` left alone, or -1. */
int database_row(struct database *db, const char *sql, const int64_t *values, int64_t *columns,
                 struct error *err);

/* database_ask() for a query without parameters. No row gives 0. */
int database_integer(struct database *db, const char *sql, int64_t *value, struct error *err);

/* Binds time and value to the parameter `first` and the next. A word must last until the step. */
void database_bind_sample(sqlite3_stmt *statement, int first, const struct sample *sample);

/* Reads time and value from the columns 0 and 1. A word lasts until the next step. */
struct sample database_read_sample(sqlite3_stmt *statement);

/* Whichever process or thread meets damage leaves a mark, an empty file beside the database at
 * `path`. The writer, which alone may, then sets the database aside. */
void damage_mark(const char *path);
bool damage_is_marked(const char *path);

/* A database goes to the folder tanhd.db.damaged-1, -2 and so on. */
#define DAMAGE_FOLDER_ENDING ".damaged-"

/* A file in that folder, which is there until all that can be salvaged has been. */
#define DAMAGE_SALVAGE_FILE "/salvage"

/* Moves the closed database and its log to a new such folder, whose path it gives. If it is marked,
 * it is left for salvage and the mark is removed. If that is cut short, the mark remains and doing
 * it again completes it. */
int damage_set_aside(const char *path, char folder[PATH_MAX], struct error *err);

#endif
