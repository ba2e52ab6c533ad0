#include "models/fleet_scheduler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "loop/log.h"

/* After an update, the next waits this many times as long as it took. So whatever peers send and
 * however fast labels come, ranking takes under a tenth of a core. */
#define REST_FACTOR 10
#define REST_AFTER_FAILURE (10 * SECOND)
#define SLEEP_IN_IMPORT SECOND

/* Peers are ranked anew once the labels have moved on by this part of the span that they were
 * ranked on. Until the model has a version, each label counts, since the ranking then also holds
 * the corrections; and inputs alone count at this interval, to compare machines by. */
#define STALE_PART 20
#define STALE_WITHOUT_LABELS (10 * MINUTE)

struct job {
    struct store_job commit;
    uv_work_t work;
    struct fleet_scheduler *scheduler;
    uint64_t configuration;
    int64_t duration;
    struct error failure;
    struct fleet_update update;
};

static int64_t label_revision(const struct fleet_scheduler *scheduler, const struct model *model)
{
    const struct feature_spec *spec = model->settings->spec;
    int64_t revision = 0;
    for (size_t i = 0; i < spec->need_count; i++) {
        const struct channel *channel =
            catalog_find(&scheduler->samples->catalog, spec->needs[i].name);
        if (channel && spec->needs[i].source->role == SOURCE_TARGET)
            revision += channel->revision;
    }
    return revision;
}

static void on_timer(uv_timer_t *timer);

static void wake(struct fleet_scheduler *scheduler)
{
    clock_set_timer(&scheduler->timer, on_timer, 0);
}

static void note_health(struct fleet_scheduler *scheduler, const char *model,
                        const struct error *failure)
{
    if (failure && !scheduler->has_complained && !scheduler->samples->stopping)
        log_error("model %s: its peers stay as they were, for now: %s", model, failure->message);
    scheduler->has_complained = failure != NULL;
}

static void end_job(struct store_job *base, const struct error *failure)
{
    struct job *job = (struct job *)base;
    struct fleet_scheduler *scheduler = job->scheduler;
    struct fleet_update *update = &job->update;
    const struct model *model = registry_find(scheduler->registry, update->model, NULL);
    struct fleet_state *state = model ? &scheduler->states[model->slot] : NULL;
    /* on_samples() passes over a model without peers, so a first ranking may have missed some. */
    if (state && !failure && !model->fleet && update->after->count > 0)
        state->is_stale = true;
    /* After a reload it is of no use, and the next update reads its changes from the store. */
    if (state && !failure && state->configuration == job->configuration)
        registry_set_fleet(scheduler->registry, update->model,
                           update->after->count > 0 ? update->after : NULL);
    if (state && failure) {
        state->reads_store |= update->reads_store;
        state->is_stale = true;
    }
    note_health(scheduler, update->model, failure);
    scheduler->rests_until =
        clock_monotonic() + (failure ? REST_AFTER_FAILURE : REST_FACTOR * job->duration);
    scheduler->is_updating = false;
    peer_changes_end(&update->changes, update->model, failure);
    heap_note_freed(4 * (size_t)fleet_bytes(update->after));
    fleet_update_free(update);
    free(job);
    wake(scheduler);
}

static int store_update(struct store_job *base, struct store *store, struct error *err)
{
    return fleet_update_store(&((struct job *)base)->update, store, err);
}

static void work(uv_work_t *work)
{
    struct job *job = work->data;
    const int64_t start = clock_monotonic();
    struct error err;
    struct store_reader *reader = store_reader_open(job->scheduler->samples->folder, &err);
    if (!reader || fleet_update_run(&job->update, reader, &err))
        job->failure = err;
    store_reader_close(reader);
    job->duration = clock_monotonic() - start;
}

static void after_work(uv_work_t *work, int status)
{
    (void)status;
    struct job *job = work->data;
    const struct samples *samples = job->scheduler->samples;
    const int64_t bytes = fleet_update_bytes(&job->update);
    if (samples->stopping)
        error_stopping(&job->failure);
    else if (job->failure.code != ERROR_NONE)
        writer_nudge(samples->writer); /* It may have met damage. */
    if (job->failure.code != ERROR_NONE || bytes < 0) {
        end_job(&job->commit, job->failure.code != ERROR_NONE ? &job->failure : NULL);
        return;
    }
    job->commit.need = (struct store_need){bytes, .frees = bytes == 0, .is_alone = true};
    writer_submit(samples->writer, &job->commit);
}

