#include "store/mark_table.h"

#include "store/store_private.h"

#define SELECT_MARKS "SELECT number, kind, first, last, model, channel, note FROM mark "

static const char *text_of(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static int add_rows(struct database *db, sqlite3_stmt *rows, struct mark_list *marks,
                    struct error *err)
{
    int found;
    while ((found = database_step(db, rows, err)) == 1) {
        struct mark mark = {
            .number = sqlite3_column_int64(rows, 0),
            .from = sqlite3_column_int64(rows, 2),
            .to = sqlite3_column_int64(rows, 3),
            .model = text_of(rows, 4),
            .channel = text_of(rows, 5),
            .note = text_of(rows, 6),
        };
        /* Of a kind that a later tanhd has added, it is safest to learn nothing. */
        if (!text_of(rows, 1) || mark_kind_parse(text_of(rows, 1), &mark.kind, err))
            mark.kind = MARK_BAD_DATA;
        if (mark_list_add(marks, &mark, err))
            break;
    }
    sqlite3_reset(rows);
    return found == 0 ? 0 : -1;
}

int store_read_marks(struct store_reader *reader, int64_t from, int64_t to, struct mark_list *marks,
                     struct error *err)
{
    static const char sql[] =
        SELECT_MARKS "INDEXED BY mark_end WHERE last >= ?1 AND first <= ?2 ORDER BY number";
    return add_rows(&reader->db, database_bound(&reader->db, sql, (const int64_t[]){from, to}, err),
                    marks, err);
}

int store_read_mark(struct store_reader *reader, int64_t number, struct mark_list *marks,
                    struct error *err)
{
    const size_t before = marks->count;
    if (add_rows(&reader->db,
                 database_bound(&reader->db, SELECT_MARKS "WHERE number = ?1", &number, err), marks,
                 err))
        return -1;
    return marks->count > before;
}

static int list_marks(void *reader, int64_t from, int64_t to, struct mark_list *marks,
                      struct error *err)
{
    return store_read_marks(reader, from, to, marks, err);
}

struct sample_source store_marked_source(struct store_reader *reader, const char *model)
{
    struct sample_source source = store_reader_source(reader);
    source.list_marks = list_marks;
    source.model = model;
    return source;
}

int store_count_marks(struct store_reader *reader, int64_t *count, int64_t *bytes,
                      struct error *err)
{
    static const char sql[] = "SELECT count(*), " MARK_BYTES " FROM mark";
    int64_t columns[2] = {0};
    const int found = database_row(&reader->db, sql, NULL, columns, err);
    *count = columns[0];
    *bytes = columns[1];
    return found < 0 ? -1 : 0;
}

int store_save_mark(struct store *store, struct mark *mark, struct error *err)
{
    struct database *db = &store->reader.db;
    sqlite3_stmt *insert = database_statement(
        db, "REPLACE INTO mark VALUES(nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7)", err);
    if (!insert)
        return -1;
    sqlite3_bind_int64(insert, 1, mark->number);
    sqlite3_bind_text(insert, 2, mark_kind_names[mark->kind], -1, SQLITE_STATIC);
    sqlite3_bind_int64(insert, 3, mark->from);
    sqlite3_bind_int64(insert, 4, mark->to);
    sqlite3_bind_text(insert, 5, mark->model, -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(insert, 6, mark->channel, -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(insert, 7, mark->note, -1, SQLITE_TRANSIENT);
    if (database_step(db, insert, err))
        return -1;
    mark->number = sqlite3_last_insert_rowid(db->handle);
    store->backup_is_behind = store->shares_are_stale = true;
    return 0;
}

int store_remove_mark(struct store *store, int64_t number, struct error *err)
{
    store->backup_is_behind = store->shares_are_stale = true;
    return database_run(&store->reader.db, "DELETE FROM mark WHERE number = ?1", &number, err);
}
