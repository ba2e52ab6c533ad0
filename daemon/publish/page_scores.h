/* What the status page reads for a monitor's plots: its scores, and the channels that an alarm
 * blames. They are as recorded or, where nothing was, as the serving version scores the rows now.
 *
 * If that would take more rows than the page may score, it takes short runs from all over. */
#ifndef PUBLISH_PAGE_SCORES_H
#define PUBLISH_PAGE_SCORES_H

#include "publish/status.h"
#include "report/alarms.h"
#include "store/reader.h"

struct page_scores_request {
    struct store_reader *reader;
    const struct record_batch *unstored;
    const struct model_status *model; /* A monitor with a version. */
    int64_t most_samples;             /* To read for one plot, which bounds the work. */
};

/* Where a plot's values have come from. Start from {0}. */
struct provenance {
    int64_t recorded, fitted; /* Rows. */
    bool is_thinned;          /* Rows without a record have been left out. */
    bool met_damage;
};

/* The time of the newest row that there is to plot. */
int64_t page_scores_newest(const struct model_status *model);

/* The span that a range stands for. `now` is INT64_MAX if the clock is in doubt. */
int page_scores_find_span(const struct page_scores_request *request, struct page_range range,
                          int64_t now, struct plot_span *span, struct error *err);

/* Each starts its plot, and leaves it fit to be drawn after a failure too. */
int page_scores_read(const struct page_scores_request *request, struct plot_span span,
                     struct score_plot *plot, struct provenance *provenance, struct error *err);
int page_scores_read_alarm(const struct page_scores_request *request, const struct alarm *alarm,
                           struct alarm_plots *plots, struct provenance *provenance,
                           struct error *err);

#endif
