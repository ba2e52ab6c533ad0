#include "evaluate/alarm_tracker.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A fault's run-up begins at the last row with a score below QUIET_SCORE. It is taken to be at
 * least so many steps, for what the score did not show, and at most so many. */
#define QUIET_SCORE 0.5
#define SHORTEST_RUN_UP 32
#define LONGEST_RUN_UP 2000

const char *const monitor_state_names[MONITOR_STATES] = {"normal", "alarm", "idle", "unfamiliar"};

static void begin_alarm(struct alarm_tracker *tracker, int64_t time, int64_t step)
{
    const int64_t latest = time_add(time, -time_of_steps(SHORTEST_RUN_UP, step));
    const int64_t earliest = time_add(time, -time_of_steps(LONGEST_RUN_UP, step));
    int64_t run_up = tracker->quiet_at == INT64_MIN ? latest : tracker->quiet_at;
    run_up = run_up > latest ? latest : run_up < earliest ? earliest : run_up;
    tracker->alarm = (struct alarm){time, ALARM_OPEN, .run_up = run_up};
}

static int worst_first(const void *left, const void *right)
{
    const struct alarm_channel *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score);
}

static struct alarm_channel *find_channel(struct alarm *alarm, const char *name)
{
    for (size_t i = 0; i < alarm->channel_count; i++)
        if (strcmp(alarm->channels[i].name, name) == 0)
            return &alarm->channels[i];
    return NULL;
}

/* A channel's score in an alarm is the peak times its mean share of the rows' scores. So a passing
 * spike of another sensor does not take the blame for a long fault. A newcomer pushes out the last,
 * as in the space-saving algorithm. Returns whether the peak or the worst channel has changed. */
static bool take_high_row(struct alarm *alarm, int64_t step, const struct row_score *score)
{
    const double peak = fmax(alarm->score, score->score);
    const double part = 1 / (((double)score->time - (double)alarm->from) / (double)step + 1);
    for (size_t i = 0; i < alarm->channel_count; i++)
        alarm->channels[i].score *= (1 - part) * peak / alarm->score;
    for (size_t i = 0; i < score->channel_count && i < ALARM_CHANNELS; i++) {
        const struct channel_score *from = &score->channels[i];
        struct alarm_channel *channel = find_channel(alarm, from->name);
        if (!channel && i > 0 && alarm->channel_count == ALARM_CHANNELS)
            continue;
        if (!channel) {
            alarm->channel_count += alarm->channel_count < ALARM_CHANNELS;
            channel = &alarm->channels[alarm->channel_count - 1];
            *channel = (struct alarm_channel){.score = 0};
            snprintf(channel->name, NAME_SIZE, "%s", from->name);
        }
        if (fabs(from->actual - from->expected) >= fabs(channel->actual - channel->expected)) {
            channel->actual = from->actual;
            channel->expected = from->expected;
        }
        channel->score += part * peak * from->score / score->score;
    }
    bool has_changed = peak > alarm->score;
    for (size_t i = 1; i < alarm->channel_count; i++)
        has_changed |= alarm->channels[i].score > alarm->channels[0].score;
    alarm->score = peak;
    qsort(alarm->channels, alarm->channel_count, sizeof *alarm->channels, worst_first);
    return has_changed;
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
    const bool has_worsened = is_high && take_high_row(&tracker->alarm, step, score);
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
