#include "samples/housekeeping.h"

#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "loop/log.h"

/* A sample may outstay its `keep` by this part of it, so that each commit removes many. */
#define OVERSTAY_PART 10
#define LONGEST_OVERSTAY HOUR
#define CHANNELS_IN_A_TURN 64 /* Matching names is slow, and this runs on the loop. */

/* Half goes on waiting for a look, and half on gathering samples. */
static int64_t expiry_slack(int64_t keep)
{
    return (keep / OVERSTAY_PART < LONGEST_OVERSTAY ? keep / OVERSTAY_PART : LONGEST_OVERSTAY) / 2;
}

static void expire(uv_timer_t *timer);

static void expire_in(struct housekeeping *housekeeping, int64_t delay)
{
    if (!housekeeping->is_expiring && settings_shortest_keep(housekeeping->samples->settings) > 0)
        clock_set_timer(&housekeeping->expiry_timer, expire, delay);
}

/* A failure has been met by the commits too, which report it. The next pass tries again. */
static void after_expiry(const struct removal *removal, const struct error *failure)
{
    (void)failure;
    struct housekeeping *housekeeping = removal->context;
    housekeeping->expired += removal->count;
    housekeeping->is_expiring = false;
    expire_in(housekeeping, 0);
}

static bool start_expiry(struct housekeeping *housekeeping, struct channel *channel,
                         const struct timeline *now)
{
    const int64_t keep =
        channel->count > 0 ? settings_keep(housekeeping->samples->settings, channel->name) : 0;
    if (keep == 0 || channel->first >= timeline_before(now, keep + expiry_slack(keep)))
        return false;
    struct error err;
    const struct removal removal = {channel,
                                    INT64_MIN,
                                    timeline_before(now, keep),
                                    .is_routine = true,
                                    .done = after_expiry,
                                    .context = housekeeping};
    return samples_remove(housekeeping->samples, &removal, &err) == 0;
}

static void expire(uv_timer_t *timer)
{
    struct housekeeping *housekeeping = timer->data;
    const struct catalog *catalog = &housekeeping->samples->catalog;
    const struct timeline now = clock_timeline();
    for (int i = 0; i < CHANNELS_IN_A_TURN && housekeeping->next_channel < catalog->count; i++) {
        housekeeping->is_expiring =
            start_expiry(housekeeping, catalog->channels[housekeeping->next_channel++], &now);
        if (housekeeping->is_expiring)
            return;
    }
    if (housekeeping->next_channel < catalog->count) {
        expire_in(housekeeping, MILLISECOND);
        return;
    }
    housekeeping->next_channel = 0;
    expire_in(housekeeping, expiry_slack(settings_shortest_keep(housekeeping->samples->settings)));
}

/* The store needs the time to know which samples have been stored for `pack_after`. */
static void tell_time(uv_timer_t *timer)
{
    const struct housekeeping *housekeeping = timer->data;
    const int64_t after = housekeeping->samples->settings->pack_after;
    if (after == 0 || after == INT64_MAX || housekeeping->samples->stopping)
        return;
    writer_tell_time(housekeeping->samples->writer, clock_wall());
    clock_set_timer(timer, tell_time, after < MINUTE ? SECOND : 10 * SECOND);
}

static void note_set_aside(struct housekeeping *housekeeping, const char *folder)
{
    log_error("the database was damaged, and has been moved to %s; the models serve on, and what "
              "can be read of its samples is being copied to a new one",
              folder);
    catalog_empty(&housekeeping->samples->catalog);
    salvage_start(&housekeeping->salvage, housekeeping->samples, housekeeping->store);
}

static void note_pruned(struct housekeeping *housekeeping, struct erasure *erasure)
{
    char size[UNITS_TEXT_SIZE];
    if (housekeeping->pruned == 0)
        log_info("the store has reached its max_size of %s, so old samples are being removed",
                 size_format(housekeeping->samples->settings->max_size, size));
    housekeeping->pruned += erasure->count;
    catalog_erase(&housekeeping->samples->catalog, erasure);
    heap_note_freed(HEAP_BURST_BYTES); /* The writer's page cache is full meanwhile. */
}

static void note_losing_model(struct housekeeping *housekeeping, const char *name)
{
    if (name_map_get(&housekeeping->losing_models, name))
        return;
    log_warning("pruning is taking rows from the window of %s; raise [store] max_size", name);
    struct error err;
    if (name_map_put(&housekeeping->losing_models, name, housekeeping, &err))
        log_warning("%s", err.message);
}

static void list_lost_block(struct housekeeping *housekeeping, const struct lost_block *lost)
{
    struct lost_block *list = housekeeping->lost_blocks;
    if (housekeeping->lost_block_count == LOST_BLOCKS_KEPT)
        memmove(list, list + 1, --housekeeping->lost_block_count * sizeof *list);
    list[housekeeping->lost_block_count++] = *lost;
}

static void note_lost_block(struct housekeeping *housekeeping, struct store_news *news)
{
    char text[LOST_BLOCK_TEXT_SIZE];
    log_error("a damaged block has cost %s", lost_block_describe(&news->lost_block, text));
    list_lost_block(housekeeping, &news->lost_block);
    housekeeping->new_lost_blocks += housekeeping->new_lost_blocks < LOST_BLOCKS_KEPT;
    catalog_erase(&housekeeping->samples->catalog, &news->loss);
}

