#include "tables/probe.h"

#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "tables/dates.h"

/* With wide rows, a probe makes do with fewer. */
#define ENOUGH_BYTES (1 << 20)
#define ENOUGH_RECORDS 16

enum probe_kind probe_kind_of(const char *text)
{
    unsigned marks;
    struct stamp stamp = {0};
    switch (field_classify(text, &marks)) {
    case FIELD_EMPTY:
    case FIELD_ABSENT:
        return PROBE_NOTHING;
    case FIELD_WORD:
        return stamp_scan(text, &stamp) ? PROBE_TIME : PROBE_WORD;
    default:
        return PROBE_VALUE;
    }
}

size_t probe_count_kind(const struct record *record, enum probe_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < record->used; i++)
        count += probe_kind_of(record->fields[i].text) == kind;
    return count;
}

bool probe_has_values(const struct record *record)
{
    for (size_t i = 0; !record->is_comment && i < record->used; i++) {
        const enum probe_kind kind = probe_kind_of(record->fields[i].text);
        if (kind == PROBE_VALUE || kind == PROBE_TIME)
            return true;
    }
    return false;
}

void probe_free(struct probe *probe)
{
    for (size_t i = 0; i < probe->count; i++)
        free(probe->records[i]);
    probe->count = 0;
}

/* A tie goes to the larger count, since a row is more often cut short than made longer. */
static size_t find_usual_count(const struct probe *probe)
{
    size_t counts[PROBE_RECORDS];
    size_t voters = 0;
    for (size_t i = 0; i < probe->count; i++)
        if (probe_has_values(probe->records[i]))
            counts[voters++] = probe->records[i]->count;

    size_t usual = 0;
    for (size_t i = 0, most = 0; i < voters; i++) {
        size_t votes = 0;
        for (size_t k = 0; k < voters; k++)
            votes += counts[k] == counts[i];
        if (votes > most || (votes == most && counts[i] > usual)) {
            most = votes;
            usual = counts[i];
        }
    }
    return usual;
}

/* After a failure, the probe holds the records that came before it. */
static int read_with(struct probe *probe, char delimiter, FILE *file, int64_t size,
                     struct error *err)
{
    memset(probe, 0, sizeof *probe);
    probe->delimiter = delimiter;
    struct records *records = records_open(file, size, delimiter, err);
    int status = records ? 1 : -1;
    while (status > 0 && probe->count < PROBE_RECORDS &&
           (probe->count < ENOUGH_RECORDS || records_position(records) < ENOUGH_BYTES)) {
        struct record *record;
        status = records_next(records, &record, err);
        if (status > 0 && (probe->records[probe->count] = record_copy(record)))
            probe->count++;
        else if (status > 0)
            status = error_no_memory(err);
    }
    records_close(records);
    probe->usual_count = find_usual_count(probe);
    return status < 0 ? -1 : 0;
}

/* The bytes in fields that are values or times. A wrong delimiter leaves most of them in words. */
static size_t count_understood(const struct probe *probe)
{
    size_t bytes = 0;
    for (size_t i = 0; i < probe->count; i++) {
        const struct record *record = probe->records[i];
        for (size_t k = 0; !record->is_comment && k < record->used; k++) {
            const enum probe_kind kind = probe_kind_of(record->fields[k].text);
            if (kind == PROBE_VALUE || kind == PROBE_TIME)
                bytes += strlen(record->fields[k].text) + 1;
        }
    }
    return bytes;
}

int probe_read(struct probe *probe, FILE *file, int64_t size, struct error *err)
{
    static const char delimiters[] = {',', ';', '\t', '|', RECORDS_ALIGNED};
    char best = ',';
    size_t best_score = 0;
    for (size_t i = 0; i < sizeof delimiters; i++) {
        read_with(probe, delimiters[i], file, size, err); /* A failure recurs if this one wins. */
        /* Spaces also split tables of the other kinds, and find numbers within their words. */
        const size_t score = count_understood(probe) * (delimiters[i] == RECORDS_ALIGNED ? 4 : 5);
        if (score > best_score && (i == 0 || probe->usual_count > 1)) {
            best = delimiters[i];
            best_score = score;
        }
        probe_free(probe);
    }
    return read_with(probe, best, file, size, err);
}
