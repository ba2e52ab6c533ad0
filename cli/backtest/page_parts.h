/* What the reports of a model and of a monitor have in common. */
#ifndef BACKTEST_PAGE_PARTS_H
#define BACKTEST_PAGE_PARTS_H

#include <stdio.h>

#include "config/settings.h"
#include "train/round_report.h"

struct page_origin {
    const char *const *files;
    size_t file_count;
    const char *backend;
};

/* Folded tables: of all verdicts, and of the setbacks. */
void page_write_history(FILE *out, const struct round_report *history, size_t count);

/* Writes what comes before an item of a list, and says whether the item should follow. */
bool page_list_goes_on(FILE *out, size_t index, size_t count);

/* Each writes entries of a <dl>. */
void page_write_item(FILE *out, const char *key, const char *value);
void page_write_channels(FILE *out, const char *key, const struct channel_spec *channels,
                         size_t count);
void page_write_schedule(FILE *out, const struct model_settings *model);
void page_write_origin(FILE *out, const struct page_origin *origin);

#endif
