/* Rows are scored in the order of time. Samples that come late send the scoring back, but no
 * further than what the version has learned. Such a *replay* leaves stored alarms as they are: it
 * leaps over them, so nothing is raised twice. An alarm of its own that runs into a stored one
 * becomes a part of that. Once it is past the late samples and all is calm, it leaps to where
 * scoring had come to.
 *
 * Scores follow from the samples and the version. So progress is stored only now and then, and a
 * restart scores the rows since then again. */
#include "models/monitors.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "features/condition.h"
#include "features/monitor_table.h"
#include "models/monitor_records.h"
#include "store/mark_table.h"

/* One monitor's share of a job: some tens of milliseconds, and few enough records for the recorder
 * to keep up. Each stretch that is read counts as some rows, however few it has. */
#define VALUES_IN_A_JOB 20000
#define MOST_ROWS_IN_A_JOB 1000
#define FEWEST_ROWS_IN_A_JOB 100
#define ROWS_FOR_A_STRETCH 8

#define SAVE_EVERY_ROWS 1000

struct entry {
    char name[NAME_SIZE];
    struct monitor_progress saved;
    size_t unsaved_rows;

    struct model_version *version; /* NULL until the first job. */
    double sensitivity;
    struct monitor_scorer *scorer;
    struct monitor_records *records;

    int64_t through;    /* The tracker has taken all rows up to here. */
    int64_t resume_at;  /* Where a replay may leap to... */
    int64_t late_until; /* ...once it is past this time. */
    struct alarm_tracker tracker;
    int64_t number; /* Of the tracker's open alarm, or 0 while that may yet join `next`. */
    bool has_next;
    struct stored_alarm next; /* The first that lies ahead. */

    struct row_score *row; /* The newest, or NULL. */
    bool row_is_stale;
    int64_t learnable;
};

/* One call of monitors_score(). */
struct job {
    struct entry *entry;
    struct scoring *scoring;
    struct store *store;
    struct sample_source source;
    int64_t step, learned;
    int64_t rows_left;
    bool has_worsened, must_save, cannot_write;
};

static void drop_version(struct entry *entry)
{
    monitor_scorer_free(entry->scorer);
    monitor_records_free(entry->records);
    model_version_release(entry->version);
    entry->scorer = NULL;
    entry->records = NULL;
    entry->version = NULL;
}

/* It is read from the store again when it is next used. */
static void empty_entry(struct entry *entry)
{
    drop_version(entry);
    free(entry->row);
    entry->row = NULL;
}

static void free_entry(void *entry)
{
    empty_entry(entry);
    free(entry);
}

void monitors_clear(struct monitors *monitors)
{
    name_map_clear(&monitors->by_name, free_entry);
}

void scoring_free(struct scoring *scoring)
{
    model_version_release(scoring->version);
    monitor_status_free(&scoring->status);
    free(scoring->alarms.items);
    record_batch_free(&scoring->records);
}

static struct entry *find(struct monitors *monitors, const struct store *store, const char *name,
                          struct error *err)
{
    if (monitors->rollbacks != store_rollbacks(store))
        monitors_clear(monitors);
    monitors->rollbacks = store_rollbacks(store);
    struct entry *entry = name_map_get(&monitors->by_name, name);
    if (entry)
        return entry;
    entry = calloc_or_error(1, sizeof *entry, err);
    if (!entry || name_map_put(&monitors->by_name, name, entry, err)) {
        free(entry);
        return NULL;
    }
    snprintf(entry->name, sizeof entry->name, "%s", name);
    return entry;
}

static int read_open_alarm(struct store_reader *reader, const char *name,
                           struct stored_alarm *alarm, struct error *err)
{
    return store_read_next_alarm(reader, name, ALARM_OPEN - 1, alarm, err);
}

