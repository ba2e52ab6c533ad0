/* MQTT messages of text. An input is a topic on a line of its own, and then the payload. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "checked_host.h"
#include "checked_sink.h"
#include "fuzz.h"

static char *fields[] = {"temp*", "*.p?wer", "mode"};
static char *names[] = {"id", "tags.name"};

static const struct {
    const struct mqtt_format *format;
    struct mqtt_settings settings;
    bool retained;
} ways[] = {
    {&mqtt_json_format, {.time_field = "ts", .zone = "+02:00"}, false},
    {&mqtt_json_format,
     {.fields = {fields, ARRAY_LENGTH(fields)}, .time_field = "meta.time", .time_unit = 2},
     true},
    {&mqtt_json_format,
     {.name_fields = {names, ARRAY_LENGTH(names)},
      .value_field = "v",
      .quality_field = "q",
      .time_field = "ts"},
     false},
    {&mqtt_json_format, {.value_field = "1", .time_field = "0"}, false},
    {&mqtt_influx_format, {.fields = {fields, ARRAY_LENGTH(fields)}}, true},
    {&mqtt_influx_format, {.time_unit = 0}, false},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *topic = fuzz_text(data, size), *text = topic;
    struct error err;
    fuzz_next_line(&text);
    for (size_t i = 0; i < ARRAY_LENGTH(ways) && name_check(topic, &err) == 0; i++) {
        const struct mqtt_format *format = ways[i].format;
        const struct mqtt_payload payload = {topic, text, size - (size_t)(text - topic),
                                             ways[i].retained};
        struct checked_sink checked = checked_sink_make();
        if (i == 0) /* As when the clock is in doubt. */
            checked.sink.latest = INT64_MAX;
        struct mqtt_host host = checked_host_make(&checked.sink, &ways[i].settings);
        void *reader = format->open ? format->open(host.settings, &err) : NULL;
        format->read(reader, &host, &payload);
        if (reader)
            format->close(reader);
    }
    free(topic);
    return 0;
}
