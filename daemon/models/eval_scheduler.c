#include "models/eval_scheduler.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"

#define SHORTEST_SLEEP (20 * MILLISECOND)
#define SLEEP_IN_IMPORT SECOND
#define LONGEST_SLEEP MINUTE /* Steps are counted on the wall clock, which may be set. */

/* The models to evaluate in one job of the writer. They go by name, since a reload may come first.
 */
struct eval_job {
    struct store_job job;
    struct eval_scheduler *scheduler;
    bool is_own; /* It goes with no batch. */
    int64_t now;
    size_t count;
    struct eval_item {
        char name[NAME_SIZE];
        struct eval_changes changes;
        struct fleet *fleet;
        struct eval_result result;
    } items[];
};

static bool is_evaluated(const struct model *model)
{
    return model->serving && !model_is_monitor(model);
}

static int64_t last_ended_step(const struct model *model, int64_t now)
{
    return time_step_ended(now, model->serving->spec->step);
}

/* Samples of a step that has yet to end change nothing that has been evaluated. */
static void note_batch(struct eval_state *state, const struct model *model,
                       const struct sample_batch *batch, int64_t now)
{
    const struct feature_spec *spec = model->serving->spec;
    for (size_t i = 0; i < spec->need_count; i++) {
        const struct batch_channel *channel = name_map_get(&batch->by_name, spec->needs[i].name);
        if (channel && channel->first <= last_ended_step(model, now) &&
            channel->first < state->changes.written)
            state->changes.written = channel->first;
        state->has_new_samples |= channel != NULL;
    }
}

/* Whether a stored label lies in a step that has not been evaluated. */
static bool has_new_label(const struct eval_scheduler *scheduler, const struct model *model)
{
    const struct feature_spec *spec = model->serving->spec;
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        if (need->source->role != SOURCE_TARGET)
            continue;
        const struct channel *channel =
            catalog_find(&scheduler->deployer->samples->catalog, need->name);
        const int64_t delay = channel_read_delay(&need->read, spec->step);
        if (channel &&
            time_add(channel->newest.time, delay) > scheduler->states[model->slot].evaluated)
            return true;
    }
    return false;
}

static bool is_due(const struct eval_scheduler *scheduler, const struct model *model, int64_t now)
{
    const struct eval_state *state = &scheduler->states[model->slot];
    if (state->changes.written != EVALUATOR_NO_CHANGE ||
        state->changes.withdrawn != EVALUATOR_NO_CHANGE)
        return true;
    const bool awaits_check =
        state->has_new_samples && now - EVAL_CHECK_INTERVAL >= state->planned_at;
    return last_ended_step(model, now) != state->evaluated &&
           (awaits_check || has_new_label(scheduler, model));
}

static int run_job(struct store_job *base, struct store *store, struct error *err)
{
    struct eval_job *job = (struct eval_job *)base;
    struct evaluators *evaluators = job->scheduler->deployer->evaluators;
    for (struct eval_item *item = job->items; item != ARRAY_END(job->items, job->count); item++) {
        evaluators_set_fleet(evaluators, store, item->name, item->fleet);
        evaluators_update(evaluators, store, item->name, job->now, item->changes, &item->result);
        if (evaluators_save(evaluators, store, item->name, err))
            return -1;
    }
    return 0;
}

static void set_timer(struct eval_scheduler *scheduler);

static void end_job(struct store_job *base, const struct error *failure)
{
    struct eval_job *job = (struct eval_job *)base;
    struct eval_scheduler *scheduler = job->scheduler;
    struct registry *registry = scheduler->deployer->registry;
    for (struct eval_item *item = job->items; item != ARRAY_END(job->items, job->count); item++) {
        const struct model *model = failure ? registry_find(registry, item->name, NULL) : NULL;
        if (model) {
            struct eval_state *state = &scheduler->states[model->slot];
            state->missed = true;
            if (item->changes.withdrawn < state->unsaved_withdrawal)
                state->unsaved_withdrawal = item->changes.withdrawn;
        }
        if (!failure)
            registry_evaluate(registry, item->name, &item->result);
        eval_result_free(&item->result);
        fleet_release(item->fleet);
    }
    if (job->is_own) {
        scheduler->own_jobs--;
        set_timer(scheduler);
    }
    free(job);
}

