/* What the parts of the status page share. For this folder only. */
#ifndef PUBLISH_PAGE_PARTS_H
#define PUBLISH_PAGE_PARTS_H

#include <stdint.h>
#include <stdio.h>

#include "publish/reading.h"
#include "publish/replay.h"
#include "publish/snapshot.h"
#include "report/html.h"
#include "store/reader.h"

struct sheet {
    FILE *out;
    const struct snapshot *snapshot;
    struct store_reader *reader; /* NULL if the store cannot be read. */
    int64_t now;
};

/* "3.5m ago", "in 2h", or a dash if the object has no such time. Returns `text`. */
#define SHEET_AGE_SIZE (HTML_FIGURE_SIZE + 8)
const char *sheet_age(const struct sheet *sheet, const json_t *object, const char *path,
                      char text[SHEET_AGE_SIZE]);

/* The model's name, as a link to its own page. */
void sheet_link_model(const struct sheet *sheet, const char *name);

/* An "error" or "baseline_error" of a comparison. Returns `text`. */
const char *sheet_error(const json_t *comparison, const char *key, char text[HTML_FIGURE_SIZE]);

/* The value that a model predicts now for a target, or a dash. May return `text`. */
const char *sheet_prediction(const json_t *model, const char *target, char text[HTML_FIGURE_SIZE]);

/* A model's section, for which it reads up to so many samples. */
void sheet_write_model(const struct sheet *sheet, const char *name, int64_t samples);
void sheet_write_channels(const struct sheet *sheet);

/* One target's plots. `history` is the model's newest rounds. */
struct plotted_model {
    const char *name;
    const json_t *status, *journal, *history;
    const struct material *material;
    const struct replay *replay;
};

void sheet_write_plots(const struct sheet *sheet, const struct plotted_model *model, size_t target);

#endif
