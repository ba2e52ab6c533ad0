/* InfluxDB's annotated CSV, with or without its annotations. It holds a table for each series, and
 * a new header wherever the columns change:
 *
 *     #group,false,false,false,false,true,true,true
 *     ,result,table,_time,_value,_field,_measurement,unit
 *     ,,0,2026-01-31T12:00:00Z,3.5,flow,boiler,a
 *
 * That is a sample of boiler.unit=a.flow, as it would be in line protocol. After pivot() there is
 * no _value, and each column that is no tag is a field. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/names.h"
#include "tables/format.h"

#define NO_COLUMN SIZE_MAX

struct reader {
    struct passed_over *passed;
    struct row_spool *rows;
    char delimiter;
    struct record *header, *group;
    size_t time, value, field, measurement;

    /* The other columns, by name. The first row after a header settles which are tags. */
    struct other {
        const char *name;
        size_t column;
        bool is_tag;
    } * others;
    size_t other_count;
    bool has_row;
};

/* The delimiter of a header, or 0 for any other line. */
static char find_delimiter(const char *line)
{
    const char *result = strstr(line, "result");
    if (!result || result > line + strspn(line, ",;\"") || !strstr(line, "_time"))
        return 0;
    const char *after = result + strlen("result") + (result[strlen("result")] == '"');
    if (!*after || !strchr(",;\t", *after) ||
        strncmp(after + 1 + (after[1] == '"'), "table", strlen("table")) != 0)
        return 0;
    return *after;
}

static bool claims(const char *line)
{
    return find_delimiter(line) != 0;
}

static int note_delimiter(void *context, const struct line *line, struct error *err)
{
    (void)err;
    struct reader *reader = context;
    reader->delimiter = find_delimiter(line->text);
    return reader->delimiter != 0;
}

static size_t find_column(const struct record *record, const char *name)
{
    for (size_t i = 0; i < record->used; i++)
        if (strcmp(record->fields[i].text, name) == 0)
            return i;
    return NO_COLUMN;
}

static int compare_others(const void *a, const void *b)
{
    return strcasecmp(((const struct other *)a)->name, ((const struct other *)b)->name);
}

static int take_header(struct reader *reader, const struct record *record, struct error *err)
{
    free(reader->header);
    free(reader->others);
    const struct record *header = reader->header = record_copy(record);
    reader->others = calloc(record->used, sizeof *reader->others);
    if (!header || !reader->others)
        return error_no_memory(err);
    reader->time = find_column(header, "_time");
    reader->value = find_column(header, "_value");
    reader->field = find_column(header, "_field");
    reader->measurement = find_column(header, "_measurement");
    reader->other_count = 0;
    reader->has_row = false;
    for (size_t i = find_column(header, "table") + 1; i < header->used; i++)
        if (*header->fields[i].text && *header->fields[i].text != '_')
            reader->others[reader->other_count++] = (struct other){header->fields[i].text, i, true};
    qsort(reader->others, reader->other_count, sizeof *reader->others, compare_others);
    if (reader->time == NO_COLUMN)
        return line_error(err, record->line, "the table has no column _time");
    return 0;
}

static void find_tags(struct reader *reader, const struct record *row)
{
    for (size_t i = 0; reader->value == NO_COLUMN && i < reader->other_count; i++) {
        struct other *other = &reader->others[i];
        other->is_tag = reader->group
                            ? strcasecmp(record_text(reader->group, other->column), "true") == 0
                            : content_of(record_text(row, other->column)) == CONTENT_WORD;
    }
    reader->has_row = true;
}

static void add_reading(const struct reader *reader, const struct record *row, const char *field,
                        const char *value)
{
    /* One that is cut short here is still too long, and is refused. */
    char name[NAME_SIZE + 1] = "";
    if (*record_text(row, reader->measurement))
        text_append(name, sizeof name, "%s.", record_text(row, reader->measurement));
    for (const struct other *tag = reader->others; tag < reader->others + reader->other_count;
         tag++)
        if (tag->is_tag && *record_text(row, tag->column))
            text_append(name, sizeof name, "%s=%s.", tag->name, record_text(row, tag->column));
    text_append(name, sizeof name, "%s", *field ? field : "value");
    row_spool_add_reading(reader->rows, row->line, record_text(row, reader->time), name, value);
}

static int read_record(void *context, struct record *record, struct error *err)
{
    struct reader *reader = context;
    if (record->is_comment && strcmp(record->fields[0].text, "group") == 0) {
        free(reader->group);
        reader->group = record_copy(record);
        return reader->group ? 0 : error_no_memory(err);
    }
    if (record->is_comment)
        return 0;
    const size_t result = find_column(record, "result");
    if (result <= 1 && strcmp(record_text(record, result + 1), "table") == 0)
        return take_header(reader, record, err);
    if (!reader->header || (record->used == 1 && *record->fields[0].text)) {
        line_count_add(&reader->passed->notes, record->line);
        return 0;
    }
    const bool fits = record->count >= reader->header->used && record->used <= reader->header->used;
    if (record->may_be_cut && !fits) {
        line_count_add(&reader->passed->half_written, record->line);
        return 0;
    }
    if (!fits)
        return line_error(err, record->line, "the row has %zu fields, but its header has %zu",
                          record->count, reader->header->used);
    if (!reader->has_row)
        find_tags(reader, record);
    if (reader->value != NO_COLUMN)
        add_reading(reader, record, record_text(record, reader->field),
                    record_text(record, reader->value));
    for (size_t i = 0; i < reader->other_count; i++)
        if (!reader->others[i].is_tag)
            add_reading(reader, record, reader->others[i].name,
                        record_text(record, reader->others[i].column));
    return 0;
}

static int read_file(const struct line_source *source, const struct table_options *options,
                     struct row_spool *rows, struct error *err)
{
    (void)options;
    struct reader reader = {.passed = source->passed, .rows = rows};
    int result = text_lines_walk(source, note_delimiter, &reader, err);
    *source->passed = (struct passed_over){0};
    if (result == 0)
        result = records_walk(source, reader.delimiter, read_record, &reader, err);
    free(reader.header);
    free(reader.group);
    free(reader.others);
    return result;
}

const struct format influx_csv_format = {.name = "InfluxDB's annotated CSV",
                                         .claims = claims,
                                         .has_signature = true,
                                         .names_channels = true,
                                         .read = read_file};
