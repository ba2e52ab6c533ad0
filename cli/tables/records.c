/* libcsv parses the fields and their quotes. It is fed one line at a time, so that each record
 * knows its line, CR and CRLF end a line as LF does, and a comment cannot open a quote for good. */
#include "tables/records.h"

#include <csv.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/fields.h"

#define BLOCK_SIZE 65536
#define LONGEST_RECORD (1 << 20)
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct records {
    FILE *file;
    int64_t size, position; /* The position is that of the block's end. */
    char block[BLOCK_SIZE + 1];
    char *next, *end;
    bool after_return; /* The last line ended in CR, so an LF now belongs to it. */
    uint64_t line;

    struct csv_parser parser;
    bool is_aligned;

    /* The record in hand. Its fields lie one after the other in `text`. */
    struct record record;
    size_t capacity;
    char *text;
    size_t length, bytes_fed;
    bool after_wide_gap, is_complete, lacks_memory;
};

int line_error(struct error *err, uint64_t line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = ERROR_BAD_REQUEST;
    return error_prefix(err, "line %" PRIu64, line);
}

static int is_never_space(unsigned char byte)
{
    (void)byte;
    return 0;
}

struct records *records_open(FILE *file, int64_t size, char delimiter, struct error *err)
{
    struct records *records = calloc(1, sizeof *records);
    /* Only the pages that get used cost memory. */
    char *text = malloc((size < LONGEST_RECORD ? (size_t)size : LONGEST_RECORD) + 2);
    if (!records || !text) {
        free(records);
        free(text);
        error_no_memory(err);
        return NULL;
    }
    rewind(file);
    records->file = file;
    records->size = size;
    records->next = records->end = records->block;
    records->line = 1;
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
    free(records->record.fields);
    free(records->text);
    free(records);
}

int64_t records_position(const struct records *records)
{
    return records->position - (records->end - records->next);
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

/* Returns 1, 0 at the end, or -1. */
static int read_block(struct records *records, struct error *err)
{
    const int64_t left = records->size - records->position;
    if (left == 0)
        return 0;
    const size_t size =
        fread(records->block, 1, left < BLOCK_SIZE ? (size_t)left : BLOCK_SIZE, records->file);
    if (size == 0)
        return line_error(err, records->line, "%s",
                          ferror(records->file) ? strerror(errno) : "the file has shrunk");
    records->next = records->block;
    records->end = records->block + size;
    *records->end = '\0';
    if (records->position == 0 && strncmp(records->next, BYTE_ORDER_MARK, 3) == 0)
        records->next += 3;
    records->position += (int64_t)size;
    for (char *tab = records->next; records->is_aligned && (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return 1;
}

/* "#N/A" and its like are values. */
static void note_comment(struct records *records)
{
    char *start = records->next + strspn(records->next, " ");
    if (*start != '#' || field_starts_with_error(start))
        return;
    records->record.is_comment = true;
    records->next = start + strspn(start, "#");
}

static int feed(struct records *records, const char *bytes, size_t length, struct error *err)
{
    records->bytes_fed += length;
    if (records->bytes_fed > LONGEST_RECORD)
        return line_error(err, records->record.line, "%s",
                          records->line > records->record.line
                              ? "a quote opens here and is not closed within 1 MiB"
                              : "the line is longer than the limit of 1 MiB");
    if (csv_parse(&records->parser, bytes, length, on_field, on_record_end, records) != length ||
        records->lacks_memory)
        return error_no_memory(err);
    return 0;
}

/* Feeds the parser one line, with an LF whatever it ended in. Returns 1, 0 at the end, or -1. */
static int feed_line(struct records *records, struct error *err)
{
    for (;;) {
        const int status = records->next < records->end ? 1 : read_block(records, err);
        if (status <= 0)
            return status < 0 ? -1 : feed(records, "\n", 1, err);
        if (records->after_return && *records->next == '\n')
            records->next++;
        records->after_return = false;
        if (records->bytes_fed == 0)
            note_comment(records);

        const size_t length = strcspn(records->next, "\r\n");
        if (feed(records, records->next, length, err) < 0)
            return -1;
        records->next += length;
        if (records->next == records->end)
            continue;
        if (*records->next == '\0')
            return line_error(err, records->line,
                              "this is not UTF-8 text; save the table as CSV in UTF-8");
        records->after_return = *records->next++ == '\r';
        records->line++;
        return feed(records, "\n", 1, err) < 0 ? -1 : 1;
    }
}

static void start_record(struct records *records)
{
    records->record = (struct record){.fields = records->record.fields, .line = records->line};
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
    *record = &records->record;
    start_record(records);
    for (;;) {
        const int status = feed_line(records, err);
        if (status < 0)
            return -1;
        if (is_within_quotes(records) && records->record.is_comment)
            csv_fini(&records->parser, on_field, on_record_end, records);
        if (is_within_quotes(records) && status == 0)
            return line_error(err, records->record.line, "a quote opens here and is never closed");
        if (is_within_quotes(records))
            continue;
        if (records->record.used > 0)
            return 1;
        if (status == 0)
            return 0;
        start_record(records);
    }
}

struct record *record_copy(const struct record *record)
{
    const char *first = record->fields[0].text;
    const char *last = record->fields[record->count - 1].text;
    const size_t text_size = (size_t)(last - first) + strlen(last) + 1;
    struct record *copy = malloc(sizeof *copy + record->count * sizeof *copy->fields + text_size);
    if (!copy)
        return NULL;
    *copy = *record;
    copy->fields = (struct record_field *)(copy + 1);
    char *text = memcpy(copy->fields + record->count, first, text_size);
    for (size_t i = 0; i < record->count; i++)
        copy->fields[i] = (struct record_field){text + (record->fields[i].text - first),
                                                record->fields[i].is_near};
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
