/* The start of a table, split by the delimiter that makes the most sense of it. */
#ifndef TABLES_PROBE_H
#define TABLES_PROBE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "tables/records.h"

#define PROBE_RECORDS 500

struct probe {
    char delimiter;
    struct record *records[PROBE_RECORDS];
    size_t count;
    size_t usual_count; /* Of the fields in a record that holds values. 0 if none does. */
};

enum probe_kind {
    PROBE_NOTHING, /* Empty, or a dash or the like, which a row of units may hold too. */
    PROBE_VALUE,   /* A number, a gap or a switch. */
    PROBE_TIME,    /* A date, a time of day or both. */
    PROBE_WORD,
};

/* Release the probe with probe_free(), also after a failure. */
int probe_read(struct probe *probe, FILE *file, int64_t size, struct error *err);
void probe_free(struct probe *probe);

enum probe_kind probe_kind_of(const char *text);
size_t probe_count_kind(const struct record *record, enum probe_kind kind);

/* Whether it has a value or a time, and is no comment. */
bool probe_has_values(const struct record *record);

#endif
