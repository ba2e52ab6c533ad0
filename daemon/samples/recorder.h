/* The path of models' records to the store: predictions, findings, scores. For the loop's thread.
 *
 * Records gather in memory and are stored every few minutes, which spares the disk. They are worth
 * less than samples, so they have commits of their own, and are given up if the disk fails or falls
 * behind. The log says so. */
#ifndef SAMPLES_RECORDER_H
#define SAMPLES_RECORDER_H

#include "samples/samples.h"
#include "store/record_table.h"

/* The storing of one batch, in commits small enough not to hold up samples. Set `samples`, `batch`,
 * `done` and `context`, and leave the rest zero. */
struct record_commit {
    struct store_job job;
    struct samples *samples;
    const struct record_batch *batch;
    intake_done done; /* After a failure, a part of the batch may be stored all the same. */
    void *context;

    struct record_progress progress;
};

/* The commit and its batch are borrowed until `done`, which is called later. */
void record_commit_start(struct record_commit *commit);

/* Start from {0}. It must not move. */
struct recorder {
    struct store_job last_job; /* Private. It comes first, as a job must. */
    int64_t lost;              /* For others to read: records given up since the start. */

    struct samples *samples;
    struct record_batch pending, committing;
    struct record_commit commit;
    uv_timer_t timer; /* Runs only while records are pending. */
    bool is_due, is_failing;
};

/* Once samples->loop is set. */
void recorder_start(struct recorder *recorder, struct samples *samples);

/* Adds a record to a series of a model, as store/record_batch.h has them. It copies all three,
 * never waits, and leaves out a value that is not finite. A series that may get more than one
 * record a second should go by recorder_period().
 */
void recorder_add(struct recorder *recorder, const char *model, const char *series,
                  const struct record *record);

/* How far apart the records of a model with this step should be: a whole number of steps. */
int64_t recorder_period(int64_t step);

/* Adds those that the store may not have yet to `copies`, for record_reader_open(). A `model` of
 * NULL stands for all. */
int recorder_copy_unstored(const struct recorder *recorder, const char *model,
                           struct record_batch *copies, struct error *err);

/* After samples_stop() and before writer_stop(): sends what is pending on its way. */
void recorder_stop(struct recorder *recorder);
void recorder_free(struct recorder *recorder); /* After the loop has ended. */

#endif
