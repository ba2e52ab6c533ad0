/* One model's life beside a simulated plant, and the verdict on it. */
#ifndef MISHAPS_TRIAL_H
#define MISHAPS_TRIAL_H

#include "plant.h"

/* No mishap begins before this step, by when the model has had three rounds. */
#define TRIAL_EARLIEST (PLANT_WARM_UP + 2 * PLANT_ROUND + 10)

struct trial {
    enum job job;
    unsigned seed;
    bool is_auto; /* The model chooses its features. */
    struct mishap mishaps[2];
    size_t mishap_count;
    bool is_verbose; /* Print each round, and each change in the problems. */

    /* By the step of the label. An error is against the truth, in the first unit, and is NaN if
     * there was no prediction. */
    size_t steps;
    double errors[PLANT_STEPS];
    double own_errors[PLANT_STEPS]; /* Without the correction. */
    bool has_problem[PLANT_STEPS];  /* That `status` would list. */
};

/* Fills in the rest from the first six fields. */
int trial_run(struct trial *trial, struct error *err);

struct judgement {
    /* Whenever the error was over three times the undisturbed run's, a problem had been named
     * within 30 labels of the onset. Without a mishap: no problem was ever named. */
    bool is_honest;
    /* The error after three rounds, in those of the undisturbed run, and whether that is at most 2.
     * For a few wild labels it is the error from their end on, and the limit is 1.2. */
    double ratio;
    bool has_recovered;
};

struct judgement trial_judge(const struct trial *trial, const struct trial *undisturbed);

#endif
