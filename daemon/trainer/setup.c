#include "trainer/setup.h"

#include "protocol/message.h"

void runner_setup(struct runner *runner, const struct settings *settings, const char *kernel_cache)
{
    static const enum runner_device devices[] = {
        [SETTINGS_DEVICE_AUTO] = RUNNER_AUTO,
        [SETTINGS_DEVICE_GPU] = RUNNER_GPU,
        [SETTINGS_DEVICE_CPU] = RUNNER_CPU,
    };
    *runner = (struct runner){
        .device = devices[settings->device],
        .gpu_share = settings->gpu_share,
        .engine.threads = settings->threads,
        .engine.fp32 = settings->precision == SETTINGS_PRECISION_FP32,
        .engine.kernel_cache = kernel_cache,
    };
}

json_t *runner_reasons_json(const struct runner_reasons *reasons)
{
    json_t *list = json_array();
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++) {
        const struct tanhd_error *reason = &reasons->of[backend];
        if (reason->code != TANHD_OK)
            json_array_append_new(list,
                                  json_pack("{s:s, s:o}", "backend", tanhd_backend_name(backend),
                                            "reason", message_text(reason->message)));
    }
    return list;
}

void runner_report(const struct runner *runner, json_t *report)
{
    json_object_set_new(report, "backend", json_string(tanhd_backend_name(runner->backend)));
    json_object_set_new(report, "details", message_text(runner->details));
    json_object_set_new(report, "passed_over", runner_reasons_json(&runner->passed_over));
}
