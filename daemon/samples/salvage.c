#include "samples/salvage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "samples/recorder.h"
#include "store/salvage_reader.h"

#define SPARE_WRITES 4 /* Of the largest size, that the disk must keep room for. */
#define BATCH_BYTES (INT64_C(512) << 10)

struct salvage_run {
    uv_work_t job;
    struct salvage *salvage;
    struct samples *samples;
    const struct store *store;
    struct salvage_reader *reader;
    struct import import;
    bool gives_way; /* To a database that has been set aside since. */
    int64_t bytes;
    struct sample_batch batch;
    struct record_batch records;
    struct record_commit commit;
};

static void finish(struct salvage_run *run, const char *why)
{
    log_warning("copied %" PRId64 " samples from the damaged database; %s", run->salvage->copied,
                why);
    run->salvage->run = NULL;
    samples_end_import(run->samples, &run->import, false);
    samples_announce(run->samples, (struct samples_change){.rewritten_from = INT64_MIN});
    salvage_reader_close(run->reader);
    sample_batch_free(&run->batch);
    record_batch_free(&run->records);
    free(run);
}

/* There may be another, or this one may have given way. */
static void finish_and_go_on(struct salvage_run *run, const char *why)
{
    struct salvage *salvage = run->salvage;
    struct samples *samples = run->samples;
    const struct store *store = run->store;
    const bool has_given_way = run->gives_way;
    finish(run, why);
    char *next = samples->stopping ? NULL : salvage_find_unfinished(samples->folder);
    if (next && (has_given_way || strcmp(next, salvage->folder) != 0))
        salvage_start(salvage, samples, store);
    free(next);
}

static void read_batch(uv_work_t *job)
{
    struct salvage_run *run = job->data;
    run->batch.only_adds = true;
    salvage_reader_read(run->reader, &run->batch, &run->records, run->bytes);
}

static void after_reading(uv_work_t *job, int status);

static void read_on(struct salvage_run *run)
{
    const int64_t largest = store_largest_write(run->samples->settings->max_size);
    const int64_t fitting = largest / LIMIT_BATCHES_IN_A_WRITE;
    run->bytes = fitting < BATCH_BYTES ? fitting : BATCH_BYTES;
    run->import.since = clock_monotonic(); /* It is sure to end, so rounds wait however long. */
    /* The damaged files stay, so copying them must not fill the disk. */
    if (store_disk_free(run->store) < SPARE_WRITES * largest && run->salvage->copied > 0)
        finish(run, "the disk has no room for the rest");
    else
        uv_queue_work(run->samples->loop, &run->job, read_batch, after_reading);
}

static void after_commit(void *context, const struct error *failure)
{
    struct salvage_run *run = context;
    if (run->gives_way) {
        finish_and_go_on(run, "a later one goes first");
        return;
    }
    if (failure) {
        finish(run, failure->message);
        return;
    }
    run->salvage->copied += (int64_t)run->batch.count;
    sample_batch_free(&run->batch);
    record_batch_free(&run->records);
    read_on(run);
}

static void commit_records(struct salvage_run *run)
{
    run->commit = (struct record_commit){
        .samples = run->samples, .batch = &run->records, .done = after_commit, .context = run};
    record_commit_start(&run->commit);
}

static void after_reading(uv_work_t *job, int status)
{
    (void)status;
    struct salvage_run *run = job->data;
    struct error err;
    if (run->batch.count == 0 && run->records.count == 0)
        finish_and_go_on(run, "no more can be read");
    else if (run->samples->stopping)
        finish(run, "tanhd is stopping, and goes on at its next start");
    else if (run->records.count > 0)
        commit_records(run);
    else if (samples_commit(run->samples, &run->batch, true, after_commit, run, &err))
        finish(run, err.message);
}

void salvage_start(struct salvage *salvage, struct samples *samples, const struct store *store)
{
    if (salvage->run) {
        salvage->run->gives_way = true;
        return;
    }
    char *folder = salvage_find_unfinished(samples->folder);
    if (!folder)
        return;
    free(salvage->folder);
    struct salvage_run *run = calloc(1, sizeof *run);
    *salvage = (struct salvage){folder, .run = run};
    if (!run) {
        log_warning("copied no samples from the damaged database; out of memory");
        return;
    }
    *run = (struct salvage_run){
        {.data = run}, salvage, samples, store, .reader = salvage_reader_open(folder)};
    samples_begin_import(samples, &run->import);
    if (run->reader)
        read_on(run);
    else
        finish(run, "out of memory");
}

void salvage_free(struct salvage *salvage)
{
    free(salvage->folder);
}
