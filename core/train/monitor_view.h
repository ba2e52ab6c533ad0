/* One view of one channel of a monitor, while it is being fitted. Private to monitor_fit.c and the
 * two modules that do its parts.
 *
 * A limit has to hold for rows that have not been learned, so it is set by blocked
 * cross-validation. The rows are cut into five stretches, the *folds*, and each is predicted by a
 * fit to the other four. Long stretches include how far a relation moves with time, which shuffled
 * rows would hide. The same residuals choose each map's ridge, and say whether a network is worth
 * having. */
#ifndef TRAIN_MONITOR_VIEW_H
#define TRAIN_MONITOR_VIEW_H

#include "train/monitor_rows.h"

#define FOLDS 5
#define FITTED_ROWS 2000 /* Of more, an even selection is fitted. All are predicted. */

struct view_fit {
    struct monitor *monitor;
    const struct monitor_rows *rows;
    size_t channel;
    enum monitor_view view;
    struct monitor_fit *fit; /* In the monitor. */

    /* A *place* is an index into these. */
    size_t *usable, count; /* The rows in which the channel and its neighbours have values. */
    double *residuals;     /* [count], each by the fit that had not learned it. */
};

static inline size_t view_fitted_count(const struct view_fit *view)
{
    return view->count < FITTED_ROWS ? view->count : FITTED_ROWS;
}

static inline size_t view_fitted_place(const struct view_fit *view, size_t i)
{
    return i * view->count / view_fitted_count(view);
}

static inline size_t view_fold_of(const struct view_fit *view, size_t place)
{
    return place * FOLDS / view->count;
}

static inline struct monitor_row view_row(const struct view_fit *view, size_t place)
{
    const struct monitor_rows *rows = view->rows;
    const size_t at = view->usable[place] * view->monitor->count;
    if (view->view != VIEW_DYNAMIC)
        return (struct monitor_row){.now = rows->now + at};
    return (struct monitor_row){rows->now + at, rows->last + at, rows->mean + at};
}

#endif
