#include "tables/rows.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "tables/row_filter.h"

#define ROWS_BETWEEN_REPORTS 4096
#define LINES_TO_JUDGE 40

/* The first to be recognised wins. */
static const struct format *const formats[] = {&labview_format,        &influx_csv_format,
                                               &tegrastats_format,     &json_lines_format,
                                               &serial_monitor_format, &line_protocol_format};

struct vote {
    size_t lines, claimed[ARRAY_LENGTH(formats)];
};

static int vote_on_line(void *context, const struct line *line, struct error *err)
{
    (void)err;
    struct vote *vote = context;
    if (*line->text == '#')
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(formats); i++)
        vote->claimed[i] += formats[i]->claims(line->text);
    return ++vote->lines == LINES_TO_JUDGE;
}

static int find_format(struct rows *rows, const struct line_source *source, struct error *err)
{
    struct vote vote = {0};
    if (text_lines_walk(source, vote_on_line, &vote, err) < 0)
        return -1;
    for (size_t i = 0; !rows->format && i < ARRAY_LENGTH(formats); i++)
        if (vote.claimed[i] > 0 && (formats[i]->has_signature || 2 * vote.claimed[i] >= vote.lines))
            rows->format = formats[i];
    return 0;
}

static int read_format(struct rows *rows, const struct line_source *source, struct error *err)
{
    rows->passed = (struct passed_over){0};
    rows->spool = row_spool_open(&rows->layout, err);
    if (!rows->spool || rows->format->read(source, rows->options, rows->spool, err) < 0 ||
        row_spool_finish(rows->spool, err) < 0)
        return error_prefix(err, "as %s", rows->format->name);
    return 0;
}

static int find_layout(struct rows *rows, const struct line_source *source, struct error *err)
{
    struct probe probe;
    int result = probe_read(&probe, source, err);
    if (result == 0)
        result = layout_find(&rows->layout, &probe, err);
    probe_free(&probe);
    return result;
}

static int read_wav(struct rows *rows, FILE *file, struct error *err)
{
    static const struct format wav_format = {.name = "a WAV file", .names_channels = true};
    rows->format = &wav_format;
    rows->wav = calloc_or_error(1, sizeof *rows->wav, err);
    rows->spool = rows->wav ? row_spool_open(&rows->layout, err) : NULL;
    if (!rows->spool ||
        wav_rows_read(fileno(file), rows->name, rows->options, rows->spool, rows->wav, err))
        return -1;
    return row_spool_finish(rows->spool, err);
}

static int read_text(struct rows *rows, const struct line_source *source, struct error *err)
{
    if (find_format(rows, source, err))
        return -1;
    return rows->format ? read_format(rows, source, err) : find_layout(rows, source, err);
}

int rows_open(struct rows *rows, const char *path, const char *name,
              const struct table_options *options, struct error *err)
{
    *rows = (struct rows){.name = name, .options = options};
    if (text_file_open(&rows->text, path, options->encoding, err) < 0)
        return -1;
    const struct line_source source = {text_file_stream(&rows->text, err), rows->text.size,
                                       &rows->passed};
    int result = -1;
    if (source.file)
        result =
            rows->text.is_wav ? read_wav(rows, source.file, err) : read_text(rows, &source, err);
    text_file_release(&rows->text, source.file);
    if (rows->format)
        text_file_close(&rows->text);
    return result;
}

void rows_close(struct rows *rows)
{
    row_spool_close(rows->spool);
    free(rows->wav);
    layout_free(&rows->layout);
    text_file_close(&rows->text);
}

static void report_progress(const struct rows *rows, int64_t bytes)
{
    if (rows->options->on_progress)
        rows->options->on_progress(rows->options->context, rows->name, bytes, rows->text.size);
}

int rows_walk(struct rows *rows, record_handler handle, void *context, struct error *err)
{
    if (rows->format)
        return row_spool_walk(rows->spool, handle, context, err);
    rows->passed = (struct passed_over){0};
    const struct line_source source = {text_file_stream(&rows->text, err), rows->text.size,
                                       &rows->passed};
    struct records *records =
        source.file ? records_open(&source, rows->layout.delimiter, err) : NULL;
    int status = records ? 0 : -1;
    struct record *record;
    for (uint64_t count = 1; status == 0 && (status = records_next(records, &record, err)) > 0;
         count++) {
        status = row_filter_take(&rows->layout, record, &rows->passed, err);
        if (status > 0)
            status = handle(context, record, err);
        if (count % ROWS_BETWEEN_REPORTS == 0)
            report_progress(rows, records_position(records));
    }
    records_close(records);
    text_file_release(&rows->text, source.file);
    report_progress(rows, rows->text.size);
    return status < 0 ? -1 : 0;
}

void rows_describe(const struct rows *rows, FILE *out)
{
    if (rows->format)
        fputs(rows->wav ? rows->wav->description : rows->format->name, out);
    else
        layout_describe(&rows->layout, out);
}

static void describe_count(const char *what, const struct line_count *found, FILE *out)
{
    if (found->count > 0)
        fprintf(out, "; %s: %" PRIu64 " (%sline %" PRIu64 ")", what, found->count,
                found->count > 1 ? "from " : "", found->first);
}

void rows_describe_passed(const struct rows *rows, FILE *out)
{
    const struct passed_over *passed = &rows->passed;
    describe_count("lines passed over for starting with #", &passed->comments, out);
    describe_count("rows of totals or averages passed over", &passed->summaries, out);
    describe_count("lines of text passed over", &passed->notes, out);
    describe_count("rows of the historian's own events passed over", &passed->events, out);
    describe_count("strings skipped, having no categories in the configuration", &passed->texts,
                   out);
    describe_count("half-written lines left out", &passed->half_written, out);
    describe_count("runs of NUL bytes passed over", &passed->nul_runs, out);
}
