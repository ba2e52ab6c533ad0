/* A table is read in several passes, so that memory does not grow with it and a broken file is
 * refused before any of it is used:
 *
 * 1. The file becomes rows under named columns (rows.c). The first give the time columns
 *    (time_search.c).
 * 2. If dates could be day first or month first, rows are read until one shows which.
 * 3. If columns may name sources or give qualities, a survey settles their roles (roles.c).
 * 4. Every row is checked, which finds the channels and settles what each holds (column_types.c).
 * 5. table_read() gives the samples. */
#include "tables/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tables/channels.h"
#include "tables/time_search.h"

#define NOT_IN_SUMMARY SIZE_MAX

struct table {
    struct table_options options;
    char *name;
    struct rows rows;
    struct time_columns times;
    struct roles roles;
    struct channels channels;

    /* For each of channels.items. summarise() moves the spans to their places. */
    struct time_span *spans;
    size_t span_count, span_capacity;
    size_t *places; /* Among the summary's columns. */

    struct time_order order;
    struct example status_word;
    uint64_t line;

    struct table_summary summary;
    const char **columns, **skipped, *name_columns[SURVEY_MOST_KEYS];
    const struct column **types;
    char *description;
};

static int keep_first_row(void *context, struct record *row, struct error *err)
{
    struct probe *first = context;
    first->records[first->count] = record_copy(row);
    if (!first->records[first->count])
        return error_no_memory(err);
    /* With wide rows, it makes do with fewer. */
    return ++first->count == PROBE_RECORDS ||
           (first->count >= 16 && first->count * row->count > 200000);
}

struct order_search {
    struct time_columns *times;
    struct example doubtful;
};

static int look_for_order(void *context, struct record *row, struct error *err)
{
    struct order_search *search = context;
    struct example *doubtful = &search->doubtful;
    struct time_columns *times = search->times;
    struct stamp stamp;
    if (time_columns_stamp(times, row, &stamp, err) < 0)
        return -1;
    if (!stamp.may_swap)
        return 0;
    if (stamp.civil.day > 12 || stamp.civil.month > 12) {
        times->order = stamp.civil.day > 12 ? DATE_ORDER_DMY : DATE_ORDER_MDY;
        times->order_line = row->line;
        return 1;
    }
    if (!doubtful->line && !stamp.is_dotted && stamp.civil.day != stamp.civil.month) {
        doubtful->line = row->line;
        snprintf(doubtful->text, sizeof doubtful->text, "%s",
                 row->fields[times->columns[TIME_DATE]].text);
    }
    return 0;
}

/* Date order. 03/04/2025 is in April in most of the world, and in March in the United States. The
 * first date with a part above 12 settles the order for the whole file. If there is none, the file
 * is refused, as a guess would misplace its samples by months. Two kinds of date raise no doubt:
 * dotted ones, which are day first, and those whose day and month are equal. */
static int settle_date_order(struct table *table, struct error *err)
{
    struct time_columns *times = &table->times;
    struct order_search search = {times, {0}};
    if (!times->may_swap || times->order)
        return 0;
    if (rows_walk(&table->rows, look_for_order, &search, err) < 0)
        return -1;
    if (times->order || !search.doubtful.line)
        return 0;
    return line_error(err, search.doubtful.line,
                      "\"%s\" is ambiguous, and no date in the file shows whether the day or the "
                      "month is first; settle it with --date-order dmy or --date-order mdy",
                      search.doubtful.text);
}

static int find_columns(struct table *table, struct error *err)
{
    struct rows *rows = &table->rows;
    struct probe first = {0};
    if (rows->wav) /* Its rows have been dated already, and are not the user's to describe. */
        table->options = (struct table_options){.now = table->options.now, .decimal_mark = '.'};
    int result = rows_walk(rows, keep_first_row, &first, err);
    if (result == 0)
        result = time_search(&table->times, &rows->layout, &table->options, first.records,
                             first.count, err);
    if (result == 0)
        result = settle_date_order(table, err);
    if (result == 0)
        result = roles_find(&table->roles, rows, &table->times, first.records, first.count, err);
    probe_free(&first);
    return result;
}

/* Returns 1 if the value in this column has a bad quality, or 0, or -1. */
static int is_bad(const struct table *table, const struct record *row, size_t column,
                  struct error *err)
{
    const size_t judge = table->roles.columns[column].quality;
    if (judge == ROLES_NO_COLUMN)
        return 0;
    const char *text = row->fields[judge].text;
    const int is_good = quality_judge(text, table->roles.columns[judge].code, table->options.good);
    if (is_good >= 0)
        return !is_good;
    return line_error(err, row->line,
                      "it is not clear whether \"%.80s\" under %s is a good quality; give the good "
                      "ones with --good VALUE, or --quality " TABLE_NO_COLUMNS
                      " if the column is something else",
                      text, table->rows.layout.names[judge]);
}

