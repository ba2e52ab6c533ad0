/* format = influx: payloads in line protocol. A channel is the topic, a dot, and the name that
 * ingest.sock would give, since like devices often send the same line on topics of their own. */
#include <stdio.h>
#include <string.h>

#include "base/names.h"
#include "ingest/line_protocol.h"
#include "sources/mqtt_payload.h"
#include "sources/mqtt_topics.h"

/* Stands between the reader of lines and the source's sink. */
struct topic_sink {
    struct sink sink;
    struct mqtt_host *host;
    const struct mqtt_payload *payload;
    char name[2 * NAME_SIZE]; /* One that is too long is for the source to refuse. */
    size_t topic_size;        /* With its dot. */
    bool has_wanted, has_unwanted;
};

static const char *with_topic(struct topic_sink *self, const char *channel)
{
    memcpy(self->name + self->topic_size, channel, strlen(channel) + 1);
    return self->name;
}

/* `fields` may name a field alone, or with its measurement and tags. */
static bool is_wanted(struct topic_sink *self, const char *channel)
{
    const struct mqtt_settings *settings = self->host->settings;
    const bool is_kept =
        mqtt_is_wanted(settings, channel) || mqtt_is_wanted(settings, strrchr(channel, '.') + 1);
    self->has_wanted |= is_kept;
    self->has_unwanted |= !is_kept;
    return is_kept;
}

static void ignore(struct sink *sink, const char *channel, const char *why)
{
    struct topic_sink *self = (struct topic_sink *)sink;
    if (is_wanted(self, channel))
        self->host->sink->ignore(self->host->sink, with_topic(self, channel), why);
}

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    struct topic_sink *self = (struct topic_sink *)sink;
    struct sink *source = self->host->sink;
    /* A line with no timestamp has taken its time from `now`, which has moved on. */
    const bool is_untimed = sample->time >= source->now && sample->time < sink->now;
    if (self->payload->retained && is_untimed)
        ignore(sink, channel, MQTT_RETAINED_REASON);
    else if (is_wanted(self, channel))
        return source->take(source, with_topic(self, channel), sample, err);
    return 0;
}

static void reject(struct sink *sink, const char *channel, const struct error *why)
{
    struct topic_sink *self = (struct topic_sink *)sink;
    struct error err = *why;
    error_prefix(&err, "%s", self->payload->topic);
    self->host->sink->reject(self->host->sink, channel ? with_topic(self, channel) : NULL, &err);
}

static bool has_categories(struct sink *sink, const char *channel)
{
    struct topic_sink *self = (struct topic_sink *)sink;
    return self->host->sink->has_categories(self->host->sink, with_topic(self, channel));
}

static int64_t ahead(struct sink *sink, const char *channel)
{
    struct topic_sink *self = (struct topic_sink *)sink;
    return self->host->sink->ahead(self->host->sink, with_topic(self, channel));
}

static void read_payload(void *state, struct mqtt_host *host, const struct mqtt_payload *payload)
{
    (void)state;
    struct sink *source = host->sink;
    struct error err;
    if (mqtt_pass_over_command(host, payload->topic) ||
        mqtt_take_presence(host, payload->topic, payload->text))
        return;
    if (mqtt_check_size(payload, &err)) {
        mqtt_reject(source, payload->topic, &err);
        return;
    }
    struct topic_sink self = {
        .sink = {take, reject, ignore, has_categories, ahead, source->now, source->latest},
        .host = host,
        .payload = payload,
    };
    self.topic_size = (size_t)snprintf(self.name, sizeof self.name, "%s.", payload->topic);
    /* Firmware written in C often sends a string's NUL along. */
    const size_t size = payload->size - (strlen(payload->text) + 1 == payload->size);
    struct line_reader reader = {.sink = &self.sink, .unit = settings_time_unit(host->settings)};
    line_reader_read(&reader, payload->text, size, SIZE_MAX, LINE_WHOLE);
    if (self.sink.now > source->now)
        source->now = self.sink.now;
    if (self.has_unwanted && !self.has_wanted)
        source->ignore(source, payload->topic, MQTT_UNWANTED_REASON);
}

const struct mqtt_format mqtt_influx_format = {.read = read_payload};
