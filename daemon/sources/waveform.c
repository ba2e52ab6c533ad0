#include "sources/waveform.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "loop/clock.h"

#define MOST_WAITING_SAMPLES (8 << 20)
#define HOLES_TO_WARN 10 /* Parcels in a row that had one, with no whole block among them. */

enum {
    WARNING_DISK,
    WARNING_HOLES,
};

struct waveform {
    struct source source;
    struct waveform_worker *worker; /* The pool's, while there is a job. */
    STAILQ_HEAD(, waveform_job) jobs;
    uv_work_t running;
    struct waveform_job *running_job; /* The first of `jobs`, or NULL. */
    size_t waiting_samples;
    bool is_stopped;

    struct waveform_view view;
    uint64_t sender;
    unsigned holes;
};

const struct waveform_spec *waveform_spec_of(const struct waveform *waveform)
{
    return waveform_worker_spec(waveform->worker);
}

const struct waveform_view *waveform_view_of(const struct waveform *waveform)
{
    return &waveform->view;
}

bool waveform_note_sender(struct waveform *waveform, uint64_t sender)
{
    const bool is_same = waveform->sender == sender;
    waveform->sender = sender;
    return is_same;
}

int waveform_check_room(const struct waveform *waveform, struct error *err)
{
    if (waveform->waiting_samples <= MOST_WAITING_SAMPLES)
        return 0;
    return error_set(
        err, ERROR_BUSY,
        "more than %d samples of %s are waiting to be analysed; send these again later",
        MOST_WAITING_SAMPLES, waveform->view.name);
}

static void show_state(struct waveform *waveform, enum source_state state)
{
    const struct waveform_spec *spec = waveform_spec_of(waveform);
    char detail[96];
    snprintf(detail, sizeof detail, "blocks of %zu samples at %g Hz", spec->length, spec->rate);
    source_set_state(&waveform->source, state, detail);
}

/* `had_block` says whether the parcel ended a whole one. */
static void note_holes(struct waveform *waveform, const struct waveform_work *work, bool had_block)
{
    struct source *source = &waveform->source;
    struct sink *sink = source_sink(source, clock_wall());
    char text[SOURCE_TEXT_SIZE], length[UNITS_TEXT_SIZE], time[TIME_TEXT_SIZE];
    if (work->not_finite > 0)
        sink->ignore(sink, NULL, "a block has a sample that is not a number, so it is a gap");
    if (work->hole) {
        duration_format_rounded(llabs(time_later(work->hole, -INT64_MAX)), length);
        snprintf(text, sizeof text, "the samples from %s %s %s",
                 time_format(work->parcel.time, time),
                 work->hole > 0 ? "come after a hole of" : "overlap the earlier ones by", length);
        sink->ignore(sink, NULL, text);
    }
    waveform->holes = had_block ? 0 : waveform->holes + (work->hole != 0);
    source_warn(source, WARNING_HOLES,
                waveform->holes < HOLES_TO_WARN
                    ? ""
                    : "no block is whole, since its samples keep coming with holes or overlaps; "
                      "check rate and the sender's times, and that there is only one sender");
}

static void note_outcome(struct waveform *waveform, const struct waveform_work *work)
{
    const int64_t newest = waveform->view.time;
    waveform_worker_view(waveform->worker, &waveform->view);
    if (work->has_used_disk)
        source_warn(&waveform->source, WARNING_DISK, work->disk_failure.message);
    if (work->task != WAVEFORM_ANALYSE)
        return;
    if (work->failure.code != ERROR_NONE) {
        source_set_state(&waveform->source, SOURCE_FAILED, work->failure.message);
        return;
    }
    show_state(waveform, SOURCE_READING);
    note_holes(waveform, work, waveform->view.time != newest);
}

static void run_job(uv_work_t *running)
{
    struct waveform *waveform = running->data;
    waveform_worker_run(waveform->worker, &waveform->running_job->work);
}

static void end_job(uv_work_t *running, int status);

static void run_next(struct waveform *waveform)
{
    if (waveform->running_job)
        return;
    waveform->running_job = STAILQ_FIRST(&waveform->jobs);
    if (waveform->running_job)
        uv_queue_work(waveform->source.intake->host.loop, &waveform->running, run_job, end_job);
}

static void free_if_done(struct waveform *waveform)
{
    if (waveform->is_stopped && !waveform->running_job) {
        waveform_worker_free(waveform->worker);
        free(waveform);
    }
}

static void end_job(uv_work_t *running, int status)
{
    (void)status;
    struct waveform *waveform = running->data;
    struct waveform_job *job = waveform->running_job;
    STAILQ_REMOVE_HEAD(&waveform->jobs, link);
    waveform->waiting_samples -= job->work.parcel.count;
    note_outcome(waveform, &job->work);
    job->done(job, waveform);
    waveform->running_job = NULL;
    run_next(waveform);
    free_if_done(waveform);
}

void waveform_submit(struct waveform *waveform, struct waveform_job *job)
{
    waveform->waiting_samples += job->work.parcel.count;
    STAILQ_INSERT_TAIL(&waveform->jobs, job, link);
    run_next(waveform);
}

static void free_job(struct waveform_job *job, struct waveform *waveform)
{
    (void)waveform;
    waveform_work_free(&job->work);
    free(job);
}

void waveform_tell(struct waveform *waveform, const struct waveform_work *work)
{
    struct waveform_job *job = malloc(sizeof *job);
    if (!job) {
        source_warn(&waveform->source, WARNING_DISK, "out of memory");
        return;
    }
    *job = (struct waveform_job){*work, .done = free_job};
    waveform_submit(waveform, job);
}

static bool find_section(const struct settings *settings, size_t index,
                         struct source_section *section)
{
    if (index >= settings->waveform_specs.count)
        return false;
    const struct waveform_settings *waveform = &settings->waveforms[index];
    *section = (struct source_section){waveform->spec->name, waveform->signature, waveform};
    return true;
}

static int start(struct source *source, const struct source_environment *environment,
                 struct error *err)
{
    struct waveform *waveform = (struct waveform *)source;
    STAILQ_INIT(&waveform->jobs);
    waveform->running.data = waveform;
    waveform->worker = waveform_worker_create(source->section.settings, environment->state, err);
    if (!waveform->worker)
        return -1;
    waveform_worker_view(waveform->worker, &waveform->view);
    show_state(waveform, SOURCE_LISTENING);
    return 0;
}

static void stop(struct source *source)
{
    struct waveform *waveform = (struct waveform *)source;
    if (waveform->worker)
        waveform_tell(waveform, &(struct waveform_work){.task = WAVEFORM_SAVE_USUAL});
    waveform->is_stopped = true;
    free_if_done(waveform);
}

const struct source_driver waveform_driver = {
    .name = "waveform",
    .size = sizeof(struct waveform),
    .find_section = find_section,
    .start = start,
    .stop = stop,
};
