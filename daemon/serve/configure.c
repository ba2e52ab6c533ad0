#include "serve/configure.h"

#include <stdlib.h>
#include <string.h>

#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/message.h"
#include "serve/events.h"
#include "serve/heartbeat.h"
#include "serve/model.h"
#include "serve/rounds.h"
#include "serve/watch.h"

/* All that a reload replaces. It is made whole before any of it is put into effect. */
struct configuration {
    struct settings *settings;
    struct model **models;
    struct recent *recent;
    uint64_t jumps; /* Of the clock, when `recent` was filled. */
};

/* It is a job of the writer because that puts it in order with the commits: the recent samples and
 * the versions that it reads are exactly those that the loop has seen when it ends. */
struct reload {
    struct store_job job;
    struct daemon *daemon;
    struct call *call;
    int64_t now;
    struct configuration next;
    struct error err;
};

static void free_models(struct configuration *configuration)
{
    for (size_t i = 0; configuration->models && i < configuration->settings->model_count; i++)
        model_free(configuration->models[i]);
    free(configuration->models);
    recent_free(configuration->recent);
}

static void free_configuration(struct configuration *configuration)
{
    free_models(configuration);
    settings_free(configuration->settings);
    *configuration = (struct configuration){0};
}

static struct model *load_model(struct following *following, struct store *store,
                                const struct model_settings *settings, int64_t now,
                                struct error *err)
{
    struct standing standing;
    struct served *served;
    if (store_read_standing(store_reader(store), settings->name, &standing, err) ||
        served_load(store_reader(store), settings->name, standing.serving, true, &served, err))
        return NULL;
    struct model *model = model_create(settings, served, err);
    if (!model)
        return NULL;
    model->pinned = standing.pinned;
    model->paused = standing.paused;
    struct sight sight = {0};
    following_look(following, store, settings->name, now, EVALUATOR_NO_CHANGE, &sight);
    if (served && sight.version == served->stored.version) {
        model->snapshot = sight.snapshot;
        sight.snapshot = NULL;
    }
    model->journal.complete_after = model->snapshot ? model->snapshot->after->through : INT64_MIN;
    sight_free(&sight);
    return model;
}

/* Adds the models and their recent samples to the settings. `now` is from clock_rows_until(). */
static int prepare(struct configuration *next, struct following *following, struct store *store,
                   int64_t now, struct error *err)
{
    following_clear(following);
    next->models = calloc(next->settings->model_count + 1, sizeof(struct model *));
    if (!next->models) {
        error_no_memory(err);
        return -1;
    }
    for (size_t i = 0; i < next->settings->model_count; i++) {
        next->models[i] = load_model(following, store, &next->settings->models[i], now, err);
        if (!next->models[i])
            return -1;
    }
    next->recent = recall_plan(next->models, next->settings->model_count, err);
    return next->recent ? recall_fill(next->recent, store, &next->jumps, err) : -1;
}

static bool trains_alike(const struct model_settings *a, const struct model_settings *b)
{
    json_t *a_keys = model_training_keys(a), *b_keys = model_training_keys(b);
    const bool alike = json_equal(a_keys, b_keys) && feature_spec_equal(a->rows, b->rows) &&
                       a->min_rows == b->min_rows;
    json_decref(a_keys);
    json_decref(b_keys);
    return alike;
}

static void carry_over(struct model *model, struct model *old)
{
    STAILQ_CONCAT(&model->waiting, &old->waiting);
    model->next_prediction = old->next_prediction;
    model->changed = old->changed;
    model->journal = old->journal;
    /* What is serving stays, even if its stored copy has since been damaged. */
    if (old->served)
        model_serve(model, served_retain(old->served));
    if (!trains_alike(model->settings, old->settings)) {
        model_resume(model);
        return;
    }
    model->last_round = json_incref(old->last_round);
    model->schedule = old->schedule;
    model->schedule.not_before = 0; /* The reload may have mended what made a round fail. */
}

/* Puts `next` into effect, and leaves the old configuration in its place. */
static void exchange(struct daemon *daemon, struct configuration *next, bool is_first)
{
    struct error unknown;
    for (size_t i = 0; i < next->settings->model_count; i++) {
        struct model *model = next->models[i];
        struct model *old = is_first ? NULL : model_find(daemon, model->settings->name, &unknown);
        if (old)
            carry_over(model, old);
        else
            model_resume(model);
        if (model->outdated)
            log_info("model %s: the configuration has changed; the old version serves until a "
                     "round replaces it",
                     model->settings->name);
    }
    const struct configuration old = {daemon->settings, daemon->models, daemon->recent, 0};
    daemon->settings = next->settings;
    daemon->models = next->models;
    daemon->recent = next->recent;
    daemon->recall.jumps = next->jumps;
    daemon->recall.reloads++;
    *next = old;
    rounds_reconsider(daemon);
    watch_wake(daemon);
}

