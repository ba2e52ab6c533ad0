#include "sources/mqtt.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "loop/clock.h"
#include "sources/mqtt_link.h"
#include "sources/payload.h"

struct fed_channel {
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
    struct fed_channel *fed = name_map_get(&mqtt->fed, channel);
    if (!fed) {
        fed = calloc(1, sizeof *fed + strlen(channel) + 1);
        if (!fed || name_map_put(&mqtt->fed, channel, fed, err)) {
            free(fed);
            return error_no_memory(err);
        }
        memcpy(fed->name, channel, strlen(channel) + 1);
    }
    fed->is_held = sample->kind != SAMPLE_GAP;
    return 0;
}

static void end_hold(struct mqtt *mqtt, const struct fed_channel *fed)
{
    struct sink *sink = &mqtt->source.sink;
    struct error err;
    if (fed && fed->is_held &&
        take(sink, fed->name, &(struct sample){sink->now++, SAMPLE_GAP, 0, NULL}, &err))
        sink->reject(sink, fed->name, &err);
}

/* Text where a reading was, such as a relay's "overpower", means that the reading is gone. */
static void ignore(struct sink *sink, const char *channel, const char *why)
{
    struct mqtt *mqtt = (struct mqtt *)sink;
    mqtt->plain.ignore(sink, channel, why);
    if (strcmp(why, SINK_TEXT_REASON) == 0)
        end_hold(mqtt, name_map_get(&mqtt->fed, channel));
}

static void end_holds(struct mqtt *mqtt, const char *device, size_t size)
{
    size_t cursor = 0;
    for (const struct fed_channel *fed; (fed = name_map_next(&mqtt->fed, &cursor));)
        if (strncasecmp(fed->name, device, size) == 0 && strchr("./", fed->name[size]))
            end_hold(mqtt, fed);
}

static void read_message(struct mqtt *mqtt, const struct mqtt_letter *letter)
{
    const struct mqtt_settings *settings = mqtt->settings;
    const struct payload_rules rules = {settings->fields.items, settings->fields.count,
                                        settings->time_field, settings_time_unit(settings)};
    const struct payload payload = {letter->topic, letter->text, letter->size, letter->retained,
                                    was_asked_for(settings, letter->topic)};
    const size_t device =
        payload_read(&payload, &rules, source_sink(&mqtt->source, letter->arrival));
    if (device > 0)
        end_holds(mqtt, letter->topic, device);
}

/* Two sections may be the same broker, so what any of them publishes counts. */
static bool is_own(const struct mqtt *mqtt, const struct mqtt_letter *letter)
{
    const struct settings *settings = *mqtt->source.intake->host.settings;
    for (size_t i = 0; i < settings->broker_count; i++)
        if (mqtt_is_output(settings->brokers[i].publish, letter->topic, letter->text))
            return true;
    /* After a reload, this section may be on its way out. */
    return mqtt_is_output(mqtt->settings->publish, letter->topic, letter->text);
}

static void take_message(struct mqtt *mqtt, const struct mqtt_letter *letter)
{
    if (!mqtt_publisher_hear(&mqtt->publisher, letter->topic, letter->text, letter->retained) &&
        !is_own(mqtt, letter))
        read_message(mqtt, letter);
}

static void take_connection(struct mqtt *mqtt)
{
    source_set_state(&mqtt->source, "connected", mqtt->settings->url.text);
    mqtt_publisher_greet(&mqtt->publisher, *mqtt->source.intake->host.settings);
}

static bool read_letter(struct mqtt *mqtt)
{
    struct mqtt_letter *letter = (struct mqtt_letter *)mailbox_take(mqtt->mailbox);
    if (!letter)
        return false;
    if (letter->news == MQTT_MESSAGE)
        take_message(mqtt, letter);
    else if (letter->news == MQTT_SUBSCRIBED)
        take_connection(mqtt);
    else
        source_set_state(&mqtt->source, "failed", letter->text);
    free(letter);
    return true;
}

void mqtt_resume(struct mqtt *mqtt)
{
    const int64_t end = clock_monotonic() + LOOP_TURN;
    while (!intake_is_full(mqtt->source.intake) && read_letter(mqtt)) {
        if (clock_monotonic() > end) {
            mailbox_wake_loop(mqtt->mailbox);
            return;
        }
    }
}

static void on_mail(void *mqtt)
{
    mqtt_resume(mqtt);
}

struct mqtt *mqtt_open(struct intake *intake, const struct mqtt_settings *settings,
                       const struct mqtt_feed *feed, struct error *err)
{
    struct mqtt *mqtt = calloc(1, sizeof *mqtt);
    if (!mqtt) {
        error_no_memory(err);
        return NULL;
    }
    source_init(&mqtt->source, intake, "mqtt", settings->name);
    source_set_state(&mqtt->source, "connecting", settings->url.text);
    mqtt->plain = mqtt->source.sink;
    mqtt->source.sink.take = take;
    mqtt->source.sink.ignore = ignore;
    mqtt->settings = settings;
    mqtt->mailbox = mailbox_open(intake->host.loop, on_mail, mqtt, err);
    struct mqtt_publisher *publisher = &mqtt->publisher;
    mqtt_publisher_init(publisher, settings->publish, feed);
    if (mqtt->mailbox)
        publisher->outlet = mqtt_link_start(mqtt->mailbox, settings,
                                            settings->publish ? &publisher->own : NULL, err);
    if (publisher->outlet)
        return mqtt;
    mailbox_close(mqtt->mailbox);
    free(mqtt);
    return NULL;
}

void mqtt_close(struct mqtt *mqtt)
{
    if (!mqtt)
        return;
    /* The mailbox lasts until the loop's next turn, and nothing is added to a closed one. */
    mailbox_close(mqtt->mailbox);
    mqtt_publisher_stop(&mqtt->publisher);
    while (read_letter(mqtt))
        continue;
    name_map_clear(&mqtt->fed, free);
    free(mqtt);
}
