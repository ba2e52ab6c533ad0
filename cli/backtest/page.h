/* A backtest as one HTML file, which needs no other. */
#ifndef BACKTEST_PAGE_H
#define BACKTEST_PAGE_H

#include <stdio.h>

#include <jansson.h>

#include "backtest/backtest.h"

/* For a backtest that had `evidence`, and has run. It also shows the result's `files` and
 * `backend`, if they are there. Fails only without memory; look at ferror(out) too. */
int page_write(FILE *out, const struct backtest *backtest, const json_t *result, struct error *err);

#endif
