#include "ctl/sources.h"

#include "ctl/remote.h"
#include "ctl/report.h"

static void show_last(const json_t *source, const char *heading, const char *count_key,
                      const char *last_key)
{
    const json_t *last = json_object_get(source, last_key);
    if (json_is_object(last))
        ctl_say(REPORT_ITEM "%lld %s; the last at %.19sZ: %s", "", field_integer(source, count_key),
                heading, field_text(last, "time"), field_text(last, "message"));
}

void sources_show(json_t *reply)
{
    json_t *sources = json_object_get(reply, "sources");
    ctl_say("%s", "");
    ctl_say("Sources, since each started:");
    for (void *at = json_object_iter(sources); at; at = json_object_iter_next(sources, at)) {
        const json_t *source = json_object_iter_value(at);
        const long long samples = field_integer(source, "samples");
        char counted[96] = "no samples";
        if (samples > 0)
            snprintf(counted, sizeof counted, "%lld sample%s, the last at %.19sZ", samples,
                     samples == 1 ? "" : "s", field_text(source, "last_sample"));
        ctl_say(REPORT_ITEM "%s; %s: %s", json_object_iter_key(at), counted,
                field_text(source, "state"), field_text(source, "detail"));
        show_last(source, "rejected", "rejects", "last_reject");
        show_last(source, "ignored", "ignored", "last_ignored");
    }
}
