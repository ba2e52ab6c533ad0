/* A table is read in several passes, so that memory does not grow with it and a broken file is
 * refused before any of it is used:
 *
 * 1. The first records give the layout (layout.c) and the time columns (time_columns.c).
 * 2. If dates could be day first or month first, rows are read until one shows which.
 * 3. Every row is checked, which settles what each column holds (column_types.c).
 * 4. table_read() gives the samples. */
#include "tables/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tables/column_types.h"
#include "tables/time_columns.h"

#define ROWS_BETWEEN_REPORTS 4096

struct table {
    struct table_options options;
    char *name;
    FILE *spool; /* Other files are opened for each pass, as a command may name thousands. */
    int64_t size;

    struct layout layout;
    struct time_columns times;
    struct column *columns;                       /* [layout.width] */
    uint64_t repeated_times, comments, summaries; /* Among the rows. */

    struct table_summary summary;
    const char **names; /* The summary's columns, and from layout.width on its skipped ones. */
    char *description;
};

/* Returns 0 to go on, 1 to stop, or -1. */
typedef int (*row_handler)(struct table *table, const struct record *row, void *context,
                           struct error *err);

static int file_error(struct error *err)
{
    return error_set(err, ERROR_BAD_REQUEST, "%s", strerror(errno));
}

static FILE *open_file(const struct table *table, struct error *err)
{
    FILE *file = table->spool ? table->spool : fopen(table->name, "rbe");
    if (!file)
        file_error(err);
    return file;
}

static void close_file(const struct table *table, FILE *file)
{
    if (file && file != table->spool)
        fclose(file);
}

static int spool(struct table *table, FILE *from, struct error *err)
{
    table->spool = tmpfile();
    bool is_written = table->spool != NULL;
    char block[65536];
    for (size_t size; is_written && (size = fread(block, 1, sizeof block, from)) > 0;) {
        is_written = fwrite(block, 1, size, table->spool) == size;
        table->size += (int64_t)size;
    }
    if (!is_written || fflush(table->spool) != 0)
        return error_set(err, ERROR_SYSTEM, "copy it to a temporary file: %s", strerror(errno));
    return ferror(from) ? file_error(err) : 0;
}

/* Learns the size, and spools what cannot be read twice. */
static int find_size(struct table *table, struct error *err)
{
    FILE *file = open_file(table, err);
    if (!file)
        return -1;
    struct stat status;
    int result = 0;
    if (fstat(fileno(file), &status) < 0)
        result = file_error(err);
    else if (S_ISREG(status.st_mode))
        table->size = status.st_size;
    else
        result = spool(table, file, err);
    fclose(file);
    return result;
}

/* One pass: gives each row to `handle`, and reports progress. */
static int walk(struct table *table, row_handler handle, void *context, struct error *err)
{
    const struct table_options *options = &table->options;
    FILE *file = open_file(table, err);
    struct records *records =
        file ? records_open(file, table->size, table->layout.delimiter, err) : NULL;
    int status = records ? 0 : -1;
    table->comments = table->summaries = 0;
    for (uint64_t count = 1; status == 0; count++) {
        struct record *record;
        status = records_next(records, &record, err);
        if (status <= 0)
            break;
        table->comments += record->is_comment && record->line > table->layout.first_line;
        table->summaries += record->line >= table->layout.first_line && layout_is_summary(record);
        status = layout_take_row(&table->layout, record, err);
        if (status > 0)
            status = handle(table, record, context, err);
        if (status == 0 && options->on_progress && count % ROWS_BETWEEN_REPORTS == 0)
            options->on_progress(options->context, table->name, records_position(records),
                                 table->size);
    }
    records_close(records);
    close_file(table, file);
    if (options->on_progress)
        options->on_progress(options->context, table->name, table->size, table->size);
    return status < 0 ? -1 : 0;
}

static int find_layout_and_times(struct table *table, struct error *err)
{
    FILE *file = open_file(table, err);
    if (!file)
        return -1;
    struct probe probe;
    struct record *rows[PROBE_RECORDS];
    size_t count = 0;
    int result = -1;
    if (probe_read(&probe, file, table->size, err) < 0 ||
        layout_find(&table->layout, &probe, err) < 0)
        goto done;
    for (size_t i = 0; i < probe.count; i++) {
        const int status = layout_take_row(&table->layout, probe.records[i], err);
        if (status < 0)
            goto done;
        if (status > 0)
            rows[count++] = probe.records[i];
    }
    result = time_columns_find(&table->times, &table->layout, &table->options, rows, count, err);
done:
    probe_free(&probe);
    close_file(table, file);
    return result;
}

static int look_for_order(struct table *table, const struct record *row, void *context,
                          struct error *err)
{
    struct example *doubtful = context;
    struct time_columns *times = &table->times;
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
    struct example doubtful = {0};
    if (!times->may_swap || times->order)
        return 0;
    if (walk(table, look_for_order, &doubtful, err) < 0)
        return -1;
    if (times->order || !doubtful.line)
        return 0;
    return line_error(err, doubtful.line,
                      "\"%s\" is ambiguous, and no date in the file shows whether the day or the "
                      "month is first; settle it with --date-order dmy or --date-order mdy",
                      doubtful.text);
}

/* A first column under an empty name is the index that data frames are saved with. */
static enum column_use first_use(const struct table *table, size_t column)
{
    const struct layout *layout = &table->layout;
    const struct table_options *options = &table->options;
    const bool is_index = column == 0 && layout->header &&
                          (layout->has_row_names || !*layout->header->fields[0].text);
    if (is_index || time_columns_include(&table->times, column))
        return COLUMN_UNUSED;
    if (options->is_category && options->is_category(options->context, layout->names[column]))
        return COLUMN_CATEGORIES;
    return COLUMN_NUMBERS;
}

