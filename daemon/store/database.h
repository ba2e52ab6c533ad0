/* One SQLite connection and its statements. Private to the store. */
#ifndef STORE_DATABASE_H
#define STORE_DATABASE_H

#include <stdbool.h>
#include <stdint.h>

#include <sqlite3.h>

#include "base/error.h"
#include "base/sample.h"

#define DATABASE_STATEMENTS 48

struct database {
    sqlite3 *handle;
    char *path;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[DATABASE_STATEMENTS];
};

/* Opens the database in the state folder. Close it after a failure too. */
int database_open(struct database *db, const char *state, int flags, struct error *err);
void database_close(struct database *db);

/* Reports SQLite's last error as ERROR_STORAGE, and returns -1. */
int database_fail(struct database *db, const char *action, struct error *err);

int database_execute(struct database *db, const char *sql, struct error *err);

/* Returns the statement for `sql`, or NULL. It is prepared once and known by its address, so the
 * text must be static. The caller resets it after use, which ends a read. */
sqlite3_stmt *database_statement(struct database *db, const char *sql, struct error *err);

/* Returns 1 with a row to read. Otherwise it resets the statement, and returns 0 or -1. */
int database_step(struct database *db, sqlite3_stmt *statement, struct error *err);

/* Runs a query that gives one integer. */
int database_integer(struct database *db, const char *sql, int64_t *value, struct error *err);

/* Binds time and value to the parameter `first` and the next. A word must last until the step. */
void database_bind_sample(sqlite3_stmt *statement, int first, const struct sample *sample);

/* Reads time and value from the columns 0 and 1. A word lasts until the next step. */
struct sample database_read_sample(sqlite3_stmt *statement);

#endif
