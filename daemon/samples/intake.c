#include "samples/intake.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "features/sample_set.h"
#include "loop/clock.h"
#include "loop/limits_reached.h"
#include "loop/log.h"
#include "protocol/limits.h"
#include "samples/cache.h"
#include "store/store.h"

/* One batch is filled while one is written and one waits, which bounds the memory. */
#define BATCH_BYTES (INT64_C(1) << 20)
#define MOST_COMMITTING 2
#define RETRY_EVERY SECOND
#define TIME_TO_COMMIT (250 * MILLISECOND)

struct delivery {
    struct intake *intake;
    struct sample_batch batch;
    bool is_retry;
    intake_done done;
    void *context;
};

void intake_start(struct intake *intake)
{
    uv_timer_init(intake->host.loop, &intake->timer);
    uv_timer_init(intake->host.loop, &intake->retry_timer);
    intake->timer.data = intake->retry_timer.data = intake;
}

static int64_t batch_bytes(const struct intake *intake)
{
    const int64_t fitting =
        store_largest_write((*intake->host.settings)->max_size) / LIMIT_BATCHES_IN_A_WRITE;
    return fitting < BATCH_BYTES ? fitting : BATCH_BYTES;
}

bool intake_is_full(const struct intake *intake)
{
    return intake->committing >= MOST_COMMITTING * batch_bytes(intake);
}

static void on_retry(uv_timer_t *timer);

/* Its channel has been admitted, and must not lose its place while the sample waits. */
static int keep(struct intake *intake, struct sample_batch *batch, const char *channel,
                const struct sample *sample)
{
    struct error err;
    return catalog_add_sample(intake->host.catalog, batch, channel, sample, SIZE_MAX, &err);
}

static void hold(struct intake *intake, const struct sample_batch *batch, bool is_hopeless)
{
    size_t kept = 0;
    while (!is_hopeless && kept < batch->count && intake->held.bytes < batch_bytes(intake) &&
           keep(intake, &intake->held, batch->channels[batch->entries[kept].channel]->name,
                &batch->entries[kept].sample) == 0)
        kept++;
    intake->held_count += kept;
    intake->lost += batch->count - kept;
    if (intake->held.count > 0 && !intake->is_retrying && !intake->is_stopping &&
        !uv_is_active((uv_handle_t *)&intake->retry_timer))
        clock_set_timer(&intake->retry_timer, on_retry, RETRY_EVERY);
}

void intake_restore(struct intake *intake, const struct sample_batch *displaced)
{
    hold(intake, displaced, false);
}

/* Takes the held samples that match out, and adds them to `taken` unless that is NULL. */
static void take_held(struct intake *intake,
                      bool (*matches)(void *context, const char *channel, int64_t time),
                      void *context, struct sample_batch *taken)
{
    struct sample_batch all = intake->held;
    intake->held = (struct sample_batch){0};
    for (const struct batch_entry *entry = all.entries; entry != ARRAY_END(all.entries, all.count);
         entry++) {
        const char *channel = all.channels[entry->channel]->name;
        struct sample_batch *place =
            matches(context, channel, entry->sample.time) ? taken : &intake->held;
        intake->lost += place && keep(intake, place, channel, &entry->sample);
    }
    intake->held_count -= all.count - intake->held.count;
    sample_batch_free(&all);
}

static bool is_in_set(void *set, const char *channel, int64_t time)
{
    return sample_set_has(set, channel, time);
}

void intake_displace(struct intake *intake, const struct sample_batch *batch,
                     struct sample_batch *displaced)
{
    struct error err;
    struct sample_set *rivals = NULL;
    for (size_t i = 0; intake->held.count > 0 && !batch->only_adds && i < batch->count; i++) {
        const struct sample *sample = &batch->entries[i].sample;
        const struct batch_channel *held =
            name_map_get(&intake->held.by_name, batch->channels[batch->entries[i].channel]->name);
        if (!held || sample->time < held->first || sample->time > held->last)
            continue;
        if (!rivals)
            rivals = sample_set_create(&err);
        if (!rivals || sample_set_add(rivals, held->name, sample, &err))
            intake_erase(intake, held->name, sample->time, sample->time);
    }
    if (rivals)
        take_held(intake, is_in_set, rivals, displaced);
    sample_set_free(rivals);
}

struct erased {
    const char *channel;
    int64_t from, to;
};

static bool is_erased(void *context, const char *channel, int64_t time)
{
    const struct erased *erased = context;
    return time >= erased->from && time <= erased->to && name_equal(channel, erased->channel);
}

