#include "samples/samples.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "base/units.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "loop/limits_reached.h"
#include "loop/log.h"
#include "store/mark_table.h"
#include "store/owned_sample.h"
#include "store/samples.h"

/* So that an import which never ends cannot stop all training. */
#define LONGEST_IMPORT (10 * MINUTE)

void samples_listen(struct samples *samples, struct samples_listener *listener)
{
    SLIST_INSERT_HEAD(&samples->listeners, listener, link);
}

void samples_add_hook(struct samples *samples, struct commit_hook hook)
{
    assert(samples->hook_count < COMMIT_HOOKS);
    samples->hooks[samples->hook_count++] = hook;
}

void samples_announce(const struct samples *samples, struct samples_change change)
{
    for (const struct samples_listener *each = SLIST_FIRST(&samples->listeners); each;
         each = SLIST_NEXT(each, link))
        each->on_change(each->context, change);
}

struct commit {
    struct store_job job;
    struct samples *samples;
    struct sample_batch *batch;
    struct timeline_marks marks;
    struct store_job *hooked[COMMIT_HOOKS]; /* Or NULL. */
    intake_done done;
    void *context;
    bool is_from_intake;
    struct sample_batch displaced; /* From those that the intake holds. */
    STAILQ_ENTRY(commit) link;
};

struct removing {
    struct store_job job;
    struct samples *samples;
    struct removal removal;
    struct erasure erasure; /* The part that is with the writer. */
    LIST_ENTRY(removing) link;
};

static int run_commit(struct store_job *job, struct store *store, struct error *err)
{
    const struct commit *commit = (struct commit *)job;
    if ((commit->batch->count > 0 && store_note_arrival(store, &commit->marks, err)) ||
        store_append(store, commit->batch, err))
        return -1;
    for (size_t i = 0; i < COMMIT_HOOKS; i++)
        if (commit->hooked[i] && commit->hooked[i]->run(commit->hooked[i], store, err))
            return -1;
    return 0;
}

/* A full disk fails every write, so only the changes are logged. */
static void note_health(struct samples *samples, const struct error *failure)
{
    const bool was_failing = samples->failure.code != ERROR_NONE;
    if (failure && failure->code == ERROR_TOO_LARGE)
        return;
    if (failure && !was_failing)
        log_error("refusing samples: %s", failure->message);
    else if (!failure && was_failing)
        log_info("storing samples again");
    if (failure)
        samples->failure = *failure;
    else
        samples->failure.code = ERROR_NONE;
}

/* After a failure the intake holds more, which the jobs behind it have not been compared with. */
static void displace_again(struct samples *samples)
{
    for (struct commit *each = STAILQ_FIRST(&samples->commits); each;
         each = STAILQ_NEXT(each, link))
        intake_displace(&samples->intake, each->batch, &each->displaced);
    for (const struct removing *each = LIST_FIRST(&samples->removals); each;
         each = LIST_NEXT(each, link))
        intake_erase(&samples->intake, each->removal.channel->name, each->removal.from,
                     each->removal.to);
}

/* Whether a sample that is dated `time`, and was there at `now`, is further ahead than it may be.
 */
static bool is_too_far_ahead(const struct samples *samples, const char *channel, int64_t time,
                             int64_t now)
{
    const int64_t latest = time_add(now, CACHE_AHEAD);
    return time > latest && time > time_add(latest, settings_ahead(samples->settings, channel));
}

static void mark_channels_ahead(struct samples *samples, int64_t now)
{
    for (size_t i = 0; i < samples->catalog.count; i++) {
        struct channel *channel = samples->catalog.channels[i];
        channel->is_ahead = is_too_far_ahead(samples, channel->name, channel->newest.time, now);
    }
}

static void start_refill(struct samples *samples);

