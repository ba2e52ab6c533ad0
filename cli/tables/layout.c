/* Header detection. Loggers and spreadsheets put titles, comments and units around their rows and
 * declare none of it, so the layout is inferred from a probe of the first records.
 *
 * 1. The body. The first sure row is the first record of the usual length that could be a row, and
 *    has no word in a column of mostly values.
 * 2. The header. Each record above that row which could name the columns is ranked; see
 *    rank_header(). Without one, the columns are c1, c2 and so on.
 *
 * When in doubt a line is taken as a row or as the header, and so is refused with its number if it
 * does not fit. Passing it over would lose data in silence. */
#include "tables/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/name_map.h"
#include "base/names.h"
#include "base/units.h"
#include "tables/text_file.h"
#include "tables/words.h"

/* Fewer may have the same number of decimals by chance. */
#define ROWS_THAT_SHOW_A_FORMAT 5

/* What the probe's usual records, those of the usual length that hold values, have in common. */
struct body {
    const struct probe *probe;
    bool is_usual[PROBE_RECORDS];
    size_t width; /* Without columns at the end that are always empty. */
    size_t first; /* The first record that is surely a row. */
};

static bool is_unit(const char *text)
{
    return strchr("[(-", *text) || word_is_unit(text) || word_is_among(text, "avg smp unit units");
}

static bool is_row_of_units(const struct record *record)
{
    size_t units = 0;
    for (size_t i = 0; i < record->used; i++)
        units += is_unit(record->fields[i].text);
    /* "time,v" is a header. */
    return 2 * units >= record->used + header_is_time(record->fields[0].text);
}

static size_t count_in_column(const struct body *body, size_t column, enum content kind)
{
    size_t count = 0;
    for (size_t i = 0; i < body->probe->count; i++)
        count +=
            body->is_usual[i] && content_of(body->probe->records[i]->fields[column].text) == kind;
    return count;
}

/* The commonest. A tie goes against words. */
static enum content content_of_column(const struct body *body, size_t column)
{
    size_t counts[CONTENT_WORD + 1] = {0};
    for (size_t i = 0; i < body->probe->count; i++)
        if (body->is_usual[i])
            counts[content_of(body->probe->records[i]->fields[column].text)]++;
    const size_t plain = counts[CONTENT_VALUE] + counts[CONTENT_TIME];
    if (counts[CONTENT_WORD] > plain + counts[CONTENT_QUANTITY])
        return CONTENT_WORD;
    if (counts[CONTENT_QUANTITY] > plain)
        return CONTENT_QUANTITY;
    return counts[CONTENT_TIME] > counts[CONTENT_VALUE] ? CONTENT_TIME : CONTENT_VALUE;
}

static bool is_surely_row(const struct body *body, size_t index)
{
    const struct record *record = body->probe->records[index];
    for (size_t i = 0; body->is_usual[index] && i < record->used; i++) {
        const enum content kind = content_of(record->fields[i].text);
        if (kind != CONTENT_WORD && kind != CONTENT_QUANTITY)
            continue;
        const enum content usual = content_of_column(body, i);
        if (usual != CONTENT_WORD && usual != kind)
            return false;
    }
    return body->is_usual[index];
}

static void find_body(struct body *body, const struct probe *probe)
{
    *body = (struct body){.probe = probe};
    size_t last = 0;
    for (size_t i = 0; i < probe->count; i++) {
        const struct record *record = probe->records[i];
        body->is_usual[i] =
            record->count == probe->usual_count && probe_could_be_row(probe, record);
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
                                    !header_is_time(header->fields[0].text));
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
                                      !header_is_time(record->fields[1].text));
}

static bool could_be_header(const struct body *body, struct record *record)
{
    const size_t count = body->probe->usual_count;
    if (has_spaced_names(body, record))
        record_join_groups(record);
    if (content_count(record, CONTENT_TIME) > 0 ||
        content_count(record, CONTENT_WORD) + content_count(record, CONTENT_QUANTITY) == 0)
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
        if (header_is_time(record->fields[i].text) && !header_is_zone(record->fields[i].text))
            return true;
    return false;
}

