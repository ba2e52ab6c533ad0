#include "models/rounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"

/* Lets a burst of writes pass before the schedules are looked at. */
#define RECONSIDER_AFTER (50 * MILLISECOND)

#define LOOK_EVERY SECOND /* At a round that is running. */

/* A target that is written ahead counts up to the present step, so that its future gives no labels
 * yet, and each step that ends is news. */
static struct channel_stock read_stored(const struct samples *samples,
                                        const struct feature_source *source,
                                        const struct channel_spec *stored)
{
    struct channel_stock stock = {0};
    for (size_t i = 0; i < channel_spec_names(stored); i++) {
        const struct channel *channel =
            catalog_find(&samples->catalog, channel_spec_name(stored, i));
        if (!channel)
            continue;
        if (stock.count == 0 || channel->first < stock.first)
            stock.first = channel->first;
        if (stock.count == 0 || channel->newest.time > stock.last)
            stock.last = channel->newest.time;
        stock.count += channel->count;
        stock.revision += channel->revision;
    }
    if (source->role == SOURCE_TARGET && settings_ahead(samples->settings, stored->name) > 0) {
        const int64_t present = time_add(clock_rows_until(), 1);
        stock.first = stock.first < present ? stock.first : present;
        stock.last = stock.last < present ? stock.last : present;
    }
    return stock;
}

static struct channel_stock read_stock(const void *samples, const struct feature_source *source)
{
    struct channel_stock rarest = {.count = INT64_MAX};
    int64_t revision = 0;
    for (size_t i = 0; i < channel_spec_reads(source->channel); i++) {
        const struct channel_read read = channel_spec_read(source->channel, i);
        const struct channel_stock stock = read_stored(samples, source, read.channel);
        revision += stock.revision;
        if (stock.count < rarest.count)
            rarest =
                (struct channel_stock){stock.count, .first = time_add(stock.first, read.nearest),
                                       .last = time_add(stock.last, read.nearest)};
    }
    rarest.revision = revision;
    return rarest;
}

struct schedule_data rounds_survey(const struct rounds *rounds, const struct model *model)
{
    if (model_is_monitor(model))
        return monitor_scheduler_survey(rounds->monitors, model);
    const int64_t ended = clock_rows_until();
    struct schedule_data data = schedule_survey(
        model->settings->spec, read_stock, rounds->deployer->samples, ended, clock_monotonic());
    if (model->serving)
        schedule_add_evaluation(&data, model->snapshot, model->serving->bundle);
    return data;
}

struct schedule_plan rounds_plan(const struct rounds *rounds, const struct model *model,
                                 const struct schedule_data *data)
{
    const struct schedule_rules rules = settings_schedule_rules(model->settings);
    return schedule_plan(&rounds->of[model->slot].schedule, &rules, data, clock_monotonic());
}

const char *rounds_absent_channel(const struct rounds *rounds, const struct model *model)
{
    const struct feature_spec *spec = model->settings->spec;
    /* A monitor makes rows of any channels that it has. */
    const bool needs_all = !model_is_monitor(model) || rounds_survey(rounds, model).labels == 0;
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++)
        if (read_stored(rounds->deployer->samples, need->source, need->read.channel).count == 0 &&
            (needs_all || need->source->role == SOURCE_CONDITION))
            return need->read.channel->name;
    return NULL;
}

/* The index of the model's round, or ROUNDS_AT_ONCE. */
static size_t find_round(const struct rounds *rounds, const struct model *model)
{
    size_t i = 0;
    while (i < ROUNDS_AT_ONCE && (rounds->running[i].stage == ROUND_NONE ||
                                  !name_equal(rounds->running[i].name, model->settings->name)))
        i++;
    return i;
}

bool rounds_is_training(const struct rounds *rounds, const struct model *model)
{
    return find_round(rounds, model) < ROUNDS_AT_ONCE;
}

static void on_timer(uv_timer_t *timer);

/* It is cheap: the look comes a moment later. */
static void reconsider(struct rounds *rounds)
{
    if (!rounds->reconsidering)
        clock_set_timer(&rounds->timer, on_timer, RECONSIDER_AFTER);
    rounds->reconsidering = true;
}

/* For what somebody is waiting for, or what no burst of writes brings about. */
static void reconsider_now(struct rounds *rounds)
{
    clock_set_timer(&rounds->timer, on_timer, 0);
    rounds->reconsidering = true;
}