static int check_row(struct table *table, const struct record *row, void *context,
                     struct error *err)
{
    struct time_pass *pass = context;
    struct table_summary *summary = &table->summary;
    const int64_t previous = pass->previous;
    int64_t time;
    if (time_columns_next(&table->times, pass, row, &time, err) < 0)
        return -1;
    const bool is_first = summary->rows++ == 0;
    table->repeated_times += !is_first && time == previous;
    if (is_first || time < summary->first)
        summary->first = time;
    if (is_first || time > summary->last)
        summary->last = time;

    for (size_t i = 0; i < table->layout.width; i++)
        if (table->columns[i].use != COLUMN_UNUSED &&
            column_note(&table->columns[i], row->fields[i].text, row->line, err) < 0)
            return -1;
    return 0;
}

static int check_rows(struct table *table, struct error *err)
{
    const struct layout *layout = &table->layout;
    table->columns = calloc(layout->width, sizeof *table->columns);
    if (!table->columns)
        return error_no_memory(err);
    for (size_t i = 0; i < layout->width; i++)
        table->columns[i] = (struct column){.name = layout->names[i], .use = first_use(table, i)};
    struct time_pass pass = {0};
    if (walk(table, check_row, &pass, err) < 0)
        return -1;
    return columns_settle(table->columns, layout->width, table->options.decimal_mark,
                          layout->delimiter, err);
}

static void describe(const struct table *table, FILE *out)
{
    const struct layout *layout = &table->layout;
    layout_describe(layout, out);
    bool has_commas = false;
    for (size_t i = 0; i < layout->width; i++)
        has_commas = has_commas || table->columns[i].mark == ',';
    fputs(has_commas ? "; decimal commas; " : "; ", out);
    time_columns_describe(&table->times, out);
    if (table->comments > 0)
        fprintf(out, "; lines passed over for starting with #: %" PRIu64, table->comments);
    if (table->summaries > 0)
        fprintf(out, "; rows of totals or averages passed over: %" PRIu64, table->summaries);
    if (table->repeated_times > 0)
        fprintf(out, "; rows that replace the one before, having the same time: %" PRIu64,
                table->repeated_times);
}

static int summarise(struct table *table, struct error *err)
{
    struct table_summary *summary = &table->summary;
    const size_t width = table->layout.width;
    table->names = calloc(2 * width, sizeof *table->names);
    size_t size;
    FILE *out = open_memstream(&table->description, &size);
    if (out)
        describe(table, out);
    if (!out || fclose(out) != 0 || !table->names)
        return error_no_memory(err);

    for (const struct column *column = table->columns; column < table->columns + width; column++) {
        if (column->use == COLUMN_TEXT)
            table->names[width + summary->skipped_count++] = column->name;
        if (!column_is_channel(column))
            continue;
        table->names[summary->column_count++] = column->name;
        summary->samples += column->numbers + column->gaps + column->words;
    }
    summary->name = table->name;
    summary->columns = table->names;
    summary->skipped = table->names + width;
    summary->description = table->description;
    summary->next_start = time_add(summary->last, table->options.every);
    if (summary->column_count > 0)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "no column holds numbers, or the categories of a configured channel (%s)",
                     table->description);
}

struct table *table_open(const char *path, const struct table_options *options, struct error *err)
{
    const bool is_standard_input = strcmp(path, "-") == 0;
    const char *name = is_standard_input ? "standard input" : path;
    struct table *table = calloc(1, sizeof *table);
    if (!table || !(table->name = strdup(name))) {
        free(table);
        error_no_memory(err);
        return NULL;
    }
    table->options = *options;
    const int opened = is_standard_input ? spool(table, stdin, err) : find_size(table, err);
    if (opened < 0 || find_layout_and_times(table, err) < 0 || settle_date_order(table, err) < 0)
        goto fail;
    if (check_rows(table, err) < 0 || summarise(table, err) < 0)
        goto fail;
    return table;
fail:
    error_prefix(err, "%s", name);
    table_close(table);
    return NULL;
}

void table_close(struct table *table)
{
    if (!table)
        return;
    if (table->spool)
        fclose(table->spool);
    layout_free(&table->layout);
    free(table->columns);
    free(table->names);
    free(table->description);
    free(table->name);
    free(table);
}

const struct table_summary *table_summary(const struct table *table)
{
    return &table->summary;
}

struct reading {
    struct time_pass pass;
    table_visitor visit;
    void *context;
    bool visitor_failed;
};

static int read_row(struct table *table, const struct record *row, void *context, struct error *err)
{
    struct reading *reading = context;
    struct sample sample;
    if (time_columns_next(&table->times, &reading->pass, row, &sample.time, err) < 0)
        return -1;
    for (size_t i = 0, channel = 0; i < table->layout.width; i++) {
        const struct column *column = &table->columns[i];
        const char *text = row->fields[i].text;
        if (!column_is_channel(column))
            continue;
        if (*text && !column_read(column, text, &sample))
            return line_error(err, row->line, "the file has changed since it was checked");
        if (*text && reading->visit(reading->context, channel, &sample, err) < 0) {
            reading->visitor_failed = true;
            return -1;
        }
        channel++;
    }
    return 0;
}

int table_read(struct table *table, table_visitor visit, void *context, struct error *err)
{
    struct reading reading = {.visit = visit, .context = context};
    if (walk(table, read_row, &reading, err) == 0)
        return 0;
    return reading.visitor_failed ? -1 : error_prefix(err, "%s", table->name);
}
