/* Takes the events of one broker's client from their mailbox, and turns its messages into samples.
 *
 * Many devices publish only on a change, so a reading is held, that is carried forward, until the
 * next one. When a device says that it is offline, each of its channels gets a gap instead. */
#include "sources/mqtt.h"

#include <mosquitto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/times.h"
#include "loop/clock.h"
#include "sources/mqtt_payload.h"
#include "sources/source.h"

_Static_assert(MQTT_WARNINGS < SOURCE_WARNINGS,
               "each kind of warning, and the fleet's, has a place in the status");

static const struct mqtt_format *const formats[] = {
    [PAYLOAD_JSON] = &mqtt_json_format,
    [PAYLOAD_INFLUX] = &mqtt_influx_format,
    [PAYLOAD_SPARKPLUG] = &mqtt_sparkplug_format,
};

struct mqtt {
    struct source source;
    struct sink plain;        /* The source's own functions, which take() adds to. */
    struct name_map channels; /* Of struct channel_hold: those that it has given samples. */
    uint64_t messages;        /* That have been read. */
    struct mailbox *mailbox;
    struct mqtt_client *client; /* NULL once the mailbox is closed. */
    bool is_connected;
    const struct mqtt_handler *handlers;
    void *sessions[MQTT_HANDLERS]; /* Theirs. */

    const struct mqtt_format *format;
    void *reader; /* The format's. */
    struct mqtt_host host;
};

struct channel_hold {
    /* Its newest sample but for forecasts, and the last that it was given, without their words. */
    struct sample newest, last;
    uint64_t message; /* That gave the last. */
    char name[];
};

static struct channel_hold *find_hold(struct mqtt *mqtt, const char *channel, struct error *err)
{
    struct channel_hold *hold = name_map_get(&mqtt->channels, channel);
    if (hold)
        return hold;
    hold = calloc_or_error(1, sizeof *hold + strlen(channel) + 1, err);
    if (!hold || name_map_put(&mqtt->channels, channel, hold, err)) {
        free(hold);
        return NULL;
    }
    hold->newest.time = INT64_MIN;
    memcpy(hold->name, channel, strlen(channel) + 1);
    return hold;
}

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    struct mqtt *mqtt = (struct mqtt *)sink;
    if (mqtt->plain.take(sink, channel, sample, err))
        return -1;
    struct channel_hold *hold = find_hold(mqtt, channel, err);
    if (!hold)
        return -1;
    const bool replaces = hold->message == mqtt->messages && hold->last.time == sample->time &&
                          (hold->last.kind != sample->kind || hold->last.number != sample->number);
    hold->message = mqtt->messages;
    hold->last = (struct sample){sample->time, sample->kind, sample->number, NULL};
    const bool has_clock_gone_back = hold->newest.time > sink->latest;
    if ((sample->time >= hold->newest.time || has_clock_gone_back) && sample->time <= sink->latest)
        hold->newest = hold->last;
    if (replaces)
        return error_set(err, ERROR_BAD_REQUEST,
                         "a message has two values for one time, and the later has replaced the "
                         "earlier; check what names and dates them");
    return 0;
}

/* The sender's clock may be ahead, and a gap before its last reading would end nothing. */
static void end_hold(struct mqtt *mqtt, struct channel_hold *hold, int64_t time)
{
    struct sink *sink = &mqtt->source.sink;
    if (!hold || hold->newest.kind == SAMPLE_GAP)
        return;
    struct error err;
    const struct sample gap = {time_later(time, hold->newest.time + 1), SAMPLE_GAP, 0, NULL};
    if (mqtt->plain.take(sink, hold->name, &gap, &err))
        sink->reject(sink, hold->name, &err);
    else
        hold->newest = hold->last = gap;
}

static void end_channel(struct sink *sink, const char *channel, int64_t time)
{
    struct mqtt *mqtt = (struct mqtt *)sink;
    end_hold(mqtt, name_map_get(&mqtt->channels, channel), time);
}

static void end_device(struct sink *sink, const char *topic, size_t size)
{
    struct mqtt *mqtt = (struct mqtt *)sink;
    const int64_t time = sink->now++;
    size_t cursor = 0;
    for (struct channel_hold *hold; size > 0 && (hold = name_map_next(&mqtt->channels, &cursor));)
        if (strncasecmp(hold->name, topic, size) == 0 && strchr("./", hold->name[size]))
            end_hold(mqtt, hold, time);
}

