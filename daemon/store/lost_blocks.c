#include "store/lost_blocks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/times.h"
#include "store/database.h"

#define MOST_SUSPECTS 1024 /* Any others are reported again when they are next met. */

int store_read_lost_block(struct store_reader *reader, int64_t after, struct lost_block *lost,
                          struct error *err)
{
    static const char sql[] = "SELECT number, channel, oldest, newest, count, name FROM lost_block "
                              "WHERE number > ?1 ORDER BY number";
    sqlite3_stmt *query = database_bound(&reader->db, sql, &after, err);
    const int found = database_step(&reader->db, query, err);
    if (found != 1)
        return found;
    *lost = (struct lost_block){
        .number = sqlite3_column_int64(query, 0),
        .channel_id = sqlite3_column_int64(query, 1),
        .oldest = sqlite3_column_int64(query, 2),
        .newest = sqlite3_column_int64(query, 3),
        .count = sqlite3_column_int64(query, 4),
    };
    const char *name = (const char *)sqlite3_column_text(query, 5);
    snprintf(lost->channel, sizeof lost->channel, "%s", name ? name : "");
    sqlite3_reset(query);
    return 1;
}

const char *lost_block_describe(const struct lost_block *lost, char text[LOST_BLOCK_TEXT_SIZE])
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    if (lost->channel_id == 0)
        snprintf(text, LOST_BLOCK_TEXT_SIZE, "the samples of one commit");
    else
        snprintf(text, LOST_BLOCK_TEXT_SIZE, "%" PRId64 " samples of %s, from %s to %s",
                 lost->count, lost->channel, time_format(lost->oldest, from),
                 time_format(lost->newest, to));
    return text;
}

int lost_block_record(struct database *db, const struct lost_block *lost, struct error *err)
{
    static const char record[] = "INSERT INTO lost_block(channel, count, oldest, newest, name) "
                                 "VALUES(?1, ?2, ?3, ?4, (SELECT name FROM channel WHERE id = ?1))";
    static const char discount[] = "UPDATE channel SET count = count - ?2 WHERE id = ?1";
    const int64_t values[] = {lost->channel_id, lost->count, lost->oldest, lost->newest};
    if (database_change(db, record, values, err) < 0)
        return -1;
    return database_run(db, discount, values, err);
}

int lost_blocks_trim(struct database *db, int64_t number, struct error *err)
{
    return database_run(db, "DELETE FROM lost_block WHERE number <= ?1 - ?2",
                        (int64_t[]){number, LOST_BLOCKS_KEPT}, err);
}

static const char *suspects_path(const struct database *db, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s-suspects", db->path) < PATH_MAX ? path : "";
}

static bool leave_note(const struct database *db, struct suspect suspect)
{
    char path[PATH_MAX];
    const int fd = open(suspects_path(db, path), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    if (fd < 0)
        return false;
    const bool is_written = write(fd, &suspect, sizeof suspect) == sizeof suspect;
    close(fd);
    return is_written;
}

int suspect_report(struct database *db, struct suspect suspect, struct error *err)
{
    /* The writer reads on even on a full disk. It must be able to start, and to make room. */
    if (db->marks_damage && (leave_note(db, suspect) || !sqlite3_db_readonly(db->handle, "main")))
        return 0;
    return error_set(err, ERROR_STORAGE, "%s %" PRId64 " of %s is damaged",
                     suspect.is_segment ? "segment" : "block", suspect.id, db->path);
}

static bool is_listed(const struct suspects *suspects, const struct suspect *suspect)
{
    for (size_t i = suspects->count; i > 0; i--) {
        if (memcmp(&suspects->items[i - 1], suspect, sizeof *suspect) == 0)
            return true;
    }
    return false;
}

void suspects_collect(struct suspects *suspects, const struct database *db)
{
    char path[PATH_MAX];
    FILE *file = access(suspects_path(db, path), F_OK) == 0 ? fopen(path, "rbe") : NULL;
    if (!file)
        return;
    unlink(path);
    struct suspect suspect;
    while (suspects->count < MOST_SUSPECTS && fread(&suspect, sizeof suspect, 1, file) == 1) {
        struct suspect *items =
            array_grow(suspects->items, &suspects->capacity, suspects->count + 1, sizeof *items);
        if (!items)
            break;
        suspects->items = items;
        if (!is_listed(suspects, &suspect))
            items[suspects->count++] = suspect;
    }
    fclose(file);
}
