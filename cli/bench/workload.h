/* The benchmark's workloads, timed through the code that rounds train with. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "train/runner.h"

/* Inputs are uniform random, and each target is the sine of their scaled sum. A step is forward,
 * backward and Adam on one shuffled batch, with squared error. The rows of "tanks" are instead
 * segments of a series, for multiple shooting. */
struct workload {
    const char *name, *layers;
    size_t inputs, batch, rows;
    size_t members; /* 0: eight for each of the GPU's multiprocessors, or eight without a GPU. */
};

extern const struct workload workloads[];
extern const size_t workload_count;

/* NULL if there is none by that name. */
const struct workload *workload_find(const char *name);

struct workload_timing {
    size_t members;
    uint32_t steps;
    double step_seconds; /* The median of a few runs. */
    double loss;         /* The first member's, on all rows. */
};

/* Trains for `steps` or, if that is 0, for as many as take about `seconds`. The runner says which
 * back end to use by having reasons against the others, and is left as the last run leaves it. */
int workload_time(const struct workload *workload, struct runner *runner, uint32_t steps,
                  double seconds, struct workload_timing *timing, struct error *err);

/* Seconds for one prediction by `members` networks of the workload's shape. */
int workload_time_prediction(const struct workload *workload, size_t members, double *seconds,
                             struct error *err);

/* A yardstick for the CPU kernels: the most multiply-adds of floats that one core does in a second,
 * in the instructions that the vector kernels use; or 0 on a processor that has none.
 * Takes about a tenth of a second. */
double peak_multiply_adds(void);

#endif
