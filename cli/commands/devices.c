#include "commands/devices.h"

#include <math.h>
#include <stdio.h>

#include "bench/round_timing.h"
#include "protocol/message.h"

static void add_timing(const struct ctl *ctl, const char *device, const struct round_timing *timing,
                       json_t *rounds)
{
    if (timing->failure.code != ERROR_NONE) {
        json_array_append_new(rounds, json_pack("{ss so}", "device", device, "reason",
                                                message_text(timing->failure.message)));
        if (!ctl->json)
            ctl_say("%-7s %s", device, timing->failure.message);
        return;
    }
    const char *backend = tanhd_backend_name(timing->backend);
    json_array_append_new(rounds,
                          json_pack("{ss ss sf sf sI}", "device", device, "backend", backend,
                                    "cold_seconds", timing->cold_seconds, "warm_seconds",
                                    timing->warm_seconds, "memory", (json_int_t)timing->memory));
    if (!ctl->json)
        ctl_say("%-7s %-14s %8.0f %8.0f %10.0f", device, backend, 1e3 * timing->cold_seconds,
                1e3 * timing->warm_seconds, 1e-6 * (double)timing->memory);
}

/* Scheduled rounds are cold by default, but models that are due together start the GPU only once.
 */
static void advise(const struct round_timing *gpu, const struct round_timing *cpu, char *text,
                   size_t size)
{
    const double gain = cpu->warm_seconds - gpu->warm_seconds;
    const double loss = gpu->cold_seconds - cpu->cold_seconds;
    if (loss <= 0)
        return;
    if (gain <= 0)
        snprintf(text, size, "For models like this, device = cpu would serve this board better.");
    else
        snprintf(
            text, size,
            "For a model like this, device = cpu would serve this board better, since the GPU is "
            "slow to start. The GPU is quicker if %.0f or more such models are due together, or "
            "if keep_warm is longer than retrain_every.",
            1 + ceil(loss / gain));
}

void devices_compare(const struct ctl *ctl, bool wants_gpu, bool wants_cpu, json_t *report)
{
    json_t *rounds = json_array();
    struct round_timing gpu = {.failure.code = ERROR_TRAINING}, cpu = gpu;
    if (!ctl->json) {
        ctl_say("A whole round with the defaults, of %d inputs and %d rows:", ROUND_TIMING_INPUTS,
                ROUND_TIMING_ROWS);
        ctl_say("%-7s %-14s %8s %8s %10s", "device", "back end", "cold, ms", "warm, ms",
                "memory, MB");
    }
    if (wants_gpu) {
        round_time(&gpu, RUNNER_GPU, user_kernel_cache());
        add_timing(ctl, "gpu", &gpu, rounds);
    }
    if (wants_cpu) {
        round_time(&cpu, RUNNER_CPU, NULL);
        add_timing(ctl, "cpu", &cpu, rounds);
    }
    char advice[256] = "";
    if (gpu.failure.code == ERROR_NONE && cpu.failure.code == ERROR_NONE)
        advise(&gpu, &cpu, advice, sizeof advice);
    if (!ctl->json && *advice)
        ctl_say("%s", advice);
    json_object_set_new(report, "rounds", rounds);
    json_object_set_new(report, "advice", *advice ? json_string(advice) : json_null());
}
