#include "serve/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "serve/change.h"
#include "serve/events.h"
#include "serve/rounds.h"

#define SHORTEST_SLEEP (20 * MILLISECOND)
#define SLEEP_IN_IMPORT SECOND
#define LONGEST_SLEEP MINUTE /* Steps are counted on the wall clock, which may be set. */

struct visit {
    struct visit *next;
    int64_t now, changed;
    struct sight sight;
    char name[];
};

struct timed_visits {
    struct store_job job;
    struct daemon *daemon;
    struct visit *visits;
};

static int64_t last_ended_step(const struct model *model, int64_t now)
{
    return now - time_phase(now, model->served->rows->step);
}

/* Samples of a step that has yet to end change nothing that has been followed. */
static void note_batch(struct model *model, const struct sample_batch *batch, int64_t now)
{
    const struct served *served = model->served;
    for (size_t i = 0; i < served->need_count; i++) {
        const struct batch_channel *channel = name_map_get(&batch->by_name, served->needs[i].name);
        if (channel && channel->first <= last_ended_step(model, now) &&
            channel->first < model->changed)
            model->changed = channel->first;
    }
}

/* Whether a stored label lies in a step that has not been followed. */
static bool has_new_label(const struct model *model, const struct catalog *catalog)
{
    const struct served *served = model->served;
    for (size_t i = 0; i < served->need_count; i++) {
        const struct channel_need *need = &served->needs[i];
        const struct channel *channel = need->is_target ? catalog_find(catalog, need->name) : NULL;
        const int64_t delay = channel_spec_delay(need->channel, served->rows->step);
        if (channel && time_add(channel->newest.time, delay) > model->followed)
            return true;
    }
    return false;
}

static bool is_due(const struct model *model, const struct catalog *catalog, int64_t now)
{
    return model->changed != EVALUATOR_NO_CHANGE ||
           (last_ended_step(model, now) != model->followed && has_new_label(model, catalog));
}

static struct visit *add_visit(struct visit *visits, struct model *model, int64_t now)
{
    const size_t size = strlen(model->settings->name) + 1;
    struct visit *visit = calloc(1, sizeof *visit + size);
    if (!visit)
        return visits;
    memcpy(visit->name, model->settings->name, size);
    visit->next = visits;
    visit->now = now;
    visit->changed = model->changed;
    model->changed = EVALUATOR_NO_CHANGE;
    model->missed = false;
    model->followed = last_ended_step(model, now);
    return visit;
}

struct visit *watch_plan(struct daemon *daemon, const struct sample_batch *batch, bool importing)
{
    const int64_t now = clock_rows_until();
    struct visit *visits = NULL;
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        struct model *model = daemon->models[i];
        if (model->served && batch)
            note_batch(model, batch, now);
        if (model->served && !importing &&
            ((batch && model->missed) || is_due(model, &daemon->catalog, now)))
            visits = add_visit(visits, model, now);
    }
    return visits;
}

int watch_run(struct daemon *daemon, struct visit *visits, struct store *store, struct error *err)
{
    for (struct visit *visit = visits; visit; visit = visit->next) {
        following_look(&daemon->following, store, visit->name, visit->now, visit->changed,
                       &visit->sight);
        if (following_save(&daemon->following, store, visit->name, err))
            return -1;
    }
    return 0;
}

static void log_drift(const char *name, const json_t *event)
{
    log_warning("model %s: drift: the error on %s has risen to %.4g, from %.4g", name,
                json_string_value(json_object_get(event, "target")),
                json_number_value(json_object_get(event, "error")),
                json_number_value(json_object_get(event, "expected")));
}

static void end_rollback(struct change *change, const struct error *failure)
{
    struct error removed;
    struct model *model = model_find(change->daemon, change->name, &removed);
    if (model)
        model->rolling_back = false;
    if (failure && failure != &change->refusal)
        log_error("model %s: the rollback failed: %s", change->name, failure->message);
}

