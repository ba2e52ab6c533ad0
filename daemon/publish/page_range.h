/* The range of time that the status page plots, as its address gives it, and the links to others.
 */
#ifndef PUBLISH_PAGE_RANGE_H
#define PUBLISH_PAGE_RANGE_H

#include <stdio.h>

#include "base/error.h"
#include "report/grid.h"

/* {0} is the default. */
struct page_range {
    int64_t length; /* Or 0, for as long as the newest labels take. */
    bool has_end;   /* Otherwise it ends with each model's newest data. */
    int64_t end;
};

/* From the parameters `range` and `to`, which may be NULL. ERROR_BAD_REQUEST. */
int page_range_parse(struct page_range *range, const char *length, const char *end, int64_t now,
                     struct error *err);

/* Where a span ends whose data end at `end`. It reaches the present if that is near, so that the
 * newest rounds are on it. */
int64_t page_range_end_or_now(struct page_range range, int64_t end, int64_t length, int64_t now);

/* Writes "from … to …". */
void page_range_write_span(FILE *out, struct plot_span span);

/* Writes "href='…'" for this range of a model's own page or, if that is NULL, of the overview.
 * `channel_page` counts from 1, and is 0 for none. */
void page_range_write_href(FILE *out, struct page_range range, const char *model,
                           size_t channel_page);

/* Links to the usual lengths, and to the ranges before and after `shown`. */
void page_range_write_picker(FILE *out, struct page_range range, const char *model,
                             struct plot_span shown, int64_t now);

#endif
