/* Runs a function on a thread of its own, and counts what a loop with a deadline must not do. */
#ifndef TESTS_GUARD_H
#define TESTS_GUARD_H

#include <pthread.h>
#include <stddef.h>

struct guard {
    void (*work)(void *context);
    void *context;

    pthread_t thread;
    const char *unguarded; /* Why nothing could be counted, or NULL. */
    size_t allocations;    /* Releases too. */
    size_t locks;
    size_t system_calls; /* None of them is carried out. */
};

/* One at a time. Set `work` and `context`, and read the rest after guard_join(). */
void guard_start(struct guard *guard);
void guard_join(struct guard *guard);

#endif