static bool has_distinct_names(const struct record *record)
{
    struct name_map seen = {0};
    struct error ignored;
    bool is_distinct = true;
    for (size_t i = 0; is_distinct && i < record->used; i++) {
        char *name = record->fields[i].text;
        if (name_check(name, &ignored) == 0)
            is_distinct =
                !name_map_get(&seen, name) && name_map_put(&seen, name, name, &ignored) == 0;
    }
    name_map_clear(&seen, NULL);
    return is_distinct;
}

/* A header may have titles above it and units below. Each of these outranks all that follow. */
enum {
    RANK_NO_NUMBERS = 32,
    RANK_NOT_UNITS = 16,
    RANK_DISTINCT = 8,
    RANK_NAMES_TIME = 4,
    RANK_NOT_COMMENT = 2,
    RANK_FITS = 1,
};

static int rank_header(const struct body *body, struct record *record)
{
    if (!could_be_header(body, record))
        return 0;
    return RANK_NO_NUMBERS * (content_count(record, CONTENT_VALUE) == 0) +
           RANK_NOT_UNITS * !is_row_of_units(record) + RANK_DISTINCT * has_distinct_names(record) +
           RANK_NAMES_TIME * names_time(record) + RANK_NOT_COMMENT * !record->is_comment +
           RANK_FITS;
}

/* For a line of words that does not fit the rows. Names that do not fit are better refused than
 * taken for a title. */
static bool is_title(const struct body *body, const struct record *record)
{
    const struct probe *probe = body->probe;
    const bool may_be_prose =
        !names_time(record) && content_count(probe->records[body->first], CONTENT_WORD) == 0;
    if (probe->delimiter == RECORDS_ALIGNED && record_count_groups(record) == 1)
        return record->used == 1 || may_be_prose;
    if (record->used > 1) /* "Dryer trial, second run". */
        return may_be_prose && 2 * record->count <= probe->usual_count &&
               strchr(record->fields[0].text, ' ');
    /* One column with decimal commas looks like two. */
    return probe->delimiter != ',' || probe->usual_count > 2 ||
           count_in_column(body, 0, CONTENT_TIME) > 0;
}

/* The index of the header, or body->first if there is none. */
static size_t find_header(const struct body *body)
{
    const int plain = RANK_NO_NUMBERS | RANK_NOT_UNITS | RANK_DISTINCT | RANK_NOT_COMMENT;
    struct record *const *records = body->probe->records;
    size_t best = body->first;
    int best_rank = 0;
    bool best_has_own_rows = false; /* It heads a table of the site's or the logger's details. */
    for (size_t i = 0; i < body->first; i++) {
        const int rank = rank_header(body, records[i]);
        /* Of equals the later wins, but the unit under a time's name may be such a name too. */
        const bool is_under_best = i == best + 1 && names_time(records[i]);
        if (rank > best_rank || (rank > 0 && rank == best_rank && !is_under_best) ||
            (best_has_own_rows && (rank & plain) == plain)) {
            best = i;
            best_rank = rank;
            best_has_own_rows = false;
        } else if (content_has_values(records[i])) {
            best_has_own_rows = true;
        }
    }
    if (best < body->first)
        return best;
    for (size_t i = body->first; i-- > 0;)
        if (!records[i]->is_comment && !content_has_values(records[i]))
            return is_title(body, records[i]) ? body->first : i;
    return body->first;
}

/* As in "Serial,1041,1042" or "Range:,0,100", under the header. */
static bool describes_columns(const struct record *record)
{
    const char *label = record->fields[0].text;
    return content_count(record, CONTENT_TIME) == 0 &&
           ((*label && label[strlen(label) - 1] == ':') ||
            word_is_among(label, "unit units einheit serial serialnumber sn id channel address "
                                 "range scale offset gain height depth description type"));
}

