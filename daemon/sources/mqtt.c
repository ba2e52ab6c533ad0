/* Takes the events of one broker's client from their mailbox, and turns its messages into samples.
 *
 * Many devices publish only on a change, so a reading is held, that is carried forward, until the
 * next one. When a device says that it is offline, each of its channels gets a gap instead. */
#include "sources/mqtt.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/times.h"
#include "loop/clock.h"
#include "sources/mqtt_payload.h"
#include "sources/source.h"

_Static_assert(MQTT_WARNINGS <= SOURCE_WARNINGS, "each kind of warning has a place in the status");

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
    const struct mqtt_handler *handler;
    void *session; /* The handler's. */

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

void mqtt_send(struct mqtt *mqtt, const char *topic, const char *text, bool retain)
{
    if (text && mqtt->client && mqtt_client_send(mqtt->client, topic, text, strlen(text), retain))
        mqtt->source.status.published++;
    else
        mqtt->source.status.unpublished++;
}

static void announce(struct source *source)
{
    const struct mqtt *mqtt = (struct mqtt *)source;
    if (mqtt->client)
        mqtt->handler->announce(mqtt->session, source_settings(source));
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
        if (!mqtt->handler->intercept(mqtt->session, source_settings(source), event))
            read_message(mqtt, event);
        break;
    case MQTT_SUBSCRIBED:
        source_set_state(source, SOURCE_CONNECTED, settings->url.text);
        source_sink(source, event->arrival);
        if (mqtt->format->reconnect)
            mqtt->format->reconnect(mqtt->reader, &mqtt->host);
        announce(source);
        break;
    case MQTT_FAILED:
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
    source->status.publishes = settings->publish != NULL;
    mqtt->plain = source->sink;
    source->sink.take = take;
    mqtt->host = (struct mqtt_host){&source->sink, settings,    0,           warn,   end_channel,
                                    end_device,    ignore_text, ends_in_gap, publish};
    mqtt->format = formats[settings->format];
    if (mqtt->format->open && !(mqtt->reader = mqtt->format->open(settings, err)))
        return -1;

    struct mqtt_options options = {0};
    mqtt->handler = environment->mqtt;
    mqtt->session =
        mqtt->handler->open(mqtt->handler->context, mqtt, settings->publish, &options, err);
    if (!mqtt->session)
        return -1;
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
    if (mqtt->session)
        mqtt->handler->close(mqtt->session);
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
