#include "trainer/backoff.h"

bool backoff_leave_out(const struct backoff *backoff, int64_t now, struct runner_reasons *left_out)
{
    bool retries = false;
    *left_out = backoff->failed;
    for (size_t i = 0; i < TANHD_BACKENDS; i++) {
        if (left_out->of[i].code != TANHD_OK && now >= backoff->retry_at[i]) {
            left_out->of[i] = (struct tanhd_error){0};
            retries = true;
        }
    }
    return retries;
}

/* The other reasons are about the job, and say nothing against the back end. */
static bool is_failure(enum tanhd_code code)
{
    return code != TANHD_OK && code != TANHD_DECLINED && code != TANHD_INVALID;
}

void backoff_learn(struct backoff *backoff, const struct runner_reasons *left_out,
                   const struct runner_reasons *passed_over, enum tanhd_backend used, int64_t now)
{
    for (enum tanhd_backend i = 0; i < TANHD_BACKENDS; i++) {
        if (left_out->of[i].code != TANHD_OK)
            continue;
        /* Rounds that ran side by side may have met the same failure. */
        if (is_failure(backoff->failed.of[i].code) && now < backoff->retry_at[i])
            continue;
        if (is_failure(passed_over->of[i].code)) {
            const int64_t delay = backoff->delay[i] ? 2 * backoff->delay[i] : backoff->first_delay;
            backoff->failed.of[i] = passed_over->of[i];
            backoff->delay[i] = delay < BACKOFF_LONGEST ? delay : BACKOFF_LONGEST;
            backoff->retry_at[i] = now + backoff->delay[i];
            continue;
        }
        backoff->failed.of[i] = (struct tanhd_error){0};
        if (i == used)
            backoff->delay[i] = 0;
    }
}

void backoff_reset(struct backoff *backoff, enum runner_device device)
{
    *backoff = (struct backoff){.first_delay = backoff->first_delay, .failed = backoff->failed};
    for (enum tanhd_backend i = 0; device == RUNNER_CPU && i < TANHD_BACKENDS; i++)
        if (tanhd_backend_is_gpu(i))
            backoff->failed.of[i] = (struct tanhd_error){0};
}

bool backoff_gpu_retry(const struct backoff *backoff, int64_t *at)
{
    *at = INT64_MAX;
    for (enum tanhd_backend i = 0; i < TANHD_BACKENDS; i++) {
        const bool failed = backoff->failed.of[i].code != TANHD_OK;
        if (failed && tanhd_backend_is_gpu(i) && backoff->retry_at[i] < *at)
            *at = backoff->retry_at[i];
    }
    return *at != INT64_MAX;
}
