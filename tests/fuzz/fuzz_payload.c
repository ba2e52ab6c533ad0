/* MQTT messages. An input is a topic on a line of its own, and then the payload. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "checked_sink.h"
#include "fuzz.h"
#include "sources/mqtt_payload.h"

static char *const fields[] = {"temp*", "*.p?wer", "mode"};

static const struct {
    struct mqtt_payload_rules rules;
    bool retained, was_asked_for;
} ways[] = {
    {.rules = {.time_field = "ts"}},
    {.rules = {fields, ARRAY_LENGTH(fields), "meta.time", MILLISECOND}, true, true},
    {.was_asked_for = true},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *topic = fuzz_text(data, size), *text = topic;
    fuzz_next_line(&text);
    for (size_t i = 0; i < ARRAY_LENGTH(ways); i++) {
        const struct mqtt_payload payload = {topic, text, size - (size_t)(text - topic),
                                             ways[i].retained, ways[i].was_asked_for};
        struct checked_sink checked = checked_sink_make();
        if (!ways[i].retained) /* As when the clock is in doubt. */
            checked.sink.latest = INT64_MAX;
        const size_t device = mqtt_payload_read(&payload, &ways[i].rules, &checked.sink);
        REQUIRE(device == 0 || topic[device] == '/');
    }
    free(topic);
    return 0;
}
