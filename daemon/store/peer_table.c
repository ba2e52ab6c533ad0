#include "store/peer_table.h"

#include "store/store_private.h"

#define ALL_PEERS "SELECT model, name, offered, from_broker, file FROM peer"

int64_t store_room_for_peers(int64_t max_size)
{
    return max_size / 10;
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

int store_read_peers(struct store_reader *reader, const char *model, peer_visitor visit,
                     void *context, struct error *err)
{
    sqlite3_stmt *query =
        model ? model_statement(&reader->db, ALL_PEERS " WHERE model = ?1 ORDER BY name", model, 0,
                                err)
              : database_statement(&reader->db, ALL_PEERS, err);
    int found;
    while ((found = database_step(&reader->db, query, err)) == 1) {
        struct stored_peer peer = {text_at(query, 0), text_at(query, 1),
                                   sqlite3_column_int64(query, 2), sqlite3_column_int(query, 3),
                                   .file = sqlite3_column_blob(query, 4)};
        peer.size = (size_t)sqlite3_column_bytes(query, 4);
        if (visit(context, &peer, err)) {
            sqlite3_reset(query);
            return -1;
        }
    }
    return found;
}

int store_save_peer(struct store *store, const struct stored_peer *peer, struct error *err)
{
    struct database *db = &store->reader.db;
    sqlite3_stmt *save =
        model_statement(db, "REPLACE INTO peer VALUES(?1, ?2, ?3, ?4, ?5)", peer->model, 0, err);
    if (!save)
        return -1;
    sqlite3_bind_text(save, 2, peer->name, -1, SQLITE_STATIC);
    sqlite3_bind_int64(save, 3, peer->offered_at);
    sqlite3_bind_int(save, 4, peer->is_from_broker);
    sqlite3_bind_blob64(save, 5, peer->file, peer->size, SQLITE_STATIC);
    return database_step(db, save, err);
}

/* SQLite lets a query go on after its present row has been deleted. */
int store_drop_peers(struct store *store,
                     bool (*keeps)(void *context, const char *model, const char *name),
                     void *context, struct error *err)
{
    struct database *db = &store->reader.db;
    sqlite3_stmt *query = database_statement(db, "SELECT rowid, model, name FROM peer", err);
    int found;
    while ((found = database_step(db, query, err)) == 1) {
        const int64_t row = sqlite3_column_int64(query, 0);
        if (!keeps(context, text_at(query, 1), text_at(query, 2)) &&
            database_run(db, "DELETE FROM peer WHERE rowid = ?1", &row, err)) {
            sqlite3_reset(query);
            return -1;
        }
    }
    return found;
}
