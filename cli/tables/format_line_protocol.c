/* InfluxDB's line protocol, by the daemon's own parser, so that channels get the same names as
 * through ingest.sock. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/times.h"
#include "base/units.h"
#include "ingest/line_protocol.h"
#include "tables/format.h"

/* The parser dates a point with no timestamp by sink.now, which counts up from this time in 2250.
 */
#define UNDATED (280 * (365 * DAY))

struct reader {
    struct sink sink;
    struct line_reader points;
    uint64_t samples, undated;

    /* These are NULL while a line is only tried. */
    const struct table_options *options;
    struct passed_over *passed;
    struct row_spool *rows;
    struct name_map categories;

    /* The lines of a point whose string is still open. */
    char *held;
    size_t size, capacity;
};

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    struct reader *reader = (struct reader *)sink;
    char time[TIME_TEXT_SIZE], number[UNITS_TEXT_SIZE];
    if (sample->time >= UNDATED) {
        reader->undated++;
        return error_set(err, ERROR_BAD_REQUEST, "it has no timestamp");
    }
    const char *value = sample->kind == SAMPLE_WORD ? sample->word : "null";
    if (sample->kind == SAMPLE_NUMBER)
        value = number_format(sample->number, number);
    reader->samples++;
    if (reader->rows)
        row_spool_add_reading(reader->rows, reader->points.line + 1,
                              time_format(sample->time, time), channel, value);
    return 0;
}

/* The first is kept by the line reader. */
static void reject(struct sink *sink, const char *channel, const struct error *why)
{
    (void)sink;
    (void)channel;
    (void)why;
}

static void ignore(struct sink *sink, const char *channel, const char *why)
{
    (void)channel;
    (void)why;
    struct reader *reader = (struct reader *)sink;
    reader->samples++;
    if (reader->passed)
        line_count_add(&reader->passed->texts, reader->points.line + 1);
}

/* The answer may have to come from the daemon, so it is kept. */
static bool has_categories(struct sink *sink, const char *channel)
{
    static bool answers[] = {false, true};
    struct reader *reader = (struct reader *)sink;
    if (!reader->options)
        return false;
    bool *answer = name_map_get(&reader->categories, channel);
    if (!answer) {
        struct error ignored; /* It would only be asked again. */
        answer = &answers[table_options_is_category(reader->options, channel)];
        name_map_put(&reader->categories, channel, answer, &ignored);
    }
    return *answer;
}

static int64_t ahead(struct sink *sink, const char *channel)
{
    (void)sink;
    (void)channel;
    return 0;
}

static void start_reader(struct reader *reader, int64_t unit)
{
    *reader = (struct reader){
        .sink = {.take = take,
                 .reject = reject,
                 .ignore = ignore,
                 .has_categories = has_categories,
                 .ahead = ahead,
                 .now = UNDATED,
                 .latest = UNDATED},
        .points = {.sink = &reader->sink, .unit = unit},
    };
}

/* By the size of the number that ends the line, or 0. */
static int64_t find_unit(const char *line)
{
    const char *end = line + strlen(line);
    while (end > line && end[-1] == ' ')
        end--;
    const char *space = memrchr(line, ' ', (size_t)(end - line));
    return space ? time_likely_unit(strtod(space, NULL)) : 0;
}

/* A point with no timestamp is claimed only to be refused with that reason, and only if it has a
 * tag. Without one, it may as well be a serial monitor's line. */
static bool claims(const char *line)
{
    if (!strchr(line, '='))
        return false;
    const int64_t unit = find_unit(line);
    const bool has_tag = isalpha((unsigned char)*line) && line[strcspn(line, ", =:")] == ',';
    if (!unit && !has_tag)
        return false;
    struct reader reader;
    start_reader(&reader, unit ? unit : 1);
    line_reader_read(&reader.points, line, strlen(line), SIZE_MAX, LINE_WHOLE);
    return (unit ? reader.samples : reader.undated) > 0;
}

static int read_line(void *context, const struct line *line, struct error *err)
{
    struct reader *reader = context;
    struct line_reader *points = &reader->points;
    if (reader->size == 0) {
        /* As `influx_inspect export` starts its file. */
        if (*line->text == '#' || strncmp(line->text, "CREATE ", strlen("CREATE ")) == 0)
            return 0;
        points->line = line->number - 1;
        if (!points->unit)
            points->unit = find_unit(line->text);
    }
    /* A timestamp that has lost digits would seem to be in another unit. */
    if (line->may_be_cut && reader->samples > 0 && find_unit(line->text) != points->unit) {
        line_count_add(&reader->passed->half_written, line->number);
        return 0;
    }
    char *held = array_grow(reader->held, &reader->capacity, reader->size + line->length + 1, 1);
    if (!held)
        return error_no_memory(err);
    reader->held = held;
    *(char *)mempcpy(held + reader->size, line->text, line->length) = '\n';
    reader->size += line->length + 1;
    const size_t used = line_reader_read(points, held, reader->size, SIZE_MAX, LINE_MORE);
    reader->size -= used;
    memmove(held, held + used, reader->size);
    if (points->rejected == 0)
        return 0;
    *err = points->first_reject;
    return -1;
}

static int read_file(const struct line_source *source, const struct table_options *options,
                     struct row_spool *rows, struct error *err)
{
    struct reader reader;
    start_reader(&reader, options->time_unit);
    reader.passed = source->passed;
    reader.rows = rows;
    reader.options = options;
    int result = text_lines_walk(source, read_line, &reader, err);
    if (result == 0 && reader.size > 0)
        result = line_error(err, reader.points.line + 1, "a string's quote is not closed");
    free(reader.held);
    name_map_clear(&reader.categories, NULL);
    return result;
}

const struct format line_protocol_format = {
    .name = "line protocol", .claims = claims, .names_channels = true, .read = read_file};