int configure_first(struct daemon *daemon, struct settings *settings, struct error *err)
{
    struct configuration next = {.settings = settings};
    const int result = prepare(&next, &daemon->following, daemon->store, clock_rows_until(), err);
    if (result == 0)
        exchange(daemon, &next, true);
    free_models(&next);
    return result;
}

void configure_release(struct daemon *daemon)
{
    free_configuration(
        &(struct configuration){daemon->settings, daemon->models, daemon->recent, 0});
}

/* Its own failure must not undo the writes that share its transaction. */
static int run_reload(struct store_job *job, struct store *store, struct error *err)
{
    (void)err;
    struct reload *reload = (struct reload *)job;
    reload->next.settings = settings_load(reload->daemon->config_path, NULL, &reload->err);
    if (reload->next.settings &&
        prepare(&reload->next, &reload->daemon->following, store, reload->now, &reload->err))
        free_configuration(&reload->next);
    return 0;
}

static void warn(json_t *warnings, const char *text)
{
    log_warning("%s", text);
    json_array_append_new(warnings, message_text(text));
}

static json_t *collect_warnings(const struct daemon *daemon)
{
    const struct settings *settings = daemon->settings;
    json_t *warnings = json_array();
    if (strcmp(settings->state, daemon->state) != 0)
        warn(warnings, "[daemon] state has changed; that takes effect at the next start");
    if (strcmp(settings->socket, daemon->socket) != 0)
        warn(warnings, "[daemon] socket has changed; that takes effect at the next start");
    return warnings;
}

static void complete_reload(struct reload *reload)
{
    struct daemon *daemon = reload->daemon;
    const struct settings *before = daemon->settings;
    exchange(daemon, &reload->next, false);
    recent_apply(daemon->recent, &daemon->sources.intake.pending, clock_wall());
    if (!daemon->stopping) {
        sources_reconfigure(&daemon->sources);
        upkeep_reconfigure(daemon);
    }
    for (size_t i = 0; i < before->model_count; i++) {
        if (!model_find(daemon, before->models[i].name, &reload->err))
            rounds_fail_calls(&reload->next.models[i]->waiting, &reload->err);
    }
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        const struct model *model = daemon->models[i];
        if (model->served && !settings_model(before, model->settings->name, &reload->err))
            events_publish_model(daemon, model);
    }
    backoff_reset(rounds_backoff(daemon));
    log_info("reloaded %s", daemon->config_path);

    json_t *reply = json_pack("{s:o}", "warnings", collect_warnings(daemon));
    if (reload->call)
        call_reply(reload->call, reply);
    else
        json_decref(reply);
}

static void after_reload(struct store_job *job, const struct error *failure)
{
    struct reload *reload = (struct reload *)job;
    if (!failure && !reload->next.settings)
        failure = &reload->err;
    if (failure)
        log_error("keeping the old configuration: %s", failure->message);
    if (failure && reload->call)
        call_fail(reload->call, failure);
    if (!failure)
        complete_reload(reload);
    heartbeat_end_reload(reload->daemon, failure);
    free_configuration(&reload->next);
    free(reload);
}

void configure_reload(struct daemon *daemon, struct call *call)
{
    struct reload *reload = calloc(1, sizeof *reload);
    if (!reload) {
        log_error("keeping the old configuration: out of memory");
        if (call)
            call_reply(call, NULL);
        return;
    }
    heartbeat_begin_reload(daemon);
    reload->daemon = daemon;
    reload->call = call;
    reload->now = clock_rows_until();
    reload->job.run = run_reload;
    reload->job.done = after_reload;
    intake_flush(&daemon->sources.intake);
    writer_submit(daemon->writer, &reload->job);
}

static int start_reload(struct call *call, struct error *err)
{
    (void)err;
    configure_reload(call->daemon, call);
    return 0;
}

const struct operation reload_operation = {
    .name = "reload",
    .fields = (const struct field[]){{0}},
    .privileged = true,
    .start = start_reload,
};
