#include "evaluate/alarm_tracker.h"

#include <stdio.h>

/* A fault's run-up begins at the last row with a score below QUIET_SCORE. It is taken to be at
 * least so many steps, for what the score did not show, and at most so many. */
#define QUIET_SCORE 0.5
#define SHORTEST_RUN_UP 32
#define LONGEST_RUN_UP 2000

const char *const monitor_state_names[MONITOR_STATES] = {"normal", "alarm", "idle", "unfamiliar"};

static int64_t steps_before(int64_t time, int64_t steps, int64_t step)
{
    return time_add(time, step < INT64_MAX / steps ? -steps * step : -INT64_MAX);
}

static void begin_alarm(struct alarm_tracker *tracker, int64_t time, int64_t step)
{
    const int64_t latest = steps_before(time, SHORTEST_RUN_UP, step);
    const int64_t earliest = steps_before(time, LONGEST_RUN_UP, step);
    int64_t run_up = tracker->quiet_at == INT64_MIN ? latest : tracker->quiet_at;
    run_up = run_up > latest ? latest : run_up < earliest ? earliest : run_up;
    tracker->alarm = (struct alarm){time, ALARM_OPEN, .run_up = run_up};
}

static bool take_peak(struct alarm *alarm, const struct row_score *score)
{
    if (score->score <= alarm->score)
        return false;
    alarm->score = score->score;
    alarm->channel_count =
        score->channel_count < ALARM_CHANNELS ? score->channel_count : ALARM_CHANNELS;
    for (size_t i = 0; i < alarm->channel_count; i++) {
        const struct channel_score *from = &score->channels[i];
        alarm->channels[i] = (struct alarm_channel){"", from->actual, from->expected, from->score};
        snprintf(alarm->channels[i].name, NAME_SIZE, "%s", from->name);
    }
    return true;
}

enum alarm_change alarm_tracker_add(struct alarm_tracker *tracker,
                                    const struct monitor_config *config, int64_t step,
                                    const struct row_score *score)
{
    const bool is_high = score->score > 1;
    tracker->through = score->time;
    if (score->is_unfamiliar || is_high == tracker->is_open)
        tracker->run = 0;
    else if (tracker->run++ == 0)
        tracker->run_from = score->time;
    if (score->is_unfamiliar)
        return ALARM_UNCHANGED;
    if (score->score < QUIET_SCORE)
        tracker->quiet_at = score->time;

    if (!tracker->is_open && tracker->run == 1)
        begin_alarm(tracker, score->time, step);
    const bool has_worsened = is_high && take_peak(&tracker->alarm, score);
    if (tracker->run < (tracker->is_open ? config->clear_after : config->raise_after))
        return tracker->is_open && has_worsened ? ALARM_WORSENED : ALARM_UNCHANGED;
    tracker->run = 0;
    tracker->is_open = !tracker->is_open;
    if (tracker->is_open)
        return ALARM_RAISED;
    tracker->alarm.to = tracker->run_from;
    return ALARM_ENDED;
}

enum monitor_state alarm_tracker_state(const struct alarm_tracker *tracker,
                                       const struct row_score *score)
{
    if (tracker->is_open)
        return MONITOR_ALARM;
    return score->is_unfamiliar ? MONITOR_UNFAMILIAR : MONITOR_NORMAL;
}
