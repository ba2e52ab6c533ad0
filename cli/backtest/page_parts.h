/* The sections of a backtest's page. For this folder only. */
#ifndef BACKTEST_PAGE_PARTS_H
#define BACKTEST_PAGE_PARTS_H

#include "backtest/page.h"
#include "report/html.h"

/* One target's figures in a result. Errors are mean absolute ones, or shares of wrong classes. */
struct standing {
    int64_t scored;
    double error, rmse, coverage, interval;
    double baselines[BASELINES]; /* NaN for one that does not apply. */
    enum baseline best;
};

struct standing page_standing(const struct backtest *backtest, const json_t *result, size_t target);

/* A field of an object; "" or 0 if there is none of that type. */
const char *page_text(const json_t *object, const char *key);
int64_t page_integer(const json_t *object, const char *key);

int page_write_target(FILE *out, const struct backtest *backtest, const json_t *result,
                      size_t target, struct error *err);
void page_write_rounds(FILE *out, const struct backtest *backtest, const json_t *result);

/* A time of a result, for people. Returns `text`. */
const char *page_time(const json_t *object, const char *key, char text[HTML_FIGURE_SIZE]);

#endif