static void ignore_text(struct sink *sink, const char *channel, int64_t time)
{
    const struct channel_hold *hold = name_map_get(&((struct mqtt *)sink)->channels, channel);
    struct error err;
    sink->ignore(sink, channel, SINK_TEXT_REASON);
    if (hold && hold->last.kind != SAMPLE_GAP && time <= sink->latest &&
        take(sink, channel, &(struct sample){time, SAMPLE_GAP, 0, NULL}, &err))
        mqtt_reject(sink, channel, &err);
}

/* The catalog knows what an earlier run stored, but not what is still on its way to the disk. */
static bool ends_in_gap(struct sink *sink, const char *channel, int64_t *time)
{
    const struct mqtt *mqtt = (struct mqtt *)sink;
    const struct channel_hold *hold = name_map_get(&mqtt->channels, channel);
    const struct channel *stored = catalog_find(mqtt->source.intake->host.catalog, channel);
    const struct sample *newest = hold ? &hold->newest : NULL;
    if (stored && stored->count > 0 && (!newest || stored->newest.time > newest->time))
        newest = &stored->newest;
    if (!newest || newest->kind != SAMPLE_GAP)
        return false;
    *time = newest->time;
    return true;
}

static void warn(struct sink *sink, enum mqtt_warning kind, const char *text)
{
    source_warn((struct source *)sink, kind, text);
}

/* One that is dropped is not counted: the reader asks again if it still needs to. */
static void publish(struct sink *sink, const char *topic, const void *bytes, size_t size)
{
    const struct mqtt *mqtt = (struct mqtt *)sink;
    if (mqtt->client)
        mqtt_client_send(mqtt->client, topic, bytes, size, false);
}

static void read_message(struct mqtt *mqtt, const struct mqtt_event *message)
{
    const struct mqtt_payload payload = {message->topic, message->text, message->size,
                                         message->retained};
    struct sink *sink = source_sink(&mqtt->source, message->arrival);
    struct error err;
    if (name_check(message->topic, &err)) {
        error_prefix(&err, "a topic");
        sink->reject(sink, NULL, &err);
        return;
    }
    mqtt->messages++;
    mqtt->format->read(mqtt->reader, &mqtt->host, &payload);
}

void mqtt_send_bytes(struct mqtt *mqtt, const char *topic, const void *bytes, size_t size,
                     bool retain)
{
    if (bytes && mqtt->client && mqtt_client_send(mqtt->client, topic, bytes, size, retain))
        mqtt->source.status.published++;
    else
        mqtt->source.status.unpublished++;
}

void mqtt_send(struct mqtt *mqtt, const char *topic, const char *text, bool retain)
{
    mqtt_send_bytes(mqtt, topic, text, text ? strlen(text) : 0, retain);
}

int mqtt_subscribe(struct mqtt *mqtt, const char *filter)
{
    return mqtt->client ? mqtt_client_subscribe(mqtt->client, filter) : 0;
}

void mqtt_unsubscribe(struct mqtt *mqtt, const char *filter)
{
    if (mqtt->client)
        mqtt_client_unsubscribe(mqtt->client, filter);
}

bool mqtt_is_connected(const struct mqtt *mqtt)
{
    return mqtt->client && mqtt->is_connected;
}

void mqtt_warn_of_fleet(struct mqtt *mqtt, const char *text)
{
    source_warn(&mqtt->source, MQTT_WARNINGS, text);
}

void mqtt_ignore(struct mqtt *mqtt, const char *why)
{
    struct sink *sink = source_sink(&mqtt->source, clock_wall());
    sink->ignore(sink, NULL, why);
}

char *mqtt_add_level(char *end, const char *name)
{
    const bool is_allowed = mosquitto_validate_utf8(name, (int)strlen(name)) == MOSQ_ERR_SUCCESS;
    *end++ = '/';
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        const bool escapes = strchr("/+#%", *at) || (*at >= 0x80 && !is_allowed);
        end += snprintf(end, sizeof "%XX", escapes ? "%%%02X" : "%c", *at);
    }
    return end;
}

bool mqtt_is_below(const char *prefix, const char *topic)
{
    const size_t length = prefix ? strlen(prefix) : 0;
    return length > 0 && strncmp(topic, prefix, length) == 0 && topic[length] == '/';
}

static void announce(struct source *source)
{
    const struct mqtt *mqtt = (struct mqtt *)source;
    for (size_t i = 0; mqtt->client && i < MQTT_HANDLERS; i++)
        mqtt->handlers[i].announce(mqtt->sessions[i], source_settings(source));
}

static bool is_intercepted(const struct mqtt *mqtt, const struct mqtt_event *event)
{
    for (size_t i = 0; i < MQTT_HANDLERS; i++)
        if (mqtt->handlers[i].intercept(mqtt->sessions[i], source_settings(&mqtt->source), event))
            return true;
    return false;
}

