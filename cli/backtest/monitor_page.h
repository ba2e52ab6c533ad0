/* A monitor's backtest as one HTML file, which needs no other. */
#ifndef BACKTEST_MONITOR_PAGE_H
#define BACKTEST_MONITOR_PAGE_H

#include "backtest/monitor_backtest.h"
#include "backtest/page_parts.h"

struct monitor_page {
    const struct monitor_backtest *backtest; /* It had `data`, and has run. */
    const struct monitor_result *result;
    const char *baseline; /* The file that it learned from, or NULL. */
    struct page_origin origin;
};

/* Fails only without memory; look at ferror(out) too. */
int monitor_page_write(FILE *out, const struct monitor_page *page, struct error *err);

#endif
