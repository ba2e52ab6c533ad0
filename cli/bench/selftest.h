/* Tries one back end out, in a process of its own, so that a crash or a hang is a finding. */
#ifndef BENCH_SELFTEST_H
#define BENCH_SELFTEST_H

#include <tanhd/run.h>

struct selftest {
    struct tanhd_error problem; /* TANHD_OK if the back end works. */
    char details[TANHD_MESSAGE_SIZE];
    double tanh_error; /* The largest seen, or NaN if the test did not get there. */
    double loss;       /* Reached on a small problem, or NaN likewise. */
};

/* The calling process must not have used the GPU. */
void selftest_run(enum tanhd_backend backend, const struct tanhd_options *options,
                  struct selftest *result);

#endif
