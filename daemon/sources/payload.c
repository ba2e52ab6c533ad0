#include "sources/payload.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "sources/sink.h"

#define MOST_NESTING 32

/* What a wildcard catches beside readings: commands to devices, and the bridges' own talk. */
static const char *const other_topics[] = {
    "*/set",
    "*/set/*",
    "*/get",
    "*/get/*",
    "*/command",
    "cmnd/*",
    "zigbee2mqtt*/bridge/*",
    "homeassistant/*/config",
    "tasmota/discovery/*",
    "esphome/discover/*",
};

/* Where devices say whether they are there. */
static const char *const presence_topics[] = {"*/availability", "*/LWT", "*/status", "*/online"};

struct reading {
    const struct payload *payload;
    const struct payload_rules *rules;
    struct sink *sink;
    int64_t time;
    bool is_timed, has_wanted;
    char name[NAME_SIZE]; /* The topic, and then the path to the value at hand. */
    size_t topic_size;
    struct error err;
};

static bool matches_any(const char *topic, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], topic, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static void reject(struct reading *reading)
{
    error_prefix(&reading->err, "%s", reading->name);
    reading->sink->reject(reading->sink, reading->name, &reading->err);
}

static void take(struct reading *reading, enum sample_kind kind, double number, const char *word)
{
    const struct sample sample = {reading->time, kind, number, word};
    if (reading->sink->take(reading->sink, reading->name, &sample, &reading->err))
        reject(reading);
}

static void ignore(struct reading *reading, const char *why)
{
    reading->sink->ignore(reading->sink, reading->name, why);
}

/* A quoted "0042" is more likely a serial number than a reading. */
static bool read_number(const char *text, bool is_quoted, double *number)
{
    return !(is_quoted && text[0] == '0' && isdigit((unsigned char)text[1])) &&
           number_parse(text, number);
}

/* Returns false for text that is no reading by itself. */
static bool take_text(struct reading *reading, const char *text, bool is_quoted)
{
    double number;
    unsigned marks;
    const enum field_kind kind = field_classify(text, &marks);
    const bool may_be_category = kind != FIELD_GAP && !name_equal(text, "unavailable") &&
                                 name_check(text, &reading->err) == 0;
    if (read_number(text, is_quoted, &number))
        take(reading, SAMPLE_NUMBER, number, NULL);
    else if (may_be_category && reading->sink->has_categories(reading->sink, reading->name))
        take(reading, SAMPLE_WORD, 0, text);
    else if (kind == FIELD_SWITCH)
        take(reading, SAMPLE_NUMBER, field_is_on(text), NULL);
    else if (kind == FIELD_GAP || kind == FIELD_ABSENT)
        take(reading, SAMPLE_GAP, 0, NULL);
    else
        return false;
    return true;
}

/* A lone word where a reading was, such as a relay's "overpower", ends the hold of that reading. */
static void take_bare(struct reading *reading, const char *text)
{
    int64_t time;
    if (take_text(reading, text, false))
        return;
    if (time_parse(text, &time, &reading->err) == 0) {
        ignore(reading, "it is a time");
    } else if (isdigit((unsigned char)text[strspn(text, "+-.")])) {
        error_set(&reading->err, ERROR_BAD_REQUEST, "\"%.*s\" is not a number such as 21.5",
                  (int)text_cut(text, strlen(text), 40), text);
        reject(reading);
    } else {
        if (!strpbrk(text, " \n"))
            take(reading, SAMPLE_GAP, 0, NULL);
        ignore(reading, SINK_TEXT_REASON);
    }
}

static bool is_wanted(const struct reading *reading, size_t size)
{
    const struct payload_rules *rules = reading->rules;
    const char *path = reading->name + reading->topic_size + 1;
    if (size == reading->topic_size)
        return true;
    if (rules->time_field && name_equal(path, rules->time_field))
        return false;
    for (size_t i = 0; i < rules->field_count; i++)
        if (name_matches(rules->fields[i], path))
            return true;
    return rules->field_count == 0;
}