/* As the store has it. The key `baseline` overrules the command. */
static int read_status(struct store_reader *reader, const char *name,
                       const struct monitor_config *config, struct monitor_status *status,
                       struct error *err)
{
    struct monitor_progress progress;
    struct stored_alarm alarm;
    const int is_open = read_open_alarm(reader, name, &alarm, err);
    if (is_open < 0 || store_read_progress(reader, name, &progress, err))
        return -1;
    const struct monitor_status stored = {
        .state = is_open ? MONITOR_ALARM : MONITOR_NORMAL,
        .alarm = is_open ? &alarm : NULL,
        .since = monitor_has_baseline(config) ? INT64_MIN : progress.since,
        .scored = progress.scored,
        .settled = progress.scored,
        .learnable = INT64_MIN,
    };
    monitor_status_free(status);
    return monitor_status_copy(status, &stored, err);
}

int monitors_load(struct monitors *monitors, struct store *store, const struct settings *settings,
                  struct model_state *states, struct error *err)
{
    size_t cursor = 0;
    for (struct entry *entry; (entry = name_map_next(&monitors->by_name, &cursor));) {
        const struct model_settings *model = settings_model(settings, entry->name, err);
        if (!model || !model->spec->is_monitor)
            empty_entry(entry);
    }
    for (size_t i = 0; i < settings->model_count; i++) {
        const struct model_settings *model = &settings->models[i];
        if (model->spec->is_monitor &&
            read_status(store_reader(store), model->name, &model->monitor, &states[i].monitor, err))
            return -1;
    }
    return 0;
}

/* Scoring from this time on, with an empty tracker, would bring the tracker back as it is. */
static int64_t checkpoint(const struct entry *entry)
{
    const struct alarm_tracker *tracker = &entry->tracker;
    if (tracker->is_open && entry->number == 0)
        return tracker->alarm.from - 1;
    return tracker->run > 0 ? tracker->run_from - 1 : entry->through;
}

static int go_to(const struct job *job, int64_t time, struct error *err)
{
    struct entry *entry = job->entry;
    const int64_t quiet_at = entry->tracker.quiet_at;
    entry->tracker = ALARM_TRACKER_EMPTY;
    if (quiet_at <= time)
        entry->tracker.quiet_at = quiet_at;
    entry->through = time;
    entry->number = 0;
    const int found =
        store_read_next_alarm(store_reader(job->store), entry->name, time, &entry->next, err);
    entry->has_next = found == 1;
    return found < 0 ? -1 : 0;
}

static int save(struct job *job, struct stored_alarm *alarm, struct error *err)
{
    job->cannot_write = store_save_alarm(job->store, alarm, err) != 0;
    return job->cannot_write ? -1 : 0;
}

/* Stores the tracker's alarm, and keeps an acknowledgement that has come meanwhile. */
static int save_tracked(struct job *job, struct stored_alarm *stored, struct error *err)
{
    struct entry *entry = job->entry;
    *stored = (struct stored_alarm){.number = entry->number};
    snprintf(stored->model, sizeof stored->model, "%s", entry->name);
    if (entry->number && store_read_alarm(store_reader(job->store), entry->number, stored, err) < 0)
        return -1;
    stored->alarm = entry->tracker.alarm;
    job->has_worsened = false;
    if (save(job, stored, err))
        return -1;
    entry->number = stored->number;
    return 0;
}

/* The scoring has come to the stored alarm that lay ahead. */
static int meet_next(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    const struct alarm *own = &entry->tracker.alarm;
    struct stored_alarm next;
    const int found = store_read_alarm(store_reader(job->store), entry->next.number, &next, err);
    if (found < 0)
        return -1;
    if (found == 0) /* It has made room for a newer one. */
        next = entry->next;
    if (entry->tracker.is_open) {
        const int64_t to = next.alarm.to, run_up = time_earlier(own->run_up, next.alarm.run_up);
        if (own->score > next.alarm.score)
            next.alarm = *own;
        next.alarm.from = own->from;
        next.alarm.run_up = run_up;
        next.alarm.to = to;
        if (save(job, &next, err))
            return -1;
    }
    if (next.alarm.to != ALARM_OPEN)
        return go_to(job, next.alarm.to, err);
    entry->through =
        time_later(time_later(entry->through, entry->resume_at), entry->next.alarm.from);
    entry->tracker.is_open = true;
    entry->tracker.run = 0;
    entry->tracker.alarm = next.alarm;
    entry->number = next.number;
    entry->has_next = false;
    return 0;
}

