#include "commands/monitor_report.h"

#include <stdio.h>
#include <string.h>

#include "commands/remote.h"

#define LONGEST_LIST 80 /* In bytes. No name is added after that. */

const char *monitor_report_channel(const json_t *channel, char text[MONITOR_REPORT_SIZE])
{
    snprintf(text, MONITOR_REPORT_SIZE, "%s was %.5g, where %.5g was expected",
             field_text(channel, "name"), field_number(channel, "actual"),
             field_number(channel, "expected"));
    return text;
}

const char *monitor_report_missing(const json_t *row, char text[MONITOR_REPORT_SIZE])
{
    const json_t *missing = json_object_get(row, "missing");
    size_t named = 0;
    for (*text = '\0'; named < json_array_size(missing) && strlen(text) < LONGEST_LIST; named++) {
        const char *name = json_string_value(json_array_get(missing, named));
        text_append(text, MONITOR_REPORT_SIZE, "%s%s", named > 0 ? ", " : "", name ? name : "");
    }
    if (named < json_array_size(missing))
        text_append(text, MONITOR_REPORT_SIZE, " and %zu more", json_array_size(missing) - named);
    return text;
}

void monitor_report_open_alarm(const json_t *alarm)
{
    const long long number = field_integer(alarm, "alarm");
    const char *note = field_text(alarm, "note");
    char worst[MONITOR_REPORT_SIZE];
    ctl_say("ALARM %lld of %s, since %.19sZ: %s.", number, field_text(alarm, "model"),
            field_text(alarm, "from"),
            monitor_report_channel(json_array_get(json_object_get(alarm, "channels"), 0), worst));
    if (field_is_true(alarm, "acknowledged"))
        ctl_say("  - Acknowledged%s%s", *note ? ": " : ".", note);
    else
        ctl_say("  - Not yet acknowledged; \"tanhctl ack %lld\" does that.", number);
}
