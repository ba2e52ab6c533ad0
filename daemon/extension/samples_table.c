/* tanhd_sqlite.so: the loadable extension through which the view `samples` reads packed samples.
 *
 * It adds one virtual table. A scan goes channel by channel with the store's own cursor, and is
 * narrowed by a channel's name and by bounds on the time. SQLite checks those again itself, so the
 * narrowing need only never be too tight. A damaged block is an error, since the view never gives a
 * part. */
#include <stdlib.h>
#include <string.h>

#include "store/cursor.h"
#include "store/schema.h"

SQLITE_EXTENSION_INIT1

enum column {
    TIME,
    CHANNEL,
    VALUE
};

/* What each argument of a scan is, as a letter in the plan. */
enum bound {
    NAMED = 'c',
    FROM = '>',
    TO = '<',
    AT = '='
};

#define MOST_BOUNDS 8

struct table {
    sqlite3_vtab base;
    sqlite3 *handle;
};

struct scan {
    sqlite3_vtab_cursor base;
    struct store_reader reader; /* On the caller's connection. */
    struct span span;
    sqlite3_stmt *channels; /* On the row of the channel at hand. NULL at the end. */
    struct cursor cursor;
    struct run run; /* Starts with the sample at hand. */
};

static int connect_table(sqlite3 *handle, void *context, int argc, const char *const *argv,
                         sqlite3_vtab **made, char **message)
{
    (void)context, (void)argc, (void)argv, (void)message;
    /* SQLite tells rows apart by the key, when it joins several scans for an OR. */
    const int code =
        sqlite3_declare_vtab(handle, "CREATE TABLE x(time INTEGER, channel TEXT COLLATE NOCASE, "
                                     "value, PRIMARY KEY(channel, time)) WITHOUT ROWID");
    if (code != SQLITE_OK)
        return code;
    sqlite3_vtab_config(handle, SQLITE_VTAB_INNOCUOUS);
    struct table *table = calloc(1, sizeof *table);
    if (!table)
        return SQLITE_NOMEM;
    table->handle = handle;
    *made = &table->base;
    return SQLITE_OK;
}

static int disconnect_table(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

static char bound_of(sqlite3_index_info *plan, int index)
{
    const struct sqlite3_index_constraint *constraint = &plan->aConstraint[index];
    const int op = constraint->op;
    if (!constraint->usable || constraint->iColumn == VALUE)
        return 0;
    if (constraint->iColumn == CHANNEL) {
        const char *collation = sqlite3_vtab_collation(plan, index);
        const bool is_no_wider =
            sqlite3_stricmp(collation, "NOCASE") == 0 || sqlite3_stricmp(collation, "BINARY") == 0;
        return op == SQLITE_INDEX_CONSTRAINT_EQ && is_no_wider ? NAMED : 0;
    }
    if (op == SQLITE_INDEX_CONSTRAINT_GT || op == SQLITE_INDEX_CONSTRAINT_GE)
        return FROM;
    if (op == SQLITE_INDEX_CONSTRAINT_LT || op == SQLITE_INDEX_CONSTRAINT_LE)
        return TO;
    return op == SQLITE_INDEX_CONSTRAINT_EQ ? AT : 0;
}

static int plan_scan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    (void)table;
    char bounds[MOST_BOUNDS + 1] = "";
    int count = 0;
    plan->estimatedCost = 1e9;
    for (int i = 0; i < plan->nConstraint && count < MOST_BOUNDS; i++) {
        const char bound = bound_of(plan, i);
        if (!bound)
            continue;
        bounds[count++] = bound;
        plan->aConstraintUsage[i].argvIndex = count;
        plan->estimatedCost /= bound == AT ? 1e5 : bound == NAMED ? 100 : 4;
    }
    plan->estimatedRows = 1 + (sqlite3_int64)plan->estimatedCost;
    plan->idxStr = sqlite3_mprintf("%s", bounds);
    plan->needToFreeIdxStr = true;
    return plan->idxStr ? SQLITE_OK : SQLITE_NOMEM;
}

static int open_scan(sqlite3_vtab *table, sqlite3_vtab_cursor **made)
{
    struct scan *scan = calloc(1, sizeof *scan);
    if (!scan)
        return SQLITE_NOMEM;
    struct database *db = &scan->reader.db;
    db->handle = ((struct table *)table)->handle;
    db->path = (char *)sqlite3_db_filename(db->handle, "main");
    *made = &scan->base;
    return SQLITE_OK;
}

