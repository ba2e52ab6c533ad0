/* What the store remembers of the clock, in the table `fact`. */
#include <string.h>

#include "base/times.h"
#include "store/handles.h"
#include "store/store.h"

int store_note_arrival(struct store *store, const struct timeline_marks *marks, struct error *err)
{
    /* A minute's leeway spares most commits a page. */
    static const char newest[] = "UPDATE fact SET value = ?1 WHERE name = 'newest_arrival' AND "
                                 "value NOT BETWEEN ?1 - ?2 AND ?1";
    static const char steps[] = "INSERT INTO fact VALUES('clock_steps', ?1) "
                                "ON CONFLICT(name) DO UPDATE SET value = ?1 WHERE value IS NOT ?1";
    struct database *db = &store->reader.db;
    if (database_change(db, newest, (int64_t[]){marks->newest, MINUTE}, err) < 0)
        return -1;
    sqlite3_stmt *save = database_statement(db, steps, err);
    if (!save)
        return -1;
    sqlite3_bind_blob(save, 1, &marks->steps, sizeof marks->steps, SQLITE_STATIC);
    return database_step(db, save, err);
}

int store_read_arrival(struct store_reader *reader, struct timeline_marks *marks, struct error *err)
{
    static const char sql[] = "SELECT (SELECT value FROM fact WHERE name = 'newest_arrival'), "
                              "(SELECT value FROM fact WHERE name = 'clock_steps')";
    sqlite3_stmt *query = database_statement(&reader->db, sql, err);
    if (!query || database_step(&reader->db, query, err) != 1)
        return -1;
    *marks = (struct timeline_marks){.newest = sqlite3_column_int64(query, 0)};
    const void *steps = sqlite3_column_blob(query, 1);
    if (steps && sqlite3_column_bytes(query, 1) == sizeof marks->steps)
        memcpy(&marks->steps, steps, sizeof marks->steps);
    sqlite3_reset(query);
    return 0;
}
