/* Sparkplug B. An input is a payload, which comes on each topic of a session in turn. */
#include <stdlib.h>

#include "base/array.h"
#include "checked_host.h"
#include "checked_sink.h"
#include "fuzz.h"

static const char *const topics[] = {
    "spBv1.0/g/DDATA/n/d",  "spBv1.0/g/NBIRTH/n", "spBv1.0/g/DBIRTH/n/d", "spBv1.0/g/DDATA/n/d",
    "spBv1.0/g/DDEATH/n/d", "spBv1.0/g/NDATA/n",  "spBv1.0/g/NDEATH/n",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct mqtt_format *format = &mqtt_sparkplug_format;
    const struct mqtt_settings settings = {.format = PAYLOAD_SPARKPLUG};
    struct checked_sink checked = checked_sink_make();
    struct mqtt_host host = checked_host_make(&checked.sink, &settings);
    struct error err;
    char *bytes = fuzz_text(data, size);
    void *reader = format->open(&settings, &err);
    for (size_t i = 0; i < ARRAY_LENGTH(topics); i++)
        format->read(reader, &host, &(struct mqtt_payload){topics[i], bytes, size, false});
    format->reconnect(reader, &host);
    format->close(reader);
    free(bytes);
    return 0;
}