/* With --value, a column may end before its neighbours do, and its times with it. */
static bool is_blank(const struct table *table, const struct record *row)
{
    if (!table->options.value_columns)
        return false;
    for (size_t i = 0; i < table->rows.layout.width; i++)
        if (table->roles.columns[i].role != ROLE_LEFT_OUT && *row->fields[i].text)
            return false;
    return true;
}

static int add_spans(struct table *table, struct error *err)
{
    const size_t count = table->channels.count;
    if (table->span_count == count)
        return 0;
    struct time_span *spans = array_grow(table->spans, &table->span_capacity, count, sizeof *spans);
    if (!spans)
        return error_no_memory(err);
    for (table->spans = spans; table->span_count < count;)
        spans[table->span_count++] = (struct time_span){0};
    return 0;
}

static int check_row(void *context, struct record *row, struct error *err)
{
    struct table *table = context;
    struct channels *channels = &table->channels;
    struct table_summary *summary = &table->summary;
    if (is_blank(table, row))
        return 0;
    struct source *source = channels_find_source(channels, row, true, err);
    int64_t time;
    if (!source || add_spans(table, err) < 0 ||
        time_columns_next(&table->times, &source->pass, row, &time, err) < 0)
        return -1;
    const bool is_first = summary->rows++ == 0;
    summary->first = is_first ? time : time_earlier(summary->first, time);
    summary->last = is_first ? time : time_later(summary->last, time);

    for (size_t i = 0; i < channels->column_count; i++) {
        const size_t index = source->first_channel + i;
        struct column *channel = &channels->items[index];
        const char *text = row->fields[channels->columns[i]].text;
        if (channel->use == COLUMN_UNUSED)
            continue;
        const int bad = is_bad(table, row, channels->columns[i], err);
        if (bad < 0 || (!bad && column_note(channel, text, row->line, err) < 0))
            return -1;
        channel->bad += (uint64_t)bad;
        /* Of several columns, a source may never use some. Their gaps alone make no channel. */
        channel->gaps += bad && (*text || table->roles.value_count == 1);
        if (bad || *text)
            time_order_note(&table->order, &table->spans[index], time);
    }
    return 0;
}

static int check_rows(struct table *table, struct error *err)
{
    const struct layout *layout = &table->rows.layout;
    struct channels *channels = &table->channels;
    const char mark = table->options.decimal_mark;
    if (channels_start(channels, &table->roles, layout, &table->options, err) < 0 ||
        rows_walk(&table->rows, check_row, table, err) < 0)
        return -1;
    if (table->summary.rows == 0)
        return error_set(err, ERROR_BAD_REQUEST, "there are no rows of numbers or times");
    if (channels->count == 0) /* summarise() says so. */
        return 0;
    if (columns_settle(channels->items, channels->count, mark, layout->delimiter, err) < 0)
        return -1;
    if (!mark && !layout->header && layout->delimiter == RECORDS_ALIGNED && channels->count == 1)
        return column_check_commas(channels->items, err);
    return 0;
}

static void describe(const struct table *table, FILE *out)
{
    const struct table_summary *summary = &table->summary;
    const struct rows *rows = &table->rows;
    bool has_commas = false, has_units = false;
    for (size_t i = 0; i < table->channels.count; i++) {
        const struct column *channel = &table->channels.items[i];
        has_commas = has_commas || channel->mark == ',';
        has_units = has_units || (column_is_channel(channel) && channel->quantity.line);
    }
    rows_describe(rows, out);
    if (rows->wav)
        return;
    fputs(has_commas ? "; decimal commas; " : "; ", out);
    time_columns_describe(&table->times, out);
    if (!rows->format || !rows->format->names_channels)
        roles_describe(&table->roles, &rows->layout, out);
    if (has_units)
        fputs("; units after values left out", out);
    rows_describe_passed(rows, out);
    if (summary->status_words > 0)
        fprintf(out, "; words among numbers read as gaps: %" PRIu64 " (\"%s\" on line %" PRIu64 ")",
                summary->status_words, table->status_word.text, table->status_word.line);
    if (summary->bad_quality > 0)
        fprintf(out, "; readings of bad quality read as gaps: %" PRIu64, summary->bad_quality);
}

static void add_to_summary(struct table *table, size_t index)
{
    struct table_summary *summary = &table->summary;
    const struct column *channel = &table->channels.items[index];
    table->places[index] = NOT_IN_SUMMARY;
    if (channel->use == COLUMN_TEXT)
        table->skipped[summary->skipped_count++] = channel->name;
    if (!column_is_channel(channel))
        return;
    const size_t place = table->places[index] = summary->column_count++;
    table->columns[place] = channel->name;
    table->types[place] = channel;
    table->spans[place] = table->spans[index];
    summary->samples += table->spans[place].count;
    summary->bad_quality += channel->bad;
    if (channel->use != COLUMN_NUMBERS || channel->words == 0)
        return;
    if (summary->status_words == 0 || channel->word.line < table->status_word.line)
        table->status_word = channel->word;
    summary->status_words += channel->words;
}

