/* Turns a monitor's scores into alarms. */
#ifndef EVALUATE_ALARM_TRACKER_H
#define EVALUATE_ALARM_TRACKER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "evaluate/monitor_scorer.h"
#include "model/monitor_config.h"

#define ALARM_OPEN INT64_MAX
#define ALARM_CHANNELS 5

/* Holds no pointers. Its number, acknowledgement and note are for whoever stores it. */
struct alarm {
    int64_t from, to; /* Its first high row, and the first of the calm ones or ALARM_OPEN. */
    int64_t run_up;   /* From this time on the score was rising. No row up to `to` is learned. */
    double score;     /* At its peak. */

    /* Worst first, by their blame over all of its rows. The values are those that lay furthest
     * apart. */
    struct alarm_channel {
        char name[NAME_SIZE];
        double actual, expected, score;
    } channels[ALARM_CHANNELS];
    size_t channel_count;
};

enum monitor_state {
    MONITOR_NORMAL,
    MONITOR_ALARM,
    MONITOR_IDLE,
    MONITOR_UNFAMILIAR,
    MONITOR_STATES
};

extern const char *const monitor_state_names[MONITOR_STATES]; /* As replies spell them. */

/* Start from ALARM_TRACKER_EMPTY. It holds no pointers, and outlasts versions. */
struct alarm_tracker {
    bool is_open;
    struct alarm
        alarm;       /* The open one, the one that has just ended, or one that may yet be raised. */
    int64_t through; /* The newest row taken. */
    int64_t quiet_at; /* The newest with a low score, or INT64_MIN. */
    int64_t run_from; /* The first of the rows in a row that speak for a change... */
    uint32_t run;     /* ...and how many there are. */
};

#define ALARM_TRACKER_EMPTY ((struct alarm_tracker){.through = INT64_MIN, .quiet_at = INT64_MIN})

enum alarm_change {
    ALARM_UNCHANGED,
    ALARM_RAISED,
    ALARM_WORSENED, /* It has a new peak, or another channel is now the worst. */
    ALARM_ENDED,
};

/* Takes the next row. An unfamiliar one neither raises an alarm nor ends one. */
enum alarm_change alarm_tracker_add(struct alarm_tracker *tracker,
                                    const struct monitor_config *config, int64_t step,
                                    const struct row_score *score);

/* The state in a row that the tracker has just taken. */
enum monitor_state alarm_tracker_state(const struct alarm_tracker *tracker,
                                       const struct row_score *score);

#endif
