#include "models/known_inputs.h"

#include <stdio.h>

#include "base/array.h"
#include "base/times.h"
#include "base/units.h"

bool known_inputs_describe_shortfall(const struct feature_spec *spec,
                                     const struct settings *settings,
                                     char text[KNOWN_SHORTFALL_SIZE])
{
    *text = '\0';
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        const int64_t wanted = -need->source->nearest - need->read.nearest;
        if (wanted <= 0 || settings_ahead(settings, need->name) >= wanted)
            continue;
        char duration[UNITS_TEXT_SIZE];
        duration_format(wanted, duration);
        snprintf(text, KNOWN_SHORTFALL_SIZE,
                 "reads %s %s ahead, but that channel may not be written so far ahead; set "
                 "[channel %s] ahead = %s or more",
                 need->name, duration, need->name, duration);
        return true;
    }
    return false;
}

const struct feature_source *known_input(const struct feature_spec *spec, size_t index)
{
    return &spec->sources[spec->input_count - spec->known_count + index];
}

static int64_t stored_until(const struct channel_spec *stored, const struct catalog *catalog)
{
    int64_t until = INT64_MIN;
    for (size_t i = 0; i < channel_spec_names(stored); i++) {
        const struct channel *channel = catalog_find(catalog, channel_spec_name(stored, i));
        if (channel && channel->newest.time > until)
            until = channel->newest.time;
    }
    return until;
}

int64_t known_input_until(const struct feature_spec *spec, size_t index,
                          const struct catalog *catalog)
{
    const struct channel_spec *input = known_input(spec, index)->channel;
    int64_t until = INT64_MAX;
    for (size_t i = 0; i < channel_spec_reads(input); i++) {
        const struct channel_read read = channel_spec_read(input, i);
        const int64_t last = stored_until(read.channel, catalog);
        if (last == INT64_MIN)
            return INT64_MIN;
        if (time_add(last, read.nearest) < until)
            until = time_add(last, read.nearest);
    }
    return until;
}