/* A full disk fails it after every commit, so only a new cause is logged. */
static void on_news(void *context, struct store_news *news, const struct error *failure)
{
    struct housekeeping *housekeeping = context;
    if (failure && strcmp(failure->message, housekeeping->failure.message) != 0) {
        log_warning("the store's upkeep has failed: %s", failure->message);
        housekeeping->failure = *failure;
    }
    if (news->set_aside)
        note_set_aside(housekeeping, news->set_aside);
    for (size_t i = 0; i < news->erasure_count; i++)
        note_pruned(housekeeping, &news->erasures[i]);
    for (size_t i = 0; i < news->losing_count; i++)
        note_losing_model(housekeeping, news->losing_models[i]);
    if (news->lost_block.number)
        note_lost_block(housekeeping, news);
    if (news->was_rescued) {
        log_warning("the database in %s was removed or replaced while in use, and has been written "
                    "again; stop tanhd before changing that folder",
                    housekeeping->samples->folder);
        housekeeping->rescues++;
    }
}

struct store_rules *housekeeping_rules(const struct settings *settings, struct error *err)
{
    struct store_rules *rules = store_rules_create(
        settings->max_size,
        settings->pack_after == INT64_MAX ? STORE_NEVER_PACKS : settings->pack_after, err);
    for (size_t i = 0; rules && i < settings->model_count; i++) {
        const struct model_settings *model = &settings->models[i];
        if (store_rules_add(rules, model->name, model->spec, &model->window, err)) {
            store_rules_free(rules);
            return NULL;
        }
        for (size_t k = 0; k < model->spec->need_count; k++)
            rules->models[i].ahead[k] = settings_ahead(settings, model->spec->needs[k].name);
    }
    return rules;
}

static void apply_settings(struct housekeeping *housekeeping)
{
    housekeeping->next_channel = 0;
    expire_in(housekeeping, 0);
    tell_time(&housekeeping->packing_timer);
    name_map_clear(&housekeeping->losing_models, NULL);

    char left[UNITS_TEXT_SIZE], size[UNITS_TEXT_SIZE];
    const int64_t max_size = housekeeping->samples->settings->max_size;
    const int64_t disk_free = store_disk_free(housekeeping->store);
    if (disk_free + store_size(housekeeping->store) < max_size)
        log_warning("the disk has only %s left, so it will be full before the store reaches its "
                    "max_size of %s and makes room by itself; lower [store] max_size",
                    size_format(disk_free, left), size_format(max_size, size));
}

int housekeeping_start(struct housekeeping *housekeeping, struct samples *samples,
                       struct store *store, struct error *err)
{
    struct store_rules *rules = housekeeping_rules(samples->settings, err);
    if (!rules)
        return -1;
    store_set_rules(store, rules);
    *housekeeping =
        (struct housekeeping){store, .samples = samples, .expiry_timer.data = housekeeping};
    uv_timer_init(samples->loop, &housekeeping->expiry_timer);
    uv_timer_init(samples->loop, &housekeeping->packing_timer);
    housekeeping->packing_timer.data = housekeeping;
    struct lost_block lost = {0};
    int found;
    while ((found = store_read_lost_block(store_reader(store), lost.number, &lost, err)) == 1)
        list_lost_block(housekeeping, &lost);
    if (found < 0) /* The writer deals with damage. */
        log_warning("%s", err->message);
    char *set_aside = store_take_set_aside(store);
    samples->writer =
        writer_start(samples->loop, store, &(struct writer_listener){on_news, housekeeping}, err);
    if (samples->writer) {
        samples_start(samples);
        if (set_aside)
            note_set_aside(housekeeping, set_aside);
        else
            salvage_start(&housekeeping->salvage, samples, store);
        apply_settings(housekeeping);
    }
    free(set_aside);
    return samples->writer ? 0 : -1;
}

void housekeeping_free(struct housekeeping *housekeeping)
{
    salvage_free(&housekeeping->salvage);
    name_map_clear(&housekeeping->losing_models, NULL);
}

struct rules_job {
    struct store_job job;
    struct store_rules *rules; /* NULL once the store has them. */
};

static int hand_over_rules(struct store_job *job, struct store *store, struct error *err)
{
    (void)err;
    struct rules_job *handover = (struct rules_job *)job;
    store_set_rules(store, handover->rules);
    handover->rules = NULL;
    return 0;
}

static void after_rules(struct store_job *job, const struct error *failure)
{
    struct rules_job *handover = (struct rules_job *)job;
    if (handover->rules)
        log_error("the store keeps its old limits until the next reload: %s", failure->message);
    store_rules_free(handover->rules);
    free(handover);
}

void housekeeping_reconfigure(struct housekeeping *housekeeping, struct store_rules *rules)
{
    struct rules_job *handover = malloc(sizeof *handover);
    if (handover) {
        *handover = (struct rules_job){{.run = hand_over_rules, .done = after_rules}, rules};
        writer_submit(housekeeping->samples->writer, &handover->job);
    } else {
        log_error("the store keeps its old limits until the next reload: out of memory");
        store_rules_free(rules);
    }
    apply_settings(housekeeping);
}
