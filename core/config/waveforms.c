/* The [waveform] sections. */
#include "base/library.h"
#include "config/sections.h"

/* Returns the key at fault through *key. */
static int describe(const struct settings *settings, struct waveform_settings *waveform,
                    const struct outline_section *section, const char **key, struct error *err)
{
    const struct waveform_list *earlier = &settings->waveform_specs;
    struct waveform_spec *spec = waveform->spec;
    if (!TANHD_HAS_KISSFFT)
        return library_refuse("waveforms", "libkissfft-dev", err);
    if (earlier->count == WAVEFORM_MOST)
        return error_set(err, ERROR_CONFIG, "the limit is %d [waveform] sections", WAVEFORM_MOST);
    for (size_t i = 0; i < earlier->count; i++)
        if (name_equal(earlier->items[i].name, section->name))
            return error_set(err, ERROR_CONFIG, "there is a section of that name already");
    if (waveform->rate == 0)
        return error_set(err, ERROR_CONFIG,
                         "it needs a rate in samples a second, as in rate = 25600");
    *key = "block";
    if (waveform_spec_init(spec, section->name, waveform->rate, waveform->block, waveform->scale,
                           err))
        return -1;
    *key = "features";
    if (waveform_spec_add_features(spec, waveform->features, err))
        return -1;
    for (size_t i = 0; i < spec->feature_count; i++)
        if (settings_check_stored(settings, spec->features[i].channel, err))
            return -1;
    return 0;
}

int waveforms_add(struct settings *settings, const struct outline_section *section,
                  struct error *err)
{
    struct waveform_list *specs = &settings->waveform_specs;
    struct waveform_settings *waveform = &settings->waveforms[specs->count];
    waveform->spec = &specs->items[specs->count];
    const char *key = NULL;
    if (section_set_defaults(settings, SECTION_WAVEFORM, waveform, err) ||
        section_apply(settings, section, SECTION_WAVEFORM, waveform, err))
        return -1;
    if (describe(settings, waveform, section, &key, err))
        return section_blame(section, key, err);
    specs->count++;
    waveform->signature = section_signature(settings, section, err);
    return waveform->signature ? 0 : -1;
}