/* A broken row just before the sure ones must be refused, not passed over. */
static size_t find_first_row(const struct body *body, size_t header)
{
    const bool has_header = header < body->first;
    for (size_t i = has_header ? header + 1 : 0; i < body->first; i++) {
        const struct record *record = body->probe->records[i];
        if (has_header ? content_has_values(record) && !describes_columns(record)
                       : body->is_usual[i])
            return i;
    }
    return body->first;
}

static bool holds_times(const struct body *body, size_t column)
{
    return content_is_time(body->probe->records[body->first]->fields[column].text) ||
           content_of_column(body, column) == CONTENT_TIME;
}

/* The measure of the last field, if it is the same in at least `least` whole rows; or 0. */
static size_t measure_last(const struct body *body, size_t (*measure)(const char *), size_t least)
{
    struct record *const *records = body->probe->records;
    const size_t first = measure(records[body->first]->fields[body->width - 1].text);
    size_t count = 0;
    for (size_t i = body->first; i < body->probe->count; i++) {
        if (!body->is_usual[i] || records[i]->may_be_cut)
            continue;
        if (measure(records[i]->fields[body->width - 1].text) != first)
            return 0;
        count++;
    }
    return count >= least ? first : 0;
}

static void describe_rows(struct layout *layout, const struct body *body)
{
    const size_t last = body->width - 1;
    for (size_t column = 0; column < body->width && !layout->has_times; column++)
        layout->has_times = holds_times(body, column);
    layout->first_content = holds_times(body, 0) ? CONTENT_TIME : content_of_column(body, 0);
    layout->last_content = content_of_column(body, last);
    if (holds_times(body, last))
        layout->last_length = measure_last(body, strlen, 1);
    else if (layout->last_content == CONTENT_VALUE)
        layout->last_decimals = measure_last(body, content_decimals, ROWS_THAT_SHOW_A_FORMAT);
}

static int keep_above(struct layout *layout, const struct probe *probe, size_t count,
                      struct error *err)
{
    layout->above = calloc_or_error(count + 1, sizeof(struct record *), err);
    if (!layout->above)
        return -1;
    for (; layout->above_count < count; layout->above_count++) {
        layout->above[layout->above_count] = record_copy(probe->records[layout->above_count]);
        if (!layout->above[layout->above_count])
            return error_no_memory(err);
    }
    return 0;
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
        return line_error(err, line, "the header is not UTF-8 text; " TEXT_ENCODING_REMEDY);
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
    layout->names = calloc_or_error(width + 1, sizeof *layout->names, err);
    if (!layout->names)
        return -1;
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
    const size_t first_row = find_first_row(&body, index);
    layout->first_line = probe->records[first_row]->line;
    describe_rows(layout, &body);
    if (keep_above(layout, probe, first_row, err) < 0)
        return -1;
    if (index == body.first)
        return name_columns(layout, probe->usual_count, err);

    const struct record *header = probe->records[index];
    layout->header = layout->above[index];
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
    for (size_t i = 0; i < layout->above_count; i++)
        free(layout->above[i]);
    free(layout->above);
}

static int find_column(const struct layout *layout, const char *flag, const char *name,
                       size_t *column, struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (*column = 0; *column < layout->width; ++*column) {
        if (name_equal(layout->names[*column], name))
            return 0;
        nearest_name_offer(&nearest, layout->names[*column]);
    }
    error_set(err, ERROR_BAD_REQUEST, "%s: there is no column \"%s\"", flag, name);
    return nearest_name_suggest(&nearest, err);
}

int layout_find_columns(const struct layout *layout, const char *flag, const char *list,
                        size_t *columns, size_t most, size_t *count, struct error *err)
{
    *count = 1;
    if (find_column(layout, flag, list, columns, err) == 0) /* A name may hold a comma. */
        return 0;
    char *copy = strdup(list);
    int result = copy ? 0 : error_no_memory(err);
    *count = 0;
    for (char *rest = copy, *name; result == 0 && (name = strsep(&rest, ","));) {
        if (*count == most)
            result = error_set(err, ERROR_BAD_REQUEST, "%s names too many columns", flag);
        else
            result = find_column(layout, flag, name, &columns[(*count)++], err);
    }
    free(copy);
    return result;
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
