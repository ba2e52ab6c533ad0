/* The section of a backtest's page that is about one target. */
#ifndef BACKTEST_PAGE_TARGET_H
#define BACKTEST_PAGE_TARGET_H

#include <stdio.h>

#include "backtest/backtest.h"

int page_write_target(FILE *out, const struct backtest *backtest,
                      const struct backtest_result *result, size_t target, struct error *err);

#endif