static void end_commit(struct store_job *job, const struct error *failure)
{
    struct commit *commit = (struct commit *)job;
    struct samples *samples = commit->samples;
    const struct sample_batch *batch = commit->batch;
    STAILQ_REMOVE_HEAD(&samples->commits, link);
    if (batch->count > 0)
        note_health(samples, failure);
    if (failure) {
        intake_restore(&samples->intake, &commit->displaced);
        if (samples->is_read_only && !commit->is_from_intake)
            cache_apply(samples->cache, batch, clock_wall());
    } else {
        catalog_apply(&samples->catalog, batch);
        samples->plans += !cache_apply(samples->cache, batch, clock_wall());
        for (size_t i = 0; i < batch->channel_count; i++)
            batch->channels[i]->channel->is_ahead = is_too_far_ahead(
                samples, batch->channels[i]->name, batch->channels[i]->last, commit->marks.newest);
        heap_note_freed((size_t)batch->bytes);
    }
    for (size_t i = 0; i < COMMIT_HOOKS; i++)
        if (commit->hooked[i])
            commit->hooked[i]->done(commit->hooked[i], failure);
    samples_announce(samples, SAMPLES_ADDED);
    commit->done(commit->context, failure);
    if (failure)
        displace_again(samples);
    else if (samples->filled != samples->plans)
        start_refill(samples);
    sample_batch_free(&commit->displaced);
    free(commit);
}

static int submit(struct samples *samples, struct sample_batch *batch, bool importing,
                  bool is_from_intake, intake_done done, void *context, struct error *err)
{
    const int64_t max_size = samples->settings->max_size, largest = store_largest_write(max_size);
    char size[UNITS_TEXT_SIZE];
    if (batch->bytes > largest)
        return error_set(err, ERROR_TOO_LARGE,
                         "with a max_size of %s, one write may hold about %" PRId64
                         " samples; split it up",
                         size_format(max_size, size), largest / SAMPLE_STORED_BYTES);
    if (catalog_resolve(&samples->catalog, batch, store_most_channels(max_size), err)) {
        if (err->code == ERROR_TOO_LARGE)
            limit_note_reached(LIMIT_OF_CHANNELS);
        return -1;
    }
    struct commit *commit = malloc(sizeof *commit);
    if (!commit)
        return error_no_memory(err);
    const struct timeline now = clock_timeline();
    *commit = (struct commit){
        .job = {.run = run_commit, .done = end_commit, .need.bytes = batch->bytes},
        .samples = samples,
        .batch = batch,
        .marks = {now.time, now.steps},
        .done = done,
        .context = context,
        .is_from_intake = is_from_intake,
    };
    for (size_t i = 0; i < samples->hook_count; i++)
        commit->hooked[i] = samples->hooks[i].plan(samples->hooks[i].context, batch, importing);
    intake_displace(&samples->intake, batch, &commit->displaced);
    STAILQ_INSERT_TAIL(&samples->commits, commit, link);
    writer_submit(samples->writer, &commit->job);
    return 0;
}

int samples_commit(struct samples *samples, struct sample_batch *batch, bool importing,
                   intake_done done, void *context, struct error *err)
{
    return submit(samples, batch, importing, false, done, context, err);
}

struct channel *samples_expect_channel(const struct samples *samples, const char *name,
                                       struct error *err)
{
    struct channel *channel = catalog_expect(&samples->catalog, name, err);
    if (!channel)
        settings_check_stored(samples->settings, name, err);
    return channel;
}

void uncommitted_free(struct uncommitted *copies)
{
    for (size_t i = 0; i < copies->count; i++)
        sample_release(&copies->items[i].sample);
    free(copies->items);
}

/* It runs on the loop, so it looks each name up once, and leaves sorting to the reader. */
static int copy_needed(const struct sample_batch *batch, const struct feature_spec *spec,
                       struct uncommitted *copies, struct error *err)
{
    const char **needed = calloc(batch->channel_count + 1, sizeof *needed);
    if (!needed)
        return error_no_memory(err);
    for (size_t i = 0; batch->count > 0 && i < spec->need_count; i++) {
        const struct batch_channel *channel = name_map_get(&batch->by_name, spec->needs[i].name);
        if (channel && spec->needs[i].source->reach > 0)
            needed[channel->index] = spec->needs[i].name;
    }
    int result = 0;
    for (size_t i = 0; result == 0 && i < batch->count; i++) {
        const struct batch_entry *entry = &batch->entries[i];
        if (!needed[entry->channel])
            continue;
        struct uncommitted_sample *items =
            array_grow(copies->items, &copies->capacity, copies->count + 1, sizeof *items);
        if (items)
            copies->items = items;
        if (items && sample_copy(&items[copies->count].sample, &entry->sample) == 0)
            items[copies->count++].channel = needed[entry->channel];
        else
            result = error_no_memory(err);
    }
    free((void *)needed);
    return result;
}