/* Returns false if none was waiting. */
static bool take_event(struct mqtt *mqtt)
{
    struct source *source = &mqtt->source;
    const struct mqtt_settings *settings = source->section.settings;
    struct mqtt_event *event = (struct mqtt_event *)mailbox_take(mqtt->mailbox);
    if (!event)
        return false;
    mqtt->host.settings = settings;
    switch (event->kind) {
    case MQTT_MESSAGE:
    case MQTT_ACKNOWLEDGED:
        if (!is_intercepted(mqtt, event) && event->kind == MQTT_MESSAGE)
            read_message(mqtt, event);
        break;
    case MQTT_SUBSCRIBED:
        source_set_state(source, SOURCE_CONNECTED, settings->url.text);
        source_sink(source, event->arrival);
        if (mqtt->format->reconnect)
            mqtt->format->reconnect(mqtt->reader, &mqtt->host);
        mqtt->is_connected = true;
        for (size_t i = 0; i < MQTT_HANDLERS; i++)
            if (mqtt->handlers[i].connect)
                mqtt->handlers[i].connect(mqtt->sessions[i]);
        announce(source);
        break;
    case MQTT_TOPIC_REFUSED:
    case MQTT_FAILED:
        mqtt->is_connected = event->kind == MQTT_TOPIC_REFUSED;
        source_set_state(source, SOURCE_FAILED, event->text);
        break;
    }
    free(event);
    return true;
}

/* Takes events for one turn of the loop. While the intake is full they stay in the mailbox, which
 * in the end blocks the client's thread. */
static void resume(struct source *source)
{
    struct mqtt *mqtt = (struct mqtt *)source;
    const int64_t end = clock_monotonic() + LOOP_TURN;
    while (!intake_is_full(source->intake) && take_event(mqtt)) {
        if (clock_monotonic() > end) {
            mailbox_wake_loop(mqtt->mailbox);
            return;
        }
    }
}

static void on_events(void *source)
{
    resume(source);
}

static bool find_section(const struct settings *settings, size_t index,
                         struct source_section *section)
{
    if (index >= settings->broker_count)
        return false;
    const struct mqtt_settings *broker = &settings->brokers[index];
    *section = (struct source_section){broker->name, broker->signature, broker};
    return true;
}

static int start(struct source *source, const struct source_environment *environment,
                 struct error *err)
{
    struct mqtt *mqtt = (struct mqtt *)source;
    const struct mqtt_settings *settings = source->section.settings;
    source_set_state(source, SOURCE_CONNECTING, settings->url.text);
    source->status.publishes = settings->publish || settings->fleet;
    mqtt->plain = source->sink;
    source->sink.take = take;
    mqtt->host = (struct mqtt_host){&source->sink, settings,    0,           warn,   end_channel,
                                    end_device,    ignore_text, ends_in_gap, publish};
    mqtt->format = formats[settings->format];
    if (mqtt->format->open && !(mqtt->reader = mqtt->format->open(settings, err)))
        return -1;

    struct mqtt_options options = {0};
    mqtt->handlers = environment->mqtt;
    for (size_t i = 0; i < MQTT_HANDLERS; i++) {
        const struct mqtt_handler *handler = &mqtt->handlers[i];
        mqtt->sessions[i] = handler->open(handler->context, mqtt, settings, &options, err);
        if (!mqtt->sessions[i])
            return -1;
    }
    mqtt->mailbox = mailbox_open(source->intake->host.loop, on_events, source, err);
    if (!mqtt->mailbox)
        return -1;
    mqtt->client = mqtt_client_start(mqtt->mailbox, settings, &options, err);
    return mqtt->client ? 0 : -1;
}

static void stop(struct source *source)
{
    struct mqtt *mqtt = (struct mqtt *)source;
    mqtt->client = NULL;
    mailbox_close(mqtt->mailbox);
    while (mqtt->mailbox && take_event(mqtt))
        continue;
    for (size_t i = 0; i < MQTT_HANDLERS && mqtt->sessions[i]; i++)
        mqtt->handlers[i].close(mqtt->sessions[i]);
    if (mqtt->reader)
        mqtt->format->close(mqtt->reader);
    name_map_clear(&mqtt->channels, free);
    free(mqtt);
}

const struct source_driver mqtt_driver = {
    .name = "mqtt",
    .size = sizeof(struct mqtt),
    .find_section = find_section,
    .start = start,
    .stop = stop,
    .resume = resume,
    .reload = announce,
};
