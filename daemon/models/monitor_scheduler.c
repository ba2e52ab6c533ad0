#include "models/monitor_scheduler.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "loop/clock.h"
#include "loop/log.h"

#define PATIENCE (2 * SECOND) /* Beside the time that samples may wait for their commit. */
#define SHORTEST_SLEEP (20 * MILLISECOND)
#define SLEEP_IN_IMPORT SECOND
#define LONGEST_SLEEP MINUTE /* Steps are counted on the wall clock, which may be set. */
#define REST_AFTER_FAILURE (5 * SECOND)

/* The monitors to score in one job of the writer. They go by name, since a reload may come first.
 */
struct scoring_job {
    struct store_job job;
    struct monitor_scheduler *scheduler;
    bool is_own; /* It goes with no batch. */
    size_t count;
    struct scoring_item {
        struct scoring scoring;
        uint64_t clears; /* The plan's backlogs, or 0 if an import holds them up. */
    } items[];
};

static void widen(struct span *span, struct span by)
{
    *span = (struct span){time_earlier(span->from, by.from), time_later(span->to, by.to)};
}

static bool is_scored(const struct model *model)
{
    return model_is_monitor(model) && !model->monitor.is_learning;
}

int64_t monitor_scheduler_patience(const struct monitor_scheduler *scheduler)
{
    return PATIENCE + scheduler->samples->settings->commit_every;
}

/* Of a stored channel under all of its names, with a batch that may be NULL. */
static struct channel_stock stock_of(const struct catalog *catalog,
                                     const struct sample_batch *batch,
                                     const struct channel_spec *stored)
{
    struct channel_stock stock = {.first = INT64_MAX, .last = INT64_MIN};
    for (size_t i = 0; i < channel_spec_names(stored); i++) {
        const char *name = channel_spec_name(stored, i);
        const struct channel *channel = catalog_find(catalog, name);
        const struct batch_channel *added = batch ? name_map_get(&batch->by_name, name) : NULL;
        if (channel && channel->count > 0)
            stock = (struct channel_stock){stock.count + channel->count,
                                           stock.revision + channel->revision,
                                           time_earlier(stock.first, channel->first),
                                           time_later(stock.last, channel->newest.time)};
        if (added)
            stock.last = time_later(stock.last, added->last);
    }
    return stock;
}

/* How far a monitor's samples reach, as ends of steps. */
struct frontier {
    int64_t complete; /* Every channel that is still heard from has come this far. */
    int64_t newest;   /* No sample is later. Rows after it would only repeat held values. */
};

static struct frontier find_frontier(const struct monitor_scheduler *scheduler,
                                     const struct model *model, const struct sample_batch *batch)
{
    const struct feature_spec *spec = model->serving->spec;
    const int64_t scored =
        time_later(model->monitor.scored, model->serving->bundle->stats->through);
    int64_t oldest = INT64_MAX, newest = INT64_MIN;
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        const struct channel_spec *stored = need->read.channel;
        const int64_t last = stock_of(&scheduler->samples->catalog, batch, stored).last;
        newest = time_later(newest, last);
        if (time_add(last, channel_spec_reach(stored, spec->step)) > scored)
            oldest =
                time_earlier(oldest, time_add(last, channel_read_delay(&need->read, spec->step)));
    }
    if (newest == INT64_MIN)
        return (struct frontier){INT64_MIN, INT64_MIN};
    newest = time_step_end(newest, spec->step);
    return (struct frontier){time_step_ended(time_earlier(oldest, newest), spec->step), newest};
}

/* Moves plan->allowed on. Returns how long it is until that may move again, or INT64_MAX. */
static int64_t follow_frontier(struct monitor_scheduler *scheduler, const struct model *model,
                               const struct sample_batch *batch)
{
    struct monitor_plan *plan = &scheduler->plans[model->slot];
    const struct frontier frontier = find_frontier(scheduler, model, batch);
    const int64_t step = model->serving->spec->step, now = clock_rows_until();
    const int64_t ended = time_step_ended(now, step),
                  patience = monitor_scheduler_patience(scheduler);
    const int64_t monotonic = clock_monotonic();
    if (monotonic - plan->awaited_since >= patience)
        plan->allowed = time_later(plan->allowed, plan->awaited);
    plan->allowed = time_earlier(time_later(plan->allowed, frontier.complete), ended);
    if (plan->awaited <= plan->allowed || plan->awaited > ended) {
        plan->awaited = time_earlier(frontier.newest, ended);
        plan->awaited_since = monotonic;
    }
    const int64_t to_end = frontier.newest > ended ? step - time_phase(now, step) : INT64_MAX;
    if (plan->awaited <= plan->allowed)
        return to_end;
    return time_earlier(to_end, plan->awaited_since + patience - monotonic);
}

