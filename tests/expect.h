/* cmocka with the headers that it needs, and checks of errors and numbers. */
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

static inline void expect_text_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

/* For a call that returns 0 or -1, or for `pointer ? 0 : -1`. */
static inline void expect_success(int result, const struct error *err)
{
    if (result < 0)
        fail_msg("%s", err->message);
}

static inline void expect_near(double got, double want)
{
    if (!(fabs(got - want) <= 1e-9 * fmax(1, fabs(want))))
        fail_msg("got %.17g, not %.17g", got, want);
}

#endif
