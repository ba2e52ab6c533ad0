/* libcsv parses the fields and their quotes. It is fed one line at a time, so that each record
 * knows its line, and a comment cannot open a quote for good. */
#include "tables/records.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/fields.h"

struct records {
    struct text_lines *lines;
    struct passed_over *passed;
    struct csv_parser parser;
    bool is_aligned;

    /* The record in hand. Its fields lie one after the other in `text`. */
    struct record record;
    size_t capacity;
    char *text;
    size_t length, bytes_fed;
    bool after_wide_gap, is_complete, lacks_memory;
};

static int is_never_space(unsigned char byte)
{
    (void)byte;
    return 0;
}

struct records *records_open(const struct line_source *source, char delimiter, struct error *err)
{
    struct records *records = calloc(1, sizeof *records);
    /* Only the pages that get used cost memory. */
    char *text = malloc((source->size < LONGEST_LINE ? (size_t)source->size : LONGEST_LINE) + 4);
    struct text_lines *lines = text_lines_open(source, err);
    if (!records || !text || !lines) {
        free(records);
        free(text);
        text_lines_close(lines);
        error_no_memory(err);
        return NULL;
    }
    records->lines = lines;
    records->passed = source->passed;
    records->text = text;
    records->is_aligned = delimiter == RECORDS_ALIGNED;
    csv_init(&records->parser, CSV_EMPTY_IS_NULL);
    csv_set_blk_size(&records->parser, 65536); /* By which a long field's buffer grows. */
    csv_set_delim(&records->parser, (unsigned char)delimiter);
    if (records->is_aligned)
        csv_set_space_func(&records->parser, is_never_space);
    return records;
}

void records_close(struct records *records)
{
    if (!records)
        return;
    csv_free(&records->parser);
    text_lines_close(records->lines);
    free(records->record.fields);
    free(records->text);
    free(records);
}

int64_t records_position(const struct records *records)
{
    return text_lines_position(records->lines);
}

/* The length of the space that `text` starts with, or 0. No-break spaces count too. */
static size_t space_length(const char *text, size_t length)
{
    if (length >= 1 && (*text == ' ' || *text == '\t'))
        return 1;
    return length >= 2 && text[0] == '\xC2' && text[1] == '\xA0' ? 2 : 0;
}

static const char *trim(const char *text, size_t *length)
{
    for (size_t space; (space = space_length(text, *length)); *length -= space)
        text += space;
    for (;;) {
        if (*length >= 1 && space_length(text + *length - 1, 1))
            *length -= 1;
        else if (*length >= 2 && space_length(text + *length - 2, 2) == 2)
            *length -= 2;
        else
            return text;
    }
}

static bool is_half_of_day(const char *text)
{
    return strcasecmp(text, "AM") == 0 || strcasecmp(text, "PM") == 0;
}

static void on_field(void *data, size_t length, void *context)
{
    struct records *records = context;
    struct record *record = &records->record;
    if (!data && records->is_aligned) {
        records->after_wide_gap = true;
        return;
    }
    struct record_field *fields =
        array_grow(record->fields, &records->capacity, record->count + 1, sizeof *fields);
    if (!fields) {
        records->lacks_memory = true;
        return;
    }
    record->fields = fields;

    const char *trimmed = trim(data ? data : "", &length);
    char *text = memcpy(records->text + records->length, trimmed, length);
    text[length] = '\0';
    records->length += length + 1;
    const bool is_near = records->is_aligned && record->count > 0 && !records->after_wide_gap;
    records->after_wide_gap = false;
    if (is_near && is_half_of_day(text) && strchr(fields[record->count - 1].text, ':')) {
        text[-1] = ' ';
        return;
    }
    fields[record->count++] = (struct record_field){text, is_near};
    if (length > 0)
        record->used = record->count;
}

static void on_record_end(int terminator, void *context)
{
    (void)terminator;
    struct records *records = context;
    records->is_complete = true;
}

