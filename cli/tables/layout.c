/* Dialect and header detection, also called sniffing. Loggers and spreadsheets put titles, comments
 * and units around their rows and declare none of it, so the layout is inferred from a probe: the
 * first PROBE_RECORDS records.
 *
 * 1. The delimiter. The probe is split by each candidate, and the one that leaves the most bytes in
 *    fields that parse as values or times wins. Spaces count only 4/5 as much as the others.
 * 2. The body. Records that hold values vote on the usual number of fields. The first sure row is
 *    the first such record with no word in a column of mostly values.
 * 3. The header. Each record above that row which could name the columns is ranked; see
 *    rank_header(). Without one, the columns are c1, c2 and so on.
 *
 * When in doubt a line is taken as a row or as the header, and so is refused with its number if it
 * does not fit. Passing it over would lose data in silence. */
#include "tables/layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/name_map.h"
#include "base/names.h"
#include "base/units.h"
#include "tables/dates.h"

/* With wide rows, a probe makes do with fewer. */
#define ENOUGH_BYTES (1 << 20)
#define ENOUGH_RECORDS 16

enum content {
    CONTENT_NONE,  /* Empty, or a dash or the like, which a row of units may hold too. */
    CONTENT_VALUE, /* A number, a gap or a switch. */
    CONTENT_TIME,  /* A date, a time of day or both. */
    CONTENT_WORD,
};

static enum content content_of(const char *text)
{
    unsigned marks;
    struct stamp stamp = {0};
    switch (field_classify(text, &marks)) {
    case FIELD_EMPTY:
    case FIELD_ABSENT:
        return CONTENT_NONE;
    case FIELD_WORD:
        return stamp_scan(text, &stamp) ? CONTENT_TIME : CONTENT_WORD;
    default:
        return CONTENT_VALUE;
    }
}

static size_t count_in_record(const struct record *record, enum content kind)
{
    size_t count = 0;
    for (size_t i = 0; i < record->used; i++)
        count += content_of(record->fields[i].text) == kind;
    return count;
}

/* Whether it has a value or a time, and is no comment. */
static bool has_values(const struct record *record)
{
    for (size_t i = 0; !record->is_comment && i < record->used; i++) {
        const enum content kind = content_of(record->fields[i].text);
        if (kind == CONTENT_VALUE || kind == CONTENT_TIME)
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
        if (has_values(probe->records[i]))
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
        if (status <= 0)
            break;
        probe->records[probe->count] = record_copy(record);
        if (probe->records[probe->count])
            probe->count++;
        else
            status = error_no_memory(err);
    }
    records_close(records);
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
            if (kind == CONTENT_VALUE || kind == CONTENT_TIME)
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
        const size_t score = count_parsed_bytes(probe) * (delimiters[i] == RECORDS_ALIGNED ? 4 : 5);
        if (score > best_score && (i == 0 || probe->usual_count > 1)) {
            best = delimiters[i];
            best_score = score;
        }
        probe_free(probe);
    }
    return read_with(probe, best, file, size, err);
}

/* What the probe's usual records, those of the usual length that hold values, have in common. */
struct body {
    const struct probe *probe;
    bool is_usual[PROBE_RECORDS];
    size_t width; /* Without columns at the end that are always empty. */
    size_t first; /* The first record that is surely a row. */
};

/* Whether the text has one of the words, with no letter on either side. */
static bool has_word(const char *text, const char *const *words, size_t count)
{
    while (*text) {
        size_t length = 0;
        while (isalpha((unsigned char)text[length]))
            length++;
        for (size_t i = 0; length > 0 && i < count; i++)
            if (strlen(words[i]) == length && strncasecmp(text, words[i], length) == 0)
                return true;
        text += length ? length : 1;
    }
    return false;
}

bool layout_is_time_name(const char *name)
{
    static const char *const words[] = {"time",  "timestamp", "date", "datetime", "ts",
                                        "epoch", "unixtime",  "utc",  "unix"};
    return name_equal(name, "t") || has_word(name, words, ARRAY_LENGTH(words));
}

