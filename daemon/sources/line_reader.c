#include "sources/line_reader.h"

#include <inttypes.h>
#include <string.h>

#include "sources/sink.h"

static void reject(struct line_reader *reader, const char *channel, struct error *err)
{
    error_prefix(err, "line %" PRIu64, reader->line + 1);
    if (reader->rejected++ == 0)
        reader->first_reject = *err;
    reader->sink->reject(reader->sink, channel, err);
}

static int take_string(struct sink *sink, const char *channel, struct span string, int64_t time,
                       struct error *err)
{
    char word[SINK_MAX_WORD + 1];
    if (!sink->has_categories(sink, channel)) {
        sink->ignore(sink, channel, SINK_TEXT_REASON);
        return 0;
    }
    if (!point_read_string(string, word, sizeof word) || (*word && name_check(word, err)))
        return error_set(err, ERROR_BAD_REQUEST,
                         "a category must be one line of UTF-8, of at most %d bytes",
                         SINK_MAX_WORD);
    return sink->take(sink, channel,
                      &(struct sample){time, *word ? SAMPLE_WORD : SAMPLE_GAP, .word = word}, err);
}

static void take_point(struct line_reader *reader)
{
    struct sink *sink = reader->sink;
    struct point *point = &reader->point;
    struct error err;
    int64_t time = point->has_stamp ? 0 : sink->now++;
    if (point->has_stamp && sink_read_epoch(sink, point->stamp, reader->unit, &time, &err)) {
        reject(reader, point_channel(point, &point->fields[0]), &err);
        return;
    }
    for (const struct point_field *field = point->fields;
         field < point->fields + point->field_count; field++) {
        const char *channel = point_channel(point, field);
        if (field->string.text
                ? take_string(sink, channel, field->string, time, &err)
                : sink->take(sink, channel, &(struct sample){time, .number = field->number}, &err))
            reject(reader, channel, &err);
    }
}

static void reject_length(struct line_reader *reader)
{
    struct error err;
    error_set(&err, ERROR_TOO_LARGE, "a line may have at most %d MiB", SINK_MAX_BYTES >> 20);
    reject(reader, NULL, &err);
}

/* For text with no newline in it. Returns where to go on, or NULL to wait for more. */
static const char *pass_fragment(struct line_reader *reader, const char *text, const char *end,
                                 enum line_ending ending)
{
    if (!reader->skipping && end - text > SINK_MAX_BYTES) {
        reject_length(reader);
        reader->skipping = true;
    }
    if (reader->skipping)
        return end;
    if (ending != LINE_CUT)
        return NULL;
    struct error err;
    error_set(&err, ERROR_BAD_REQUEST,
              "the stream ended before its newline, so it may be cut short");
    reject(reader, NULL, &err);
    return end;
}

static uint64_t count_newlines(const char *text, const char *end)
{
    uint64_t count = 0;
    for (; (text = memchr(text, '\n', (size_t)(end - text))); text++)
        count++;
    return count;
}

/* Returns where to go on, or NULL to wait for more. */
static const char *read_line(struct line_reader *reader, const char *text, const char *newline,
                             const char *end, enum line_ending ending)
{
    const char *next = newline + (newline < end);
    if (reader->skipping || newline - text > SINK_MAX_BYTES) {
        if (!reader->skipping)
            reject_length(reader);
        reader->skipping = false;
        return next;
    }
    const bool is_capped = end - text > SINK_MAX_BYTES + 1;
    struct point *point = &reader->point;
    struct error err;
    const enum point_result result =
        point_parse(point, text, newline, is_capped ? text + SINK_MAX_BYTES + 1 : end,
                    ending == LINE_WHOLE && !is_capped, &err);
    reader->awaits_quote = result == POINT_OPEN && ending == LINE_MORE && !is_capped;
    if (reader->awaits_quote)
        return NULL;
    if (result != POINT_GOOD) {
        reject(reader, point->has_culprit ? point->name : NULL, &err);
        return next;
    }
    if (point->field_count > 0)
        take_point(reader);
    reader->line += count_newlines(next, point->end);
    return point->end;
}

size_t line_reader_read(struct line_reader *reader, const char *text, size_t size, size_t budget,
                        enum line_ending ending)
{
    const char *at = text, *end = text + size;
    while (at < end && (size_t)(at - text) < budget) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const bool is_line = newline || ending == LINE_WHOLE;
        const char *next = is_line ? read_line(reader, at, newline ? newline : end, end, ending)
                                   : pass_fragment(reader, at, end, ending);
        if (!next)
            break;
        reader->line += is_line;
        at = next;
    }
    return (size_t)(at - text);
}

void line_reader_free(struct line_reader *reader)
{
    point_free(&reader->point);
}
