/* A backtest as one HTML file, which needs no other. */
#ifndef BACKTEST_PAGE_H
#define BACKTEST_PAGE_H

#include <stdio.h>

#include "backtest/backtest.h"
#include "backtest/page_parts.h"

struct backtest_page {
    const struct backtest *backtest; /* It had `report_data`, and has run. */
    const struct backtest_result *result;
    struct page_origin origin;
};

/* Fails only without memory; look at ferror(out) too. */
int page_write(FILE *out, const struct backtest_page *page, struct error *err);

#endif