/* Takes note of a batch that is about to be stored, if there is one. Returns a job for the models
 * that are due, or NULL. */
static struct store_job *plan_job(void *context, const struct sample_batch *batch, bool importing)
{
    struct eval_scheduler *scheduler = context;
    const struct registry *registry = scheduler->deployer->registry;
    const int64_t now = clock_rows_until();
    const struct model *due[MODEL_SLOTS];
    size_t count = 0;
    for (size_t i = 0; i < registry->count; i++) {
        const struct model *model = registry->models[i];
        struct eval_state *state = &scheduler->states[model->slot];
        if (is_evaluated(model) && batch)
            note_batch(state, model, batch, now);
        if (is_evaluated(model) && !importing &&
            ((batch && state->missed) || is_due(scheduler, model, now)))
            due[count++] = model;
    }
    struct eval_job *job = count > 0 ? calloc(1, sizeof *job + count * sizeof *job->items) : NULL;
    if (!job)
        return NULL;
    *job = (struct eval_job){{.run = run_job, .done = end_job}, scheduler, !batch, now, count};
    for (size_t i = 0; i < count; i++) {
        struct eval_state *state = &scheduler->states[due[i]->slot];
        snprintf(job->items[i].name, NAME_SIZE, "%s", due[i]->settings->name);
        job->items[i].changes = state->changes;
        job->items[i].fleet = fleet_retain(due[i]->fleet);
        if (state->unsaved_withdrawal < state->changes.withdrawn)
            job->items[i].changes.withdrawn = state->unsaved_withdrawal;
        state->changes = EVAL_NO_CHANGES;
        state->unsaved_withdrawal = EVALUATOR_NO_CHANGE;
        state->missed = state->has_new_samples = false;
        state->planned_at = now;
        state->evaluated = last_ended_step(due[i], now);
    }
    return &job->job;
}

/* Gives the writer a job for the models that are due, if there are any. */
static void submit_job(struct eval_scheduler *scheduler, bool importing)
{
    struct store_job *job = plan_job(scheduler, NULL, importing);
    if (!job)
        return;
    scheduler->own_jobs++;
    writer_submit(scheduler->deployer->samples->writer, job);
}

static void on_timer(uv_timer_t *timer)
{
    struct eval_scheduler *scheduler = timer->data;
    submit_job(scheduler, samples_importing_until(scheduler->deployer->samples) != 0);
    set_timer(scheduler);
}

/* The timer runs only while a label waits, so an idle daemon sleeps. */
static void set_timer(struct eval_scheduler *scheduler)
{
    if (scheduler->own_jobs > 0)
        return;
    const struct registry *registry = scheduler->deployer->registry;
    const int64_t now = clock_rows_until();
    int64_t sleep = INT64_MAX;
    for (size_t i = 0; i < registry->count; i++) {
        const struct model *model = registry->models[i];
        int64_t wait = INT64_MAX;
        if (is_evaluated(model) && is_due(scheduler, model, now))
            wait = samples_importing_until(scheduler->deployer->samples) ? SLEEP_IN_IMPORT
                                                                         : SHORTEST_SLEEP;
        else if (is_evaluated(model) && has_new_label(scheduler, model))
            wait = model->serving->spec->step - time_phase(now, model->serving->spec->step);
        sleep = wait < sleep ? wait : sleep;
    }
    if (sleep == INT64_MAX)
        return;
    if (sleep < SHORTEST_SLEEP)
        sleep = SHORTEST_SLEEP;
    clock_set_timer(&scheduler->timer, on_timer, sleep < LONGEST_SLEEP ? sleep : LONGEST_SLEEP);
}

