#include "serve/salvage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "loop/log.h"
#include "protocol/limits.h"
#include "serve/commit.h"
#include "serve/rounds.h"
#include "serve/watch.h"
#include "store/salvage_reader.h"

#define SPARE_WRITES 4 /* Of the largest size, that the disk must keep room for. */
#define BATCH_BYTES (INT64_C(512) << 10)

struct salvage_run {
    uv_work_t job;
    struct daemon *daemon;
    struct salvage_reader *reader;
    int64_t bytes;
    struct sample_batch batch;
};

static void free_run(struct salvage *salvage)
{
    if (!salvage->run)
        return;
    salvage_reader_close(salvage->run->reader);
    sample_batch_free(&salvage->run->batch);
    free(salvage->run);
    salvage->run = NULL;
}

void salvage_free(struct salvage *salvage)
{
    free_run(salvage);
    free(salvage->folder);
}

static void finish(struct daemon *daemon, const char *why)
{
    struct salvage *salvage = &daemon->upkeep.salvage;
    log_warning("copied %" PRId64 " samples from the damaged database; %s", salvage->samples, why);
    free_run(salvage);
    if (daemon->stopping)
        return;
    watch_note_change(daemon, INT64_MIN);
    rounds_reconsider(daemon);
}

static void read_batch(uv_work_t *job)
{
    struct salvage_run *run = job->data;
    run->batch.only_adds = true;
    salvage_reader_read(run->reader, &run->batch, run->bytes);
}

static void after_reading(uv_work_t *job, int status);

static void read_on(struct salvage_run *run)
{
    struct daemon *daemon = run->daemon;
    const int64_t largest = store_largest_write(daemon->settings->max_size);
    const int64_t fitting = largest / LIMIT_BATCHES_IN_A_WRITE;
    run->bytes = fitting < BATCH_BYTES ? fitting : BATCH_BYTES;
    /* The damaged files stay, so copying them must not fill the disk. */
    if (store_disk_free(daemon->store) < SPARE_WRITES * largest &&
        daemon->upkeep.salvage.samples > 0)
        finish(daemon, "the disk has no room for the rest");
    else
        uv_queue_work(&daemon->loop, &run->job, read_batch, after_reading);
}

static void after_commit(void *context, const struct error *failure)
{
    struct salvage_run *run = context;
    if (failure) {
        finish(run->daemon, failure->message);
        return;
    }
    run->daemon->upkeep.salvage.samples += (int64_t)run->batch.count;
    sample_batch_free(&run->batch);
    read_on(run);
}

static void after_reading(uv_work_t *job, int status)
{
    (void)status;
    struct salvage_run *run = job->data;
    struct error err;
    if (run->batch.count == 0)
        finish(run->daemon, "no more can be read");
    else if (run->daemon->stopping)
        finish(run->daemon, "tanhd is stopping");
    else if (commit_samples(run->daemon, &run->batch, true, after_commit, run, &err))
        finish(run->daemon, err.message);
}

void salvage_start(struct daemon *daemon, const char *folder)
{
    struct salvage *salvage = &daemon->upkeep.salvage;
    if (salvage->run)
        return;
    free(salvage->folder);
    *salvage = (struct salvage){strdup(folder), .run = calloc(1, sizeof *salvage->run)};
    if (salvage->run)
        *salvage->run = (struct salvage_run){
            {.data = salvage->run}, daemon, .reader = salvage_reader_open(folder)};
    if (salvage->run && salvage->run->reader)
        read_on(salvage->run);
    else
        finish(daemon, "out of memory");
}
