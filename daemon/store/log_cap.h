/* A hard limit on the size of a database's write-ahead log, which SQLite has no setting for: the
 * log grows for as long as a reader keeps an old snapshot. Private to the store. */
#ifndef STORE_LOG_CAP_H
#define STORE_LOG_CAP_H

#include <stdbool.h>
#include <stdint.h>

#include <sqlite3.h>

/* A VFS for one connection. It must outlive the connection, and must not move. */
struct log_cap {
    sqlite3_vfs vfs;
    sqlite3_vfs *real;
    char name[40];

    int64_t bytes;    /* A write to the log beyond this fails with SQLITE_FULL... */
    bool was_reached; /* ...and sets this. */
};

/* Registers it under `name`, on top of the default VFS and without a limit. */
void log_cap_register(struct log_cap *cap);
void log_cap_unregister(struct log_cap *cap);

#endif