/* A long table's column of text is skipped unless each source has categories for it. */
static void add_text_columns(struct table *table)
{
    const struct channels *channels = &table->channels;
    for (size_t i = 0; i < channels->column_count; i++) {
        const size_t column = channels->columns[i];
        bool is_skipped = false;
        for (size_t k = i; k < channels->count; k += channels->column_count)
            is_skipped = is_skipped || channels->items[k].use == COLUMN_UNUSED;
        if (is_skipped && table->roles.columns[column].role == ROLE_TEXT)
            table->skipped[table->summary.skipped_count++] = table->rows.layout.names[column];
    }
}

static int summarise(struct table *table, struct error *err)
{
    struct table_summary *summary = &table->summary;
    const struct time_columns *times = &table->times;
    const size_t room = table->channels.count + table->rows.layout.width;
    summary->columns = table->columns = calloc(room, sizeof *table->columns);
    summary->skipped = table->skipped = calloc(room, sizeof *table->skipped);
    summary->types = table->types = calloc(room, sizeof(const struct column *));
    table->places = calloc(room, sizeof *table->places);
    if (!table->columns || !table->skipped || !table->types || !table->places)
        return error_no_memory(err);
    for (size_t i = 0; i < table->channels.count; i++)
        add_to_summary(table, i);
    add_text_columns(table);
    for (size_t i = 0; i < table->roles.name_count; i++)
        table->name_columns[summary->name_column_count++] =
            table->rows.layout.names[table->roles.names[i]];

    size_t size;
    FILE *out = open_memstream(&table->description, &size);
    if (out)
        describe(table, out);
    if (!out || fclose(out) != 0)
        return error_no_memory(err);
    summary->name = table->name;
    summary->spans = table->spans;
    summary->order = &table->order;
    summary->name_columns = table->name_columns;
    summary->lone_column = table->roles.lone_column;
    summary->lone_value = table->roles.lone_value;
    summary->description = table->description;
    summary->has_wall_times = times->has_columns && !time_columns_has(times, TIME_EPOCH) &&
                              !times->has_offsets && !times->zone && !table->options.zone;
    summary->next_start =
        table->options.every ? time_add(summary->last, table->options.every) : table->options.start;
    if (table->rows.wav)
        summary->next_start = table->rows.wav->next_start;
    if (summary->column_count > 0)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "no column holds numbers, or the categories of a configured channel (%s)",
                     table->description);
}

struct table *table_open(const char *path, const struct table_options *options, struct error *err)
{
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    struct table *table = calloc(1, sizeof *table);
    if (!table || !(table->name = strdup(name))) {
        free(table);
        error_no_memory(err);
        return NULL;
    }
    table->options = *options;
    if (rows_open(&table->rows, path, table->name, &table->options, err) < 0 ||
        find_columns(table, err) < 0 || check_rows(table, err) < 0 || summarise(table, err) < 0) {
        error_prefix(err, "%s", name);
        table_close(table);
        return NULL;
    }
    return table;
}

void table_close(struct table *table)
{
    if (!table)
        return;
    channels_free(&table->channels);
    roles_free(&table->roles);
    time_columns_free(&table->times);
    rows_close(&table->rows);
    free(table->spans);
    free(table->places);
    free(table->columns);
    free(table->skipped);
    free(table->types);
    free(table->description);
    free(table->name);
    free(table);
}

const struct table_summary *table_summary(const struct table *table)
{
    return &table->summary;
}

struct reading {
    struct table *table;
    table_visitor visit;
    void *context;
    bool visitor_failed;
};

static int read_row(void *context, struct record *row, struct error *err)
{
    struct reading *reading = context;
    struct table *table = reading->table;
    struct channels *channels = &table->channels;
    if (is_blank(table, row))
        return 0;
    struct source *source = channels_find_source(channels, row, false, err);
    int64_t time;
    if (!source || time_columns_next(&table->times, &source->pass, row, &time, err) < 0)
        return -1;
    table->line = row->line;
    for (size_t i = 0; i < channels->column_count; i++) {
        const size_t index = source->first_channel + i;
        const char *text = row->fields[channels->columns[i]].text;
        if (table->places[index] == NOT_IN_SUMMARY)
            continue;
        const int bad = is_bad(table, row, channels->columns[i], err);
        if (bad < 0)
            return -1;
        if (!bad && !*text)
            continue;
        struct sample sample = {time, .kind = SAMPLE_GAP};
        if (!bad && !column_read(&channels->items[index], text, &sample))
            return line_error(err, row->line, "the file has changed since it was checked");
        if (reading->visit(reading->context, table->places[index], &sample, err) < 0) {
            reading->visitor_failed = true;
            return -1;
        }
    }
    return 0;
}

int table_read(struct table *table, table_visitor visit, void *context, struct error *err)
{
    struct reading reading = {table, visit, context, false};
    channels_rewind(&table->channels);
    if (rows_walk(&table->rows, read_row, &reading, err) == 0)
        return 0;
    return reading.visitor_failed ? -1 : error_prefix(err, "%s", table->name);
}

uint64_t table_line(const struct table *table)
{
    return table->line;
}
