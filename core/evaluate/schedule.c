#include "evaluate/schedule.h"

#include "base/times.h"

/* The shortest and the longest rest after a look, and after a failure. */
#define FIRST_LOOK_DELAY SECOND
#define LONGEST_LOOK_DELAY MINUTE
#define FIRST_FAILURE_DELAY (10 * SECOND)
#define LONGEST_FAILURE_DELAY HOUR
#define FIRST_DRIFT_DELAY SECOND
#define SOON_IN_LABELS 64 /* Drift that is back within so many has not been cured. */

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

const char *schedule_cause_name(enum schedule_cause cause)
{
    static const char *const names[] = {
        [SCHEDULE_FIRST] = "first", [SCHEDULE_IMPORT] = "import",   [SCHEDULE_DOUBLED] = "doubled",
        [SCHEDULE_DRIFT] = "drift", [SCHEDULE_REGULAR] = "regular", [SCHEDULE_ASKED] = "asked",
    };
    return names[cause];
}

/* Step n ends at n * step. */
static int64_t step_number(int64_t time, int64_t step)
{
    return time / step + (time % step > 0);
}

/* A sample of this channel counts as a label after `delay`. */
static void add_labels(struct schedule_data *data, const struct channel_stock *stock, int64_t delay,
                       int64_t step, int64_t ended, int64_t now)
{
    data->label_revision += stock->revision;
    const uint64_t spanned =
        (uint64_t)step_number(stock->last, step) - (uint64_t)step_number(stock->first, step) + 1;
    data->labels =
        smaller(data->labels, spanned < (uint64_t)stock->count ? (int64_t)spanned : stock->count);

    const int64_t closes = time_step_end(time_add(stock->last, delay), step);
    if (stock->count > 0 && closes > ended) {
        data->open = true;
        data->closes_at = larger(data->closes_at, time_add(now, time_add(closes, -ended)));
    }
}

struct schedule_data schedule_survey(const struct feature_spec *spec, stock_reader read,
                                     const void *context, int64_t ended, int64_t now)
{
    struct schedule_data data = {.labels = INT64_MAX};
    if (spec->when) {
        const struct channel_stock stock = read(context, &spec->condition);
        data.revision = stock.revision;
        data.labels = stock.count > 0 ? INT64_MAX : 0;
    }
    for (const struct feature_source *source = spec->sources;
         source < spec->sources + spec->channel_count; source++) {
        const struct channel_stock stock = read(context, source);
        data.revision += stock.revision;
        if (stock.count == 0)
            data.labels = 0;
        if (source->role == SOURCE_TARGET)
            add_labels(&data, &stock, channel_spec_delay(source->channel, spec->step), spec->step,
                       ended, now);
    }
    return data;
}

struct schedule_data schedule_survey_monitor(const struct channel_stock *watched, int64_t step,
                                             int64_t ended, int64_t now)
{
    struct schedule_data data = {
        .revision = watched->revision, .goes_by_rows = true, .newest_row = INT64_MIN};
    if (watched->first <= watched->last) {
        data.labels = INT64_MAX;
        add_labels(&data, watched, 0, step, ended, now);
    }
    return data;
}

void schedule_add_evaluation(struct schedule_data *data, const struct eval_snapshot *snapshot,
                             const struct model_bundle *serving)
{
    if (!snapshot)
        return;
    const struct feature_spec *spec = serving->spec;
    data->drifting = eval_snapshot_is_drifting(snapshot, serving);
    data->goes_by_rows = spec->when != NULL;
    for (size_t t = 0; t < spec->target_count; t++)
        data->goes_by_rows |= spec->targets[t].formula != NULL;
    const int64_t newest = snapshot->after->through;
    data->newest_row =
        newest > time_add(serving->stats->through, spec->horizon) ? newest : INT64_MIN;
}

/* From when there is something that a round which saw `then` did not. */
static int64_t news_at(const struct schedule_data *then, bool revised)
{
    if (revised)
        return INT64_MIN;
    return then->open ? then->closes_at : SCHEDULE_NEVER;
}

static int64_t new_labels_at(const struct schedule_data *then, const struct schedule_data *data)
{
    if (!data->goes_by_rows)
        return news_at(then, data->label_revision != then->label_revision);
    const bool was_tried = then->goes_by_rows && data->newest_row == then->newest_row;
    return data->newest_row == INT64_MIN || was_tried ? SCHEDULE_NEVER : INT64_MIN;
}

static struct schedule_plan plan_first(const struct schedule *schedule,
                                       const struct schedule_rules *rules,
                                       const struct schedule_data *data)
{
    const bool revised = !schedule->has_looked || schedule->import_ended ||
                         data->revision != schedule->seen.revision;
    const int64_t at = larger(news_at(&schedule->seen, revised), schedule->not_before);
    if (data->labels < rules->min_rows || at == SCHEDULE_NEVER)
        return (struct schedule_plan){SCHEDULE_NEEDS_ROWS, SCHEDULE_NEVER, rules->min_rows};
    return (struct schedule_plan){SCHEDULE_FIRST, at, rules->min_rows};
}

