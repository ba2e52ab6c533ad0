#include "checked_host.h"

#include <string.h>

#include "base/times.h"
#include "fuzz.h"

static void warn(struct sink *sink, enum mqtt_warning kind, const char *text)
{
    (void)sink;
    REQUIRE(kind < MQTT_WARNINGS && *text);
}

static void end_channel(struct sink *sink, const char *channel, int64_t time)
{
    REQUIRE(*channel && time <= time_add(sink->latest, SECOND));
}

static void ignore_text(struct sink *sink, const char *channel, int64_t time)
{
    (void)time;
    sink->ignore(sink, channel, SINK_TEXT_REASON);
}

static void end_device(struct sink *sink, const char *topic, size_t size)
{
    (void)sink;
    REQUIRE(topic[size] == '/');
}

static bool ends_in_gap(struct sink *sink, const char *channel, int64_t *time)
{
    *time = sink->now;
    return strlen(channel) % 2 == 0;
}

static void publish(struct sink *sink, const char *topic, const void *bytes, size_t size)
{
    (void)sink;
    REQUIRE(strstr(topic, "/NCMD/") && memmem(bytes, size, "Rebirth", strlen("Rebirth")));
}

struct mqtt_host checked_host_make(struct sink *sink, const struct mqtt_settings *settings)
{
    return (struct mqtt_host){sink,       settings,    0,           warn,   end_channel,
                              end_device, ignore_text, ends_in_gap, publish};
}
