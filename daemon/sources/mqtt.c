/* Takes the events of one broker's client from their mailbox, and turns its messages into samples.
 *
 * Many devices publish only on a change, so a reading is held, that is carried forward, until the
 * next one. When a device says that it is offline, each of its channels gets a gap instead. */
#include "sources/mqtt.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "loop/clock.h"
#include "sources/mqtt_payload.h"
#include "sources/source.h"

struct mqtt {
    struct source source;
    struct sink plain;        /* The source's own functions, which take() and ignore() add to. */
    struct name_map channels; /* Of struct channel_hold: those that it has given samples. */
    struct mailbox *mailbox;
    struct mqtt_client *client; /* NULL once the mailbox is closed. */
    const struct mqtt_handler *handler;
    void *session; /* The handler's. */
};

struct channel_hold {
    bool is_held; /* Its last sample was a reading. */
    char name[];
};

static bool was_asked_for(const struct mqtt_settings *settings, const char *topic)
{
    for (size_t i = 0; i < settings->topics.count; i++)
        if (strcmp(settings->topics.items[i], topic) == 0)
            return true;
    return false;
}

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    struct mqtt *mqtt = (struct mqtt *)sink;
    if (mqtt->plain.take(sink, channel, sample, err))
        return -1;
    struct channel_hold *hold = name_map_get(&mqtt->channels, channel);
    if (!hold) {
        hold = calloc(1, sizeof *hold + strlen(channel) + 1);
        if (!hold || name_map_put(&mqtt->channels, channel, hold, err)) {
            free(hold);
            return error_no_memory(err);
        }
        memcpy(hold->name, channel, strlen(channel) + 1);
    }
    hold->is_held = sample->kind != SAMPLE_GAP;
    return 0;
}

static void end_hold(struct mqtt *mqtt, const struct channel_hold *hold)
{
    struct sink *sink = &mqtt->source.sink;
    struct error err;
    if (hold && hold->is_held &&
        take(sink, hold->name, &(struct sample){sink->now++, SAMPLE_GAP, 0, NULL}, &err))
        sink->reject(sink, hold->name, &err);
}

/* Text where a reading was, such as a relay's "overpower", means that the reading is gone. */
static void ignore(struct sink *sink, const char *channel, const char *why)
{
    struct mqtt *mqtt = (struct mqtt *)sink;
    mqtt->plain.ignore(sink, channel, why);
    if (strcmp(why, SINK_TEXT_REASON) == 0)
        end_hold(mqtt, name_map_get(&mqtt->channels, channel));
}

static void end_holds(struct mqtt *mqtt, const char *device, size_t size)
{
    size_t cursor = 0;
    for (const struct channel_hold *hold; (hold = name_map_next(&mqtt->channels, &cursor));)
        if (strncasecmp(hold->name, device, size) == 0 && strchr("./", hold->name[size]))
            end_hold(mqtt, hold);
}

static void read_message(struct mqtt *mqtt, const struct mqtt_event *message)
{
    const struct mqtt_settings *settings = mqtt->source.section.settings;
    const struct mqtt_payload_rules rules = {settings->fields.items, settings->fields.count,
                                             settings->time_field, settings_time_unit(settings)};
    const struct mqtt_payload payload = {message->topic, message->text, message->size,
                                         message->retained,
                                         was_asked_for(settings, message->topic)};
    const size_t device =
        mqtt_payload_read(&payload, &rules, source_sink(&mqtt->source, message->arrival));
    if (device > 0)
        end_holds(mqtt, message->topic, device);
}

void mqtt_send(struct mqtt *mqtt, const char *topic, const char *text, bool retain)
{
    if (text && mqtt->client && mqtt_client_send(mqtt->client, topic, text, retain))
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
    switch (event->kind) {
    case MQTT_MESSAGE:
        if (!mqtt->handler->intercept(mqtt->session, source_settings(source), event))
            read_message(mqtt, event);
        break;
    case MQTT_SUBSCRIBED:
        source_set_state(source, SOURCE_CONNECTED, settings->url.text);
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
    source->sink.ignore = ignore;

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