static int take_leaps(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    for (int result = 0; result == 0;) {
        const bool is_calm = !entry->tracker.is_open && entry->tracker.run == 0;
        if (entry->has_next && entry->through >= time_add(entry->next.alarm.from, -1))
            result = meet_next(job, err);
        else if (is_calm && entry->late_until <= entry->through &&
                 entry->through < entry->resume_at)
            result = go_to(job, entry->resume_at, err);
        else
            return 0;
    }
    return -1;
}

static int resume(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    if (store_read_progress(store_reader(job->store), entry->name, &entry->saved, err))
        return -1;
    const int64_t quiet_at = entry->tracker.quiet_at = entry->saved.quiet_at;
    entry->resume_at = entry->saved.reached;
    entry->late_until = entry->saved.reached;
    entry->learnable = quiet_at <= job->scoring->config.baseline.to ? quiet_at : INT64_MIN;
    return go_to(job, entry->saved.scored, err);
}

static int change_version(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    const struct scoring *scoring = job->scoring;
    drop_version(entry);
    entry->version = model_version_retain(scoring->version);
    entry->sensitivity = scoring->config.sensitivity;
    entry->scorer = monitor_scorer_create(entry->version->bundle, entry->sensitivity, err);
    entry->records = monitor_records_create(entry->name, entry->version, err);
    entry->row_is_stale = job->must_save = true;
    if (!entry->scorer || !entry->records ||
        (entry->through < job->learned && go_to(job, job->learned, err)) || take_leaps(job, err))
        return -1;
    /* It has learned rows of the open alarm, as a mark has told it to. If it finds the last of them
     * normal, the alarm need not wait for more. */
    if (entry->tracker.is_open && job->learned >= entry->tracker.alarm.from) {
        const int64_t newest =
            entry->row ? time_later(entry->row->time, job->learned) : job->learned;
        const int64_t back = time_of_steps(scoring->config.clear_after, job->step);
        entry->through = time_earlier(
            checkpoint(entry), time_later(entry->tracker.alarm.from, time_add(newest, -back)));
        entry->tracker.run = 0;
    }
    return 0;
}

/* It goes back by `raise_after` more, since the late samples may complete a run of high rows. */
static int replay_late_samples(const struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    const struct span written = job->scoring->written;
    entry->row_is_stale |= !entry->row || written.from <= entry->row->time;
    if (written.to <= job->learned || written.from > time_later(entry->through, entry->resume_at) ||
        (entry->number && written.from >= entry->tracker.alarm.from))
        return 0;
    const int64_t until = time_add(written.to, feature_spec_memory(entry->version->spec));
    entry->late_until =
        entry->through < entry->resume_at ? time_later(entry->late_until, until) : until;
    if (written.from > entry->through)
        return 0;
    const int64_t back = time_of_steps(job->scoring->config.raise_after, job->step);
    const int64_t from = time_later(time_add(written.from, -back), job->learned);
    entry->resume_at = time_later(entry->resume_at, checkpoint(entry));
    return go_to(job, time_earlier(from, checkpoint(entry)), err);
}

static int keep_row(void *context, const struct row_score *row, struct error *err)
{
    struct entry *entry = context;
    free(entry->row);
    entry->row = row_score_copy(row, err);
    entry->row_is_stale = false;
    return entry->row ? 0 : -1;
}

static int store_news(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    struct alarm_list *news = &job->scoring->alarms;
    const bool is_new = entry->number == 0;
    struct stored_alarm stored;
    job->must_save = true;
    if (save_tracked(job, &stored, err))
        return -1;
    stored.alarm.to = ALARM_OPEN;
    if (is_new && alarm_list_add(news, &stored, err))
        return -1;
    if (entry->tracker.is_open)
        return 0;
    entry->number = 0;
    stored.alarm.to = entry->tracker.alarm.to;
    return alarm_list_add(news, &stored, err);
}

