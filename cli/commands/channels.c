/* tanhctl channels */
#include <string.h>

#include "base/units.h"
#include "commands/arguments.h"
#include "commands/remote.h"
#include "commands/report.h"

#define WIDEST_COLUMN 40 /* One long name should not push every line aside. */

static const char *describe_value(const json_t *value, char text[UNITS_TEXT_SIZE])
{
    if (json_is_number(value))
        return number_format(json_number_value(value), text);
    return json_is_string(value) ? json_string_value(value) : "(gap)";
}

static void show_channel(const json_t *channel, int width)
{
    char number[UNITS_TEXT_SIZE];
    if (field_integer(channel, "count") == 0)
        ctl_say("%-*s %10d", width, field_text(channel, "name"), 0);
    else
        ctl_say("%-*s %10lld  %.19sZ  %.19sZ  %s", width, field_text(channel, "name"),
                field_integer(channel, "count"), field_text(channel, "first"),
                field_text(channel, "time"),
                describe_value(json_object_get(channel, "value"), number));
    if (field_integer(channel, "rejects") > 0)
        ctl_say("  %lld rejected; the last: %s", field_integer(channel, "rejects"),
                field_text(json_object_get(channel, "last_reject"), "message"));
}

static void explain_emptiness(json_t *sources)
{
    const char *name;
    json_t *source;
    bool has_received = false;
    json_object_foreach (sources, name, source)
        has_received |= field_integer(source, "samples") > 0;
    if (has_received)
        ctl_say(
            "No samples are stored yet. New ones show here within commit_every, by default 5s.");
    else
        ctl_say("No samples yet. Send some with \"tanhctl import\" or \"tanhctl write\".");
}

static void show_table(const json_t *channels)
{
    size_t width = strlen("CHANNEL");
    for (size_t i = 0; i < json_array_size(channels); i++) {
        const size_t length = strlen(field_text(json_array_get(channels, i), "name"));
        if (length > width && length <= WIDEST_COLUMN)
            width = length;
    }
    ctl_say("%-*s %10s  %-20s  %-20s  %s", (int)width, "CHANNEL", "SAMPLES", "FIRST", "NEWEST",
            "VALUE");
    for (size_t i = 0; i < json_array_size(channels); i++)
        show_channel(json_array_get(channels, i), (int)width);
}

static void show_channels(json_t *reply)
{
    if (json_array_size(json_object_get(reply, "channels")) > 0)
        show_table(json_object_get(reply, "channels"));
    else
        explain_emptiness(json_object_get(reply, "sources"));
    const char *name;
    json_t *formula;
    json_object_foreach (json_object_get(reply, "formulas"), name, formula)
        ctl_say("%s = %s (computed, not stored)", name, json_string_value(formula));
    if (json_object_get(reply, "store_error"))
        ctl_say("Samples are being refused: %s",
                field_text(json_object_get(reply, "store_error"), "message"));
    report_sources(reply, SIZE_MAX);
}

static int run_channels(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 0, 0))
        return EXIT_USAGE;
    return remote_run(ctl, json_pack("{s:s}", "op", "channels"), show_channels);
}

const struct command channels_command = {
    .name = "channels",
    .arguments = "",
    .summary = "List the channels, with their counts, spans and newest values",
    .help = "  tanhctl channels\n",
    .run = run_channels,
};