static bool is_unit(const char *text)
{
    static const char *const units[] = {
        "s",  "ms",  "h",   "m",   "mm",   "kg",  "g",   "l",   "c",    "k",    "deg", "degc",
        "pa", "kpa", "hpa", "bar", "mbar", "psi", "v",   "mv",  "a",    "ma",   "w",   "kw",
        "mw", "kwh", "hz",  "rpm", "ppm",  "lux", "avg", "smp", "unit", "units"};
    if (strchr("[(-", *text) ||
        (strlen(text) <= 8 && (strpbrk(text, "/%") || strstr(text, "\u00B0"))))
        return true;
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++)
        if (strcasecmp(text, units[i]) == 0)
            return true;
    return false;
}

static bool is_row_of_units(const struct record *record)
{
    size_t units = 0;
    for (size_t i = 0; i < record->used; i++)
        units += is_unit(record->fields[i].text);
    return 2 * units >= record->used;
}

static size_t count_in_column(const struct body *body, size_t column, enum content kind)
{
    size_t count = 0;
    for (size_t i = 0; i < body->probe->count; i++)
        count +=
            body->is_usual[i] && content_of(body->probe->records[i]->fields[column].text) == kind;
    return count;
}

static bool holds_values(const struct body *body, size_t column)
{
    const size_t values =
        count_in_column(body, column, CONTENT_VALUE) + count_in_column(body, column, CONTENT_TIME);
    return values >= count_in_column(body, column, CONTENT_WORD);
}

static bool is_surely_row(const struct body *body, size_t index)
{
    const struct record *record = body->probe->records[index];
    for (size_t i = 0; body->is_usual[index] && i < record->used; i++)
        if (content_of(record->fields[i].text) == CONTENT_WORD && holds_values(body, i))
            return false;
    return body->is_usual[index];
}

static void find_body(struct body *body, const struct probe *probe)
{
    *body = (struct body){.probe = probe};
    size_t last = 0;
    for (size_t i = 0; i < probe->count; i++) {
        const struct record *record = probe->records[i];
        body->is_usual[i] = record->count == probe->usual_count && has_values(record);
        if (body->is_usual[i] && record->used > body->width)
            body->width = record->used;
        if (body->is_usual[i])
            last = i;
    }
    while (body->first < last && !is_surely_row(body, body->first))
        body->first++;
}

/* In aligned columns, one name may stand over both the date and the time of day. */
static bool starts_with_two_times(const struct body *body)
{
    return body->width > 1 && count_in_column(body, 0, CONTENT_TIME) > 0 &&
           count_in_column(body, 1, CONTENT_TIME) > 0;
}

/* R writes a header with no name for its row names, which count up or are words or times. */
static bool has_row_names(const struct body *body, const struct record *header)
{
    if (header->count + 1 != body->probe->usual_count || header->used + 1 != body->width)
        return false;
    if (starts_with_two_times(body))
        return true;
    if (count_in_column(body, 0, CONTENT_VALUE) == 0)
        return header->used > 1 && (count_in_column(body, 1, CONTENT_TIME) > 0 ||
                                    !layout_is_time_name(header->fields[0].text));
    double before = -1;
    for (size_t i = body->first; i < body->probe->count; i++) {
        const char *text = body->probe->records[i]->fields[0].text;
        double number;
        if (!body->is_usual[i])
            continue;
        if (text[strspn(text, "0123456789")] || !number_parse(text, &number) || number <= before)
            return false;
        before = number;
    }
    /* Times since 1970 count up too. */
    return header->used > 1 && before < 1e9;
}

/* Whether aligned names fit the rows better if single spaces are part of them. */
static bool has_spaced_names(const struct body *body, const struct record *record)
{
    const size_t count = body->probe->usual_count;
    const size_t groups = record_count_groups(record);
    if (groups == record->count || (groups != count && groups + 1 != count))
        return false;
    return record->count != count || (starts_with_two_times(body) && !record->fields[1].is_near &&
                                      !layout_is_time_name(record->fields[1].text));
}

