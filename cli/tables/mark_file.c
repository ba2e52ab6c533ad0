#include "tables/mark_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "base/names.h"
#include "base/units.h"
#include "tables/dates.h"
#include "tables/records.h"

#define MOST_BYTES ((size_t)16 << 20)
#define MOST_TITLE_LINES 30 /* Above the header. */

enum column {
    COLUMN_FROM,
    COLUMN_TO,
    COLUMN_KIND,
    COLUMN_MODEL,
    COLUMN_CHANNEL,
    COLUMN_NOTE,
    COLUMNS
};

static const char *const column_names[COLUMNS] = {"from", "to", "kind", "model", "channel", "note"};

/* The times of one file. Its dates are all in one order, so one that tells it settles the rest. */
struct clock {
    const struct zone *zone;
    enum date_order order;
};

static void learn_order(struct clock *clock, const char *text)
{
    struct stamp stamp = {0};
    if (clock->order || !stamp_scan(text, &stamp) || !stamp.may_swap)
        return;
    if (stamp.is_dotted || stamp.civil.day > 12)
        clock->order = DATE_ORDER_DMY;
    else if (stamp.civil.month > 12)
        clock->order = DATE_ORDER_MDY;
}

/* In an hour that the clocks repeat, the reading that makes the mark longer is taken. */
static int parse_time(const struct clock *clock, const char *text, bool is_end, int64_t *time,
                      struct error *err)
{
    struct stamp stamp = {0};
    double count;
    if (!stamp_scan(text, &stamp) && !stamp_scan_digits(text, &stamp)) {
        const int64_t unit = number_parse(text, &count) ? time_likely_unit(count) : 0;
        if (unit)
            return time_from_seconds(count * (double)unit / SECOND, time, err);
        stamp.has_date = false;
    }
    if (!stamp.has_date)
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"%.100s\" is no time; write it as 2026-01-31 14:00", text);
    if (stamp.may_swap && !clock->order && stamp.civil.day != stamp.civil.month)
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"%.100s\" may have its day or its month first; give --date-order dmy or "
                         "--date-order mdy",
                         text);
    if (stamp.may_swap && clock->order == DATE_ORDER_MDY) {
        const int month = stamp.civil.day;
        stamp.civil.day = stamp.civil.month;
        stamp.civil.month = month;
    }
    int64_t wall, readings[2];
    if (!time_from_civil(&stamp.civil, &wall))
        return error_set(err, ERROR_BAD_REQUEST, "there is no such time as \"%.100s\"", text);
    *time = wall - stamp.zone.offset;
    if (stamp.zone.kind == ZONE_WORD_OFFSET)
        return 0;
    if (stamp.zone.kind != ZONE_WORD_NONE &&
        !(clock->zone && zone_word_allows(&stamp.zone, clock->zone)))
        return error_set(err, ERROR_BAD_REQUEST, "give the zone of \"%.100s\" with --zone", text);
    const int found = zone_times_of_wall(clock->zone, wall, readings);
    if (found == 0)
        return error_set(err, ERROR_BAD_REQUEST, "clocks in %s skipped \"%.100s\"",
                         zone_name(clock->zone), text);
    *time = readings[is_end ? found - 1 : 0];
    return 0;
}

/* `texts` has one for each column, and "" for what is not given. */
static int add_mark(struct mark_list *marks, const struct clock *clock,
                    const char *const texts[COLUMNS], int64_t number, struct error *err)
{
    struct mark mark = {number, .to = MARK_OPEN, .model = texts[COLUMN_MODEL],
                        .channel = texts[COLUMN_CHANNEL], .note = texts[COLUMN_NOTE]};
    char kind[NAME_SIZE];
    name_key(texts[COLUMN_KIND], kind);
    for (char *c = kind; *c; c++)
        if (*c == ' ' || *c == '-')
            *c = '_';
    if (parse_time(clock, texts[COLUMN_FROM], false, &mark.from, err))
        return error_prefix(err, "from");
    if (*texts[COLUMN_TO] && parse_time(clock, texts[COLUMN_TO], true, &mark.to, err))
        return error_prefix(err, "to");
    if (mark_kind_parse(kind, &mark.kind, err))
        return -1;
    if (mark.to < mark.from)
        return error_set(err, ERROR_BAD_REQUEST, "it ends before it begins");
    return mark_list_add(marks, &mark, err);
}

static int read_json_mark(const json_t *item, struct mark_list *marks, struct error *err)
{
    const char *texts[COLUMNS];
    char times[COLUMN_KIND][TIME_TEXT_SIZE];
    for (enum column column = 0; column < COLUMNS; column++) {
        const json_t *value = json_object_get(item, column_names[column]);
        int64_t time;
        texts[column] = json_is_string(value) ? json_string_value(value) : "";
        if (column < COLUMN_KIND && json_is_number(value)) {
            if (time_from_seconds(json_number_value(value), &time, err))
                return -1;
            texts[column] = time_format(time, times[column]);
        } else if (value && !json_is_string(value) && !json_is_null(value)) {
            return error_set(err, ERROR_BAD_REQUEST, "%s must be text", column_names[column]);
        }
    }
    return add_mark(marks, &(struct clock){0}, texts,
                    json_integer_value(json_object_get(item, "mark")), err);
}