static void answer(struct round_waiters *waiters, const char *model,
                   const struct round_report *report, const struct error *failure)
{
    for (struct round_waiter *waiter; (waiter = STAILQ_FIRST(waiters));) {
        STAILQ_REMOVE_HEAD(waiters, link);
        waiter->done(waiter, model, report, failure);
    }
}

static const struct model *running_model(const struct running_round *round)
{
    return registry_find(round->rounds->deployer->registry, round->name, NULL);
}

/* The round is over before anyone hears of it, since a waiter's next request may ask about it. */
static void end_round(struct running_round *round, const struct round_report *report,
                      const struct error *failure)
{
    const struct model *model = running_model(round);
    if (model)
        round->rounds->of[model->slot].pace = (struct pace){0};
    free(round->keys);
    round->keys = NULL;
    round->stage = ROUND_NONE;
    reconsider_now(round->rounds);
    answer(&round->waiters, round->name, report, failure);
}

/* If memory is short, `status` goes without it. */
static void keep_report(struct model_rounds *state, const struct round_report *report)
{
    struct error err;
    round_report_free(&state->last);
    round_report_copy(&state->last, report, &err);
}

static struct deployment_txn *create_txn(const struct running_round *round,
                                         const struct round_report *report, struct error *err)
{
    struct deployment_txn *txn =
        deployment_txn_create(round->rounds->deployer, round->name, DEPLOY_ROUND, NULL, err);
    if (txn && round_report_copy(&txn->report, report, err) == 0)
        return txn;
    free(txn);
    return NULL;
}

static void end_in_failure(struct running_round *round, struct round_report *report,
                           const struct error *failure)
{
    log_error("model %s: the round failed: %s", round->name, failure->message);
    round_report_fail(report, failure);
    const struct model *model = running_model(round);
    if (model) {
        schedule_failed(&round->rounds->of[model->slot].schedule, &round->plan, clock_monotonic());
        keep_report(&round->rounds->of[model->slot], report);
    }
    struct error err;
    struct deployment_txn *txn = create_txn(round, report, &err);
    if (txn)
        deployment_txn_submit(txn);
    end_round(round, NULL, failure);
}

static void end_with_too_few_rows(struct running_round *round, struct round_report *report)
{
    const struct schedule_plan *plan = &round->plan;
    struct error err = {.code = ERROR_TRAINING};
    round_report_describe_rows(report, plan->least_rows, err.message, sizeof err.message);
    const struct model *model = running_model(round);
    if (model)
        text_append(err.message, sizeof err.message, "%s", model_note_on_rows(model));
    error_prefix(&err, "too few %srows", model && model_is_monitor(model) ? "" : "labelled ");
    verdict_set(&report->verdict, VERDICT_FAILED, err.message);
    if (model)
        schedule_ended(&round->rounds->of[model->slot].schedule, plan, report->rows,
                       model_is_trained(model), clock_monotonic());
    /* That the rows have not doubled after all is no news. */
    if (model && plan->cause != SCHEDULE_DOUBLED)
        keep_report(&round->rounds->of[model->slot], report);
    end_round(round, NULL, &err);
}

/* The details name any slower path that a back end had to take, so a change in them is news. */
static void log_verdict(const struct running_round *running, const struct round_report *report)
{
    if (report->verdict.outcome != VERDICT_PROMOTED) {
        log_warning("model %s: the round was refused: %s", running->name, report->verdict.reason);
        return;
    }
    /* A monitor whose channels are all linear trains no network. */
    const bool has_backend = !runner_result_is_empty(report->backend);
    log_info("model %s: version %" PRId64 ", from %" PRId64 " rows in %.2f s%s%s; %s",
             running->name, report->version, report->rows, report->seconds,
             has_backend ? " on " : "",
             has_backend ? tanhd_backend_name(report->backend->used) : "", report->verdict.reason);
    if (has_backend && strcmp(report->backend->details, running->details) != 0)
        log_info("model %s: trained with %s", running->name, report->backend->details);
}

/* Whether the version that serves needs no first round to replace it. */
static bool is_current(const struct model *model)
{
    return model_is_trained(model) && !model->outdated;
}

