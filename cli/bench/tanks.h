/* The benchmark's workload with equations: two simulated tanks, of which one is observed. */
#ifndef BENCH_TANKS_H
#define BENCH_TANKS_H

#include <tanhd/run.h>

#include "base/error.h"

#define TANKS_NAME "tanks"

struct tanks;

/* Fills in a job's graph and rows, which last until the result is released with tanks_free(). */
struct tanks *tanks_create(const char *layers, size_t stretches, struct tanhd_job *job,
                           struct error *err);
void tanks_free(struct tanks *tanks); /* Accepts NULL. */

#endif
