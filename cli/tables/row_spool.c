/* The file is a list of fields, each a `struct entry` and then its text with a NUL. */
#include "tables/row_spool.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/names.h"
#include "base/units.h"
#include "tables/text_file.h"

/* Each row costs as much as all the columns, so keys that never recur must end somewhere. */
#define MOST_COLUMNS 10000

struct entry {
    uint64_t line; /* 0 unless it is the first of a row. */
    uint32_t column, size;
};

struct row_spool {
    FILE *file;
    struct layout *layout;
    size_t capacity;
    struct name_map columns; /* Each value is the column's number, which the map owns. */
    uint64_t line;
    bool is_row_new;
    size_t row_bytes, most_row_bytes;
    struct error failure;
};

static int file_error(struct error *err)
{
    return error_set(err, ERROR_SYSTEM, "use a temporary file: %s", strerror(errno));
}

struct row_spool *row_spool_open(struct layout *layout, struct error *err)
{
    struct row_spool *spool = calloc_or_error(1, sizeof *spool, err);
    if (!spool)
        return NULL;
    spool->layout = layout;
    spool->file = tmpfile();
    if (spool->file)
        return spool;
    file_error(err);
    free(spool);
    return NULL;
}

void row_spool_close(struct row_spool *spool)
{
    if (!spool)
        return;
    fclose(spool->file);
    name_map_clear(&spool->columns, free);
    free(spool);
}

void row_spool_start(struct row_spool *spool, uint64_t line)
{
    spool->line = line;
    spool->is_row_new = true;
    spool->row_bytes = 0;
}

static uint32_t *add_column(struct row_spool *spool, const char *name, struct error *err)
{
    struct layout *layout = spool->layout;
    if (layout->width == MOST_COLUMNS) {
        error_set(err, ERROR_TOO_LARGE, "a table may have at most %d columns", MOST_COLUMNS);
        return NULL;
    }
    char **names = array_grow(layout->names, &spool->capacity, layout->width + 1, sizeof *names);
    if (names)
        layout->names = names;
    char *copy = strdup(name);
    uint32_t *column = malloc(sizeof *column);
    if (!names || !copy || !column || name_map_put(&spool->columns, name, column, err) < 0) {
        free(copy);
        free(column);
        error_no_memory(err);
        return NULL;
    }
    *column = (uint32_t)layout->width;
    names[layout->width++] = copy;
    return column;
}

static int put(struct row_spool *spool, const char *name, const char *text, struct error *err)
{
    if (!text_is_utf8(name, strlen(name)))
        return error_set(err, ERROR_BAD_REQUEST, "a name is not UTF-8 text; " TEXT_ENCODING_REMEDY);
    if (name_check(name, err) < 0)
        return -1;
    const uint32_t *column = name_map_get(&spool->columns, name);
    if (!column && !(column = add_column(spool, name, err)))
        return -1;
    const struct entry entry = {spool->is_row_new ? spool->line : 0, *column,
                                (uint32_t)strlen(text) + 1};
    spool->is_row_new = false;
    spool->row_bytes += entry.size;
    if (spool->row_bytes > spool->most_row_bytes)
        spool->most_row_bytes = spool->row_bytes;
    if (fwrite(&entry, sizeof entry, 1, spool->file) != 1 ||
        fwrite(text, entry.size, 1, spool->file) != 1)
        return file_error(err);
    return 0;
}

void row_spool_put(struct row_spool *spool, const char *column, const char *text)
{
    if (spool->failure.code == ERROR_NONE && put(spool, column, text, &spool->failure) < 0)
        error_prefix(&spool->failure, "line %" PRIu64, spool->line);
}

void row_spool_put_number(struct row_spool *spool, const char *column, double number)
{
    char text[UNITS_TEXT_SIZE];
    row_spool_put(spool, column, number_format(number, text));
}

void row_spool_add_reading(struct row_spool *spool, uint64_t line, const char *time,
                           const char *channel, const char *value)
{
    row_spool_start(spool, line);
    row_spool_put(spool, ROW_SPOOL_TIME, time);
    row_spool_put(spool, ROW_SPOOL_CHANNEL, channel);
    row_spool_put(spool, ROW_SPOOL_VALUE, value);
}

int row_spool_finish(struct row_spool *spool, struct error *err)
{
    if (spool->failure.code != ERROR_NONE) {
        *err = spool->failure;
        return -1;
    }
    if (spool->layout->width == 0)
        return error_set(err, ERROR_BAD_REQUEST, "it has no readings");
    return fflush(spool->file) == 0 ? 0 : file_error(err);
}

/* Reads the row that starts with *entry, and then the first entry of the next. Returns whether
 * there is one. The first byte of `text` is the empty field. */
static bool read_row(FILE *file, struct entry *entry, struct record *row, char *text)
{
    row->line = entry->line;
    for (size_t i = 0; i < row->count; i++)
        row->fields[i].text = text;
    text++;
    do {
        if (fread(text, entry->size, 1, file) != 1)
            return false;
        row->fields[entry->column].text = text;
        text += entry->size;
        if (fread(entry, sizeof *entry, 1, file) != 1)
            return false;
    } while (entry->line == 0);
    return true;
}

int row_spool_walk(struct row_spool *spool, record_handler handle, void *context, struct error *err)
{
    const size_t width = spool->layout->width;
    struct record row = {calloc(width, sizeof *row.fields), .count = width, .used = width};
    char *text = calloc(spool->most_row_bytes + 1, 1);
    struct entry entry;
    rewind(spool->file);
    int status = row.fields && text ? 0 : error_no_memory(err);
    bool has_more = row.fields && text && fread(&entry, sizeof entry, 1, spool->file) == 1;
    while (status == 0 && has_more) {
        has_more = read_row(spool->file, &entry, &row, text);
        status = ferror(spool->file) ? 0 : handle(context, &row, err);
    }
    if (ferror(spool->file))
        status = file_error(err);
    free(row.fields);
    free(text);
    return status < 0 ? -1 : 0;
}