static void after_commit(struct deployment_txn *txn, const struct error *failure)
{
    struct running_round *round = txn->context;
    if (failure) {
        end_in_failure(round, &txn->report, failure);
        return;
    }
    log_verdict(round, &txn->report);
    const struct model *model = running_model(round);
    if (model) {
        struct model_rounds *state = &round->rounds->of[model->slot];
        keep_report(state, &txn->report);
        /* A reload during the commit may have left its result outdated, or begun a new schedule. */
        if (txn->serving ? !is_current(model) : !state->schedule.has_looked)
            state->schedule = (struct schedule){0};
        else
            schedule_ended(&state->schedule, &round->plan, txn->report.rows,
                           model_is_trained(model), clock_monotonic());
    }
    end_round(round, &txn->report, NULL);
}

static int commit(struct running_round *round, const struct round_result *result, struct error *err)
{
    struct stored_model stored = {
        .round = version_record_format(&result->report, round->keys, &round->data),
        .file = array_copy(result->file, result->size, 1),
        .size = result->size,
    };
    struct deployment_txn *txn = NULL;
    if (!stored.round || (!stored.file && stored.size > 0))
        error_no_memory(err);
    else
        txn = create_txn(round, &result->report, err);
    if (!txn) {
        stored_model_free(&stored);
        return -1;
    }
    txn->stored = stored;
    txn->done = after_commit;
    txn->context = round;
    round->stage = ROUND_COMMITTING;
    deployment_txn_submit(txn);
    reconsider_now(round->rounds);
    return 0;
}

static void on_result(void *context, struct round_result *result)
{
    struct running_round *round = context;
    round_report_set_cause(&result->report, clock_wall_ms(), round->cause);
    if (result->end == ROUND_TOO_FEW_ROWS)
        end_with_too_few_rows(round, &result->report);
    else if (result->end == ROUND_FAILED || commit(round, result, &result->failure))
        end_in_failure(round, &result->report, &result->failure);
}

static void on_health(enum tanhd_backend backend, const char *reason)
{
    if (reason)
        log_warning("passing over %s: %s", tanhd_backend_name(backend), reason);
    else
        log_info("%s is working again", tanhd_backend_name(backend));
}

static enum incumbent_origin origin_of(const struct model *model)
{
    if (model->outdated)
        return INCUMBENT_OUTDATED;
    const bool is_adopted =
        model->serving && strcmp(model->serving->record.report.cause, "adopt") == 0;
    return is_adopted ? INCUMBENT_ADOPTED : INCUMBENT_TRAINED;
}

static void run_round(struct running_round *running, const struct model *model,
                      const struct schedule_plan *plan)
{
    struct rounds *rounds = running->rounds;
    struct model_rounds *state = &rounds->of[model->slot];
    const struct runner_result *backend =
        model->serving ? model->serving->record.report.backend : NULL;
    running->stage = ROUND_TRAINING;
    state->pace = (struct pace){0};
    snprintf(running->name, sizeof running->name, "%s", model->settings->name);
    snprintf(running->details, sizeof running->details, "%s", backend ? backend->details : "");
    running->cause = schedule_cause_name(plan->cause);
    if (plan->cause == SCHEDULE_FIRST && model->serving)
        running->cause = model_is_trained(model) ? "outdated" : "rebaseline";
    running->plan = *plan;
    running->data = rounds_survey(rounds, model);
    running->keys = strdup(model->settings->training_keys);
    STAILQ_CONCAT(&running->waiters, &state->waiters);
    const bool may_be_a_look =
        state->schedule.has_looked && state->schedule.seen_rows < plan->least_rows;
    schedule_started(&state->schedule, &running->data);

    struct train_request request = {
        .settings = rounds->deployer->registry->settings,
        .state = rounds->deployer->samples->folder,
        .model = running->name,
        .now = model_is_monitor(model) ? monitor_scheduler_learns_until(rounds->monitors, model)
                                       : clock_rows_until(),
        .least_rows = (size_t)plan->least_rows,
        .incumbent = model_version_number(model->serving),
        .origin = origin_of(model),
        .wakes_gpu = !may_be_a_look,
    };
    for (const struct round_waiter *each = STAILQ_FIRST(&running->waiters); each;
         each = STAILQ_NEXT(each, link))
        request.forced |= each->force;
    supervisor_run(running->supervisor, &request, running);
}

/* The schedule's plan, unless a client has asked for a round or for none, or an import is under
 * way. A monitor must first have scored all that it might learn. */
