/* The yardstick of ingest.py: samples into SQLite with tanhd's key and durability, and nothing
 * else.
 *
 *   bare_insert DATABASE CHANNELS ROWS */
#include <stdio.h>
#include <stdlib.h>

#include <sqlite3.h>

#define ROWS_IN_A_COMMIT 4096

static int insert_rows(sqlite3 *db, sqlite3_stmt *insert, long channels, long rows)
{
    for (long row = 0; row < rows; row++) {
        for (long channel = 0; channel < channels; channel++) {
            sqlite3_bind_int64(insert, 1, channel);
            sqlite3_bind_int64(insert, 2, (978307200LL + row) * 1000000000);
            sqlite3_bind_double(insert, 3, (double)(row + channel) / 7);
            sqlite3_step(insert);
            if (sqlite3_reset(insert) != SQLITE_OK)
                return -1;
        }
        if ((row + 1) % ROWS_IN_A_COMMIT == 0 &&
            sqlite3_exec(db, "COMMIT; BEGIN", NULL, NULL, NULL))
            return -1;
    }
    return sqlite3_exec(db, "COMMIT", NULL, NULL, NULL);
}

int main(int argc, char **argv)
{
    static const char start[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                                "CREATE TABLE sample(channel INTEGER, time INTEGER, value, PRIMARY "
                                "KEY(channel, time)) WITHOUT ROWID; BEGIN";
    if (argc != 4) {
        fputs("usage: bare_insert DATABASE CHANNELS ROWS\n", stderr);
        return 2;
    }
    sqlite3 *db;
    sqlite3_stmt *insert = NULL;
    const int failed =
        sqlite3_open(argv[1], &db) || sqlite3_exec(db, start, NULL, NULL, NULL) ||
        sqlite3_prepare_v2(db, "INSERT INTO sample VALUES(?, ?, ?)", -1, &insert, NULL) ||
        insert_rows(db, insert, strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
    if (failed)
        fprintf(stderr, "bare_insert: %s\n", sqlite3_errmsg(db));
    sqlite3_finalize(insert);
    sqlite3_close(db);
    return failed;
}
