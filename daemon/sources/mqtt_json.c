/* format = json: JSON, and bare values such as 23.8 or ON. A bare value goes to the channel that is
 * named as its topic. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "sources/json_records.h"
#include "sources/json_values.h"
#include "sources/mqtt_payload.h"
#include "sources/mqtt_topics.h"

static void take_bare(struct sink *sink, const char *topic, struct sample sample)
{
    struct error err;
    sample.time = sink->now++;
    if (sink->take(sink, topic, &sample, &err))
        mqtt_reject(sink, topic, &err);
}

/* A lone word where a reading was, such as a relay's "overpower", is a gap: the reading is gone. */
static void read_bare(struct json_reader *reader, struct mqtt_host *host,
                      const struct mqtt_payload *payload, const char *text)
{
    struct sink *sink = host->sink;
    const char *topic = payload->topic;
    struct sample sample = {0};
    struct error err;
    int64_t time;
    if (payload->retained) {
        sink->ignore(sink, topic, MQTT_RETAINED_REASON);
    } else if (json_value_read(host, &reader->units, topic, text, false, &sample)) {
        take_bare(sink, topic, sample);
    } else if (time_parse(text, &time, &err) == 0) {
        sink->ignore(sink, topic, "it is a time");
    } else if (isdigit((unsigned char)text[strspn(text, "+-.")])) {
        error_set(&err, ERROR_BAD_REQUEST, "\"%.*s\" is not a number such as 21.5",
                  (int)text_cut(text, strlen(text), 40), text);
        mqtt_reject(sink, topic, &err);
    } else if (name_matches("?* ?*=?*", text)) {
        host->end_channel(sink, topic, sink->now++);
        sink->ignore(sink, topic, "it is text; if it is line protocol, set format = influx");
    } else {
        if (!strpbrk(text, " \n"))
            take_bare(sink, topic, (struct sample){.kind = SAMPLE_GAP});
        host->ignore_text(sink, topic, sink->now++);
    }
}

/* `text` is the payload without its outer white space. */
static void read_text(struct json_reader *reader, struct mqtt_host *host,
                      const struct mqtt_payload *payload, const char *text)
{
    if (!strchr("{[\"", *text)) {
        if (!mqtt_take_presence(host, payload->topic, text))
            read_bare(reader, host, payload, text);
        return;
    }
    json_error_t cause;
    json_t *json = json_loads(text, JSON_DECODE_ANY, &cause);
    if (!json) {
        struct error err;
        error_set(&err, ERROR_BAD_REQUEST, "it is not valid JSON: %s", cause.text);
        mqtt_reject(host->sink, payload->topic, &err);
    } else if (!mqtt_take_presence(host, payload->topic,
                                   json_string_value(json_object_get(json, "state")))) {
        json_records_read(reader, host, payload, json);
    }
    json_decref(json);
}

static int check_text(const struct mqtt_payload *payload, struct error *err)
{
    if (mqtt_check_size(payload, err))
        return -1;
    /* Firmware written in C often sends a string's NUL along. */
    const size_t length = strlen(payload->text);
    if (length + 1 < payload->size || !text_is_utf8(payload->text, length))
        return error_set(err, ERROR_BAD_REQUEST, "the payload is not UTF-8 text%s",
                         name_matches("spBv1.0/*", payload->topic) ? "; set format = sparkplug"
                                                                   : "");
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

static void read_payload(void *reader, struct mqtt_host *host, const struct mqtt_payload *payload)
{
    struct sink *sink = host->sink;
    struct error err;
    if (mqtt_pass_over_command(host, payload->topic))
        return;
    char *text = check_text(payload, &err) ? NULL : trimmed_copy(payload->text, &err);
    if (!text) {
        error_prefix(&err, "%s", payload->topic);
        sink->reject(sink, NULL, &err);
    } else if (*text) {
        read_text(reader, host, payload, text);
    } else {
        sink->ignore(sink, payload->topic, "it is empty");
    }
    free(text);
}

static void *open_reader(const struct mqtt_settings *settings, struct error *err)
{
    struct json_reader *reader = calloc_or_error(1, sizeof *reader, err);
    if (reader && settings->zone && !(reader->zone = zone_load(settings->zone, err))) {
        free(reader);
        return NULL;
    }
    return reader;
}

static void close_reader(void *state)
{
    struct json_reader *reader = state;
    zone_free(reader->zone);
    name_map_clear(&reader->units, free);
    name_map_clear(&reader->identities, free);
    free(reader);
}

const struct mqtt_format mqtt_json_format = {open_reader, close_reader, read_payload, NULL};
