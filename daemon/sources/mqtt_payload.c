#include "sources/mqtt_payload.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fields.h"
#include "base/names.h"
#include "base/units.h"

void mqtt_warn(struct mqtt_host *host, enum mqtt_warning kind, const char *format, ...)
{
    if (host->warned & 1U << kind)
        return;
    host->warned |= 1U << kind;
    char text[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    host->warn(host->sink, kind, text);
}

int mqtt_check_size(const struct mqtt_payload *payload, struct error *err)
{
    if (payload->size > SINK_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a payload may have at most %d MiB",
                         SINK_MAX_BYTES >> 20);
    return 0;
}

void mqtt_reject(struct sink *sink, const char *name, struct error *err)
{
    error_prefix(err, "%s", name);
    sink->reject(sink, name, err);
}

bool mqtt_is_wanted(const struct mqtt_settings *settings, const char *path)
{
    for (size_t i = 0; i < settings->fields.count; i++)
        if (name_matches(settings->fields.items[i], path))
            return true;
    return settings->fields.count == 0;
}

bool mqtt_read_text(struct sink *sink, const char *channel, const char *text, bool is_quoted,
                    struct sample *sample)
{
    /* A quoted "0042" is more likely a serial number than a reading. */
    const bool is_serial = is_quoted && text[0] == '0' && isdigit((unsigned char)text[1]);
    sample->kind = SAMPLE_NUMBER;
    if (!is_serial && number_parse(text, &sample->number))
        return true;

    unsigned marks;
    struct error unused;
    const enum field_kind kind = field_classify(text, &marks);
    if (kind != FIELD_GAP && !name_equal(text, "unavailable") && name_check(text, &unused) == 0 &&
        sink->has_categories(sink, channel))
        *sample = (struct sample){sample->time, SAMPLE_WORD, 0, text};
    else if (kind == FIELD_SWITCH)
        sample->number = field_is_on(text);
    else if (kind == FIELD_GAP || kind == FIELD_ABSENT)
        *sample = (struct sample){sample->time, SAMPLE_GAP, 0, NULL};
    else
        return false;
    return true;
}