static int begin_update(struct fleet_scheduler *scheduler, const struct model *model,
                        struct fleet_update *update, struct error *err)
{
    struct fleet_state *state = &scheduler->states[model->slot];
    update->reads_store = state->reads_store;
    state->reads_store = state->is_urgent = state->is_stale = false;
    state->label_revision = label_revision(scheduler, model);
    state->updated_at = clock_monotonic();
    return fleet_update_init(update, scheduler->registry, model, &state->changes, err);
}

static void start_job(struct fleet_scheduler *scheduler, const struct model *model)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job) {
        clock_set_timer(&scheduler->timer, on_timer, REST_AFTER_FAILURE);
        return;
    }
    job->commit = (struct store_job){.run = store_update, .done = end_job};
    job->work.data = job;
    job->scheduler = scheduler;
    job->configuration = scheduler->states[model->slot].configuration;
    scheduler->is_updating = true;
    if (begin_update(scheduler, model, &job->update, &job->failure))
        end_job(&job->commit, &job->failure);
    else
        uv_queue_work(scheduler->samples->loop, &job->work, work, after_work);
}

/* The timer runs only while an update is due, so an idle daemon sleeps. */
static void on_timer(uv_timer_t *timer)
{
    struct fleet_scheduler *scheduler = timer->data;
    const struct registry *registry = scheduler->registry;
    int64_t rest = scheduler->rests_until - clock_monotonic();
    if (samples_importing_until(scheduler->samples))
        rest = SLEEP_IN_IMPORT;
    for (size_t i = 0; !scheduler->is_updating && i < registry->count; i++) {
        const size_t index = (scheduler->turn + i) % registry->count;
        const struct model *model = registry->models[index];
        const struct fleet_state *state = &scheduler->states[model->slot];
        if (!state->is_stale && !state->reads_store && STAILQ_EMPTY(&state->changes))
            continue;
        if (rest > 0 && !state->is_urgent) {
            clock_set_timer(timer, on_timer, rest);
            continue;
        }
        scheduler->turn = index + 1;
        start_job(scheduler, model);
        return;
    }
}

static void mark_stale(struct fleet_scheduler *scheduler, const struct model *model)
{
    scheduler->states[model->slot].is_stale = true;
    wake(scheduler);
}

static void on_samples(void *context, struct samples_change change)
{
    struct fleet_scheduler *scheduler = context;
    for (size_t i = 0; i < scheduler->registry->count; i++) {
        const struct model *model = scheduler->registry->models[i];
        const struct fleet_state *state = &scheduler->states[model->slot];
        if (!model->fleet)
            continue;
        const struct ranking *ranking = &model->fleet->ranking;
        const bool is_rewritten = (change.calls_for_round || change.rewritten_from != INT64_MAX) &&
                                  model_is_concerned(model, change.channel, change.model);
        const bool follows_samples = !model->serving || ranking->rows < RANKING_FEWEST_ROWS;
        if (is_rewritten ||
            (follows_samples &&
             (ranking->compared == 0 || label_revision(scheduler, model) != state->label_revision ||
              clock_monotonic() - state->updated_at > STALE_WITHOUT_LABELS)))
            mark_stale(scheduler, model);
    }
}

static bool has_moved_on(const struct model *model)
{
    const struct ranking *ranking = &model->fleet->ranking;
    const int64_t span = time_add(ranking->last, -ranking->first);
    return model->snapshot &&
           model->snapshot->after->through > time_add(ranking->last, span / STALE_PART);
}

static bool has_same_rules(const struct model_settings *a, const struct model_settings *b)
{
    return feature_spec_equal(a->spec, b->spec) && a->fleet == b->fleet &&
           a->correction == b->correction && strcmp(a->training_keys, b->training_keys) == 0;
}