static int close_scan(sqlite3_vtab_cursor *base)
{
    struct scan *scan = (struct scan *)base;
    cursor_close(&scan->cursor);
    cursor_drop_caches(&scan->reader);
    database_forget_statements(&scan->reader.db);
    free(scan);
    return SQLITE_OK;
}

static int fail(struct scan *scan, const struct error *err)
{
    sqlite3_free(scan->base.pVtab->zErrMsg);
    scan->base.pVtab->zErrMsg = sqlite3_mprintf("%s", err->message);
    return SQLITE_ERROR;
}

/* Goes on to the next run, in this channel or a later one. */
static int fetch_run(struct scan *scan)
{
    struct error err;
    for (;;) {
        int found = scan->cursor.reader ? cursor_next(&scan->cursor, &scan->run, &err) : 0;
        if (found != 0)
            return found < 0 ? fail(scan, &err) : SQLITE_OK;
        cursor_close(&scan->cursor);
        found = database_step(&scan->reader.db, scan->channels, &err);
        if (found != 1) {
            scan->channels = NULL;
            return found < 0 ? fail(scan, &err) : SQLITE_OK;
        }
        if (cursor_open(&scan->cursor, &scan->reader, sqlite3_column_int64(scan->channels, 0),
                        scan->span, false, &err))
            return fail(scan, &err);
    }
}

/* A fraction is rounded outwards. Text narrows nothing. */
static void narrow(struct span *span, char bound, sqlite3_value *value)
{
    const int type = sqlite3_value_type(value);
    const int64_t time = sqlite3_value_int64(value), slack = type == SQLITE_FLOAT;
    if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
        return;
    if (bound != TO && time > span->from)
        span->from = time - slack;
    if (bound != FROM && time < span->to)
        span->to = time + slack;
}

static int start_scan(sqlite3_vtab_cursor *base, int plan, const char *bounds, int argc,
                      sqlite3_value **argv)
{
    (void)plan;
    struct scan *scan = (struct scan *)base;
    sqlite3_value *name = NULL;
    cursor_close(&scan->cursor);
    sqlite3_reset(scan->channels);
    scan->span = (struct span){INT64_MIN, INT64_MAX};
    for (int i = 0; i < argc; i++) {
        if (bounds[i] != NAMED)
            narrow(&scan->span, bounds[i], argv[i]);
        else if (sqlite3_value_type(argv[i]) == SQLITE_TEXT)
            name = argv[i];
    }
    struct error err;
    scan->channels = database_statement(&scan->reader.db,
                                        name ? "SELECT id, name FROM channel WHERE name = ?1"
                                             : "SELECT id, name FROM channel ORDER BY id",
                                        &err);
    if (!scan->channels)
        return fail(scan, &err);
    if (name)
        sqlite3_bind_value(scan->channels, 1, name);
    return fetch_run(scan);
}

static int next_row(sqlite3_vtab_cursor *base)
{
    struct scan *scan = (struct scan *)base;
    scan->run.samples++;
    return --scan->run.count > 0 ? SQLITE_OK : fetch_run(scan);
}

static int is_at_end(sqlite3_vtab_cursor *base)
{
    return ((struct scan *)base)->channels == NULL;
}

static int read_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
    const struct scan *scan = (struct scan *)base;
    const struct sample *sample = scan->run.samples;
    if (column == TIME)
        sqlite3_result_int64(result, sample->time);
    else if (column == CHANNEL)
        sqlite3_result_value(result, sqlite3_column_value(scan->channels, 1));
    else if (sample->kind == SAMPLE_NUMBER)
        sqlite3_result_double(result, sample->number);
    else if (sample->kind == SAMPLE_WORD)
        sqlite3_result_text(result, sample->word, -1, SQLITE_TRANSIENT);
    return SQLITE_OK;
}

/* SQLite works this name out from the file's. */
int sqlite3_tanhdsqlite_init(sqlite3 *handle, char **message, const sqlite3_api_routines *api);

int sqlite3_tanhdsqlite_init(sqlite3 *handle, char **message, const sqlite3_api_routines *api)
{
    static const sqlite3_module module = {
        .xConnect = connect_table,
        .xBestIndex = plan_scan,
        .xDisconnect = disconnect_table,
        .xOpen = open_scan,
        .xClose = close_scan,
        .xFilter = start_scan,
        .xNext = next_row,
        .xEof = is_at_end,
        .xColumn = read_column,
    };
    (void)message;
    SQLITE_EXTENSION_INIT2(api);
    return sqlite3_create_module(handle, SCHEMA_EXTENSION_TABLE, &module, NULL);
}