static bool could_be_header(const struct body *body, struct record *record)
{
    const size_t count = body->probe->usual_count;
    if (has_spaced_names(body, record))
        record_join_groups(record);
    if (count_in_record(record, CONTENT_TIME) > 0 || count_in_record(record, CONTENT_WORD) == 0)
        return false;
    if (record->count < body->width || record->used > count)
        return has_row_names(body, record);
    size_t named = 0;
    for (size_t i = 1; i < body->width; i++)
        named += *record->fields[i].text != '\0';
    return body->width == 1 || 2 * named > body->width - 1;
}

static bool names_time(const struct record *record)
{
    for (size_t i = 0; i < record->used; i++)
        if (layout_is_time_name(record->fields[i].text))
            return true;
    return false;
}

/* Higher is likelier. A header may have titles above it and units below. The weights are powers of
 * two, so each test outranks all later ones: no numbers, not units, names a time, not a comment. */
static int rank_header(const struct record *record)
{
    const bool is_wordy = count_in_record(record, CONTENT_VALUE) == 0;
    return 1 + 8 * is_wordy + 4 * !is_row_of_units(record) + 2 * names_time(record) +
           !record->is_comment;
}

/* The index of the header, or body->first if there is none. */
static size_t find_header(const struct body *body)
{
    struct record *const *records = body->probe->records;
    size_t best = body->first;
    int best_rank = 0;
    for (size_t i = 0; i < body->first; i++) {
        const int rank = could_be_header(body, records[i]) ? rank_header(records[i]) : 0;
        /* Of equals the later wins, but the unit under a time's name may be such a name too. */
        const bool is_under_best = i == best + 1 && names_time(records[i]);
        if (rank > best_rank || (rank > 0 && rank == best_rank && !is_under_best)) {
            best = i;
            best_rank = rank;
        }
    }
    if (best < body->first)
        return best;

    /* Names that do not fit the rows are better refused than taken for a title. */
    for (size_t i = body->first; i-- > 0;)
        if (!records[i]->is_comment && !has_values(records[i]))
            return records[i]->used > 1 || body->probe->delimiter == ',' ? i : body->first;
    return body->first;
}

/* A broken row just before the sure ones must be refused, not passed over. */
static size_t find_first_row(const struct body *body, size_t header)
{
    const bool has_header = header < body->first;
    for (size_t i = has_header ? header + 1 : 0; i < body->first; i++)
        if (has_header ? has_values(body->probe->records[i]) : body->is_usual[i])
            return i;
    return body->first;
}

static char *make_name(const struct layout *layout, size_t column)
{
    const struct record *header = layout->header;
    const size_t field = column - layout->has_row_names;
    char *name = NULL;
    if (!header || field >= header->used || !*header->fields[field].text)
        return asprintf(&name, "c%zu", column + 1) < 0 ? NULL : name;
    name = strdup(field_unguarded(header->fields[field].text));
    for (char *at = name; at && (at = strpbrk(at, "\n\t"));) /* Text that was wrapped. */
        *at = ' ';
    return name;
}

static int name_column(struct layout *layout, size_t column, struct name_map *seen,
                       struct error *err)
{
    const uint64_t line = layout->header ? layout->header->line : layout->first_line;
    char *name = layout->names[column] = make_name(layout, column);
    if (!name)
        return error_no_memory(err);
    if (!text_is_utf8(name, strlen(name)))
        return line_error(err, line,
                          "the header is not UTF-8 text; save the table as CSV in UTF-8");
    if (name_check(name, err) < 0)
        return error_prefix(err, "line %" PRIu64 ", column %zu", line, column + 1);
    const char *twin = name_map_get(seen, name);
    if (twin)
        return line_error(err, line,
                          "the columns \"%s\" and \"%s\" have the same name (case and spacing do "
                          "not count); rename one",
                          twin, name);
    return name_map_put(seen, name, name, err);
}