static void roll_back(struct daemon *daemon, struct model *model, const struct sight *sight)
{
    struct error err;
    struct change *change = change_create(daemon, model->settings->name, CHANGE_UNDO, &err);
    if (!change)
        return;
    change->version = sight->version;
    change->entry = change_entry("rollback", &sight->verdict);
    change->done = end_rollback;
    model->rolling_back = true;
    change_submit(change);
}

void watch_apply(struct daemon *daemon, const char *name, struct sight *sight)
{
    struct error removed;
    struct model *model = model_find(daemon, name, &removed);
    for (size_t i = 0; i < json_array_size(sight->events); i++) {
        json_t *event = json_array_get(sight->events, i);
        if (error_tracker_event_is_drift(event))
            log_drift(name, event);
        if (model && model->served)
            journal_add_event(&model->journal, model->served->rows, event);
        events_publish_finding(daemon, name, event);
    }
    if (!model || !model->served || model->served->stored.version != sight->version)
        return;
    eval_snapshot_free(model->snapshot);
    model->snapshot = sight->snapshot;
    sight->snapshot = NULL;
    if (sight->calls_for_rollback && !model->rolling_back && !daemon->stopping)
        roll_back(daemon, model, sight);
    else if (eval_snapshot_is_drifting(model->snapshot, model->served->bundle))
        rounds_reconsider(daemon);
}

void watch_end(struct daemon *daemon, struct visit *visits, bool committed)
{
    while (visits) {
        struct visit *next = visits->next;
        struct error removed;
        struct model *model = model_find(daemon, visits->name, &removed);
        if (committed)
            watch_apply(daemon, visits->name, &visits->sight);
        else if (model)
            model->missed = true;
        sight_free(&visits->sight);
        free(visits);
        visits = next;
    }
    watch_wake(daemon);
}

static int run_timed(struct store_job *job, struct store *store, struct error *err)
{
    struct timed_visits *timed = (struct timed_visits *)job;
    return watch_run(timed->daemon, timed->visits, store, err);
}

static void end_timed(struct store_job *job, const struct error *failure)
{
    struct timed_visits *timed = (struct timed_visits *)job;
    timed->daemon->watching = false;
    watch_end(timed->daemon, timed->visits, !failure);
    free(timed);
}

static void on_timer(uv_timer_t *timer)
{
    struct daemon *daemon = timer->data;
    struct timed_visits *timed = calloc(1, sizeof *timed);
    if (timed)
        timed->visits = watch_plan(daemon, NULL, rounds_held_until(daemon) != 0);
    if (!timed || !timed->visits) {
        free(timed);
        watch_wake(daemon);
        return;
    }
    timed->daemon = daemon;
    timed->job.run = run_timed;
    timed->job.done = end_timed;
    daemon->watching = true;
    writer_submit(daemon->writer, &timed->job);
}

/* The timer runs only while a label waits, so an idle daemon sleeps. */
void watch_wake(struct daemon *daemon)
{
    if (daemon->stopping || daemon->watching)
        return;
    const int64_t now = clock_rows_until();
    int64_t sleep = INT64_MAX;
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        const struct model *model = daemon->models[i];
        int64_t wait = INT64_MAX;
        if (model->served && is_due(model, &daemon->catalog, now))
            wait = rounds_held_until(daemon) ? SLEEP_IN_IMPORT : 0;
        else if (model->served && has_new_label(model, &daemon->catalog))
            wait = model->served->rows->step - time_phase(now, model->served->rows->step);
        sleep = wait < sleep ? wait : sleep;
    }
    if (sleep == INT64_MAX)
        return;
    sleep = sleep < SHORTEST_SLEEP ? SHORTEST_SLEEP : sleep > LONGEST_SLEEP ? LONGEST_SLEEP : sleep;
    clock_set_timer(&daemon->watch_timer, on_timer, sleep);
}

void watch_note_change(struct daemon *daemon, int64_t time)
{
    for (size_t i = 0; i < daemon->settings->model_count; i++)
        if (time < daemon->models[i]->changed)
            daemon->models[i]->changed = time;
    watch_wake(daemon);
}
