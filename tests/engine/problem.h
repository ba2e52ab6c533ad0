/* Seeded training problems for the engine's tests. */
#ifndef TESTS_PROBLEM_H
#define TESTS_PROBLEM_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <tanhd/run.h>

#include "graph/graph.h"
#include "support/support.h"

/* Fails the test with the library's own message. `err` must be in scope. */
#define ASSERT_OK(condition)                                                                       \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s: %s", #condition, err.message);                                           \
    } while (0)

/* Written so that NaN fails. */
#define ASSERT_AT_MOST(value, limit, what)                                                         \
    do {                                                                                           \
        const double measured = (value);                                                           \
        if (!(measured <= (limit)))                                                                \
            fail_msg("%s: %s is %g; expected at most %g", what, #value, measured,                  \
                     (double)(limit));                                                             \
    } while (0)

struct shape {
    const char *layers;
    size_t inputs, rows, batch;
    enum tanhd_loss loss;
    size_t members; /* 0 is 1. */
};

struct problem {
    struct tanhd_job job;
    struct tanhd_graph *graph;
    float *features, *labels, *row_weights;
    struct tanhd_member *members;
    size_t size; /* Of one member's parameters. */
};

/* Member 0 is plain Adam. The others have decay, row weights and a falling rate. */
struct problem problem_create(const struct shape *shape);
void problem_free(struct problem *problem);

/* Returns a member's parameters, mean and square in one array that the caller frees. */
float *state_of(struct tanhd_run *run, const struct problem *problem, size_t member);

#endif
