/* A backtest as one HTML file, which needs no other. */
#ifndef BACKTEST_PAGE_H
#define BACKTEST_PAGE_H

#include "backtest/backtest.h"
#include <stdio.h>

struct backtest_page {
    const struct backtest *backtest; /* It had `report_data`, and has run. */
    const struct backtest_result *result;
    const char *const *files;
    size_t file_count;
    const char *backend;
};

/* Fails only without memory; look at ferror(out) too. */
int page_write(FILE *out, const struct backtest_page *page, struct error *err);

#endif