void intake_erase(struct intake *intake, const char *channel, int64_t from, int64_t to)
{
    if (name_map_get(&intake->held.by_name, channel))
        take_held(intake, is_erased, &(struct erased){channel, from, to}, NULL);
}

static void note_end(struct intake *intake, struct delivery *delivery, const struct error *failure)
{
    if (delivery->is_retry) {
        intake->is_retrying = false;
        intake->held_count -= delivery->batch.count;
    } else if (failure) {
        intake->failures++;
        intake->failure = *failure;
    }
    hold(intake, failure ? &delivery->batch : &(struct sample_batch){0},
         failure && delivery->is_retry && failure->code != ERROR_STORAGE);
    if (delivery->done)
        delivery->done(delivery->context, failure);
    sample_batch_free(&delivery->batch);
}

static void end_delivery(void *context, const struct error *failure)
{
    struct delivery *delivery = context;
    struct intake *intake = delivery->intake;
    intake->committing -= delivery->batch.bytes;
    note_end(intake, delivery, failure);
    free(delivery);
    if (intake->on_room && !intake_is_full(intake))
        intake->on_room(intake->room_context);
}

/* Takes over the delivery's batch. */
static void deliver(struct delivery wanted)
{
    struct intake *intake = wanted.intake;
    struct error err;
    error_no_memory(&err);
    struct delivery *delivery = malloc(sizeof *delivery);
    if (delivery)
        *delivery = wanted;
    if (delivery && intake->host.commit(intake->host.context, &delivery->batch, end_delivery,
                                        delivery, &err) == 0) {
        intake->committing += wanted.batch.bytes;
        return;
    }
    note_end(intake, &wanted, &err);
    free(delivery);
}

static void retry(struct intake *intake)
{
    const struct sample_batch batch = intake->held;
    intake->held = (struct sample_batch){0};
    intake->is_retrying = true;
    deliver((struct delivery){intake, batch, .is_retry = true});
}

static void on_retry(uv_timer_t *timer)
{
    struct intake *intake = timer->data;
    if (intake->held.count > 0)
        retry(intake);
}

void intake_flush_then(struct intake *intake, intake_done done, void *context)
{
    uv_timer_stop(&intake->timer);
    const struct sample_batch batch = intake->pending;
    intake->pending = (struct sample_batch){0};
    deliver((struct delivery){intake, batch, false, done, context});
}

void intake_flush(struct intake *intake)
{
    if (intake->pending.count > 0)
        intake_flush_then(intake, NULL, NULL);
}

void intake_stop(struct intake *intake)
{
    intake->is_stopping = true;
    if (intake->held.count > 0)
        retry(intake);
    intake_flush(intake);
}

void intake_free(struct intake *intake)
{
    if (intake->held.count > 0)
        log_error("%zu samples could not be stored, and are lost", intake->held.count);
    sample_batch_free(&intake->held);
    sample_batch_free(&intake->pending);
    name_map_clear(&intake->rejects, free);
}

static void on_timer(uv_timer_t *timer)
{
    intake_flush(timer->data);
}

/* A little early, so that the commit has ended within `commit_every`. */
static void set_timer(struct intake *intake)
{
    const int64_t every = (*intake->host.settings)->commit_every;
    clock_set_timer(&intake->timer, on_timer,
                    every - (every / 10 < TIME_TO_COMMIT ? every / 10 : TIME_TO_COMMIT));
}

int intake_add(struct intake *intake, const char *channel, const struct sample *sample, int64_t now,
               struct error *err)
{
    struct sample_batch *batch = &intake->pending;
    if (settings_check_stored(*intake->host.settings, channel, err))
        return -1;
    if (catalog_add_sample(intake->host.catalog, batch, channel, sample,
                           store_most_channels((*intake->host.settings)->max_size), err)) {
        if (err->code == ERROR_TOO_LARGE && strlen(channel) <= NAME_MAX_BYTES)
            limit_note_reached(LIMIT_OF_CHANNELS);
        return -1;
    }
    if (llabs(now - intake->clock.time) > MILLISECOND)
        intake->clock = clock_timeline();
    cache_add(*intake->host.cache, channel, sample, &intake->clock);
    if (batch->count == 1)
        set_timer(intake);
    if (batch->count == 1 && intake->on_arrival)
        intake->on_arrival(intake->arrival_context);
    if (batch->bytes >= batch_bytes(intake))
        intake_flush(intake);
    return 0;
}
