/* The status page's plots of one target, and the words that say what they show. */
#ifndef PUBLISH_PAGE_PLOTS_H
#define PUBLISH_PAGE_PLOTS_H

#include <stdio.h>

#include "publish/page_rows.h"
#include "publish/status.h"
#include "report/lanes.h"

/* What the page shows of a model's history, oldest first. A thousand whole reports would take
 * megabytes. */
struct page_history {
    struct page_round {
        int64_t time; /* STATUS_NO_TIME if the entry is damaged. */
        int64_t version;
        enum verdict_outcome outcome;
        char cause[16];
        char *reason; /* Or the failure. */
    } * rounds;
    size_t count, capacity;
};

/* Adds the verdicts of a model that has a version, and those of the marks that concern it. */
void page_plots_add_history(struct plot_lanes *lanes, const struct model_status *model,
                            const struct page_history *history, const struct mark_list *marks);

struct plotted_model {
    const struct model_status *status; /* It has a version. */
    const struct page_history *history;
    const struct page_rows_request *request;
    const struct page_rows *rows;
};

void page_plots_write(FILE *out, const struct plotted_model *model, size_t target);

/* The present curve with its band. The model must have a prediction, and a range of horizons. */
void page_plots_write_curve(FILE *out, const struct model_status *model, size_t target);

#endif
