/* A simulated machine, and what can go wrong with it and its sensors. All follows from a seed. */
#ifndef MISHAPS_PLANT_H
#define MISHAPS_PLANT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/times.h"
#include "features/sample_set.h"

#define PLANT_STEP (10 * MINUTE)
#define PLANT_ROUND 144    /* Steps between rounds. */
#define PLANT_WARM_UP 2400 /* Steps before the first. */
#define PLANT_STEPS 8400   /* In all. */

enum job {
    JOB_SOFT_SENSOR,
    JOB_FORECAST,
    JOB_CLASSIFIER,
    JOBS
};

extern const char *const job_names[JOBS];

/* A configuration with one model, of half the default members and steps, to save time. Its
 * features are given, or else it has `features = auto`. */
const char *job_configuration(enum job job, bool is_auto);

enum mishap_kind {
    MISHAP_STUCK_INPUT,
    MISHAP_STUCK_LABEL,
    MISHAP_DEAD_INPUT,
    MISHAP_WILD_INPUT,
    MISHAP_INPUT_RESCALED_FOR_A_WHILE,
    MISHAP_LABEL_RESCALED_FOR_A_WHILE,
    MISHAP_INPUT_RESCALED,
    MISHAP_LABEL_RESCALED,
    MISHAP_FEW_WILD_LABELS,
    MISHAP_WILD_LABELS,
    MISHAP_MISSING_LABELS,
    MISHAP_STANDSTILL,
    MISHAP_GAP,
    MISHAP_UNLISTED_CLASS,
    MISHAP_NEW_CLASS,
    MISHAP_KINDS
};

extern const char *const mishap_names[MISHAP_KINDS];

bool mishap_applies(enum mishap_kind kind, enum job job);

struct mishap {
    enum mishap_kind kind;
    size_t onset, end; /* Steps. One that is for good ends at PLANT_STEPS. */
    size_t input;      /* That it strikes, if any. */
    double gain, offset;
};

/* For erand48(). */
void plant_seed(unsigned short random[3], unsigned seed, unsigned stream);

/* Begins at `earliest` or up to `spread` steps later. */
struct mishap mishap_draw(enum mishap_kind kind, size_t earliest, size_t spread,
                          unsigned short random[3]);

struct plant {
    struct sample_set *samples;
    /* What a sound sensor would give as each step's label, in the unit that has come to stay, and
     * the size of that unit. */
    double truth[PLANT_STEPS], gain[PLANT_STEPS];
};

/* The same seed gives the same machine and noise, whatever the mishaps. Release `samples` with
 * sample_set_free(), also after a failure. */
int plant_run(struct plant *plant, enum job job, unsigned seed, const struct mishap *mishaps,
              size_t count, struct error *err);

#endif