static void note_backlog(struct monitor_plan *plan)
{
    plan->needs_job = true;
    plan->backlogs++;
}

static void note_batch(struct monitor_plan *plan, const struct model *model,
                       const struct sample_batch *batch, bool importing)
{
    const struct feature_spec *spec = model->serving->spec;
    const int64_t learned = model->serving->bundle->stats->through;
    struct span written = NO_SPAN;
    for (size_t i = 0; i < spec->need_count; i++) {
        const struct batch_channel *channel = name_map_get(&batch->by_name, spec->needs[i].name);
        if (channel)
            widen(&written, (struct span){channel->first, channel->last});
    }
    if (written.to <= learned)
        return;
    plan->is_held |= importing;
    const bool is_late =
        written.from <= time_later(time_later(plan->planned, model->monitor.scored), learned);
    if (is_late)
        widen(&plan->written, written);
    if (is_late || importing)
        note_backlog(plan);
}

static bool is_due(const struct monitor_plan *plan)
{
    if (plan->is_held) /* Late samples are noted at once, or a crash would lose the news. */
        return plan->written.from <= plan->written.to;
    return plan->needs_job || plan->allowed > plan->planned;
}

static int run_job(struct store_job *base, struct store *store, struct error *err)
{
    struct scoring_job *job = (struct scoring_job *)base;
    for (size_t i = 0; i < job->count; i++)
        if (monitors_score(job->scheduler->monitors, store, &job->items[i].scoring, err))
            return -1;
    return 0;
}

static void log_alarms(const struct alarm_list *alarms)
{
    for (size_t i = 0; i < alarms->count; i++) {
        const struct stored_alarm *stored = &alarms->items[i];
        const struct alarm *alarm = &stored->alarm;
        const struct alarm_channel *worst = alarm->channels;
        char time[TIME_TEXT_SIZE];
        if (alarm->to == ALARM_OPEN)
            log_warning("monitor %s: alarm %" PRId64 " from %s: %s is %.6g, where %.6g was "
                        "expected; the score is %.3g",
                        stored->model, stored->number, time_format(alarm->from, time), worst->name,
                        worst->actual, worst->expected, alarm->score);
        else
            log_info("monitor %s: alarm %" PRId64 " ended at %s; its score reached %.3g",
                     stored->model, stored->number, time_format(alarm->to, time), alarm->score);
    }
}

static void record(struct recorder *recorder, const struct record_batch *batch)
{
    for (const struct record_series *series = batch->series;
         series != ARRAY_END(batch->series, batch->series_count); series++)
        for (size_t i = 0; i < series->count; i++)
            recorder_add(recorder, series->model, series->name, &series->records[i]);
}

/* A failed commit is logged where samples are refused. */
static void update_plan(struct monitor_scheduler *scheduler, struct monitor_plan *plan,
                        const struct scoring_item *item, const struct error *failure)
{
    const struct scoring *scoring = &item->scoring;
    const bool has_own_failure = !failure && scoring->failure.code != ERROR_NONE;
    if (has_own_failure && !plan->is_failing)
        log_error("monitor %s: its rows cannot be scored: %s", scoring->name,
                  scoring->failure.message);
    plan->is_failing = has_own_failure;
    if (failure || has_own_failure) {
        widen(&plan->written, scoring->written);
        plan->is_rewritten |= scoring->is_rewritten;
        plan->needs_job = true;
        scheduler->not_before = clock_monotonic() + REST_AFTER_FAILURE;
    }
    if (!failure && scoring->has_more)
        note_backlog(plan);
    else if (item->clears > plan->cleared && item->clears <= plan->backlogs)
        plan->cleared = item->clears;
}

static void set_timer(struct monitor_scheduler *scheduler);

