/* usage: query_store EXTENSION DATABASE SQL
 *
 * For the end-to-end tests, whose Python may not be able to load an extension, least of all one
 * that is built with sanitizers. Prints a line for each row, and on it a letter for each column's
 * type and then its value, exactly. */
#include <stdio.h>

#include <sqlite3.h>

static void print_column(sqlite3_stmt *row, int column)
{
    const int type = sqlite3_column_type(row, column);
    if (type == SQLITE_INTEGER) {
        printf(" i%lld", sqlite3_column_int64(row, column));
    } else if (type == SQLITE_FLOAT) {
        printf(" f%a", sqlite3_column_double(row, column));
    } else if (type == SQLITE_NULL) {
        printf(" n");
    } else {
        printf(" t");
        for (const unsigned char *c = sqlite3_column_text(row, column); *c; c++)
            printf("%02x", *c);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    sqlite3 *db = NULL;
    sqlite3_stmt *query = NULL;
    char *message = NULL;
    int code = sqlite3_open_v2(argv[2], &db, SQLITE_OPEN_READONLY, NULL);
    if (code == SQLITE_OK) {
        sqlite3_busy_timeout(db, 5000);
        sqlite3_enable_load_extension(db, 1);
        code = sqlite3_load_extension(db, argv[1], NULL, &message);
    }
    if (code == SQLITE_OK)
        code = sqlite3_prepare_v2(db, argv[3], -1, &query, NULL);
    while (query && (code = sqlite3_step(query)) == SQLITE_ROW) {
        for (int i = 0; i < sqlite3_column_count(query); i++)
            print_column(query, i);
        putchar('\n');
    }
    if (code != SQLITE_DONE)
        fprintf(stderr, "%s\n", message ? message : sqlite3_errmsg(db));
    sqlite3_free(message);
    sqlite3_finalize(query);
    return sqlite3_close(db) == SQLITE_OK && code == SQLITE_DONE ? 0 : 1;
}