static struct schedule_plan plan_for(const struct rounds *rounds, const struct model *model,
                                     int64_t importing_until)
{
    if (monitor_scheduler_is_behind(rounds->monitors, model))
        return (struct schedule_plan){.at = SCHEDULE_NEVER};
    if (!STAILQ_EMPTY(&rounds->of[model->slot].waiters))
        return (struct schedule_plan){SCHEDULE_ASKED, INT64_MIN, model->settings->min_rows};
    const struct schedule_data data = rounds_survey(rounds, model);
    struct schedule_plan plan = rounds_plan(rounds, model, &data);
    if (plan.at < importing_until)
        plan.at = importing_until;
    if (model->deployment.paused || model->deployment.pinned)
        plan.at = SCHEDULE_NEVER;
    return plan;
}

/* The model whose round is due soonest, among those that have none running; or NULL. */
static const struct model *find_next(struct rounds *rounds, struct schedule_plan *soonest,
                                     int64_t now)
{
    const struct registry *registry = rounds->deployer->registry;
    const int64_t importing_until = samples_importing_until(rounds->deployer->samples);
    const struct model *next = NULL;
    soonest->at = SCHEDULE_NEVER;
    for (size_t i = 0; i < registry->count; i++) {
        const struct model *model = registry->models[i];
        if (rounds_is_training(rounds, model))
            continue;
        const struct schedule_plan plan = plan_for(rounds, model, importing_until);
        if (plan.at < soonest->at) {
            *soonest = plan;
            next = model;
        }
        pace_follow_wait(&rounds->of[model->slot].pace, model, plan.at <= now, now);
    }
    return next;
}

/* How long a slow round has left. One that is not stepping, or is not slow, is all but done. */
static int64_t follow_round(const struct running_round *round)
{
    const struct model *model = running_model(round);
    if (!model)
        return 0;
    struct pace *pace = &round->rounds->of[model->slot].pace;
    const struct round_progress progress = supervisor_progress(round->supervisor, round);
    pace_follow_round(pace, model, progress);
    return pace->is_slow ? progress.remaining : 0;
}

/* The trainer that is to work, or NULL if all are idle. */
struct choice {
    struct supervisor *trainer;
    bool has_slow_round, has_only_slow_rounds;
};

static struct choice choose_trainer(const struct rounds *rounds)
{
    struct choice choice = {NULL, .has_only_slow_rounds = true};
    int64_t remaining[ROUNDS_AT_ONCE] = {0}, least = INT64_MAX;
    for (size_t i = 0; i < ROUNDS_AT_ONCE; i++) {
        if (rounds->running[i].stage != ROUND_TRAINING)
            continue;
        remaining[i] = follow_round(&rounds->running[i]);
        choice.has_only_slow_rounds &= remaining[i] > 0;
        if (remaining[i] < least) {
            least = remaining[i];
            choice.trainer = rounds->running[i].supervisor;
        }
    }
    for (size_t i = 0; i < ROUNDS_AT_ONCE; i++)
        choice.has_slow_round |=
            remaining[i] > 0 && rounds->running[i].supervisor == choice.trainer;
    return choice;
}

/* The trainer that can take another round now, or NULL. */
static struct supervisor *find_room(const struct rounds *rounds, struct choice working)
{
    if (!working.has_only_slow_rounds)
        return !working.has_slow_round && supervisor_has_room(working.trainer) ? working.trainer
                                                                               : NULL;
    for (size_t i = 0; i < TRAINERS; i++)
        if (supervisor_is_idle(rounds->trainers[i]))
            return rounds->trainers[i];
    return NULL;
}

static struct running_round *find_unused(struct rounds *rounds)
{
    for (size_t i = 0; i < ROUNDS_AT_ONCE; i++)
        if (rounds->running[i].stage == ROUND_NONE)
            return &rounds->running[i];
    return NULL;
}

static void on_timer(uv_timer_t *timer)
{
    struct rounds *rounds = timer->data;
    rounds->reconsidering = false;
    const int64_t now = clock_monotonic();
    const struct choice choice = choose_trainer(rounds);
    struct schedule_plan plan;
    const struct model *next = find_next(rounds, &plan, now);
    struct running_round *unused = next && plan.at <= now ? find_unused(rounds) : NULL;
    struct supervisor *starting = unused ? find_room(rounds, choice) : NULL;
    const struct supervisor *working = starting ? starting : choice.trainer;
    for (size_t i = 0; i < TRAINERS; i++)
        if (!supervisor_is_idle(rounds->trainers[i]))
            supervisor_suspend(rounds->trainers[i], rounds->trainers[i] != working);
    if (starting) {
        reconsider_now(rounds); /* There may be room for one more. */
        unused->supervisor = starting;
        run_round(unused, next, &plan);
    } else if (working || next) {
        clock_set_timer(timer, on_timer, working || plan.at <= now ? LOOK_EVERY : plan.at - now);
    }
}