static void end_job(struct store_job *base, const struct error *failure)
{
    struct scoring_job *job = (struct scoring_job *)base;
    struct monitor_scheduler *scheduler = job->scheduler;
    for (struct scoring_item *item = job->items; item != ARRAY_END(job->items, job->count);
         item++) {
        struct scoring *scoring = &item->scoring;
        const struct model *model = registry_find(scheduler->registry, scoring->name, NULL);
        if (model && model_is_monitor(model))
            update_plan(scheduler, &scheduler->plans[model->slot], item, failure);
        if (!failure) {
            log_alarms(&scoring->alarms);
            record(scheduler->recorder, &scoring->records);
        }
        registry_score(scheduler->registry, scoring->name, failure ? NULL : &scoring->status,
                       &scoring->alarms, false);
        scoring_free(scoring);
    }
    if (job->is_own) {
        scheduler->own_jobs--;
        set_timer(scheduler);
    }
    free(job);
}

static struct scoring scoring_of(const struct model *model)
{
    struct scoring scoring = {.version = model_version_retain(model->serving),
                              .config = model->settings->monitor,
                              .now = clock_rows_until()};
    scoring.config.channels = (struct word_list){0};
    snprintf(scoring.name, sizeof scoring.name, "%s", model->settings->name);
    return scoring;
}

static struct scoring_item take_work(struct monitor_plan *plan, const struct model *model)
{
    struct scoring_item item = {scoring_of(model), plan->is_held ? 0 : plan->backlogs};
    item.scoring.until = plan->is_held ? INT64_MIN : plan->allowed;
    item.scoring.written = plan->written;
    item.scoring.is_rewritten = plan->is_rewritten;
    plan->written = NO_SPAN;
    plan->is_rewritten = false;
    if (!plan->is_held) {
        plan->needs_job = false;
        plan->planned = plan->allowed;
    }
    return item;
}

/* Takes note of a batch that is about to be stored, if there is one. Returns a job for the monitors
 * that are due, or NULL. */
static struct store_job *plan_job(void *context, const struct sample_batch *batch, bool importing)
{
    struct monitor_scheduler *scheduler = context;
    const struct registry *registry = scheduler->registry;
    for (size_t i = 0; importing && i < batch->channel_count; i++)
        scheduler->importing_from =
            time_earlier(scheduler->importing_from, batch->channels[i]->first);
    const struct model *due[MODEL_SLOTS];
    size_t count = 0;
    for (size_t i = 0; i < registry->count; i++) {
        const struct model *model = registry->models[i];
        struct monitor_plan *plan = &scheduler->plans[model->slot];
        if (!is_scored(model))
            continue;
        plan->is_held &= samples_importing_until(scheduler->samples) != 0;
        if (batch)
            note_batch(plan, model, batch, importing);
        follow_frontier(scheduler, model, batch);
        if (is_due(plan))
            due[count++] = model;
    }
    struct scoring_job *job = count ? calloc(1, sizeof *job + count * sizeof *job->items) : NULL;
    if (!job)
        return NULL;
    *job = (struct scoring_job){{.run = run_job, .done = end_job}, scheduler, !batch, count};
    for (size_t i = 0; i < count; i++)
        job->items[i] = take_work(&scheduler->plans[due[i]->slot], due[i]);
    return &job->job;
}

static void on_timer(uv_timer_t *timer)
{
    struct monitor_scheduler *scheduler = timer->data;
    struct store_job *job = scheduler->own_jobs == 0 && !scheduler->samples->stopping
                                ? plan_job(scheduler, NULL, false)
                                : NULL;
    if (job) {
        scheduler->own_jobs++;
        writer_submit(scheduler->samples->writer, job);
    }
    set_timer(scheduler);
}

/* The timer runs only while a row waits, so an idle daemon sleeps. */
static void set_timer(struct monitor_scheduler *scheduler)
{
    if (scheduler->own_jobs > 0)
        return;
    int64_t sleep = INT64_MAX;
    for (size_t i = 0; i < scheduler->registry->count; i++) {
        const struct model *model = scheduler->registry->models[i];
        const struct monitor_plan *plan = &scheduler->plans[model->slot];
        if (!is_scored(model))
            continue;
        sleep = time_earlier(sleep,
                             time_later(follow_frontier(scheduler, model, NULL), SHORTEST_SLEEP));
        if (plan->is_held)
            sleep = time_earlier(sleep,
                                 samples_importing_until(scheduler->samples) ? SLEEP_IN_IMPORT : 0);
        else if (is_due(plan))
            sleep = time_earlier(sleep, plan->needs_job ? 0 : SHORTEST_SLEEP);
    }
    if (sleep != INT64_MAX)
        clock_set_timer(&scheduler->timer, on_timer,
                        time_earlier(time_later(sleep, scheduler->not_before - clock_monotonic()),
                                     LONGEST_SLEEP));
}