static int feed_line(struct records *records, const struct line *line, struct error *err)
{
    char *text = line->text;
    for (char *tab = text; records->is_aligned && (tab = strchr(tab, '\t'));)
        *tab = ' ';
    char *first = text + strspn(text, " ");
    /* "#N/A" and its like are values. */
    if (records->bytes_fed == 0 && *first == '#' && !field_starts_with_error(first)) {
        records->record.is_comment = true;
        text = first + strspn(first, "#");
    }
    const size_t length = line->length - (size_t)(text - line->text) + 1;
    records->bytes_fed += length;
    if (records->bytes_fed > LONGEST_LINE + 1)
        return line_error(err, records->record.line,
                          "a quote opens here and is not closed within 1 MiB");
    text[length - 1] = '\n';
    if (csv_parse(&records->parser, text, length, on_field, on_record_end, records) != length ||
        records->lacks_memory)
        return error_no_memory(err);
    return 0;
}

static void start_record(struct records *records, const struct line *line, bool follows_blank)
{
    records->record = (struct record){.fields = records->record.fields,
                                      .line = line->number,
                                      .follows_blank = follows_blank,
                                      .may_be_cut = line->may_be_cut};
    records->length = records->bytes_fed = 0;
    records->is_complete = records->after_wide_gap = false;
}

/* A blank line completes no record, and neither does one that ends within quotes. */
static bool is_within_quotes(const struct records *records)
{
    return !records->is_complete && records->parser.quoted;
}

int records_next(struct records *records, struct record **record, struct error *err)
{
    struct record *next = *record = &records->record;
    for (bool follows_blank = false;; follows_blank = true) {
        struct line line;
        int status = text_lines_next(records->lines, &line, err);
        if (status <= 0)
            return status;
        start_record(records, &line, follows_blank);
        while (status > 0) {
            if (feed_line(records, &line, err) < 0)
                return -1;
            if (is_within_quotes(records) && next->is_comment)
                csv_fini(&records->parser, on_field, on_record_end, records);
            if (!is_within_quotes(records))
                break;
            status = text_lines_next(records->lines, &line, err);
        }
        if (status == 0 && next->may_be_cut && line.number == next->line) {
            line_count_add(&records->passed->half_written, next->line);
            return 0;
        }
        if (status == 0)
            return line_error(err, next->line, "a quote opens here and is never closed");
        if (status < 0 || next->used > 0)
            return status;
    }
}

int records_walk(const struct line_source *source, char delimiter, record_handler handle,
                 void *context, struct error *err)
{
    struct records *records = records_open(source, delimiter, err);
    int status = records ? 0 : -1;
    struct record *record;
    while (status == 0 && (status = records_next(records, &record, err)) > 0)
        status = handle(context, record, err);
    records_close(records);
    return status < 0 ? -1 : 0;
}

struct record *record_copy(const struct record *record)
{
    size_t size = sizeof *record + record->count * sizeof *record->fields;
    for (size_t i = 0; i < record->count; i++)
        size += strlen(record->fields[i].text) + 1;
    struct record *copy = malloc(size);
    if (!copy)
        return NULL;
    *copy = *record;
    copy->fields = (struct record_field *)(copy + 1);
    char *text = (char *)(copy->fields + record->count);
    for (size_t i = 0; i < record->count; i++) {
        copy->fields[i] = (struct record_field){text, record->fields[i].is_near};
        text = stpcpy(text, record->fields[i].text) + 1;
    }
    return copy;
}

size_t record_count_groups(const struct record *record)
{
    size_t count = 0;
    for (size_t i = 0; i < record->count; i++)
        count += !record->fields[i].is_near;
    return count;
}

void record_join_groups(struct record *record)
{
    size_t count = 0;
    for (size_t i = 0; i < record->count; i++) {
        if (record->fields[i].is_near)
            record->fields[i].text[-1] = ' ';
        else
            record->fields[count++] = record->fields[i];
    }
    record->count = record->used = count;
}
