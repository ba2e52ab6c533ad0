#include "sources/mqtt_payload.h"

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

/* The state of parsing one message. */
struct parser {
    const struct mqtt_payload *payload;
    const struct mqtt_payload_rules *rules;
    struct sink *sink;
    int64_t time;
    int64_t ahead; /* The most that any of its channels may be written. */
    bool is_timed, has_bad_time, has_wanted;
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

static void reject(struct parser *parser)
{
    error_prefix(&parser->err, "%s", parser->name);
    parser->sink->reject(parser->sink, parser->name, &parser->err);
}

static void take(struct parser *parser, enum sample_kind kind, double number, const char *word)
{
    const struct sample sample = {parser->time, kind, number, word};
    struct sink *sink = parser->sink;
    if ((parser->is_timed && sample.time > sink->latest &&
         sink_check_time(sink, sample.time, sink->ahead(sink, parser->name), &parser->err)) ||
        sink->take(sink, parser->name, &sample, &parser->err))
        reject(parser);
}

static void ignore(struct parser *parser, const char *why)
{
    parser->sink->ignore(parser->sink, parser->name, why);
}

/* A quoted "0042" is more likely a serial number than a reading. */
static bool read_number(const char *text, bool is_quoted, double *number)
{
    return !(is_quoted && text[0] == '0' && isdigit((unsigned char)text[1])) &&
           number_parse(text, number);
}

/* Returns false for text that is no reading by itself. */
static bool take_text(struct parser *parser, const char *text, bool is_quoted)
{
    double number;
    unsigned marks;
    const enum field_kind kind = field_classify(text, &marks);
    const bool may_be_category = kind != FIELD_GAP && !name_equal(text, "unavailable") &&
                                 name_check(text, &parser->err) == 0;
    if (read_number(text, is_quoted, &number))
        take(parser, SAMPLE_NUMBER, number, NULL);
    else if (may_be_category && parser->sink->has_categories(parser->sink, parser->name))
        take(parser, SAMPLE_WORD, 0, text);
    else if (kind == FIELD_SWITCH)
        take(parser, SAMPLE_NUMBER, field_is_on(text), NULL);
    else if (kind == FIELD_GAP || kind == FIELD_ABSENT)
        take(parser, SAMPLE_GAP, 0, NULL);
    else
        return false;
    return true;
}

/* A lone word where a reading was, such as a relay's "overpower", is a gap: the reading is gone. */
static void take_bare(struct parser *parser, const char *text)
{
    int64_t time;
    if (take_text(parser, text, false))
        return;
    if (time_parse(text, &time, &parser->err) == 0) {
        ignore(parser, "it is a time");
    } else if (isdigit((unsigned char)text[strspn(text, "+-.")])) {
        error_set(&parser->err, ERROR_BAD_REQUEST, "\"%.*s\" is not a number such as 21.5",
                  (int)text_cut(text, strlen(text), 40), text);
        reject(parser);
    } else {
        if (!strpbrk(text, " \n"))
            take(parser, SAMPLE_GAP, 0, NULL);
        ignore(parser, SINK_TEXT_REASON);
    }
}

static bool is_wanted(const struct parser *parser, size_t size)
{
    const struct mqtt_payload_rules *rules = parser->rules;
    const char *path = parser->name + parser->topic_size + 1;
    if (size == parser->topic_size)
        return true;
    if (rules->time_field && name_equal(path, rules->time_field))
        return false;
    for (size_t i = 0; i < rules->field_count; i++)
        if (name_matches(rules->fields[i], path))
            return true;
    return rules->field_count == 0;
}

/* Called for each value that holds no others, with its name in place and `size` long. */
typedef void (*leaf_visitor)(struct parser *parser, const json_t *value, size_t size);

static int walk(struct parser *parser, json_t *value, size_t size, int depth, leaf_visitor visit)
{
    if (size > NAME_MAX_BYTES)
        return error_set(&parser->err, ERROR_TOO_LARGE,
                         "a channel's name may have at most %d bytes", NAME_MAX_BYTES);
    if (depth > MOST_NESTING)
        return error_set(&parser->err, ERROR_TOO_LARGE, "JSON may nest at most %d deep",
                         MOST_NESTING);
    if (!json_is_object(value) && !json_is_array(value))
        visit(parser, value, size);
    char *end = parser->name + size;
    int result = 0;
    for (void *at = json_object_iter(value); at && result == 0;
         at = json_object_iter_next(value, at)) {
        const int added = snprintf(end, NAME_SIZE - size, ".%s", json_object_iter_key(at));
        result = walk(parser, json_object_iter_value(at), size + (size_t)added, depth + 1, visit);
    }
    for (size_t i = 0; i < json_array_size(value) && result == 0; i++) {
        const int added = snprintf(end, NAME_SIZE - size, ".%zu", i);
        result = walk(parser, json_array_get(value, i), size + (size_t)added, depth + 1, visit);
    }
    *end = '\0';
    return result;
}

static bool has_zone(const char *text)
{
    const char *clock = strchr(text, ':');
    return clock && strpbrk(clock, "Zz+-U");
}

static int read_count(struct parser *parser, const json_t *value, double count)
{
    int64_t unit = parser->rules->time_unit;
    if (!unit)
        unit = time_likely_unit(count);
    if (!unit)
        unit = SECOND;
    if (!(count > -9e18 && count < 9e18))
        return error_set(&parser->err, ERROR_BAD_REQUEST, "the timestamp %g is out of range",
                         count);
    const int64_t whole = json_is_integer(value) ? json_integer_value(value) : (int64_t)count;
    if (sink_read_epoch(parser->sink, whole, unit, parser->ahead, &parser->time, &parser->err))
        return -1;
    if (json_is_integer(value) || count == (double)whole)
        return 0;
    return time_from_seconds(count * (double)unit / SECOND, &parser->time, &parser->err);
}

static int read_time(struct parser *parser, const json_t *value)
{
    const char *text = json_string_value(value);
    double count = json_number_value(value);
    if (json_is_number(value) || (text && number_parse(text, &count)))
        return read_count(parser, value, count);
    if (!text)
        return error_set(&parser->err, ERROR_BAD_REQUEST, "it is no time");
    if (time_parse(text, &parser->time, &parser->err))
        return -1;
    if (!has_zone(text))
        return error_set(&parser->err, ERROR_BAD_REQUEST, "\"%s\" has no zone", text);
    return sink_check_time(parser->sink, parser->time, parser->ahead, &parser->err);
}

static void find_ahead(struct parser *parser, const json_t *value, size_t size)
{
    (void)value;
    if (!parser->rules->time_field || !is_wanted(parser, size))
        return;
    const int64_t ahead = parser->sink->ahead(parser->sink, parser->name);
    if (ahead > parser->ahead)
        parser->ahead = ahead;
}

/* A live message is fresh whatever its sender's clock says, so a bad time costs only itself.
 * But a forecast must not pass for the present. */
static void find_time(struct parser *parser, const json_t *value, size_t size)
{
    const char *wanted = parser->rules->time_field;
    if (!wanted || size == parser->topic_size ||
        !name_equal(parser->name + parser->topic_size + 1, wanted))
        return;
    parser->is_timed = read_time(parser, value) == 0;
    if (parser->is_timed)
        return;
    parser->has_bad_time = true;
    error_prefix(&parser->err, parser->payload->retained || parser->ahead > 0
                                   ? "not used"
                                   : "the time of arrival is used instead");
    reject(parser);
}

static void take_leaf(struct parser *parser, const json_t *value, size_t size)
{
    if (!is_wanted(parser, size))
        return;
    parser->has_wanted = true;
    if (json_is_number(value) || json_is_boolean(value))
        take(parser, SAMPLE_NUMBER, json_is_true(value) ? 1 : json_number_value(value), NULL);
    else if (json_is_null(value))
        take(parser, SAMPLE_GAP, 0, NULL);
    else if (!take_text(parser, json_string_value(value), true))
        ignore(parser, SINK_TEXT_REASON);
}

/* `json` is NULL for a bare value. The first walk also finds what would refuse the message. */
static void take_message(struct parser *parser, const char *text, json_t *json)
{
    if (json && (walk(parser, json, parser->topic_size, 0, find_ahead) ||
                 walk(parser, json, parser->topic_size, 0, find_time))) {
        reject(parser);
        return;
    }
    if (parser->has_bad_time && parser->ahead > 0)
        return;
    if (!parser->is_timed && parser->payload->retained) {
        ignore(parser, "it was retained, and has no time of its own");
        return;
    }
    if (!parser->is_timed)
        parser->time = parser->sink->now++;
    if (json)
        walk(parser, json, parser->topic_size, 0, take_leaf);
    else
        take_bare(parser, text);
    if (json && !parser->has_wanted)
        ignore(parser, "it has none of the wanted fields");
}

/* Whether the message says that a device is there, or has gone. If so, sets *is_online. */
static bool read_presence(const char *topic, const char *text, const json_t *json, bool *is_online)
{
    const char *word = json ? json_string_value(json_object_get(json, "state")) : text;
    if (!word || !matches_any(topic, presence_topics, ARRAY_LENGTH(presence_topics)))
        return false;
    const bool is_flag = fnmatch("*/online", topic, 0) == 0;
    *is_online = name_equal(word, is_flag ? "true" : "online");
    return *is_online || name_equal(word, is_flag ? "false" : "offline");
}

/* `text` is the payload without its outer white space. */
static size_t read_text(struct parser *parser, const char *text)
{
    const char *topic = parser->payload->topic;
    const bool is_json = strchr("{[\"", *text);
    json_error_t cause;
    json_t *json = is_json ? json_loads(text, JSON_DECODE_ANY, &cause) : NULL;
    bool is_online = false;
    const bool is_presence = read_presence(topic, text, json, &is_online);
    if (is_json && !json) {
        error_set(&parser->err, ERROR_BAD_REQUEST, "it is not valid JSON: %s", cause.text);
        reject(parser);
    } else if (!is_presence) {
        take_message(parser, text, json);
    }
    json_decref(json);
    return is_presence && !is_online ? (size_t)(strrchr(topic, '/') - topic) : 0;
}

static int check_payload(const struct mqtt_payload *payload, struct error *err)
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

static char *trimmed_copy(const char *text, struct error *err)
{
    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    char *copy = strndup(text, length);
    if (!copy)
        error_no_memory(err);
    return copy;
}

size_t mqtt_payload_read(const struct mqtt_payload *payload, const struct mqtt_payload_rules *rules,
                         struct sink *sink)
{
    if (!payload->was_asked_for &&
        matches_any(payload->topic, other_topics, ARRAY_LENGTH(other_topics))) {
        sink->ignore(sink, payload->topic,
                     "it looks like a command; to keep it, name it in topics");
        return 0;
    }
    struct parser parser = {.payload = payload, .rules = rules, .sink = sink};
    char *text =
        check_payload(payload, &parser.err) ? NULL : trimmed_copy(payload->text, &parser.err);
    if (!text) {
        sink->reject(sink, NULL, &parser.err);
        return 0;
    }
    parser.topic_size = (size_t)snprintf(parser.name, sizeof parser.name, "%s", payload->topic);
    size_t device = 0;
    if (*text)
        device = read_text(&parser, text);
    else
        ignore(&parser, "it is empty");
    free(text);
    return device;
}
