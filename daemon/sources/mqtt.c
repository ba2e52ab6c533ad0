#include "sources/mqtt.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ingest/payload.h"
#include "sources/mqtt_link.h"

static bool was_asked_for(const struct mqtt_settings *settings, const char *topic)
{
    for (size_t i = 0; i < settings->topics.count; i++)
        if (strcmp(settings->topics.items[i], topic) == 0)
            return true;
    return false;
}

/* A gap in each of the device's channels, so that its last readings are held no longer. */
static void end_holds(struct mqtt *mqtt, const char *device, size_t size)
{
    const struct intake *intake = mqtt->source.intake;
    const struct catalog *catalog = intake->host.catalog;
    struct sink *sink = &mqtt->source.sink;
    const struct sample gap = {sink->now++, SAMPLE_GAP, 0, NULL};
    for (size_t i = 0; i < catalog->count; i++) {
        const struct channel *channel = catalog->channels[i];
        if (strncasecmp(channel->name, device, size) != 0 || !strchr("./", channel->name[size]))
            continue;
        const bool is_pending =
            intake->committing > 0 || name_map_get(&intake->pending.by_name, channel->name);
        struct error err;
        if ((is_pending || (channel->count > 0 && channel->newest.kind != SAMPLE_GAP)) &&
            sink->take(sink, channel->name, &gap, &err))
            sink->reject(sink, channel->name, &err);
    }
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

static bool read_letter(struct mqtt *mqtt)
{
    struct mqtt_letter *letter = (struct mqtt_letter *)mailbox_take(mqtt->mailbox);
    if (!letter)
        return false;
    if (letter->news == MQTT_MESSAGE)
        read_message(mqtt, letter);
    else if (letter->news == MQTT_SUBSCRIBED)
        source_set_state(&mqtt->source, "connected", mqtt->settings->url.text);
    else
        source_set_state(&mqtt->source, "failed", letter->text);
    free(letter);
    return true;
}

void mqtt_resume(struct mqtt *mqtt)
{
    while (!intake_is_full(mqtt->source.intake) && read_letter(mqtt))
        continue;
}

static void on_mail(void *mqtt)
{
    mqtt_resume(mqtt);
}

struct mqtt *mqtt_open(struct intake *intake, const struct mqtt_settings *settings,
                       struct error *err)
{
    struct mqtt *mqtt = malloc(sizeof *mqtt);
    if (!mqtt) {
        error_no_memory(err);
        return NULL;
    }
    source_init(&mqtt->source, intake, "mqtt", settings->name);
    source_set_state(&mqtt->source, "connecting", settings->url.text);
    mqtt->settings = settings;
    mqtt->mailbox = mailbox_open(intake->host.loop, on_mail, mqtt, err);
    if (mqtt->mailbox && mqtt_link_start(mqtt->mailbox, settings, err) == 0)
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
    while (read_letter(mqtt))
        continue;
    free(mqtt);
}
