/* Spot checks of a model's channels: the newest reading up to some time, however old it is.
 *
 * A formula's reading is its value at the time of the samples beneath it. The work is bounded, and
 * what would take more has no reading. */
#ifndef FEATURES_READINGS_H
#define FEATURES_READINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "features/condition.h"

struct reading {
    bool exists;
    int64_t time; /* From when it counts. */
    double value; /* NaN if it is no reading. */
};

/* After a failure it finds no more readings. */
struct readings {
    bool has_failed; /* With the cause in *err. */
    struct error *err;

    struct condition_cursor condition;
    int64_t work;
    int64_t standstill_after, standstill_until; /* A part of one that was too long to cross. */
};

/* It borrows all three. Release the result with readings_free(). */
struct readings readings_start(const struct feature_spec *spec, const struct sample_source *source,
                               struct error *err);
void readings_free(struct readings *readings);

/* `of` need only have a role and a channel. */
struct reading readings_newest(struct readings *readings, const struct feature_source *of,
                               int64_t time);

/* The same, among the steps in which the machine runs. */
struct reading readings_newest_running(struct readings *readings, const struct feature_source *of,
                                       int64_t time);

/* In the last step that has ended by this time. */
enum machine_state readings_machine_state(struct readings *readings, int64_t time);

#endif
