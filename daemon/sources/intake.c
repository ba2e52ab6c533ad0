#include "sources/intake.h"

#include <stdlib.h>

#include "loop/clock.h"
#include "protocol/limits.h"
#include "store/recent.h"

/* One batch is filled while one is written and one waits, which bounds the memory. */
#define BATCH_SAMPLES ((size_t)32768)
#define MOST_COMMITTING (2 * BATCH_SAMPLES)

struct delivery {
    struct intake *intake;
    struct sample_batch batch;
    intake_done done;
    void *context;
};

void intake_start(struct intake *intake)
{
    uv_timer_init(intake->host.loop, &intake->timer);
    intake->timer.data = intake;
}

bool intake_is_full(const struct intake *intake)
{
    return intake->committing >= MOST_COMMITTING;
}

static void note_failure(struct intake *intake, size_t samples, const struct error *failure)
{
    intake->failures++;
    intake->failure = *failure;
    intake->lost += samples;
}

static void end_delivery(void *context, const struct error *failure)
{
    struct delivery *delivery = context;
    struct intake *intake = delivery->intake;
    const bool was_full = intake_is_full(intake);
    intake->committing -= delivery->batch.count;
    if (failure)
        note_failure(intake, delivery->batch.count, failure);
    if (delivery->done)
        delivery->done(delivery->context, failure);
    sample_batch_free(&delivery->batch);
    free(delivery);
    if (was_full && !intake_is_full(intake))
        intake->on_room(intake);
}

void intake_flush_then(struct intake *intake, intake_done done, void *context)
{
    struct error err;
    error_no_memory(&err);
    uv_timer_stop(&intake->timer);
    struct sample_batch batch = intake->pending;
    intake->pending = (struct sample_batch){0};
    struct delivery *delivery = malloc(sizeof *delivery);
    if (delivery)
        *delivery = (struct delivery){intake, batch, done, context};
    if (delivery && intake->host.commit(intake->host.context, &delivery->batch, end_delivery,
                                        delivery, &err) == 0) {
        intake->committing += batch.count;
        return;
    }
    note_failure(intake, batch.count, &err);
    sample_batch_free(&batch);
    free(delivery);
    if (done)
        done(context, &err);
}

void intake_flush(struct intake *intake)
{
    if (intake->pending.count > 0)
        intake_flush_then(intake, NULL, NULL);
}

static void on_timer(uv_timer_t *timer)
{
    intake_flush(timer->data);
}

int intake_add(struct intake *intake, const char *channel, const struct sample *sample, int64_t now,
               struct error *err)
{
    struct sample_batch *batch = &intake->pending;
    /* Admitted one by one, so that a channel too many does not refuse the whole batch. */
    if (!name_map_get(&batch->by_name, channel) &&
        catalog_admit(intake->host.catalog, channel, LIMIT_CHANNELS, err))
        return -1;
    if (sample_batch_add(batch, channel, sample, err))
        return -1;
    recent_add(*intake->host.recent, channel, sample, now);
    if (batch->count == 1)
        clock_set_timer(&intake->timer, on_timer, (*intake->host.settings)->commit_every);
    if (batch->count >= BATCH_SAMPLES)
        intake_flush(intake);
    return 0;
}