static int name_columns(struct layout *layout, size_t width, struct error *err)
{
    layout->names = calloc(width + 1, sizeof *layout->names);
    if (!layout->names)
        return error_no_memory(err);
    struct name_map seen = {0};
    int result = 0;
    while (result == 0 && layout->width < width)
        result = name_column(layout, layout->width++, &seen, err);
    name_map_clear(&seen, NULL);
    return result;
}

int layout_find(struct layout *layout, struct probe *probe, struct error *err)
{
    *layout = (struct layout){.delimiter = probe->delimiter};
    if (probe->usual_count == 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s",
                         probe->count ? "there are no rows of numbers or times" : "it is empty");
    struct body body;
    find_body(&body, probe);
    const size_t index = find_header(&body);
    layout->first_line = probe->records[find_first_row(&body, index)]->line;
    if (index == body.first)
        return name_columns(layout, probe->usual_count, err);

    const struct record *header = layout->header = record_copy(probe->records[index]);
    if (!header)
        return error_no_memory(err);
    layout->has_row_names = has_row_names(&body, header);
    const size_t named = header->used + layout->has_row_names;
    const size_t filled = body.width < header->count ? body.width : header->count;
    return name_columns(layout, named > filled ? named : filled, err);
}

void layout_free(struct layout *layout)
{
    for (size_t i = 0; i < layout->width; i++)
        free(layout->names[i]);
    free(layout->names);
    free(layout->header);
}

/* As where files were joined, or a logger started again. */
static bool repeats_header(const struct record *header, const struct record *record)
{
    bool same = header && header->used == record->used;
    for (size_t i = 0; same && i < record->used; i++)
        same = strcmp(header->fields[i].text, record->fields[i].text) == 0;
    return same;
}

bool layout_is_summary(const struct record *record)
{
    static const char *const words[] = {"total", "totals",  "grand total", "subtotal",
                                        "sum",   "average", "mean"};
    char first[32];
    if (record->used == 0 || !isalpha((unsigned char)*record->fields[0].text))
        return false;
    snprintf(first, sizeof first, "%.*s", (int)strcspn(record->fields[0].text, ":"),
             record->fields[0].text);
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        if (name_equal(first, words[i]))
            return true;
    return false;
}

/* As around a table that was copied from a chat or a README. */
static bool is_fence(const struct record *record)
{
    return record->used == 1 && strncmp(record->fields[0].text, "```", 3) == 0;
}

int layout_take_row(const struct layout *layout, struct record *record, struct error *err)
{
    if (record->line < layout->first_line || record->is_comment ||
        repeats_header(layout->header, record) || layout_is_summary(record) || is_fence(record))
        return 0;
    if (record->used > layout->width && record_count_groups(record) == layout->width &&
        layout->delimiter == RECORDS_ALIGNED)
        record_join_groups(record);
    if (record->count >= layout->width && record->used <= layout->width)
        return 1;

    const bool is_short = record->count < layout->width;
    const size_t count = is_short ? record->count : record->used;
    char source[48] = "the other rows have";
    if (layout->header)
        snprintf(source, sizeof source, "the header on line %" PRIu64 " has", layout->header->line);
    return line_error(err, record->line, "the row has %zu field%s, but %s %zu; %s", count,
                      count == 1 ? "" : "s", source, layout->width,
                      is_short ? "complete the row or remove it"
                               : "name every column, and quote any value that holds the separator");
}

void layout_describe(const struct layout *layout, FILE *out)
{
    static const char *const names[] = {[','] = "commas",
                                        [';'] = "semicolons",
                                        ['\t'] = "tabs",
                                        ['|'] = "bars",
                                        [RECORDS_ALIGNED] = "spaces"};
    fprintf(out, "separated by %s; ", names[(size_t)layout->delimiter]);
    const uint64_t header_line = layout->header ? layout->header->line : 0;
    if (layout->header)
        fprintf(out, "header on line %" PRIu64, header_line);
    else
        fprintf(out, "no header, so the columns are c1 to c%zu", layout->width);
    if (layout->first_line > header_line + 1)
        fprintf(out, ", rows from line %" PRIu64, layout->first_line);
    if (layout->has_row_names)
        fputs("; the first field has no name", out);
}