static void on_samples(void *context, struct samples_change change)
{
    struct eval_scheduler *scheduler = context;
    const struct registry *registry = scheduler->deployer->registry;
    bool withdraws = false;
    for (size_t i = 0; change.rewritten_from != INT64_MAX && i < registry->count; i++) {
        const struct model *model = registry->models[i];
        struct eval_changes *changes = &scheduler->states[model->slot].changes;
        if (!is_evaluated(model) || !model_is_concerned(model, change.channel, change.model))
            continue;
        withdraws = true;
        if (change.rewritten_from < changes->withdrawn)
            changes->withdrawn = change.rewritten_from;
    }
    /* At once, and even in an import: until the job is stored, a crash would lose the news. */
    if (withdraws && !scheduler->deployer->samples->stopping)
        submit_job(scheduler, false);
    set_timer(scheduler);
}

static void end_rollback(struct deployment_txn *txn, const struct error *failure)
{
    struct eval_scheduler *scheduler = txn->context;
    const struct model *model = registry_find(scheduler->deployer->registry, txn->name, NULL);
    if (model)
        scheduler->states[model->slot].rolling_back = false;
    if (failure && failure != &txn->refusal)
        log_error("model %s: the rollback failed: %s", txn->name, failure->message);
}

static void roll_back(struct eval_scheduler *scheduler, const struct model *model,
                      const struct eval_result *result)
{
    struct error err;
    struct deployment_txn *txn = deployment_txn_create(scheduler->deployer, model->settings->name,
                                                       DEPLOY_AUTO_ROLLBACK, "rollback", &err);
    if (!txn)
        return;
    txn->version = result->version;
    txn->report.verdict = result->verdict;
    txn->done = end_rollback;
    txn->context = scheduler;
    scheduler->states[model->slot].rolling_back = true;
    deployment_txn_submit(txn);
}

static bool is_ranked(const struct fleet *fleet)
{
    return fleet && fleet->ranking.committee.errors;
}

static void on_model(void *context, const struct model_event *event)
{
    struct eval_scheduler *scheduler = context;
    struct eval_state *state = &scheduler->states[event->model->slot];
    if (event->kind == MODEL_ADDED)
        *state = (struct eval_state){INT64_MIN, EVAL_NO_CHANGES,
                                     .unsaved_withdrawal = EVALUATOR_NO_CHANGE};
    /* After a reload that has resumed its evaluator, and for a first committee, which is tried on
     * the recent labels, an update brings the new snapshot. */
    const bool is_switched =
        (event->kind == MODEL_RECONFIGURED &&
         event->old_settings->correction != event->model->settings->correction) ||
        (event->kind == MODEL_RANKED && is_ranked(event->model->fleet) &&
         !is_ranked(event->old_fleet));
    if (is_switched && event->model->serving)
        state->changes.written = clock_rows_until();
    if ((event->has_new_version || is_switched) && scheduler->own_jobs == 0)
        clock_set_timer(&scheduler->timer, on_timer, SHORTEST_SLEEP);
    if (event->kind == MODEL_EVALUATED && event->result->calls_for_rollback && !state->rolling_back)
        roll_back(scheduler, event->model, event->result);
}

void eval_scheduler_start(struct eval_scheduler *scheduler, const struct deployer *deployer)
{
    scheduler->deployer = deployer;
    scheduler->model_listener = (struct registry_listener){on_model, .context = scheduler};
    scheduler->samples_listener = (struct samples_listener){on_samples, .context = scheduler};
    registry_listen(deployer->registry, &scheduler->model_listener);
    samples_listen(deployer->samples, &scheduler->samples_listener);
    samples_add_hook(deployer->samples, (struct commit_hook){plan_job, scheduler});
    uv_timer_init(deployer->samples->loop, &scheduler->timer);
    scheduler->timer.data = scheduler;
}
