#include "samples/recorder.h"

#include <math.h>

#include "loop/clock.h"
#include "loop/log.h"

#define STORE_EVERY (5 * MINUTE)
#define SHORTEST_PERIOD SECOND
#define EARLY_FROM 16384 /* So many records are stored at once. They take 640 kB of memory. */
#define MOST_PENDING (8 * (size_t)EARLY_FROM)
#define COMMIT_BYTES (INT64_C(1) << 20)
#define PART_OF_A_WRITE 8 /* In a small store, a commit changes less. */

static int run_commit(struct store_job *job, struct store *store, struct error *err)
{
    struct record_commit *commit = (struct record_commit *)job;
    return store_add_records(store, commit->batch, job->need.bytes, &commit->progress, err);
}

static void end_commit(struct store_job *job, const struct error *failure)
{
    struct record_commit *commit = (struct record_commit *)job;
    if (failure || commit->progress.series == commit->batch->series_count)
        commit->done(commit->context, failure);
    else
        writer_submit(commit->samples->writer, job);
}

void record_commit_start(struct record_commit *commit)
{
    const int64_t part = store_largest_write(commit->samples->settings->max_size) / PART_OF_A_WRITE;
    commit->job = (struct store_job){
        .run = run_commit,
        .done = end_commit,
        .need = {part < COMMIT_BYTES ? part : COMMIT_BYTES, .is_alone = true},
    };
    writer_submit(commit->samples->writer, &commit->job);
}

/* A full disk fails every commit, so only the changes are logged. */
static void note_loss(struct recorder *recorder, size_t count, const char *why)
{
    if (!recorder->is_failing)
        log_warning("predictions are not being recorded: %s", why);
    recorder->is_failing = true;
    recorder->lost += (int64_t)count;
}

static void store_pending(struct recorder *recorder);

static void after_commit(void *context, const struct error *failure)
{
    struct recorder *recorder = context;
    if (failure) {
        note_loss(recorder, recorder->committing.count, failure->message);
    } else if (recorder->is_failing) {
        log_info("recording predictions again");
        recorder->is_failing = false;
    }
    record_batch_free(&recorder->committing);
    if (recorder->is_due)
        store_pending(recorder);
}

static void store_pending(struct recorder *recorder)
{
    recorder->is_due = recorder->pending.count > 0;
    if (!recorder->is_due || recorder->committing.count > 0 || !recorder->samples->writer)
        return;
    recorder->is_due = false;
    uv_timer_stop(&recorder->timer);
    recorder->committing = recorder->pending;
    recorder->pending = (struct record_batch){0};
    recorder->commit = (struct record_commit){.samples = recorder->samples,
                                              .batch = &recorder->committing,
                                              .done = after_commit,
                                              .context = recorder};
    record_commit_start(&recorder->commit);
}

static void on_timer(uv_timer_t *timer)
{
    store_pending(timer->data);
}

void recorder_start(struct recorder *recorder, struct samples *samples)
{
    *recorder = (struct recorder){.samples = samples, .timer.data = recorder};
    uv_timer_init(samples->loop, &recorder->timer);
}

void recorder_add(struct recorder *recorder, const char *model, const char *series,
                  const struct record *record)
{
    struct error err;
    if (!isfinite(record->value))
        return;
    if (recorder->pending.count >= MOST_PENDING) {
        note_loss(recorder, 1, "the disk is too far behind");
        return;
    }
    if (recorder->pending.count == 0)
        clock_set_timer(&recorder->timer, on_timer, STORE_EVERY);
    if (record_batch_add(&recorder->pending, model, series, record, &err))
        note_loss(recorder, 1, err.message);
    /* Once tanhd is stopping, the writer may be gone. */
    if (recorder->pending.count >= EARLY_FROM && !recorder->samples->stopping)
        store_pending(recorder);
}

int64_t recorder_period(int64_t step)
{
    return step >= SHORTEST_PERIOD ? step : time_step_end(SHORTEST_PERIOD, step);
}

int recorder_copy_unstored(const struct recorder *recorder, const char *model,
                           struct record_batch *copies, struct error *err)
{
    if (record_batch_copy(copies, &recorder->committing, model, err))
        return -1;
    return record_batch_copy(copies, &recorder->pending, model, err);
}

static int run_nothing(struct store_job *job, struct store *store, struct error *err)
{
    (void)job, (void)store, (void)err;
    return 0;
}

static void after_last_samples(struct store_job *job, const struct error *failure)
{
    (void)failure;
    store_pending((struct recorder *)job);
}

/* It waits its turn behind the last samples, whose labels may bring findings. */
void recorder_stop(struct recorder *recorder)
{
    if (!recorder->samples || !recorder->samples->writer)
        return;
    recorder->last_job = (struct store_job){.run = run_nothing, .done = after_last_samples};
    writer_submit(recorder->samples->writer, &recorder->last_job);
}

void recorder_free(struct recorder *recorder)
{
    record_batch_free(&recorder->pending);
    record_batch_free(&recorder->committing);
}
