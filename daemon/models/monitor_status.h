/* How a monitor stands, as `struct model` holds it, and the JSON of that and of alarms. */
#ifndef MODELS_MONITOR_STATUS_H
#define MODELS_MONITOR_STATUS_H

#include <jansson.h>

#include "store/alarm_table.h"

/* A monitor's series of records (store/record_reader.h). No record has an interval.
 *
 * The score is recorded for each row. With a step under recorder_period(), a record has the highest
 * score of its period. The other two are followed by a channel's name, as in "expected:flow". They
 * are recorded for the channels that an alarm names, from MONITOR_MARGIN_ROWS before it until as
 * many after it. */
#define MONITOR_SCORE_SERIES "score"
#define MONITOR_ACTUAL_SERIES "actual:"
#define MONITOR_EXPECTED_SERIES "expected:"
#define MONITOR_MARGIN_ROWS 64

/* All zero for a model that is no monitor. Release it with monitor_status_free(). */
struct monitor_status {
    /* It has no version, or none since `rebaseline`, and scores nothing. waiting_describe() says
     * what it waits for. There is then no row, and `state` means nothing. */
    bool is_learning;
    /* MONITOR_ALARM for as long as one is open, even while the machine is idle. */
    enum monitor_state state;
    /* The newest row scored, or NULL. It stays while the machine is idle or its sensors are silent,
     * so look at its time. It is one block with its lists and names. */
    struct row_score *row;
    struct stored_alarm *alarm; /* The open one, or NULL. */

    int64_t since;     /* The start of its baseline by `rebaseline`, or INT64_MIN. */
    int64_t scored;    /* All rows up to this time have been. */
    int64_t settled;   /* No later than that, and before any rows that may yet raise an alarm. */
    int64_t learnable; /* The newest row that a round could learn, or INT64_MIN. */
};

int monitor_status_copy(struct monitor_status *copy, const struct monitor_status *status,
                        struct error *err);
void monitor_status_free(
    struct monitor_status *status); /* Leaves it all zero, as a failure does. */

/* Returns one block that the caller releases with free(), or NULL. */
struct row_score *row_score_copy(const struct row_score *row, struct error *err);

/* Each returns a new reference. The first has "state" and, unless `row` is NULL, "time", "score",
 * "channels" and "missing". The second is an alarm as the operation `alarms` lists it. */
json_t *monitor_row_to_json(enum monitor_state state, const struct row_score *row);
json_t *stored_alarm_to_json(const struct stored_alarm *stored);

#endif
