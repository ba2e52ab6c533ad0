/* InfluxDB calls one line a *point*: a measurement, its tags, its fields and perhaps a timestamp.
 *
 *     boiler,unit=a flow=3.5,mode="eco" 1767225600000000000
 *
 * Each field becomes a sample, here of the channels boiler.unit=a.flow and boiler.unit=a.mode. The
 * first part of this file parses one point. The second splits a stream into points, which takes
 * care because a quoted string may hold newlines. */
#include "ingest/line_protocol.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/names.h"
#include "base/units.h"

#define MOST_TAGS (NAME_MAX_BYTES / 4) /* More would not fit in a name. */
#define LONGEST_NUMBER 400
#define SHOWN_BYTES 40

/* Part of the line, with its escapes still in it. */
struct span {
    const char *text;
    size_t size;
};

struct point_field {
    struct span key;
    struct span string; /* Its text is NULL for a number. */
    double number;
};

/* One parsed point. It is reused from line to line, and owns `fields`. */
struct point {
    /* The measurement and its sorted tags, as a channel's name starts: "boiler.unit=a.". */
    char name[NAME_SIZE];
    size_t prefix_size;
    struct span series; /* The text that made it, with the space after; or empty. */

    struct point_field *fields; /* None for a blank line or a comment. */
    size_t field_count, field_capacity;
    bool has_timestamp;
    int64_t timestamp;

    const char *end;    /* After the point's newline. */
    bool has_bad_field; /* After a failure: `name` is that of the field at fault. */
};

enum point_result {
    POINT_GOOD,
    POINT_BAD,
    POINT_OPEN, /* A string runs past its line, and the text ends before the point does. */
};

struct cursor {
    const char *at;
    const char *line_end; /* Before the newline, and any carriage return. */
    const char *newline;
    const char *end;
    bool is_whole;
};

struct tag {
    struct span key, value;
};

static void set_line(struct cursor *cursor, const char *newline)
{
    cursor->newline = newline;
    cursor->line_end = newline > cursor->at && newline[-1] == '\r' ? newline - 1 : newline;
}

static bool take(struct cursor *cursor, char wanted)
{
    const bool is_there = cursor->at < cursor->line_end && *cursor->at == wanted;
    cursor->at += is_there;
    return is_there;
}

static void skip_spaces(struct cursor *cursor)
{
    while (take(cursor, ' '))
        continue;
}

static int refuse(struct error *err, const char *why)
{
    return error_set(err, ERROR_BAD_REQUEST, "%s", why);
}

/* A measurement may hold a bare "=". In any other name that is a separator too. */
static bool is_separator(char c, bool in_measurement)
{
    return c == ',' || c == ' ' || (c == '=' && !in_measurement);
}

static int scan_name(struct cursor *cursor, const char *what, bool is_measurement,
                     struct span *name, struct error *err)
{
    *name = (struct span){cursor->at, 0};
    for (; cursor->at < cursor->line_end && !is_separator(*cursor->at, is_measurement);
         cursor->at++) {
        if ((unsigned char)*cursor->at < ' ' || *cursor->at == '\x7f')
            return error_set(err, ERROR_BAD_REQUEST, "%s holds a tab or another control character",
                             what);
        cursor->at += *cursor->at == '\\' && cursor->at + 1 < cursor->line_end &&
                      is_separator(cursor->at[1], is_measurement);
    }
    name->size = (size_t)(cursor->at - name->text);
    if (name->size == 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s is empty", what);
    if (!text_is_utf8(name->text, name->size))
        return error_set(err, ERROR_BAD_REQUEST, "%s is not UTF-8", what);
    return 0;
}

/* Adds a name without its escapes, and then `after` unless that is NUL. False if it is too long. */
static bool append(char text[NAME_SIZE], size_t *size, struct span name, bool is_measurement,
                   char after)
{
    for (size_t i = 0; i < name.size; i++) {
        i += name.text[i] == '\\' && i + 1 < name.size &&
             is_separator(name.text[i + 1], is_measurement);
        if (*size == NAME_MAX_BYTES)
            return false;
        text[(*size)++] = name.text[i];
    }
    if (after && *size == NAME_MAX_BYTES)
        return false;
    text[*size] = after;
    *size += after != '\0';
    return true;
}

/* A field's channel. Valid until the next call. */
static const char *point_channel(struct point *point, const struct point_field *field)
{
    size_t size = point->prefix_size;
    append(point->name, &size, field->key, false, '\0');
    return point->name;
}

static int refuse_length(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE,
                     "a channel's name, with its tags, may have at most %d bytes", NAME_MAX_BYTES);
}

