/* Splits a table's lines into records and fields. */
#ifndef TABLES_RECORDS_H
#define TABLES_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tables/text_lines.h"

/* As a delimiter, it stands for any run of spaces and tabs. */
#define RECORDS_ALIGNED ' '

struct record_field {
    char *text;   /* Without quotes or outer spaces. */
    bool is_near; /* In aligned columns: just one space parts it from the field before. */
};

struct record {
    struct record_field *fields;
    size_t count;
    size_t used;     /* Without the empty fields at the end. Never 0. */
    uint64_t line;   /* Where it starts, from 1. */
    bool is_comment; /* It began with a #, which has been removed. */
    bool follows_blank, may_be_cut;
};

struct records; /* Use it from one thread at a time. After a failure, only close it. */

/* Starts from the top. Returns a reader that the caller releases with records_close(), or NULL. */
struct records *records_open(const struct line_source *source, char delimiter, struct error *err);
void records_close(struct records *records); /* Accepts NULL. */

/* Returns 1 with the next record that is not blank, valid until the next call; 0 at the end; or -1
 * with a message that starts with the line. */
int records_next(struct records *records, struct record **record, struct error *err);

int64_t records_position(const struct records *records);

/* Returns a copy in one block, which the caller releases with free(), or NULL without memory. */
struct record *record_copy(const struct record *record);

/* In aligned columns, a name or a word may hold single spaces. These count the fields that there
 * would be if only wider gaps parted them, and make it so. */
size_t record_count_groups(const struct record *record);
void record_join_groups(struct record *record);

/* Returns 0 to go on, 1 to stop, or -1. It may change the record. */
typedef int (*record_handler)(void *context, struct record *record, struct error *err);

int records_walk(const struct line_source *source, char delimiter, record_handler handle,
                 void *context, struct error *err);

/* The text of a field, or "" beyond the record's end. */
static inline const char *record_text(const struct record *record, size_t field)
{
    return field < record->count ? record->fields[field].text : "";
}

#endif