static void take_value(struct reading *reading, const json_t *value)
{
    if (json_is_number(value) || json_is_boolean(value))
        take(reading, SAMPLE_NUMBER, json_is_true(value) ? 1 : json_number_value(value), NULL);
    else if (json_is_null(value))
        take(reading, SAMPLE_GAP, 0, NULL);
    else if (!take_text(reading, json_string_value(value), true))
        ignore(reading, SINK_TEXT_REASON);
}

/* Called for each value that holds no others, with its name in place and `size` long. */
typedef void (*leaf_visitor)(struct reading *reading, const json_t *value, size_t size);

static int walk(struct reading *reading, json_t *value, size_t size, int depth, leaf_visitor visit)
{
    if (size > NAME_MAX_BYTES)
        return error_set(&reading->err, ERROR_TOO_LARGE,
                         "a channel's name may have at most %d bytes", NAME_MAX_BYTES);
    if (depth > MOST_NESTING)
        return error_set(&reading->err, ERROR_TOO_LARGE, "JSON may nest at most %d deep",
                         MOST_NESTING);
    if (!json_is_object(value) && !json_is_array(value))
        visit(reading, value, size);
    char *end = reading->name + size;
    int result = 0;
    for (void *at = json_object_iter(value); at && result == 0;
         at = json_object_iter_next(value, at)) {
        const int added = snprintf(end, NAME_SIZE - size, ".%s", json_object_iter_key(at));
        result = walk(reading, json_object_iter_value(at), size + (size_t)added, depth + 1, visit);
    }
    for (size_t i = 0; i < json_array_size(value) && result == 0; i++) {
        const int added = snprintf(end, NAME_SIZE - size, ".%zu", i);
        result = walk(reading, json_array_get(value, i), size + (size_t)added, depth + 1, visit);
    }
    *end = '\0';
    return result;
}

static bool has_zone(const char *text)
{
    const char *clock = strchr(text, ':');
    return clock && strpbrk(clock, "Zz+-U");
}

static int read_count(struct reading *reading, const json_t *value, double count)
{
    int64_t unit = reading->rules->time_unit ? reading->rules->time_unit : time_likely_unit(count);
    unit = unit ? unit : SECOND;
    if (!(count > -9e18 && count < 9e18))
        return error_set(&reading->err, ERROR_BAD_REQUEST, "the timestamp %g is out of range",
                         count);
    const int64_t whole = json_is_integer(value) ? json_integer_value(value) : (int64_t)count;
    if (sink_read_epoch(reading->sink, whole, unit, &reading->time, &reading->err))
        return -1;
    if (json_is_integer(value) || count == (double)whole)
        return 0;
    return time_from_seconds(count * (double)unit / SECOND, &reading->time, &reading->err);
}

static int read_time(struct reading *reading, const json_t *value)
{
    const char *text = json_string_value(value);
    double count = json_number_value(value);
    if (json_is_number(value) || (text && number_parse(text, &count)))
        return read_count(reading, value, count);
    if (!text)
        return error_set(&reading->err, ERROR_BAD_REQUEST, "it is no time");
    if (time_parse(text, &reading->time, &reading->err))
        return -1;
    if (!has_zone(text))
        return error_set(&reading->err, ERROR_BAD_REQUEST, "\"%s\" has no zone", text);
    return sink_check_time(reading->sink, reading->time, &reading->err);
}

/* A live message is fresh whatever its sender's clock says, so a bad time costs only itself. */
static void find_time(struct reading *reading, const json_t *value, size_t size)
{
    const char *wanted = reading->rules->time_field;
    if (!wanted || size == reading->topic_size ||
        !name_equal(reading->name + reading->topic_size + 1, wanted))
        return;
    reading->is_timed = read_time(reading, value) == 0;
    if (reading->is_timed)
        return;
    error_prefix(&reading->err,
                 reading->payload->retained ? "not used" : "the time of arrival is used instead");
    reject(reading);
}

