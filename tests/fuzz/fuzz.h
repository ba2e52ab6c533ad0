/* What every fuzz target shares. A property that does not hold aborts, which libFuzzer reports. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sample.h"
#include "base/times.h"

#define FUZZ_NOW (1767225600 * SECOND) /* 2026-01-01 */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void fuzz_fail(const char *file, int line, const char *what);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* For a call that must work. `message` is read only if it does not. */
#define REQUIRE_OK(condition, message)                                                             \
    ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, message))

/* Counts something that a parser took. The count is printed at the end, and a test fails on 0:
 * seeds that have gone stale would leave it trying nothing but refusals. */
void fuzz_count_accepted(void);

/* A refusal has a code and a message. Start the error from {0}, or this proves nothing. */
void require_refusal(const struct error *err);

/* A sample keeps the promises of sample.h, and its time reads back from text. */
void require_sample(const struct sample *sample);

/* The bytes and a NUL, with nothing readable behind them. The caller frees it. */
char *fuzz_text(const void *data, size_t size);

/* Ends the line at *rest, moves *rest to the next, and returns the line. At the end that is "". */
char *fuzz_next_line(char **rest);

#endif