struct schedule_plan schedule_plan(const struct schedule *schedule,
                                   const struct schedule_rules *rules,
                                   const struct schedule_data *data, int64_t now)
{
    if (!schedule->has_model)
        return plan_first(schedule, rules, data);
    if (rules->retrain_every == SCHEDULE_NEVER)
        return (struct schedule_plan){SCHEDULE_FROZEN, SCHEDULE_NEVER, rules->min_rows};
    if (schedule->import_ended)
        return (struct schedule_plan){SCHEDULE_IMPORT, schedule->not_before, rules->min_rows};

    const int64_t earliest = larger(new_labels_at(&schedule->learned, data), schedule->not_before);
    if (earliest == SCHEDULE_NEVER)
        return (struct schedule_plan){SCHEDULE_NEEDS_LABELS, SCHEDULE_NEVER, rules->min_rows};

    const int64_t regular = larger(earliest, time_add(schedule->last_round, rules->retrain_every));
    if (regular > larger(now, earliest) && schedule->learned_rows < rules->most_rows &&
        data->labels >= schedule->doubles_at)
        return (struct schedule_plan){SCHEDULE_DOUBLED, earliest,
                                      smaller(2 * schedule->learned_rows, rules->most_rows)};
    const int64_t for_drift =
        larger(earliest, time_add(schedule->last_round, schedule->drift_delay));
    if (rules->retrains_on_drift && data->drifting && regular > larger(now, for_drift))
        return (struct schedule_plan){SCHEDULE_DRIFT, for_drift, rules->min_rows};
    return (struct schedule_plan){SCHEDULE_REGULAR, regular, rules->min_rows};
}

void schedule_started(struct schedule *schedule, const struct schedule_data *data)
{
    schedule->seen = *data;
    schedule->has_looked = true;
    schedule->import_ended = false;
}

/* Drift that no round cures must not keep the trainer running. */
static int64_t next_drift_delay(const struct schedule *schedule, int64_t now)
{
    if (!schedule->seen.drifting)
        return 0;
    const int64_t since = time_add(now, -schedule->last_round);
    const bool by_labels = schedule->learned.drifting &&
                           schedule->seen.labels - schedule->learned.labels <= SOON_IN_LABELS;
    if (since / 4 >= schedule->drift_delay && !by_labels)
        return FIRST_DRIFT_DELAY;
    return larger(time_add(schedule->drift_delay, schedule->drift_delay), by_labels ? since : 0);
}

static void note_trained(struct schedule *schedule, int64_t rows, int64_t now)
{
    schedule->drift_delay = next_drift_delay(schedule, now);
    schedule->has_model = true;
    schedule->learned = schedule->seen;
    schedule->learned_rows = schedule->seen_rows = rows;
    schedule->doubles_at = schedule->seen.labels + rows;
    schedule->last_round = schedule->not_before = now;
    schedule->delay = 0;
}

static void rest(struct schedule *schedule, int64_t shortest, int64_t longest, int64_t now)
{
    schedule->delay = smaller(larger(2 * schedule->delay, shortest), longest);
    schedule->not_before = now + schedule->delay;
}

static void note_look(struct schedule *schedule, const struct schedule_plan *plan, int64_t rows,
                      int64_t now)
{
    if (rows > schedule->seen_rows)
        schedule->delay = 0;
    schedule->seen_rows = rows;
    schedule->doubles_at =
        larger(schedule->doubles_at, schedule->seen.labels + plan->least_rows - rows);
    if (plan->cause == SCHEDULE_REGULAR)
        schedule->last_round = now;
    rest(schedule, FIRST_LOOK_DELAY, LONGEST_LOOK_DELAY, now);
}

void schedule_failed(struct schedule *schedule, const struct schedule_plan *plan, int64_t now)
{
    schedule->has_looked = false;
    schedule->import_ended |= plan->cause == SCHEDULE_IMPORT;
    rest(schedule, FIRST_FAILURE_DELAY, LONGEST_FAILURE_DELAY, now);
}

void schedule_ended(struct schedule *schedule, const struct schedule_plan *plan, int64_t rows,
                    bool has_version, int64_t now)
{
    if (rows < plan->least_rows)
        note_look(schedule, plan, rows, now);
    else if (has_version)
        note_trained(schedule, rows, now);
    else
        schedule_failed(schedule, plan, now);
}

void schedule_resume(struct schedule *schedule, const struct schedule_data *data, int64_t rows,
                     int64_t then)
{
    *schedule = (struct schedule){0};
    schedule_started(schedule, data);
    note_trained(schedule, rows, then);
}

void schedule_rows_changed(struct schedule *schedule)
{
    schedule->import_ended = true;
    schedule->not_before = 0;
}

void schedule_import_ended(struct schedule *schedule, const struct schedule_data *data)
{
    if (!schedule->has_looked || data->revision != schedule->seen.revision)
        schedule_rows_changed(schedule);
}