static void forget_matches(struct monitor_plan *plan)
{
    feature_spec_free(plan->spec);
    free(plan->refusal);
    plan->spec = NULL;
    plan->refusal = NULL;
}

static bool has_pattern(const struct model_settings *model)
{
    for (size_t i = 0; i < model->monitor.channels.count; i++)
        if (name_is_pattern(model->monitor.channels.items[i]))
            return true;
    return false;
}

/* Matching is slow, so it is done only when the settings or the list of channels have changed. */
static void match_patterns(struct monitor_scheduler *scheduler, const struct model *model,
                           bool is_reconfigured)
{
    const struct catalog *catalog = &scheduler->samples->catalog;
    struct monitor_plan *plan = &scheduler->plans[model->slot];
    const int64_t id = catalog->count > 0 ? catalog->channels[catalog->count - 1]->id : 0;
    if (!is_reconfigured && plan->matched_count == catalog->count && plan->matched_id == id)
        return;
    forget_matches(plan);
    plan->matched_count = catalog->count;
    plan->matched_id = id;
    if (!has_pattern(model->settings))
        return;
    struct error err;
    size_t count;
    const char **names = catalog_names(catalog, &count, &err);
    if (names)
        plan->spec = settings_monitor_spec(scheduler->registry->settings, model->settings, names,
                                           count, &err);
    free((void *)names);
    if (!plan->spec)
        plan->refusal = array_copy(&err, 1, sizeof err);
}

static void on_samples(void *context, struct samples_change change)
{
    struct monitor_scheduler *scheduler = context;
    if (change.calls_for_round && change.rewritten_from == INT64_MAX) {
        scheduler->imported_from = scheduler->importing_from;
        if (!samples_importing_until(scheduler->samples))
            scheduler->importing_from = INT64_MAX;
    }
    for (size_t i = 0; i < scheduler->registry->count; i++) {
        const struct model *model = scheduler->registry->models[i];
        struct monitor_plan *plan = &scheduler->plans[model->slot];
        if (model_is_monitor(model))
            match_patterns(scheduler, model, false);
        if (is_scored(model) && change.rewritten_from != INT64_MAX &&
            model_is_concerned(model, change.channel, change.model))
            plan->needs_job = plan->is_rewritten = true;
    }
    set_timer(scheduler);
}

static void on_model(void *context, const struct model_event *event)
{
    struct monitor_scheduler *scheduler = context;
    const struct model *model = event->model;
    struct monitor_plan *plan = &scheduler->plans[model->slot];
    if (event->kind == MODEL_ADDED)
        *plan = (struct monitor_plan){
            .allowed = INT64_MIN, .awaited = INT64_MIN, .planned = INT64_MIN, .written = NO_SPAN};
    if (!model_is_monitor(model))
        return;
    const bool is_configured = event->kind == MODEL_ADDED || event->kind == MODEL_RECONFIGURED;
    if (event->kind == MODEL_REMOVED)
        forget_matches(plan);
    if (is_configured)
        match_patterns(scheduler, model, true);
    if (is_configured || event->has_new_version) {
        note_backlog(plan);
        clock_set_timer(&scheduler->timer, on_timer, 0);
    }
}

void monitor_scheduler_start(struct monitor_scheduler *scheduler, struct registry *registry,
                             struct monitors *monitors, struct recorder *recorder)
{
    struct samples *samples = scheduler->samples = recorder->samples;
    scheduler->registry = registry;
    scheduler->monitors = monitors;
    scheduler->recorder = recorder;
    scheduler->importing_from = INT64_MAX;
    scheduler->model_listener = (struct registry_listener){on_model, .context = scheduler};
    scheduler->samples_listener = (struct samples_listener){on_samples, .context = scheduler};
    registry_listen(scheduler->registry, &scheduler->model_listener);
    samples_listen(samples, &scheduler->samples_listener);
    samples_add_hook(samples, (struct commit_hook){plan_job, scheduler});
    uv_timer_init(samples->loop, &scheduler->timer);
    scheduler->timer.data = scheduler;
}

void monitor_scheduler_free(struct monitor_scheduler *scheduler)
{
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        forget_matches(&scheduler->plans[slot]);
}

const struct feature_spec *monitor_scheduler_spec(const struct monitor_scheduler *scheduler,
                                                  const struct model *model,
                                                  const struct error **refusal)
{
    const struct monitor_plan *plan = &scheduler->plans[model->slot];
    if (refusal)
        *refusal = plan->refusal;
    if (plan->refusal && model->serving)
        return model->serving->spec;
    return plan->spec ? plan->spec : model->settings->spec;
}