static int compare_tags(const void *left, const void *right)
{
    const struct span *a = &((const struct tag *)left)->key, *b = &((const struct tag *)right)->key;
    const int order = strncasecmp(a->text, b->text, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static int read_series(struct cursor *cursor, struct point *point, struct error *err)
{
    struct span measurement = {0};
    struct tag tags[MOST_TAGS];
    size_t count = 0;
    const char *start = cursor->at;
    const struct span last = point->series; /* Most lines start as the one before them did. */
    if (last.size > 0 && (size_t)(cursor->line_end - start) >= last.size &&
        memcmp(start, last.text, last.size) == 0) {
        cursor->at += last.size;
        return 0;
    }
    point->series.size = 0;
    if (scan_name(cursor, "the measurement", true, &measurement, err))
        return -1;
    for (; take(cursor, ','); count++) {
        if (count == MOST_TAGS)
            return refuse_length(err);
        if (scan_name(cursor, "a tag's key", false, &tags[count].key, err))
            return -1;
        if (!take(cursor, '='))
            return refuse(err, "a tag has no value; write key=value");
        if (scan_name(cursor, "a tag's value", false, &tags[count].value, err))
            return -1;
    }
    if (take(cursor, '='))
        return refuse(err, "a tag's value holds \"=\"; put a backslash before it");
    qsort(tags, count, sizeof *tags, compare_tags);
    point->prefix_size = 0;
    bool fits = append(point->name, &point->prefix_size, measurement, true, '.');
    for (size_t i = 0; fits && i < count; i++)
        fits = append(point->name, &point->prefix_size, tags[i].key, false, '=') &&
               append(point->name, &point->prefix_size, tags[i].value, false, '.');
    if (!fits)
        return refuse_length(err);
    if (take(cursor, ' '))
        point->series = (struct span){start, (size_t)(cursor->at - start)};
    return 0;
}

static struct span scan_token(struct cursor *cursor)
{
    const char *start = cursor->at;
    while (cursor->at < cursor->line_end && *cursor->at != ',' && *cursor->at != ' ')
        cursor->at++;
    return (struct span){start, (size_t)(cursor->at - start)};
}

static bool copy_token(struct span token, char text[LONGEST_NUMBER])
{
    if (token.size == 0 || token.size >= LONGEST_NUMBER || memchr(token.text, '\0', token.size))
        return false;
    memcpy(text, token.text, token.size);
    text[token.size] = '\0';
    return true;
}

static const char *skip_digits(const char *text)
{
    while (*text >= '0' && *text <= '9')
        text++;
    return text;
}

/* `suffix` is all that may follow the digits. */
static bool read_integer(const char *text, const char *suffix, int64_t *integer)
{
    const char *digits = text + (*text == '-'), *end = digits;
    uint64_t size = 0;
    bool overflows = false;
    for (; *end >= '0' && *end <= '9'; end++) { /* strtoll() would take a tenth of a line's time. */
        overflows |= size > INT64_MAX / 10;
        size = 10 * size + (uint64_t)(*end - '0');
    }
    const bool is_negative = digits > text;
    *integer = (int64_t)(is_negative ? 0 - size : size);
    return end > digits && strcmp(end, suffix) == 0 && !overflows &&
           size <= (uint64_t)INT64_MAX + is_negative;
}

static bool read_boolean(const char *text, double *number)
{
    static const char *const words[] = {"f",    "t",     "F",    "T",     "false",
                                        "true", "False", "True", "FALSE", "TRUE"};
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        *number = (double)(i % 2);
        if (strcmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

static bool read_value(struct span token, double *number)
{
    char text[LONGEST_NUMBER];
    if (!copy_token(token, text))
        return false;
    const char last = text[token.size - 1];
    int64_t integer;
    if (last == 'i' && read_integer(text, "i", &integer)) {
        *number = (double)integer;
        return true;
    }
    if (last == 'u') {
        errno = 0;
        *number = (double)strtoull(text, NULL, 10);
        return token.size > 1 && strcmp(skip_digits(text), "u") == 0 && errno == 0;
    }
    return (*text != '+' && number_parse(text, number)) || read_boolean(text, number);
}

/* A string may hold newlines, so this may move the end of the line. */
static enum point_result scan_string(struct cursor *cursor, struct span *string)
{
    const char *at = string->text = cursor->at;
    while (at < cursor->end && *at != '"')
        at += *at == '\\' && at + 1 < cursor->end ? 2 : 1;
    if (at == cursor->end)
        return POINT_OPEN;
    string->size = (size_t)(at - string->text);
    cursor->at = at + 1;
    if (at < cursor->newline)
        return POINT_GOOD;
    const char *newline = memchr(at, '\n', (size_t)(cursor->end - at));
    if (!newline && !cursor->is_whole)
        return POINT_OPEN;
    set_line(cursor, newline ? newline : cursor->end);
    return POINT_GOOD;
}

static int shown_size(struct span span)
{
    return (int)text_cut(span.text, span.size, SHOWN_BYTES);
}

static int read_key(struct cursor *cursor, struct point *point, struct span *key, struct error *err)
{
    size_t size = point->prefix_size;
    if (scan_name(cursor, "a field's key", false, key, err))
        return -1;
    if (!take(cursor, '='))
        return error_set(err, ERROR_BAD_REQUEST, "the field \"%.*s\" has no value; write key=value",
                         shown_size(*key), key->text);
    if (size + key->size > NAME_MAX_BYTES && !append(point->name, &size, *key, false, '\0'))
        return refuse_length(err);
    return 0;
}

static enum point_result read_field(struct cursor *cursor, struct point *point, struct error *err)
{
    struct point_field *fields =
        array_grow(point->fields, &point->field_capacity, point->field_count + 1, sizeof *fields);
    if (!fields) {
        error_no_memory(err);
        return POINT_BAD;
    }
    point->fields = fields;
    struct point_field *field = &fields[point->field_count++];
    *field = (struct point_field){0};
    if (read_key(cursor, point, &field->key, err))
        return POINT_BAD;
    if (take(cursor, '"'))
        return scan_string(cursor, &field->string);
    const struct span token = scan_token(cursor);
    if (read_value(token, &field->number))
        return POINT_GOOD;
    point_channel(point, field);
    point->has_bad_field = true;
    error_set(err, ERROR_BAD_REQUEST,
              "\"%.*s\" is no value: expected a finite number, true, false or a quoted string",
              shown_size(token), token.text);
    return POINT_BAD;
}

static int read_timestamp(struct cursor *cursor, struct point *point, struct error *err)
{
    if (cursor->at < cursor->line_end && *cursor->at != ' ')
        return refuse(err, "something follows a string's closing quote");
    skip_spaces(cursor);
    point->has_timestamp = cursor->at < cursor->line_end;
    if (!point->has_timestamp)
        return 0;
    char text[LONGEST_NUMBER];
    const struct span token = scan_token(cursor);
    if (!copy_token(token, text) || !read_integer(text, "", &point->timestamp))
        return error_set(
            err, ERROR_BAD_REQUEST,
            "\"%.*s\" is no timestamp: expected a whole number, or a comma before another field",
            shown_size(token), token.text);
    skip_spaces(cursor);
    if (cursor->at < cursor->line_end)
        return refuse(err, "something follows the timestamp");
    return 0;
}

static enum point_result read_point(struct cursor *cursor, struct point *point, struct error *err)
{
    static const char mark[] = "\uFEFF"; /* As some editors start a file. */
    if ((size_t)(cursor->line_end - cursor->at) >= strlen(mark) &&
        memcmp(cursor->at, mark, strlen(mark)) == 0)
        cursor->at += strlen(mark);
    skip_spaces(cursor);
    if (cursor->at == cursor->line_end || *cursor->at == '#')
        return POINT_GOOD;
    if (read_series(cursor, point, err))
        return POINT_BAD;
    skip_spaces(cursor);
    if (cursor->at == cursor->line_end) {
        refuse(err, "it has no field; write, for example, boiler flow=3.5");
        return POINT_BAD;
    }
    enum point_result result;
    do
        result = read_field(cursor, point, err);
    while (result == POINT_GOOD && take(cursor, ','));
    if (result == POINT_GOOD && read_timestamp(cursor, point, err))
        return POINT_BAD;
    return result;
}

/* Reads the point that starts at `text`. Its first line ends at `newline`, which may be `end`. With
 * `is_whole`, the last point needs no newline. */
static enum point_result point_parse(struct point *point, const char *text, const char *newline,
                                     const char *end, bool is_whole, struct error *err)
{
    struct cursor cursor = {.at = text, .end = end, .is_whole = is_whole};
    set_line(&cursor, newline);
    point->field_count = 0;
    point->has_bad_field = false;
    const enum point_result result = read_point(&cursor, point, err);
    point->end = cursor.newline + (cursor.newline < end);
    if (result == POINT_OPEN || (result == POINT_BAD && cursor.newline != newline)) {
        point->has_bad_field = false;
        refuse(err, "a string's quote is not closed");
    }
    return result;
}

/* Writes a string without its escapes. False if it does not fit, or holds a NUL. */
static bool point_read_string(struct span string, char *text, size_t size)
{
    static const char escaped[] = "\"\\nrt", meant[] = "\"\\\n\r\t";
    size_t length = 0;
    for (size_t i = 0; i < string.size; i++) {
        char c = string.text[i];
        const char *escape = c == '\\' && i + 1 < string.size
                                 ? memchr(escaped, string.text[i + 1], sizeof escaped - 1)
                                 : NULL;
        if (escape) {
            c = meant[escape - escaped];
            i++;
        }
        if (c == '\0' || length + 1 == size)
            return false;
        text[length++] = c;
    }
    text[length] = '\0';
    return true;
}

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

/* A time beyond the usual limit must suit each field. Sets *blamed to one that it does not. */
static int time_of_point(struct line_reader *reader, struct point *point, int64_t *time,
                         const struct point_field **blamed, struct error *err)
{
    struct sink *sink = reader->sink;
    if (sink_read_epoch(sink, point->timestamp, reader->unit, 0, time, err) == 0)
        return 0;
    for (*blamed = point->fields; *blamed < point->fields + point->field_count; ++*blamed) {
        const int64_t ahead = sink->ahead(sink, point_channel(point, *blamed));
        if (sink_read_epoch(sink, point->timestamp, reader->unit, ahead, time, err))
            return -1;
    }
    return 0;
}

static void take_point(struct line_reader *reader, struct point *point)
{
    struct sink *sink = reader->sink;
    struct error err;
    int64_t time = point->has_timestamp ? 0 : sink->now++;
    const struct point_field *blamed;
    if (point->has_timestamp && time_of_point(reader, point, &time, &blamed, &err)) {
        reject(reader, point_channel(point, blamed), &err);
        return;
    }
    for (const struct point_field *field = point->fields;
         field < point->fields + point->field_count; field++) {
        const char *channel = point_channel(point, field);
        int result;
        if (field->string.text)
            result = take_string(sink, channel, field->string, time, &err);
        else
            result =
                sink->take(sink, channel, &(struct sample){time, .number = field->number}, &err);
        if (result)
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
static const char *read_line(struct line_reader *reader, struct point *point, const char *text,
                             const char *newline, const char *end, enum line_ending ending)
{
    const char *next = newline + (newline < end);
    if (reader->skipping || newline - text > SINK_MAX_BYTES) {
        if (!reader->skipping)
            reject_length(reader);
        reader->skipping = false;
        return next;
    }
    const bool is_capped = end - text > SINK_MAX_BYTES + 1;
    struct error err;
    const enum point_result result =
        point_parse(point, text, newline, is_capped ? text + SINK_MAX_BYTES + 1 : end,
                    ending == LINE_WHOLE && !is_capped, &err);
    reader->awaits_quote = result == POINT_OPEN && ending == LINE_MORE && !is_capped;
    if (reader->awaits_quote)
        return NULL;
    if (result != POINT_GOOD) {
        reject(reader, point->has_bad_field ? point->name : NULL, &err);
        return next;
    }
    if (point->field_count > 0)
        take_point(reader, point);
    reader->line += count_newlines(next, point->end);
    return point->end;
}

size_t line_reader_read(struct line_reader *reader, const char *text, size_t size, size_t budget,
                        enum line_ending ending)
{
    struct point point = {0};
    const char *at = text, *end = text + size;
    while (at < end && (size_t)(at - text) < budget) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const bool is_line = newline || ending == LINE_WHOLE;
        const char *next = is_line
                               ? read_line(reader, &point, at, newline ? newline : end, end, ending)
                               : pass_fragment(reader, at, end, ending);
        if (!next)
            break;
        reader->line += is_line;
        at = next;
    }
    free(point.fields);
    return (size_t)(at - text);
}
