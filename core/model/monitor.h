/* What a monitor has learned: how each channel follows the others, and how closely.
 *
 * Each channel is predicted in three *views*:
 *
 * - The static one reads its neighbours, the channels that tell most about it, as they are now. A
 *   linear map does that, and a small network adds what is not linear.
 * - The dynamic one is linear, and also reads the recent past of all those and of the channel
 * itself. It sees quick changes that the first would miss, but gets used to a lasting bias.
 * - The anchored one is like the static one, but is fitted to the machine as it was at first. The
 *   others follow their window, so a machine that wears slowly never surprises them.
 *
 * A *residual* is a value less its prediction. All values here are standardised. */
#ifndef MODEL_MONITOR_H
#define MODEL_MONITOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/model.h>

#include "features/feature_spec.h"

#define MONITOR_NOTE "monitor"

/* A fixed number, so that time and memory grow only in proportion to the channels. */
#define MONITOR_NEIGHBOURS 20
#define MONITOR_PAST 8 /* Rows, of which the dynamic view reads the last and the mean. */

#define MONITOR_UNITS 16
#define MONITOR_LAYERS "dense(16, tanh), dense(16, tanh), dense(1)"

#define MONITOR_SMOOTHING 0.16 /* A new residual's part of their mean: a half-life of 4 rows. */

enum monitor_view {
    VIEW_STATIC,
    VIEW_DYNAMIC,
    VIEW_ANCHORED,
    VIEWS
};

/* Coefficients of the dynamic view. The others have as many as there are neighbours, and a bias.
 */
#define MONITOR_TERMS(neighbours) (3 * (neighbours) + 3)

/* One view of one channel. */
struct monitor_fit {
    float map[MONITOR_TERMS(MONITOR_NEIGHBOURS)];
    int network;                /* Its member of the model, or -1. */
    double low, high;           /* The channel's range in the rows that the view has learned. */
    double noise;               /* The residuals' root mean square. */
    double limit, smooth_limit; /* For a residual, and for their weighted mean. */
    /* False if it has too few rows, or if the channel follows no other and moves slowly, as the
     * temperature of a machine that is warming up. It has then shown too little of its range. */
    bool judges;
};

/* One of the spec's features. Inputs are predicted too, for when they are missing. */
struct monitor_channel {
    bool is_learned;      /* It had enough rows. If not, nothing reads it. */
    double offset, scale; /* (value - offset) / scale is standardised. */
    size_t neighbours[MONITOR_NEIGHBOURS];
    struct monitor_fit views[VIEWS];
};

/* Rows from when the machine was well, which are handed on from version to version. */
struct monitor_anchor {
    size_t count;
    double *values; /* [count][channels], in their own units, or NaN. */
    int64_t since;  /* The start of the baseline, or INT64_MIN. */
    int64_t mark;   /* The number of the newest mark that has called an alarm normal, or 0. */
};

/* Immutable once it is in a bundle. */
struct monitor {
    struct monitor_channel *channels;
    size_t count, first_watched;
    int *holds;        /* [count], as monitor_table_usual_hold() gave them. */
    size_t width;      /* Neighbours of each. */
    float *parameters; /* [networks][monitor_network_size()] */
    size_t networks;
    struct monitor_anchor anchor;
};

/* Each returns a monitor that the caller releases with monitor_free(), or NULL. The first has
 * learned nothing. The second fails with ERROR_BAD_REQUEST if the model holds none for this spec.
 */
struct monitor *monitor_create(const struct feature_spec *spec, struct error *err);
struct monitor *monitor_open(const struct tanhd_model *model, const struct feature_spec *spec,
                             struct error *err);
void monitor_free(struct monitor *monitor); /* Accepts NULL. */

/* The text of its note, which has all but the networks. The caller frees it. NULL without memory.
 */
char *monitor_to_json(const struct monitor *monitor, struct error *err);

/* Whether it belongs to the baseline that `rebaseline` began at this time. INT64_MIN is for a
 * monitor that has never had that command. */
static inline bool monitor_has_learned_since(const struct monitor *monitor, int64_t since)
{
    return since == INT64_MIN || monitor->anchor.since == since;
}

size_t monitor_network_inputs(const struct monitor *monitor);
size_t monitor_network_size(const struct monitor *monitor);

/* Standardises a row of the spec's features. NaN stays, and so becomes a channel that is not
 * learned.
 */
void monitor_standardise(const struct monitor *monitor, const double *values, float *row);

/* A row, with the one before it and the mean of the MONITOR_PAST before it. */
struct monitor_row {
    const float *now, *last, *mean;
};

/* Writes what a view of a channel reads, ending with 1 for the bias. Returns how many that is. */
size_t monitor_terms(const struct monitor *monitor, size_t channel, enum monitor_view view,
                     const struct monitor_row *row, float *terms);

/* Writes what a channel's network reads: its neighbours, moved into their learned ranges. */
void monitor_network_terms(const struct monitor *monitor, size_t channel, enum monitor_view view,
                           const float *now, float *terms);
float monitor_run_network(const float *parameters, const float *terms, size_t inputs);

/* What a view expects of a learned channel. Only the dynamic one reads the row's past. */
double monitor_expect(const struct monitor *monitor, size_t channel, enum monitor_view view,
                      const struct monitor_row *row);

/* Replaces each NaN by the value that suits the others best, so that those can still be judged.
 * `guesses` is where to start from, or NULL. */
void monitor_fill_gaps(const struct monitor *monitor, const float *gapped, const float *guesses,
                       float *filled);

/* Whether a standardised row, which may have gaps, is of conditions that a view has learned: its
 * inputs lie within their ranges, or just beyond. For the anchored view, at least half of the
 * watched channels must as well, since a new load that no input tells of is no wear. */
bool monitor_is_familiar(const struct monitor *monitor, enum monitor_view view, const float *row);

#endif
