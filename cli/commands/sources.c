#include "commands/sources.h"

#include <stdint.h>
#include <string.h>

#include "commands/remote.h"
#include "commands/report.h"

static void show_last(const json_t *source, const char *heading, const char *count_key,
                      const char *last_key)
{
    const json_t *last = json_object_get(source, last_key);
    if (json_is_object(last))
        ctl_say(REPORT_ITEM "%lld %s; the last at %.19sZ: %s", "", field_integer(source, count_key),
                heading, field_text(last, "time"), field_text(last, "message"));
}

static void show_source(const char *name, const json_t *source)
{
    const long long samples = field_integer(source, "samples");
    char counted[96] = "no samples", published[64] = "";
    if (samples > 0)
        snprintf(counted, sizeof counted, "%lld sample%s, the last at %.19sZ", samples,
                 samples == 1 ? "" : "s", field_text(source, "last_sample"));
    if (json_object_get(source, "published"))
        snprintf(published, sizeof published, "; %lld published",
                 field_integer(source, "published"));
    ctl_say(REPORT_ITEM "%s%s; %s: %s", name, counted, published, field_text(source, "state"),
            field_text(source, "detail"));
    show_last(source, "rejected", "rejects", "last_reject");
    show_last(source, "ignored", "ignored", "last_ignored");
}

enum interest {
    FAILED,
    COMPLAINING,
    BUSY,
    IDLE
};

static enum interest interest_of(const json_t *source)
{
    if (strcmp(field_text(source, "state"), "failed") == 0)
        return FAILED;
    if (field_integer(source, "rejects") + field_integer(source, "ignored") > 0)
        return COMPLAINING;
    return field_integer(source, "samples") > 0 ? BUSY : IDLE;
}

void sources_show_some(json_t *reply, size_t most)
{
    json_t *sources = json_object_get(reply, "sources"), *source;
    const size_t count = json_object_size(sources);
    const char *name;
    size_t shown = 0, failed = 0;
    json_object_foreach (sources, name, source)
        failed += interest_of(source) == FAILED;
    ctl_say("%s", "");
    if (count <= most)
        ctl_say("Sources, since each started:");
    else
        ctl_say("Sources: %zu, with %zu failed. \"tanhctl channels\" shows all.", count, failed);
    for (enum interest interest = FAILED; interest <= IDLE; interest++)
        json_object_foreach (sources, name, source)
            if ((count <= most ? FAILED : interest_of(source)) == interest && shown++ < most)
                show_source(name, source);
}

void sources_show(json_t *reply)
{
    sources_show_some(reply, SIZE_MAX);
}