static int read_json(const char *text, size_t size, struct mark_list *marks, struct error *err)
{
    json_error_t cause;
    json_t *json = json_loadb(text, size, 0, &cause);
    if (!json)
        return line_error(err, (uint64_t)cause.line, "%s", cause.text);
    const json_t *list = json_is_array(json) ? json : json_object_get(json, "marks");
    int result = 0;
    if (!json_is_array(list))
        result = error_set(err, ERROR_BAD_REQUEST, "it has no list \"marks\"");
    for (size_t i = 0; result == 0 && i < json_array_size(list); i++)
        if (read_json_mark(json_array_get(list, i), marks, err))
            result = error_prefix(err, "item %zu", i + 1);
    json_decref(json);
    return result;
}

struct mark_table {
    struct line_source source;
    char delimiter;
    struct records *records; /* Just past the header. */
    size_t places[COLUMNS];  /* SIZE_MAX for a column that it lacks. */
    size_t width;
};

static bool is_header(struct mark_table *table, const struct record *record)
{
    table->width = record->count;
    for (enum column column = 0; column < COLUMNS; column++) {
        table->places[column] = SIZE_MAX;
        for (size_t i = record->used; i-- > 0;)
            if (name_equal(record->fields[i].text, column_names[column]))
                table->places[column] = i;
        if (column <= COLUMN_KIND && table->places[column] == SIZE_MAX)
            return false;
    }
    return true;
}

/* Starts from the top. Returns 1 if this delimiter gives a header, or 0, or -1. */
static int find_header(struct mark_table *table, struct error *err)
{
    records_close(table->records);
    table->records = records_open(&table->source, table->delimiter, err);
    int found = table->records ? 1 : -1;
    for (int line = 0; found == 1 && line < MOST_TITLE_LINES; line++) {
        struct record *record;
        found = records_next(table->records, &record, err);
        if (found == 1 && is_header(table, record))
            return 1;
    }
    return found < 0 ? -1 : 0;
}

static int find_delimiter(struct mark_table *table, struct error *err)
{
    int found = 0;
    for (const char *each = ",;\t|"; *each && found != 1; each++) {
        table->delimiter = *each;
        found = find_header(table, err);
    }
    if (found == 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "it needs a header with the columns from, to and kind, separated by "
                         "commas, semicolons or tabs");
    return found < 0 ? -1 : 0;
}

/* Without `marks`, it only learns the order of the dates. */
static int read_rows(const struct mark_table *table, struct clock *clock, struct mark_list *marks,
                     struct error *err)
{
    struct record *record;
    int found;
    while ((found = records_next(table->records, &record, err)) == 1) {
        if (record->is_comment)
            continue;
        if (record->used > table->width)
            return line_error(err, record->line,
                              "it has more fields than the header; put a note in quotes");
        const char *texts[COLUMNS];
        for (enum column column = 0; column < COLUMNS; column++)
            texts[column] = record_text(record, table->places[column]);
        learn_order(clock, texts[COLUMN_FROM]);
        learn_order(clock, texts[COLUMN_TO]);
        if (marks && add_mark(marks, clock, texts, (int64_t)marks->count + 1, err))
            return error_prefix(err, "line %llu", (unsigned long long)record->line);
    }
    return found;
}

static int read_table(char *text, size_t size, const struct table_options *options,
                      struct mark_list *marks, struct error *err)
{
    struct passed_over passed = {0};
    struct mark_table table = {.source = {fmemopen(text, size + 1, "r"), (int64_t)size, &passed}};
    if (!table.source.file)
        return error_no_memory(err);
    struct clock clock = {options->zone, options->date_order};
    const bool failed = find_delimiter(&table, err) || read_rows(&table, &clock, NULL, err) ||
                        find_header(&table, err) < 0 || read_rows(&table, &clock, marks, err);
    records_close(table.records);
    fclose(table.source.file);
    if (!failed && passed.half_written.count > 0)
        return line_error(err, passed.half_written.first, "it is cut short");
    return failed ? -1 : 0;
}

static int read_text(char *text, size_t size, const struct table_options *options,
                     struct mark_list *marks, struct error *err)
{
    if (size > MOST_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "it is larger than 16 MiB");
    size_t start = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    while (isspace((unsigned char)text[start]))
        start++;
    if (text[start] == '{' || text[start] == '[')
        return read_json(text + start, size - start, marks, err);
    return read_table(text, size, options, marks, err);
}

/* It is read whole, and once, so that it may be a pipe. */
int mark_file_read(const char *path, const struct table_options *options, struct mark_list *marks,
                   struct error *err)
{
    char *text = calloc(MOST_BYTES + 2, 1);
    if (!text)
        return error_no_memory(err);
    FILE *file = fopen(path, "rb");
    const size_t size = file ? fread(text, 1, MOST_BYTES + 1, file) : 0;
    const int result = !file || ferror(file)
                           ? error_set(err, ERROR_BAD_REQUEST, "%s", strerror(errno))
                           : read_text(text, size, options, marks, err);
    if (file)
        fclose(file);
    free(text);
    return result ? error_prefix(err, "%s", path) : 0;
}
