/* Dialect detection, also called sniffing. The first records are split by each delimiter in turn,
 * and the one that leaves the most bytes in fields that parse as values or times wins. Spaces count
 * only 4/5 as much as the others. The records that could be rows then vote on their length. */
#include "tables/probe.h"

#include <stdlib.h>
#include <string.h>

#include "tables/content.h"

/* With wide rows, a probe makes do with fewer. */
#define ENOUGH_BYTES (1 << 20)
#define ENOUGH_RECORDS 16

static bool has_readings(const struct record *record)
{
    return content_has_values(record) ||
           (!record->is_comment && content_count(record, CONTENT_QUANTITY) > 0);
}

static bool has_time_and_value(const struct record *record)
{
    bool has_time = false, has_value = false;
    for (size_t i = 0; !record->is_comment && !(has_time && has_value) && i < record->used; i++) {
        const char *text = record->fields[i].text;
        if (!has_time && content_is_time(text))
            has_time = true;
        else
            has_value |= content_of(text) == CONTENT_VALUE || content_of(text) == CONTENT_QUANTITY;
    }
    return has_time && has_value;
}

/* A logger's details, such as "Serial,1041" and "Start,2026-01-31", may outnumber a short table's
 * rows, but they have a time or a value and not both. If many lines of values come after the last
 * that has both, then it is the other way round. */
static bool is_timed(const struct probe *probe)
{
    size_t timed = 0, later = 0;
    for (size_t i = 0; i < probe->count; i++) {
        const bool has_both = has_time_and_value(probe->records[i]);
        timed += has_both;
        later = has_both ? 0 : later + has_readings(probe->records[i]);
    }
    return timed > 0 && later <= 2 * timed;
}

bool probe_could_be_row(const struct probe *probe, const struct record *record)
{
    if (!probe->is_timed || content_of(record->fields[0].text) != CONTENT_WORD)
        return has_readings(record);
    return has_time_and_value(record);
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
        if (probe_could_be_row(probe, probe->records[i]))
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
static int read_with(struct probe *probe, char delimiter, const struct line_source *source,
                     struct error *err)
{
    memset(probe, 0, sizeof *probe);
    probe->delimiter = delimiter;
    struct records *records = records_open(source, delimiter, err);
    int status = records ? 1 : -1;
    while (status > 0 && probe->count < PROBE_RECORDS &&
           (probe->count < ENOUGH_RECORDS || records_position(records) < ENOUGH_BYTES)) {
        struct record *record;
        status = records_next(records, &record, err);
        if (status <= 0)
            break;
        /* Of a long run of comments, only the last may still be the header. */
        if (record->is_comment && probe->count > PROBE_RECORDS / 2 &&
            probe->records[probe->count - 1]->is_comment)
            free(probe->records[--probe->count]);
        probe->records[probe->count] = record_copy(record);
        if (probe->records[probe->count])
            probe->count++;
        else
            status = error_no_memory(err);
    }
    records_close(records);
    probe->is_timed = is_timed(probe);
    probe->usual_count = find_usual_count(probe);
    return status < 0 ? -1 : 0;
}

/* The bytes in fields that are values or times. A wrong delimiter leaves most of them in words. */
static size_t count_parsed_bytes(const struct probe *probe)
{
    size_t bytes = 0;
    for (size_t i = 0; i < probe->count; i++) {
        const struct record *record = probe->records[i];
        for (size_t k = 0; !record->is_comment && k < record->used; k++) {
            const enum content kind = content_of(record->fields[k].text);
            /* A whole line, such as "2026-01-31 12.25" or "12 ok", may look like one of these. */
            const bool is_compound = kind == CONTENT_TIME || kind == CONTENT_QUANTITY;
            if (kind == CONTENT_VALUE || (is_compound && record->count > 1))
                bytes += strlen(record->fields[k].text) + 1;
        }
    }
    return bytes;
}

int probe_read(struct probe *probe, const struct line_source *source, struct error *err)
{
    static const char delimiters[] = {',', ';', '\t', '|', RECORDS_ALIGNED};
    char best = ',';
    size_t best_score = 0;
    for (size_t i = 0; i < sizeof delimiters; i++) {
        read_with(probe, delimiters[i], source, err); /* A failure recurs if this one wins. */
        /* Spaces also split tables of the other kinds, and find numbers within their words. */
        const size_t score = count_parsed_bytes(probe) * (delimiters[i] == RECORDS_ALIGNED ? 4 : 5);
        if (score > best_score && (i == 0 || probe->usual_count > 1)) {
            best = delimiters[i];
            best_score = score;
        }
        probe_free(probe);
    }
    return read_with(probe, best, source, err);
}