/* The count is that of the watched channel with the most samples, and the revision is of all. */
static struct channel_stock watched_stock(const struct monitor_scheduler *scheduler,
                                          const struct model *model)
{
    const struct feature_spec *spec = monitor_scheduler_spec(scheduler, model, NULL);
    struct channel_stock all = {.first = INT64_MAX, .last = INT64_MIN};
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        if (need->name != need->read.channel->name) /* It is counted with the channel's own. */
            continue;
        const struct channel_stock stock =
            stock_of(&scheduler->samples->catalog, NULL, need->read.channel);
        all.revision += stock.revision;
        if (feature_spec_is_watched(spec, need->source))
            all = (struct channel_stock){stock.count > all.count ? stock.count : all.count,
                                         all.revision, time_earlier(all.first, stock.first),
                                         time_later(all.last, stock.last)};
    }
    return all;
}

struct schedule_data monitor_scheduler_survey(const struct monitor_scheduler *scheduler,
                                              const struct model *model)
{
    const struct time_range *baseline = &model->settings->monitor.baseline;
    struct channel_stock stock = watched_stock(scheduler, model);
    stock.first = time_later(stock.first, time_later(baseline->from, model->monitor.since));
    stock.last = time_earlier(stock.last, baseline->to);
    struct schedule_data data = schedule_survey_monitor(&stock, model->settings->spec->step,
                                                        clock_rows_until(), clock_monotonic());
    if (is_scored(model) && model->monitor.learnable > model->serving->bundle->stats->through)
        data.newest_row = model->monitor.learnable;
    return data;
}

bool monitor_scheduler_is_behind(const struct monitor_scheduler *scheduler,
                                 const struct model *model)
{
    const struct monitor_plan *plan = &scheduler->plans[model->slot];
    return is_scored(model) && plan->cleared != plan->backlogs;
}

int64_t monitor_scheduler_learns_until(const struct monitor_scheduler *scheduler,
                                       const struct model *model)
{
    const int64_t step = model->settings->spec->step;
    const int64_t until =
        time_earlier(time_step_end(watched_stock(scheduler, model).last, step), clock_rows_until());
    if (!is_scored(model))
        return until;
    /* A version that reads other channels than the next may have nothing more to score. */
    const bool is_done =
        model->outdated && find_frontier(scheduler, model, NULL).newest <= model->monitor.scored;
    return is_done ? until : time_earlier(until, model->monitor.settled);
}

bool monitor_scheduler_learns_import(const struct monitor_scheduler *scheduler,
                                     const struct model *model)
{
    const struct stored_alarm *open = model->monitor.alarm;
    return scheduler->imported_from <= model->settings->monitor.baseline.to &&
           (!open || scheduler->imported_from < open->alarm.run_up);
}

struct rebaselining {
    struct store_job job;
    struct monitor_scheduler *scheduler;
    struct scoring scoring;
    int64_t since;
    intake_done done;
    void *context;
};

static int run_rebaselining(struct store_job *base, struct store *store, struct error *err)
{
    struct rebaselining *job = (struct rebaselining *)base;
    return monitors_rebaseline(job->scheduler->monitors, store, &job->scoring, job->since, err);
}

static void end_rebaselining(struct store_job *base, const struct error *failure)
{
    struct rebaselining *job = (struct rebaselining *)base;
    struct scoring *scoring = &job->scoring;
    char since[TIME_TEXT_SIZE];
    if (!failure) {
        log_info("monitor %s: learning a new baseline, from %s", scoring->name,
                 time_format(job->since, since));
        log_alarms(&scoring->alarms);
        registry_score(job->scheduler->registry, scoring->name, &scoring->status, &scoring->alarms,
                       true);
    }
    job->done(job->context, failure);
    scoring_free(scoring);
    free(job);
}

int monitor_scheduler_rebaseline(struct monitor_scheduler *scheduler, const struct model *model,
                                 int64_t since, intake_done done, void *context, struct error *err)
{
    if (scheduler->samples->stopping)
        return error_stopping(err);
    struct rebaselining *job = malloc(sizeof *job);
    if (!job)
        return error_no_memory(err);
    *job = (struct rebaselining){{.run = run_rebaselining, .done = end_rebaselining},
                                 scheduler,
                                 scoring_of(model),
                                 since,
                                 done,
                                 context};
    writer_submit(scheduler->samples->writer, &job->job);
    return 0;
}