int samples_copy_uncommitted(const struct samples *samples, const struct feature_spec *spec,
                             struct uncommitted *copies, struct error *err)
{
    if (copy_needed(&samples->intake.held, spec, copies, err))
        return -1;
    for (const struct commit *each = STAILQ_FIRST(&samples->commits); each;
         each = STAILQ_NEXT(each, link))
        if (each->is_from_intake && copy_needed(each->batch, spec, copies, err))
            return -1;
    return copy_needed(&samples->intake.pending, spec, copies, err);
}

static int run_removal(struct store_job *job, struct store *store, struct error *err)
{
    return store_erase(store, &((struct removing *)job)->erasure, err);
}

static void end_removal(struct store_job *job, const struct error *failure)
{
    struct removing *removing = (struct removing *)job;
    struct samples *samples = removing->samples;
    struct removal *removal = &removing->removal;
    struct erasure *erasure = &removing->erasure;
    if (!failure) {
        removal->count += erasure->count;
        catalog_erase(&samples->catalog, erasure);
        cache_erase(samples->cache, removal->channel->name, erasure->from, erasure->reached);
    }
    const bool has_more = !failure && erasure->reached < erasure->to;
    if (has_more && !samples->stopping) {
        erasure->from = erasure->reached + 1;
        writer_submit(samples->writer, job);
        return;
    }
    LIST_REMOVE(removing, link);
    /* Models that learned from the samples train again, as after an import. */
    if (removal->count > 0 && !removal->is_routine)
        samples_announce(samples, (struct samples_change){removal->from, .calls_for_round = true,
                                                          .channel = removal->channel->name});
    struct error stopping;
    error_stopping(&stopping);
    removal->done(removal, has_more ? &stopping : failure);
    channel_release(removal->channel);
    sample_release(&erasure->newest);
    free(removing);
}

int samples_remove(struct samples *samples, const struct removal *removal, struct error *err)
{
    struct removing *removing = malloc(sizeof *removing);
    if (!removing)
        return error_no_memory(err);
    *removing = (struct removing){
        .job = {.run = run_removal, .done = end_removal, .need.frees = true},
        .samples = samples,
        .removal = *removal,
        .erasure = {removal->channel->id, removal->from, removal->to,
                    .is_routine = removal->is_routine},
    };
    intake_erase(&samples->intake, removal->channel->name, removal->from, removal->to);
    LIST_INSERT_HEAD(&samples->removals, removing, link);
    channel_hold(removal->channel);
    writer_submit(samples->writer, &removing->job);
    return 0;
}

void samples_note_mark(struct samples *samples, const struct mark *mark, int64_t from,
                       struct mark_list *open)
{
    const struct mark_list before = samples->open_marks;
    samples->open_marks = *open;
    *open = before;
    if (mark_excludes_rows(mark))
        samples_announce(samples,
                         (struct samples_change){from, .calls_for_round = true,
                                                 .channel = mark->channel, .model = mark->model});
}

void samples_begin_import(struct samples *samples, struct import *import)
{
    if (import->since)
        return;
    import->since = clock_monotonic();
    LIST_INSERT_HEAD(&samples->imports, import, link);
}

void samples_end_import(struct samples *samples, struct import *import, bool is_complete)
{
    if (import->since)
        LIST_REMOVE(import, link);
    import->since = 0;
    samples_announce(samples, (struct samples_change){INT64_MAX, .calls_for_round = is_complete});
}

int64_t samples_importing_until(const struct samples *samples)
{
    int64_t until = 0;
    for (const struct import *each = LIST_FIRST(&samples->imports); each;
         each = LIST_NEXT(each, link))
        if (each->since + LONGEST_IMPORT > until)
            until = each->since + LONGEST_IMPORT;
    return until > clock_monotonic() ? until : 0;
}

/* It is a job of the writer, so it reads exactly the commits that the loop has seen when it ends.
 */
struct cache_refill {
    struct store_job job;
    struct samples *samples;
    struct cache *cache;
    uint64_t plan, jumps;
};

static int run_refill(struct store_job *job, struct store *store, struct error *err)
{
    struct cache_refill *refill = (struct cache_refill *)job;
    const struct timeline now = clock_timeline();
    const struct sample_source source = store_reader_source(store_reader(store));
    refill->jumps = now.jumps;
    return cache_fill(refill->cache, &source, now.time, err);
}

