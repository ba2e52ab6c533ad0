#include "evaluate/schedule.h"

#include "base/times.h"

#define FIRST_LOOK_DELAY SECOND
#define LONGEST_LOOK_DELAY MINUTE
#define FIRST_FAILURE_DELAY (10 * SECOND)
#define LONGEST_FAILURE_DELAY HOUR
#define FIRST_DRIFT_DELAY SECOND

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

/* From when there is something that a round which saw `then` did not. */
static int64_t news_at(const struct schedule_data *then, bool revised)
{
    if (revised)
        return INT64_MIN;
    return then->open ? then->closes_at : SCHEDULE_NEVER;
}

static struct schedule_plan plan_first(const struct schedule *schedule,
                                       const struct schedule_rules *rules,
                                       const struct schedule_data *data)
{
    const bool revised = !schedule->has_looked || data->revision != schedule->seen.revision;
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
    if (schedule->import_ended)
        return (struct schedule_plan){SCHEDULE_IMPORT, schedule->not_before, rules->min_rows};

    const bool relabelled = data->label_revision != schedule->learned.label_revision;
    const int64_t earliest = larger(news_at(&schedule->learned, relabelled), schedule->not_before);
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
    const bool is_back_soon = (now - schedule->last_round) / 4 < schedule->drift_delay;
    return is_back_soon ? time_add(schedule->drift_delay, schedule->drift_delay)
                        : FIRST_DRIFT_DELAY;
}

void schedule_trained(struct schedule *schedule, int64_t rows, int64_t now)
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

void schedule_looked(struct schedule *schedule, const struct schedule_plan *plan, int64_t rows,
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

void schedule_import_ended(struct schedule *schedule, const struct schedule_data *data)
{
    if (schedule->has_looked && data->revision == schedule->seen.revision)
        return;
    schedule->import_ended = true;
    schedule->not_before = 0;
}