void rounds_ask(struct rounds *rounds, const struct model *model, struct round_waiter *waiter)
{
    STAILQ_INSERT_TAIL(&rounds->of[model->slot].waiters, waiter, link);
    reconsider_now(rounds);
}

/* Ends the model's round, if one is training, with no verdict but this reason. */
static void abandon(struct rounds *rounds, const struct model *model, const char *reason)
{
    const size_t index = find_round(rounds, model);
    if (index == ROUNDS_AT_ONCE || rounds->running[index].stage != ROUND_TRAINING)
        return;
    struct running_round *round = &rounds->running[index];
    supervisor_abandon(round->supervisor, round);
    schedule_failed(&rounds->of[model->slot].schedule, &round->plan, clock_monotonic());
    struct round_report report = ROUND_REPORT_EMPTY;
    round_report_set_cause(&report, clock_wall_ms(), round->cause);
    verdict_set(&report.verdict, VERDICT_REFUSED, reason);
    report.version = model_version_number(model->serving);
    end_round(round, &report, NULL);
}

/* Picks the schedule up from the serving version's record. */
static void resume_schedule(struct model_rounds *state, const struct model *model)
{
    state->schedule = (struct schedule){0};
    round_report_free(&state->last);
    if (!model->serving)
        return;
    const struct version_record *record = &model->serving->record;
    keep_report(state, &record->report);
    if (!is_current(model))
        return;
    const int64_t now = clock_monotonic(), wall = clock_wall();
    const int64_t every = model->settings->retrain_every;
    /* If the clock has gone back there is no telling how old the model is, so it counts as due. */
    const int64_t age = time_add(wall, -record->ended);
    struct schedule_data data = record->data;
    data.closes_at = time_add(now, time_add(data.closes_at, -wall));
    schedule_resume(&state->schedule, &data, record->report.rows,
                    now - (age < 0 || age > every ? every : age));
}

static bool trains_alike(const struct model_settings *a, const struct model_settings *b)
{
    return strcmp(a->training_keys, b->training_keys) == 0 &&
           feature_spec_equal(a->spec, b->spec) && a->min_rows == b->min_rows;
}

static void follow_deployment(struct rounds *rounds, const struct model_event *event)
{
    const struct model *model = event->model;
    struct model_rounds *state = &rounds->of[model->slot];
    if (event->action == DEPLOY_ADOPT && event->has_new_version) {
        abandon(rounds, model, "abandoned for an adopted model");
        resume_schedule(state, model);
    } else if (event->action == DEPLOY_ROLLBACK || event->action == DEPLOY_AUTO_ROLLBACK) {
        abandon(rounds, model, "abandoned for a rollback");
        keep_report(state, event->report);
        if (!is_current(model))
            state->schedule = (struct schedule){0};
    } else if (event->action == DEPLOY_PAUSE) {
        abandon(rounds, model, "abandoned for a pause");
    } else if (event->action == DEPLOY_RESUME) {
        state->schedule.not_before = 0;
    }
}

static void on_model(void *context, const struct model_event *event)
{
    struct rounds *rounds = context;
    const struct model *model = event->model;
    struct model_rounds *state = &rounds->of[model->slot];
    struct error removed;
    switch (event->kind) {
    case MODEL_ADDED:
        *state = (struct model_rounds){0};
        state->last = ROUND_REPORT_EMPTY;
        STAILQ_INIT(&state->waiters);
        resume_schedule(state, model);
        break;
    case MODEL_RECONFIGURED:
        state->schedule.not_before = 0; /* The reload may have mended what made a round fail. */
        if (trains_alike(model->settings, event->old_settings))
            break;
        abandon(rounds, model, "abandoned for a change of its configuration");
        resume_schedule(state, model);
        break;
    case MODEL_REMOVED:
        registry_find(rounds->deployer->registry, model->settings->name, &removed);
        abandon(rounds, model, "abandoned, since the model has been removed");
        answer(&state->waiters, model->settings->name, NULL, &removed);
        round_report_free(&state->last);
        break;
    case MODEL_DEPLOYED:
        follow_deployment(rounds, event);
        break;
    case MODEL_REBASELINED:
        abandon(rounds, model, "abandoned for a new baseline");
        state->schedule = (struct schedule){0};
        break;
    case MODEL_SCORED:
    case MODEL_ALARM:
    case MODEL_RANKED:
        break;
    case MODEL_FINDING:
    case MODEL_EVALUATED:
        if (!model_is_drifting(model) && !rounds_survey(rounds, model).goes_by_rows)
            return;
    }
    reconsider(rounds);
}