static void take_leaf(struct reading *reading, const json_t *value, size_t size)
{
    if (!is_wanted(reading, size))
        return;
    reading->has_wanted = true;
    take_value(reading, value);
}

/* `json` is NULL for a bare value. The first walk also finds what would refuse the message. */
static void take_message(struct reading *reading, const char *text, json_t *json)
{
    if (json && walk(reading, json, reading->topic_size, 0, find_time)) {
        reject(reading);
        return;
    }
    if (!reading->is_timed && reading->payload->retained) {
        ignore(reading, "it was retained, and has no time of its own");
        return;
    }
    if (!reading->is_timed)
        reading->time = reading->sink->now++;
    if (json)
        walk(reading, json, reading->topic_size, 0, take_leaf);
    else
        take_bare(reading, text);
    if (json && !reading->has_wanted)
        ignore(reading, "it has none of the wanted fields");
}

/* Returns 1 for "here", 0 for "gone", and -1 for a message of another kind. */
static int read_presence(const char *topic, const char *text, const json_t *json)
{
    if (!matches_any(topic, presence_topics, ARRAY_LENGTH(presence_topics)))
        return -1;
    const char *word = json ? json_string_value(json_object_get(json, "state")) : text;
    const bool is_flag = fnmatch("*/online", topic, 0) == 0;
    if (word && name_equal(word, is_flag ? "true" : "online"))
        return 1;
    return word && name_equal(word, is_flag ? "false" : "offline") ? 0 : -1;
}

/* `text` is the payload without its outer white space. */
static size_t read_text(struct reading *reading, const char *text)
{
    const char *topic = reading->payload->topic;
    const bool is_json = strchr("{[\"", *text);
    json_error_t cause;
    json_t *json = is_json ? json_loads(text, JSON_DECODE_ANY, &cause) : NULL;
    const int presence = read_presence(topic, text, json);
    if (is_json && !json) {
        error_set(&reading->err, ERROR_BAD_REQUEST, "it is not valid JSON: %s", cause.text);
        reject(reading);
    } else if (presence < 0) {
        take_message(reading, text, json);
    }
    json_decref(json);
    return presence == 0 ? (size_t)(strrchr(topic, '/') - topic) : 0;
}

static int check_payload(const struct payload *payload, struct error *err)
{
    if (name_check(payload->topic, err))
        return error_prefix(err, "a topic");
    if (payload->size > SINK_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "%s: a payload may have at most %d MiB",
                         payload->topic, SINK_MAX_BYTES >> 20);
    /* Firmware written in C often sends a string's NUL along. */
    const size_t length = strlen(payload->text);
    if (length + 1 < payload->size || !text_is_utf8(payload->text, length))
        return error_set(err, ERROR_BAD_REQUEST, "%s: the payload is not UTF-8 text",
                         payload->topic);
    return 0;
}

static char *trimmed_copy(const char *text)
{
    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return strndup(text, length);
}

size_t payload_read(const struct payload *payload, const struct payload_rules *rules,
                    struct sink *sink)
{
    if (!payload->was_asked_for &&
        matches_any(payload->topic, other_topics, ARRAY_LENGTH(other_topics))) {
        sink->ignore(sink, payload->topic,
                     "it looks like a command; to keep it, name it in topics");
        return 0;
    }
    struct reading reading = {.payload = payload, .rules = rules, .sink = sink};
    error_no_memory(&reading.err);
    char *text = check_payload(payload, &reading.err) ? NULL : trimmed_copy(payload->text);
    if (!text) {
        sink->reject(sink, NULL, &reading.err);
        return 0;
    }
    reading.topic_size = (size_t)snprintf(reading.name, sizeof reading.name, "%s", payload->topic);
    size_t device = 0;
    if (*text)
        device = read_text(&reading, text);
    else
        ignore(&reading, "it is empty");
    free(text);
    return device;
}
