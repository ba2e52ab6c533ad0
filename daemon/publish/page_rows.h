/* What the status page reads for one model's plots: the span that they cover, the labels in it,
 * and for each label the prediction that was recorded or, failing that, the serving version's fit.
 *
 * Labels are read from the newest back, in short runs. If a range has more than the page may read,
 * stretches between the runs are skipped, so that the runs are spread over all of it. */
#ifndef PUBLISH_PAGE_ROWS_H
#define PUBLISH_PAGE_ROWS_H

#include "models/version.h"
#include "publish/page_range.h"
#include "store/record_reader.h"

#define PAGE_MOST_TARGETS 12

struct page_rows_request {
    struct store_reader *reader;
    const struct record_batch *unstored;
    const char *model;
    const struct model_version *serving;
    size_t targets; /* The first so many are read: 1 to PAGE_MOST_TARGETS. */
    struct page_range range;
    int64_t now;          /* INT64_MAX if the clock is in doubt. */
    int64_t newest_label; /* None is sought beyond this time. */
    int64_t most_samples; /* To read in all, which bounds the work. */
};

struct page_row {
    int64_t time;      /* Of its label. */
    bool has_label;    /* One without is a fit, and comes after the newest label. */
    bool is_fit;       /* Nothing was recorded around this time. */
    bool follows_skip; /* Rows just before it may not have been read. */
    struct page_value {
        double actual, predicted; /* Either may be NaN. */
    } values[PAGE_MOST_TARGETS];
};

struct page_rows {
    struct plot_span span;
    struct page_row *items; /* Those within the span, oldest first. */
    size_t count, capacity;
    int64_t spacing;      /* That is usual between labels. */
    int64_t longest_skip; /* Or 0 if none was needed. */
    bool is_cut;          /* Labels are missing, beyond those skipped, for want of samples. */

    struct record_reader *predictions[PAGE_MOST_TARGETS];
    struct mark_list marks; /* Within the span, of any model. */
};

/* Fails if the range has no end of its own, and there is nothing to plot. Release the rows with
 * page_rows_free(), after a failure too. They borrow the request's `reader` and `unstored`. */
int page_rows_read(struct page_rows *rows, const struct page_rows_request *request,
                   struct error *err);
void page_rows_free(struct page_rows *rows); /* Accepts one that is all zero. */

#endif
