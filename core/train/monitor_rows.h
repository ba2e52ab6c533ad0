/* The rows that a monitor learns from, standardised, and which channels are each other's
 * neighbours.
 */
#ifndef TRAIN_MONITOR_ROWS_H
#define TRAIN_MONITOR_ROWS_H

#include "features/monitor_table.h"
#include "train/monitor_task.h"

/* Oldest first. Arrays of floats are [count][channels]. */
struct monitor_rows {
    struct monitor_table table; /* Only the quiet rows, with NaN for a channel that is marked. */
    size_t count;
    size_t marked, alarmed; /* Rows that were left out for that. */
    bool *is_vouched;       /* [count]. It is from an alarm that has been marked as normal. */
    int64_t newest_mark;    /* The highest number of such a mark, or 0. */
    bool capped;            /* The window holds more rows than memory allows. */

    float *now;         /* NaN where there is no value. */
    float *last, *mean; /* As struct monitor_row has them, with no gaps. */
};

/* Release the rows with monitor_rows_free(), also after a failure. */
int monitor_rows_read(struct monitor_rows *rows, const struct monitor_task *task,
                      struct error *err);
void monitor_rows_free(struct monitor_rows *rows);

/* Gives a new monitor's channels their scales, ranges and neighbours, and fills in the floats. */
int monitor_rows_prepare(struct monitor_rows *rows, struct monitor *monitor, int64_t step,
                         struct error *err);

#endif