static int take_row(void *context, const struct row_score *row, struct error *err)
{
    struct job *job = context;
    struct entry *entry = job->entry;
    struct scoring *scoring = job->scoring;
    const enum alarm_change change =
        alarm_tracker_add(&entry->tracker, &scoring->config, job->step, row);
    entry->through = row->time;
    entry->unsaved_rows++;
    if (!entry->tracker.is_open && row->time <= scoring->config.baseline.to)
        entry->learnable = time_later(entry->learnable, row->time);
    job->has_worsened |= change == ALARM_WORSENED && entry->number;
    const bool is_news = change == ALARM_ENDED || (change == ALARM_RAISED && !entry->has_next);
    if ((is_news && store_news(job, err)) ||
        ((!entry->row || row->time >= entry->row->time) && keep_row(entry, row, err)) ||
        monitor_records_add(entry->records, row, &entry->tracker, &scoring->records, err))
        return -1;
    return --job->rows_left <= 0;
}

static bool take_time(void *time, const struct sample *sample)
{
    *(int64_t *)time = sample->time;
    return false;
}

/* Reading a stretch costs in proportion to its rows, even if few of them are then scored. So it is
 * cut to what the job has left, counted from its first sample. */
static int find_stretch_end(const struct job *job, int64_t *end, struct error *err)
{
    const struct entry *entry = job->entry;
    const struct feature_spec *spec = entry->version->spec;
    const int64_t length = time_of_steps(job->rows_left, job->step);
    int64_t first = *end;
    if (time_add(entry->through, length) >= *end)
        return 0;
    for (size_t i = 0; i < spec->need_count && first > time_add(entry->through, job->step); i++)
        if (store_read_forward(store_reader(job->store), spec->needs[i].name, entry->through + 1,
                               first, take_time, &first, err))
            return -1;
    *end = time_earlier(*end, time_add(first, length));
    return 0;
}

static int advance(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    const int64_t until = job->scoring->until;
    for (; take_leaps(job, err) == 0; job->rows_left -= ROWS_FOR_A_STRETCH) {
        if (entry->through >= until || job->rows_left <= 0) {
            job->scoring->has_more = entry->through < until;
            return 0;
        }
        int64_t end = entry->has_next ? time_earlier(until, entry->next.alarm.from - 1) : until;
        if (entry->through < entry->late_until && entry->late_until < entry->resume_at)
            end = time_earlier(end, entry->late_until);
        if (find_stretch_end(job, &end, err))
            return -1;
        const int result = monitor_scorer_run(entry->scorer, &job->source, entry->through,
                                              time_step_ended(end, job->step), take_row, job, err);
        if (result < 0)
            return -1;
        if (result == 0)
            entry->through = end;
    }
    return -1;
}

/* Scores the newest row again, for people to see. It has no bearing on alarms. */
static int renew_row(const struct job *job, int64_t last_step, struct error *err)
{
    struct entry *entry = job->entry;
    struct monitor_table table;
    int result =
        monitor_table_read(&table, entry->version->spec, entry->version->bundle->monitor->holds,
                           &job->source, time_add(job->learned, -1), last_step, 1, err);
    free(entry->row);
    entry->row = NULL;
    if (result == 0 && table.count > 0)
        result = monitor_scorer_run(entry->scorer, &job->source, table.times[0] - 1, table.times[0],
                                    keep_row, entry, err);
    monitor_table_free(&table);
    return result;
}

static int describe(const struct job *job, struct error *err)
{
    const struct entry *entry = job->entry;
    struct monitor_status *status = &job->scoring->status;
    const int64_t reached = time_later(entry->through, entry->resume_at);
    const int64_t last_step = time_step_ended(reached, job->step);
    const bool is_stale = entry->row_is_stale || job->scoring->is_rewritten;
    if (is_stale && renew_row(job, last_step, err))
        return -1;
    enum machine_state machine = MACHINE_RUNS;
    if (!entry->row || entry->row->time < last_step) {
        struct condition_cursor cursor = {entry->version->spec, .source = &job->source};
        const int result = condition_at(&cursor, last_step, &machine, err);
        condition_cursor_free(&cursor);
        if (result)
            return -1;
    }
    if (status->state != MONITOR_ALARM && machine == MACHINE_IDLE)
        status->state = MONITOR_IDLE;
    else if (status->state != MONITOR_ALARM && entry->row && entry->row->is_unfamiliar)
        status->state = MONITOR_UNFAMILIAR;
    const bool may_raise = entry->number == 0 && (entry->tracker.is_open || entry->tracker.run > 0);
    status->scored = entry->through;
    status->settled = may_raise ? time_add(entry->tracker.alarm.run_up, -1) : entry->through;
    status->learnable = entry->learnable;
    status->row = entry->row ? row_score_copy(entry->row, err) : NULL;
    return entry->row && !status->row ? -1 : 0;
}

