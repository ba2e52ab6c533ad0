/* The configuration. It is only parsed: nothing that it names is opened, except the time zones in
 * the system's folder of those. */
#include <stdlib.h>
#include <string.h>

#include "config/load.h"
#include "fuzz.h"
#include "use_spec.h"

#define ORIGIN "tanhd.ini"

static void use_settings(const struct settings *settings)
{
    struct error err;
    REQUIRE(settings->state[0] == '/' && settings->socket[0] == '/');
    for (size_t i = 0; i < settings->model_count; i++) {
        const struct model_settings *model = &settings->models[i];
        REQUIRE(settings_model(settings, model->name, &err) == model);
        settings_schedule_rules(model);
        settings_other_names(settings, model->spec->targets[0].name);
        settings_categories(settings, model->spec->targets[0].name);
        use_spec(model->spec);
    }
    for (size_t i = 0; i < settings->broker_count; i++)
        REQUIRE(settings->brokers[i].url.host && settings_time_unit(&settings->brokers[i]) >= 0);
    for (size_t i = 0; i < settings->device_count; i++) {
        const struct modbus_settings *device = &settings->devices[i];
        for (size_t k = 0; k < device->write_count; k++) {
            const struct modbus_write *write = &device->writes[k];
            REQUIRE(write->place.address + register_width(&write->place) - 1 <=
                    REGISTER_LAST_ADDRESS);
            REQUIRE(write->quantity == MODBUS_HEARTBEAT || write->model < settings->model_count);
        }
    }
    for (size_t i = 0; i < settings->waveform_specs.count; i++) {
        const struct waveform_spec *spec = &settings->waveform_specs.items[i];
        for (size_t k = 0; k < spec->feature_count; k++)
            REQUIRE(waveform_lines(spec, spec->features[k].band).end <= spec->length / 2 + 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct error err = {0};
    struct settings *settings = settings_parse(text, ORIGIN, "/nowhere", NULL, &err);
    free(text);
    if (!settings) {
        REQUIRE_OK(err.code == ERROR_CONFIG, err.message);
        REQUIRE_OK(strncmp(err.message, ORIGIN ":", strlen(ORIGIN ":")) == 0, err.message);
        return 0;
    }
    fuzz_count_accepted();
    use_settings(settings);
    settings_free(settings);
    return 0;
}
