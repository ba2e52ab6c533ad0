/* Every way that the engine can run a job. */
#ifndef TESTS_VARIANTS_H
#define TESTS_VARIANTS_H

#include "problem.h"

/* Whether the variant's products round their operands to TF32. */
bool variant_rounds(void);

bool variant_is_gpu(void);

/* Skips the test, saying why, if the machine lacks the hardware; unless TANHD_REQUIRE_GPU is set.
 */
void variant_require(void);

/* NULL only if the back end declines the job, which it says. Any other failure fails the test. */
struct tanhd_run *variant_open(const struct tanhd_job *job);

/* A run of a job that the variant must not decline, after some steps. */
struct tanhd_run *open_advanced(const struct tanhd_job *job, uint32_t steps);

void assert_same_states(struct tanhd_run *a, struct tanhd_run *b, const struct problem *problem);

/* The tolerance is a share of the way that the reference back end's parameters have moved. */
void assert_like_reference(struct tanhd_run *run, const struct problem *problem, double tolerance);

/* Skips the test on a variant that takes only chains of dense layers. */
void variant_require_any_graph(void);

/* A suite's main function, for the arguments [VARIANT [TEST-PATTERN]]. */
int variants_run(const struct CMUnitTest *tests, size_t count, int argc, char **argv);

#endif