static int save_progress(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    struct stored_alarm stored;
    if (job->has_worsened && save_tracked(job, &stored, err))
        return -1;
    const int64_t scored = checkpoint(entry);
    if (!job->must_save && scored >= entry->saved.scored && entry->unsaved_rows < SAVE_EVERY_ROWS)
        return 0;
    entry->saved = (struct monitor_progress){entry->saved.since, scored, entry->resume_at,
                                             entry->tracker.quiet_at};
    entry->unsaved_rows = 0;
    job->cannot_write = store_save_progress(job->store, entry->name, &entry->saved, err) != 0;
    return job->cannot_write ? -1 : 0;
}

static int score(struct job *job, struct error *err)
{
    struct entry *entry = job->entry;
    struct scoring *scoring = job->scoring;
    struct store_reader *reader = store_reader(job->store);
    if (!entry->version && resume(job, err))
        return -1;
    if (!monitor_has_baseline(&scoring->config) &&
        !monitor_has_learned_since(scoring->version->bundle->monitor, entry->saved.since))
        return read_status(reader, entry->name, &scoring->config, &scoring->status, err);
    if ((entry->version != scoring->version || entry->sensitivity != scoring->config.sensitivity) &&
        change_version(job, err))
        return -1;
    if (entry->through > scoring->now && !entry->tracker.is_open) { /* The clock has gone back. */
        entry->resume_at = INT64_MIN;
        free(entry->row);
        entry->row = NULL;
        if (go_to(job, scoring->now, err))
            return -1;
    }
    if (replay_late_samples(job, err) || advance(job, err) || save_progress(job, err) ||
        read_status(reader, entry->name, &scoring->config, &scoring->status, err))
        return -1;
    return describe(job, err);
}

int monitors_score(struct monitors *monitors, struct store *store, struct scoring *scoring,
                   struct error *err)
{
    const struct model_bundle *bundle = scoring->version->bundle;
    const double fitting = VALUES_IN_A_JOB / (double)bundle->monitor->count;
    struct job job = {
        .entry = find(monitors, store, scoring->name, err),
        .scoring = scoring,
        .store = store,
        .source = store_marked_source(store_reader(store), scoring->name),
        .step = bundle->spec->step,
        .learned = time_earlier(bundle->stats->through, scoring->now),
        .rows_left = (int64_t)fmax(FEWEST_ROWS_IN_A_JOB, fmin(fitting, MOST_ROWS_IN_A_JOB)),
    };
    if (job.entry && score(&job, err) == 0)
        return 0;
    if (job.entry)
        empty_entry(job.entry);
    scoring->failure = *err;
    scoring->has_more = false;
    if (job.cannot_write)
        return -1;
    return read_status(store_reader(store), scoring->name, &scoring->config, &scoring->status, err);
}

int monitors_rebaseline(struct monitors *monitors, struct store *store, struct scoring *scoring,
                        int64_t since, struct error *err)
{
    struct store_reader *reader = store_reader(store);
    struct entry *entry = find(monitors, store, scoring->name, err);
    struct monitor_progress before;
    if (!entry || store_read_progress(reader, scoring->name, &before, err))
        return -1;
    empty_entry(entry);
    /* Versions are told apart by this time, so the same command again must give another. */
    const int64_t distinct = since == before.since ? since - 1 : since;
    struct stored_alarm open;
    const int is_open = read_open_alarm(reader, scoring->name, &open, err);
    if (is_open < 0 || store_save_baseline(store, scoring->name, distinct, err))
        return -1;
    if (is_open) {
        /* From `since` on its rows are the new normal, so none are left out of rounds. */
        open.alarm.to = time_later(since, open.alarm.from);
        open.alarm.run_up = time_add(open.alarm.to, 1);
        if (store_save_alarm(store, &open, err) || alarm_list_add(&scoring->alarms, &open, err))
            return -1;
    }
    return read_status(reader, scoring->name, &scoring->config, &scoring->status, err);
}
