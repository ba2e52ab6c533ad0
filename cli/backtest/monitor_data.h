/* What a monitor's report draws, gathered row by row in memory that does not grow with the rows.
 *
 * Which channels an alarm blames is known only at its end, and it may last for ever. So all
 * channels are followed through it in a fixed number of bins, and when those are full, neighbours
 * are merged. Afterwards only the blamed channels are kept. */
#ifndef BACKTEST_MONITOR_DATA_H
#define BACKTEST_MONITOR_DATA_H

#include "base/name_map.h"
#include "report/alarms.h"

#define MONITOR_MOST_CLOSE_UPS 40 /* Of more alarms, those with the highest peaks are kept. */
#define CLOSE_UP_BINS 400

struct channel_bins {
    struct plot_bin measured[CLOSE_UP_BINS], expected[CLOSE_UP_BINS];
};

struct close_up {
    int64_t number; /* Of the alarm, from 1. */
    struct alarm alarm;
    struct plot_span span;
    struct channel_bins blamed[ALARM_MOST_BLAMED];
};

/* Start from {0}, and release with monitor_data_free() whatever has happened. */
struct monitor_data {
    struct score_plot *plot;
    struct close_up *close_ups[MONITOR_MOST_CLOSE_UPS]; /* In order. */
    size_t close_up_count;

    /* The rest is private. */
    struct channel_bins *channels; /* Of the current close-up. */
    size_t channel_count;
    struct name_map by_name;
    struct plot_span unfamiliar; /* The run of such rows that the last is in, if it is. */
    bool is_unfamiliar;

    /* A ring of the newest rows, with which a close-up begins. */
    int64_t *times;
    struct reading *readings; /* [ring_size][channel_count] */
    size_t ring_size;
    uint64_t rows;

    struct close_up *current; /* Or NULL. Its channels are not chosen yet. */
    int64_t alarms, current_rows, rows_per_bin, rows_since_end;
};

/* The spec must outlive the data. */
int monitor_data_start(struct monitor_data *data, const struct feature_spec *spec,
                       const struct monitor_config *config, struct plot_span span,
                       struct error *err);
void monitor_data_free(struct monitor_data *data);

/* `change` and `alarm` are the tracker's, after this row. */
int monitor_data_add_row(struct monitor_data *data, const struct row_score *score,
                         enum alarm_change change, const struct alarm *alarm, struct error *err);
void monitor_data_finish(struct monitor_data *data); /* After the last row. */

#endif
