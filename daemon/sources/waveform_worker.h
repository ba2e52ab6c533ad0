/* All that is done for one waveform off the loop: cutting and analysing blocks, following its
 * spectrum, and keeping raw blocks around alarms. Use a worker from one thread at a time. */
#ifndef SOURCES_WAVEFORM_WORKER_H
#define SOURCES_WAVEFORM_WORKER_H

#include "config/settings.h"
#include "sources/waveform_files.h"
#include "waveform/blocks.h"
#include "waveform/spectrum.h"

/* What the page shows of a waveform. Holds no pointers. */
struct waveform_view {
    char name[WAVEFORM_NAME_BYTES + 1];
    int64_t time; /* The end of the newest whole block, or 0 before the first. */
    struct spectrum present[SPECTRUM_KINDS];
    struct spectrum usual[SPECTRUM_KINDS];
    int64_t usual_duration;        /* Of the signal that it has learned from. */
    struct band carrier, envelope; /* Of the feature whose envelope is shown. */
};

enum waveform_task {
    WAVEFORM_ANALYSE,      /* `parcel` */
    WAVEFORM_KEEP,         /* The blocks around the alarm `key`, which has just been raised. */
    WAVEFORM_FETCH,        /* Those of the alarm `key` or, if that is 0, the newest. */
    WAVEFORM_FORGET_USUAL, /* The machine has been repaired. */
    WAVEFORM_SAVE_USUAL,
};

/* Start from {0}, and release with waveform_work_free(). */
struct waveform_work {
    enum waveform_task task;
    struct parcel parcel; /* Its samples are borrowed. */
    bool is_unusual;      /* They must not be learned as the usual spectrum. */
    struct capture_key key;
    int64_t since; /* To keep: blocks that all ended before this show nothing of the alarm. */

    /* What comes of it. */
    struct error failure;
    struct waveform_result {
        int64_t end;
        double value; /* NaN is a gap. */
    } * results;      /* [blocks][features] */
    size_t result_count, result_capacity;
    int64_t hole;       /* As struct block_cutter has it. */
    size_t not_finite;  /* Blocks with a sample that is no number. */
    bool has_used_disk; /* If so, `disk_failure` says how that went. It does not fail the task. */
    struct error disk_failure;
    struct capture capture;
};

void waveform_work_free(struct waveform_work *work);

struct waveform_worker;

/* Does no I/O, and little work. Copies what it needs. Returns a worker that the caller releases
 * with waveform_worker_free(), or NULL. */
struct waveform_worker *waveform_worker_create(const struct waveform_settings *settings,
                                               const char *state, struct error *err);
void waveform_worker_free(struct waveform_worker *worker); /* Accepts NULL. */

void waveform_worker_run(struct waveform_worker *worker, struct waveform_work *work);
void waveform_worker_view(const struct waveform_worker *worker, struct waveform_view *view);

/* It never changes, so any thread may read it. */
const struct waveform_spec *waveform_worker_spec(const struct waveform_worker *worker);

#endif