static void on_model(void *context, const struct model_event *event)
{
    struct fleet_scheduler *scheduler = context;
    const struct model *model = event->model;
    struct fleet_state *state = &scheduler->states[model->slot];
    if (event->kind == MODEL_ADDED) {
        *state = (struct fleet_state){0};
        STAILQ_INIT(&state->changes);
    }
    const bool has_new_rules =
        event->kind == MODEL_ADDED || (event->kind == MODEL_RECONFIGURED &&
                                       !has_same_rules(event->old_settings, model->settings));
    if (has_new_rules && !model_is_monitor(model)) {
        state->configuration = scheduler->registry->configurations;
        state->reads_store = state->is_urgent = true;
        wake(scheduler);
    }
    if (event->kind == MODEL_REMOVED) {
        struct error err;
        error_set(&err, ERROR_UNKNOWN_MODEL, "a reload has removed the model");
        peer_changes_end(&state->changes, model->settings->name, &err);
    }
    if (model->fleet &&
        (event->has_new_version || (event->kind == MODEL_EVALUATED && has_moved_on(model))))
        mark_stale(scheduler, model);
}

void fleet_scheduler_start(struct fleet_scheduler *scheduler, struct registry *registry,
                           struct samples *samples)
{
    scheduler->registry = registry;
    scheduler->samples = samples;
    scheduler->model_listener = (struct registry_listener){on_model, .context = scheduler};
    scheduler->samples_listener = (struct samples_listener){on_samples, .context = scheduler};
    registry_listen(registry, &scheduler->model_listener);
    samples_listen(samples, &scheduler->samples_listener);
    uv_timer_init(samples->loop, &scheduler->timer);
    scheduler->timer.data = scheduler;
}

void fleet_scheduler_load(struct fleet_scheduler *scheduler, struct store *store)
{
    for (size_t i = 0; i < scheduler->registry->count; i++) {
        const struct model *model = scheduler->registry->models[i];
        struct fleet_state *state = &scheduler->states[model->slot];
        if (!state->reads_store)
            continue;
        struct fleet_update update = {0};
        struct error err;
        state->reads_store = begin_update(scheduler, model, &update, &err) ||
                             fleet_update_run(&update, store_reader(store), &err);
        if (state->reads_store)
            note_health(scheduler, update.model, &err);
        else if (update.after->count > 0)
            registry_set_fleet(scheduler->registry, update.model, update.after);
        fleet_update_free(&update);
    }
}

void fleet_scheduler_stop(struct fleet_scheduler *scheduler)
{
    struct error err;
    error_stopping(&err);
    for (size_t i = 0; scheduler->registry && i < scheduler->registry->count; i++) {
        const struct model *model = scheduler->registry->models[i];
        peer_changes_end(&scheduler->states[model->slot].changes, model->settings->name, &err);
    }
}

/* Only the broker's last word on a peer counts. So however fast a peer sends, one change of its
 * waits. */
static void drop_superseded(struct fleet_state *state, const char *model, const char *peer)
{
    struct peer_change *old = STAILQ_FIRST(&state->changes);
    while (old && !(old->is_from_broker && name_equal(old->peer, peer)))
        old = STAILQ_NEXT(old, link);
    if (!old)
        return;
    STAILQ_REMOVE(&state->changes, old, peer_change, link);
    old->done(old, model, NULL);
    free(old->file);
    free(old);
}

int fleet_scheduler_submit(struct fleet_scheduler *scheduler, const struct model *model,
                           const char *peer, const struct peer_change *change, struct error *err)
{
    struct peer_change *copy = NULL;
    if (scheduler->samples->stopping)
        error_stopping(err);
    else if (peer_check_name(peer, err) == 0 && peer_check_size(change->size, err) == 0 &&
             peer_check_kind(model->settings->spec, err) == 0)
        copy = calloc_or_error(1, sizeof *copy, err);
    if (!copy) {
        free(change->file);
        return -1;
    }
    struct fleet_state *state = &scheduler->states[model->slot];
    if (change->is_from_broker)
        drop_superseded(state, model->settings->name, peer);
    *copy = *change;
    snprintf(copy->peer, sizeof copy->peer, "%s", peer);
    STAILQ_INSERT_TAIL(&state->changes, copy, link);
    state->is_urgent |= !change->is_from_broker;
    wake(scheduler);
    return 0;
}