/* Rounds follow an import, so the GPU's driver starts meanwhile. */
static void warm_up(const struct rounds *rounds)
{
    const struct registry *registry = rounds->deployer->registry;
    const struct samples *samples = rounds->deployer->samples;
    bool will_train = false;
    for (size_t i = 0; i < registry->count; i++)
        will_train |=
            !registry->models[i]->deployment.paused && !registry->models[i]->deployment.pinned;
    if (will_train && !samples->stopping)
        supervisor_warm_up(rounds->trainers[0],
                           &(struct train_request){registry->settings, .state = samples->folder});
}

static void on_samples(void *context, struct samples_change change)
{
    struct rounds *rounds = context;
    const struct registry *registry = rounds->deployer->registry;
    for (size_t i = 0; change.calls_for_round && i < registry->count; i++) {
        const struct model *model = registry->models[i];
        const struct schedule_data data = rounds_survey(rounds, model);
        const bool is_import = change.rewritten_from == INT64_MAX;
        if (is_import &&
            (!model_is_monitor(model) || monitor_scheduler_learns_import(rounds->monitors, model)))
            schedule_import_ended(&rounds->of[model->slot].schedule, &data);
        if (!is_import && model_is_concerned(model, change.channel, change.model))
            schedule_rows_changed(&rounds->of[model->slot].schedule);
    }
    if (samples_importing_until(rounds->deployer->samples))
        warm_up(rounds);
    if (change.calls_for_round && change.rewritten_from == INT64_MAX)
        reconsider_now(rounds);
    else
        reconsider(rounds);
}

void rounds_note_normal_mark(struct rounds *rounds, const struct mark *mark)
{
    const struct registry *registry = rounds->deployer->registry;
    for (size_t i = 0; i < registry->count; i++) {
        const struct model *model = registry->models[i];
        if (model_is_monitor(model) && model_is_concerned(model, mark->channel, mark->model))
            schedule_rows_changed(&rounds->of[model->slot].schedule);
    }
    reconsider(rounds);
}

int rounds_start(struct rounds *rounds, const struct deployer *deployer,
                 const struct monitor_scheduler *monitors, struct error *err)
{
    rounds->monitors = monitors;
    rounds->deployer = deployer;
    rounds->model_listener = (struct registry_listener){on_model, .context = rounds};
    rounds->samples_listener = (struct samples_listener){on_samples, .context = rounds};
    registry_listen(deployer->registry, &rounds->model_listener);
    samples_listen(deployer->samples, &rounds->samples_listener);

    uv_timer_init(deployer->samples->loop, &rounds->timer);
    rounds->timer.data = rounds;
    for (struct running_round *round = rounds->running; round < rounds->running + ROUNDS_AT_ONCE;
         round++) {
        round->rounds = rounds;
        STAILQ_INIT(&round->waiters);
    }
    for (size_t i = 0; i < TRAINERS; i++) {
        rounds->trainers[i] = supervisor_start(deployer->samples->loop,
                                               &(struct supervisor_listener){on_result, on_health},
                                               &rounds->backoff, err);
        if (!rounds->trainers[i])
            return -1;
    }
    return 0;
}

void rounds_stop(struct rounds *rounds)
{
    struct error err;
    error_stopping(&err);
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        answer(&rounds->of[slot].waiters, NULL, NULL, &err);
    for (size_t i = 0; i < ROUNDS_AT_ONCE; i++)
        if (rounds->running[i].stage != ROUND_NONE)
            end_round(&rounds->running[i], NULL, &err);
    supervisors_stop(rounds->trainers, TRAINERS, rounds->deployer->samples->loop);
}

void rounds_free(struct rounds *rounds)
{
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        round_report_free(&rounds->of[slot].last);
}
