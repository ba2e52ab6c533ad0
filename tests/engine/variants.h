/* Every way that the engine can run a job. */
#ifndef TESTS_VARIANTS_H
#define TESTS_VARIANTS_H

#include "problem.h"

struct variant {
    const char *name;
    enum tanhd_backend backend;
    struct tanhd_options options;
    const char *hidden_symbol; /* The libraries seem to lack it. */
};

extern const struct variant variants[];
extern const size_t variant_count;

/* Makes it the one that variant_open() uses, and finds out whether this machine can run it. */
void variant_select(const struct variant *variant);

/* Whether the variant's products round their operands to TF32. */
bool variant_rounds(void);

/* Skips the test, saying why, if the machine lacks the hardware; unless TANHD_REQUIRE_GPU is set.
 */
void variant_require(void);

/* NULL only if the back end declines the job, which it says. Any other failure fails the test. */
struct tanhd_run *variant_open(const struct tanhd_job *job);

#endif