/* Leaves the old cache in the refill. */
static void exchange_caches(struct samples *samples, struct cache_refill *refill)
{
    struct cache *old = samples->cache;
    samples->cache = refill->cache;
    samples->filled = refill->plan;
    samples->jumps = refill->jumps;
    refill->cache = old;
    samples->plans += !cache_apply(samples->cache, &samples->intake.pending, clock_wall());
}

static void free_refill(void *refill)
{
    cache_free(((struct cache_refill *)refill)->cache);
    free(refill);
}

/* After a failure, the next prediction tries again. */
static void end_refill(struct store_job *job, const struct error *failure)
{
    struct cache_refill *refill = (struct cache_refill *)job;
    struct samples *samples = refill->samples;
    if (!failure)
        exchange_caches(samples, refill);
    heap_release_later(free_refill, refill);
    samples->is_refilling = false;
    if (!failure && samples->filled != samples->plans)
        start_refill(samples);
}

static void start_refill(struct samples *samples)
{
    if (samples->is_read_only && samples->jumps == clock_timeline().jumps &&
        cache_covers_all(samples->cache, samples->plan)) {
        samples->filled =
            samples->plans; /* The store has nothing to add, and would lose what is there. */
        return;
    }
    if (!samples->writer || samples->is_refilling || samples->stopping)
        return;
    struct error err;
    struct cache_refill *refill = malloc(sizeof *refill);
    struct cache *cache = refill ? cache_create_like(samples->plan, &err) : NULL;
    if (!cache) {
        free(refill);
        return;
    }
    *refill = (struct cache_refill){
        {.run = run_refill, .done = end_refill}, samples, cache, .plan = samples->plans};
    samples->is_refilling = true;
    intake_flush(&samples->intake);
    writer_submit(samples->writer, &refill->job);
}

void samples_plan_cache(struct samples *samples, struct cache *plan)
{
    cache_free(samples->plan);
    samples->plan = plan;
    samples->plans++;
    start_refill(samples);
}

struct cache *samples_cache(struct samples *samples, const struct timeline *now)
{
    const bool has_jumped = samples->jumps != now->jumps;
    if (samples->marked_jumps != now->jumps)
        mark_channels_ahead(samples, now->time);
    samples->marked_jumps = now->jumps;
    if (samples->filled == samples->plans && cache_is_running_out(samples->cache, now->time))
        samples->plans++;
    if (has_jumped || samples->filled != samples->plans)
        start_refill(samples);
    return has_jumped ? NULL : samples->cache;
}

int samples_load(struct samples *samples, struct store *store, struct error *err)
{
    struct timeline_marks marks;
    catalog_free(&samples->catalog);
    mark_list_free(&samples->open_marks);
    if (store_read_catalog(store_reader(store), &samples->catalog, err) ||
        store_read_arrival(store_reader(store), &marks, err) ||
        store_read_marks(store_reader(store), MARK_OPEN, MARK_OPEN, &samples->open_marks, err))
        return -1;
    clock_start(&marks);
    samples->marked_jumps = clock_timeline().jumps;
    /* By the last arrival, since the date of such a sample may have come by now. */
    const int64_t last = marks.newest < clock_wall() ? marks.newest + MINUTE : clock_wall();
    mark_channels_ahead(samples, last);
    return 0;
}

int samples_fill_cache(struct samples *samples, struct store *store, struct error *err)
{
    struct cache_refill refill = {.cache = cache_create_like(samples->plan, err),
                                  .plan = samples->plans};
    const int result = refill.cache ? run_refill(&refill.job, store, err) : -1;
    if (result == 0)
        exchange_caches(samples, &refill);
    cache_free(refill.cache);
    return result;
}

static int commit_intake(void *samples, struct sample_batch *batch, intake_done done, void *context,
                         struct error *err)
{
    return submit(samples, batch, false, true, done, context, err);
}

void samples_start(struct samples *samples)
{
    samples->intake.host =
        (struct intake_host){samples->loop,   &samples->catalog, &samples->settings,
                             &samples->cache, commit_intake,     samples};
    STAILQ_INIT(&samples->commits);
    intake_start(&samples->intake);
}

void samples_stop(struct samples *samples)
{
    samples->stopping = true;
    if (samples->intake.host.loop)
        intake_stop(&samples->intake);
}

void samples_free(struct samples *samples)
{
    intake_free(&samples->intake);
    cache_free(samples->cache);
    cache_free(samples->plan);
    catalog_free(&samples->catalog);
    mark_list_free(&samples->open_marks);
}
