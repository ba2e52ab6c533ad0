#include "store/alarm_table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "base/array.h"
#include "store/store_private.h"

/* An alarm takes about 600 bytes, so they fill a fiftieth of a small store. */
#define MOST_ALARMS 2000
#define FEWEST_ALARMS 50
#define STORE_BYTES_PER_ALARM 32768

#define SELECT_ALARMS                                                                              \
    "SELECT number, model, first, last, run_up, score, channels, acknowledged, note FROM alarm "

int alarm_list_add(struct alarm_list *list, const struct stored_alarm *alarm, struct error *err)
{
    struct stored_alarm *items =
        array_grow(list->items, &list->capacity, list->count + 1, sizeof *items);
    if (!items)
        return error_no_memory(err);
    list->items = items;
    items[list->count++] = *alarm;
    return 0;
}

static const char *text_of(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

static json_t *write_number(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static double read_number(const json_t *channel, const char *key)
{
    const json_t *number = json_object_get(channel, key);
    return json_is_number(number) ? json_number_value(number) : NAN;
}

/* The caller frees it. NULL without memory. */
static char *write_channels(const struct alarm *alarm)
{
    json_t *list = json_array();
    for (const struct alarm_channel *each = alarm->channels;
         each != ARRAY_END(alarm->channels, alarm->channel_count); each++)
        json_array_append_new(list, json_pack("{ss so so so}", "name", each->name, "actual",
                                              write_number(each->actual), "expected",
                                              write_number(each->expected), "score",
                                              write_number(each->score)));
    char *text = json_dumps(list, JSON_COMPACT);
    json_decref(list);
    return text;
}

static void read_channels(struct alarm *alarm, const char *text)
{
    json_t *list = json_loads(text, 0, NULL);
    for (size_t i = 0; i < json_array_size(list) && i < ALARM_CHANNELS; i++) {
        const json_t *item = json_array_get(list, i);
        const char *name = json_string_value(json_object_get(item, "name"));
        struct alarm_channel *channel = &alarm->channels[alarm->channel_count++];
        *channel =
            (struct alarm_channel){"", read_number(item, "actual"), read_number(item, "expected"),
                                   read_number(item, "score")};
        snprintf(channel->name, sizeof channel->name, "%s", name ? name : "");
    }
    json_decref(list);
}

/* Returns as database_step(). */
static int read_next(struct database *db, sqlite3_stmt *rows, struct stored_alarm *stored,
                     struct error *err)
{
    const int found = database_step(db, rows, err);
    if (found != 1)
        return found;
    *stored = (struct stored_alarm){
        .number = sqlite3_column_int64(rows, 0),
        .alarm = {.from = sqlite3_column_int64(rows, 2),
                  .to = sqlite3_column_int64(rows, 3),
                  .run_up = sqlite3_column_int64(rows, 4),
                  .score = sqlite3_column_double(rows, 5)},
        .is_acknowledged = sqlite3_column_int(rows, 7) != 0,
    };
    snprintf(stored->model, sizeof stored->model, "%s", text_of(rows, 1));
    snprintf(stored->note, sizeof stored->note, "%s", text_of(rows, 8));
    read_channels(&stored->alarm, text_of(rows, 6));
    return 1;
}

static int read_one(struct database *db, sqlite3_stmt *rows, struct stored_alarm *alarm,
                    struct error *err)
{
    const int found = read_next(db, rows, alarm, err);
    sqlite3_reset(rows);
    return found;
}

/* The model is the first parameter, and the others are taken from `values`. */
static sqlite3_stmt *about_model(struct database *db, const char *sql, const char *model,
                                 const int64_t *values, struct error *err)
{
    sqlite3_stmt *statement = database_statement(db, sql, err);
    if (!statement)
        return NULL;
    sqlite3_bind_text(statement, 1, model, -1, SQLITE_TRANSIENT);
    for (int i = 2; values && i <= sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_int64(statement, i, values[i - 2]);
    return statement;
}

int store_read_alarms(struct store_reader *reader, const struct alarm_query *query,
                      struct alarm_list *alarms, struct error *err)
{
    static const char sql[] =
        "SELECT * FROM (" SELECT_ALARMS "WHERE (?1 IS NULL OR model = ?1) AND last >= ?2 AND "
        "first <= ?3 ORDER BY first DESC, number DESC LIMIT ?4) ORDER BY first, number";
    const int64_t values[] = {query->from, query->to, query->most ? (int64_t)query->most : -1};
    sqlite3_stmt *rows = about_model(&reader->db, sql, query->model, values, err);
    struct stored_alarm alarm;
    int found;
    while ((found = read_next(&reader->db, rows, &alarm, err)) == 1 &&
           alarm_list_add(alarms, &alarm, err) == 0)
        continue;
    sqlite3_reset(rows);
    return found == 0 ? 0 : -1;
}

int store_read_alarm(struct store_reader *reader, int64_t number, struct stored_alarm *alarm,
                     struct error *err)
{
    static const char sql[] = SELECT_ALARMS "WHERE number = ?1";
    return read_one(&reader->db, database_bound(&reader->db, sql, &number, err), alarm, err);
}

int store_read_next_alarm(struct store_reader *reader, const char *model, int64_t after,
                          struct stored_alarm *alarm, struct error *err)
{
    static const char sql[] = SELECT_ALARMS "WHERE model = ?1 AND last > ?2 ORDER BY last LIMIT 1";
    return read_one(&reader->db, about_model(&reader->db, sql, model, &after, err), alarm, err);
}

int store_read_alarm_spans(struct store_reader *reader, const char *model, struct span **spans,
                           size_t *count, struct error *err)
{
    static const char sql[] = "SELECT run_up, last FROM alarm WHERE model = ?1 AND run_up <= last";
    sqlite3_stmt *rows = about_model(&reader->db, sql, model, NULL, err);
    size_t capacity = 0;
    int found;
    *spans = NULL;
    *count = 0;
    while ((found = database_step(&reader->db, rows, err)) == 1) {
        struct span *grown = array_grow(*spans, &capacity, *count + 1, sizeof *grown);
        if (!grown) {
            error_no_memory(err);
            break;
        }
        *spans = grown;
        grown[(*count)++] =
            (struct span){sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1)};
    }
    sqlite3_reset(rows);
    return found == 0 ? 0 : -1;
}

/* A monitor that raises alarms all day thus takes none from the others. */
static int make_room(struct store *store, struct error *err)
{
    static const char sql[] =
        "DELETE FROM alarm WHERE (SELECT count(*) FROM alarm) >= ?1 AND number = ("
        " SELECT min(number) FROM alarm WHERE last < ?2 GROUP BY model"
        " ORDER BY count(*) DESC LIMIT 1)";
    const int64_t fitting = store->space.max_size / STORE_BYTES_PER_ALARM;
    const int64_t most = fitting < FEWEST_ALARMS ? FEWEST_ALARMS
                         : fitting > MOST_ALARMS ? MOST_ALARMS
                                                 : fitting;
    return database_run(&store->reader.db, sql, (const int64_t[]){most, ALARM_OPEN}, err);
}

int store_save_alarm(struct store *store, struct stored_alarm *alarm, struct error *err)
{
    static const char sql[] =
        "REPLACE INTO alarm VALUES(nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7, ?8, nullif(?9, ''))";
    struct database *db = &store->reader.db;
    if (alarm->number == 0 && make_room(store, err))
        return -1;
    sqlite3_stmt *insert = database_statement(db, sql, err);
    if (!insert)
        return -1;
    char *channels = write_channels(&alarm->alarm);
    if (!channels)
        return error_no_memory(err);
    sqlite3_bind_int64(insert, 1, alarm->number);
    sqlite3_bind_text(insert, 2, alarm->model, -1, SQLITE_TRANSIENT);
    sqlite3_bind_int64(insert, 3, alarm->alarm.from);
    sqlite3_bind_int64(insert, 4, alarm->alarm.to);
    sqlite3_bind_int64(insert, 5, alarm->alarm.run_up);
    sqlite3_bind_double(insert, 6, alarm->alarm.score);
    sqlite3_bind_text(insert, 7, channels, -1, free);
    sqlite3_bind_int(insert, 8, alarm->is_acknowledged);
    sqlite3_bind_text(insert, 9, alarm->note, -1, SQLITE_TRANSIENT);
    if (database_step(db, insert, err))
        return -1;
    alarm->number = sqlite3_last_insert_rowid(db->handle);
    store->backup_is_behind = store->shares_are_stale = true;
    return 0;
}

int store_read_progress(struct store_reader *reader, const char *model,
                        struct monitor_progress *progress, struct error *err)
{
    static const char sql[] = "SELECT since, scored, reached, quiet FROM monitor WHERE name = ?1";
    sqlite3_stmt *row = about_model(&reader->db, sql, model, NULL, err);
    const int found = database_step(&reader->db, row, err);
    *progress = MONITOR_PROGRESS_NONE;
    if (found == 1)
        *progress =
            (struct monitor_progress){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                      sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3)};
    sqlite3_reset(row);
    return found < 0 ? -1 : 0;
}

int store_save_progress(struct store *store, const char *model,
                        const struct monitor_progress *progress, struct error *err)
{
    static const char sql[] = "REPLACE INTO monitor VALUES(?1, ?2, ?3, ?4, ?5)";
    const int64_t values[] = {progress->since, progress->scored, progress->reached,
                              progress->quiet_at};
    struct database *db = &store->reader.db;
    return database_step(db, about_model(db, sql, model, values, err), err);
}

int store_save_baseline(struct store *store, const char *model, int64_t since, struct error *err)
{
    struct monitor_progress progress = MONITOR_PROGRESS_NONE;
    progress.since = since;
    store->backup_is_behind = true;
    return store_save_progress(store, model, &progress, err);
}
