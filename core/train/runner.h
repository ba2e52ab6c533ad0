/* Drives a training job to its end: picks the back end, slices the work, leaves the GPU its
 * rests, and starts again on the next back end if one fails. Rounds, `fit` and `bench` use it. */
#ifndef TRAIN_RUNNER_H
#define TRAIN_RUNNER_H

#include <stdbool.h>
#include <stdint.h>

#include <tanhd/run.h>

#include "base/error.h"
#include "train/gpu_share.h"

struct training {
    const struct tanhd_job *job;
    uint32_t steps;
    /* Every member's parameters, one after the other. Without `start`, they come from the seeds. */
    const float *start;
    float *result;
    bool splits_rows; /* As tanhd_run_split_rows() does. */
};

/* What a round trains through. */
struct trainer {
    int (*train)(void *context, const struct training *training, struct error *err);
    void *context;
};

enum runner_device {
    RUNNER_AUTO,
    RUNNER_GPU, /* Fail rather than fall back to the CPU. */
    RUNNER_CPU,
};

/* Why a back end was passed over. The code is TANHD_OK if it was not, and TANHD_DECLINED if
 * nothing is wrong with it. After TANHD_FAULT, only a new process can trust the GPU again. */
struct runner_reasons {
    struct tanhd_error of[TANHD_BACKENDS];
};

/* Where the training ran, and where it could not. */
struct runner_result {
    struct runner_reasons passed_over;
    enum tanhd_backend used; /* The last that was tried. */
    /* Hardware, precision and libraries, for people. From the first job on that back end, which is
     * the one to meet any trouble in starting it. */
    char details[TANHD_MESSAGE_SIZE];
};

/* Whether no back end was even tried, as by a monitor that needs no network. */
bool runner_result_is_empty(const struct runner_result *result);

struct runner {
    /* Set by the caller. The environment variable TANHD_BACKEND overrides `device`. */
    enum runner_device device;
    double gpu_share; /* Of the GPU's time, above 0 and up to 1. */
    struct tanhd_options engine;

    /* Optional. Called before a back end is opened, with `done` 0, and after every slice. A slice
     * lasts milliseconds or one step; opening may compile a kernel and take many seconds. */
    void (*on_progress)(void *context, enum tanhd_backend backend, uint32_t done, uint32_t steps);
    /* Optional. Asked before every slice. Once it says so, the job fails and `has_stopped` is set.
     */
    bool (*should_stop)(void *context);
    void *context;

    /* Back ends that are passed over on entry are not tried. The others' reasons are added. */
    struct runner_result result;
    bool has_stopped;
    uint32_t steps;
    double stepping_seconds; /* From the first step to the last: without opening the back end. */
};

/* The function of a struct trainer, whose context is a struct runner. Fails with ERROR_TRAINING,
 * and a message that gives the reasons, when no allowed back end is left. */
int runner_train(void *runner, const struct training *training, struct error *err);

/* Starts the GPU's driver on a thread, if the runner may use the GPU, so that this overlaps with
 * reading the rows. Only the first call that does so counts. Call both from one thread, and the
 * second before the process ends. */
void runner_wake_gpu(const struct runner *runner);
void runner_await_gpu(void);

/* Whether a back end was passed over only because the user said so, which is no news to them. It
 * goes by the text, since that is all that replies and stored reports have. */
bool runner_reason_is_setting(const char *reason);

/* Fails with ERROR_CONFIG, and the names that there are. */
int runner_find_backend(const char *name, enum tanhd_backend *backend, struct error *err);

#endif
