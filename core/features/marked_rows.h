/* Which of a model's rows touch a mark that keeps them from teaching it.
 *
 * A mark without a channel takes every row that overlaps it, from the row's oldest lag to its
 * label. A mark of a channel takes the rows that read that channel within the mark, as a label or
 * as a feature, and those that go on holding a sample from within it. */
#ifndef FEATURES_MARKED_ROWS_H
#define FEATURES_MARKED_ROWS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/feature_spec.h"
#include "features/marks.h"
#include "features/source.h"

/* Whether a mark is about this model, or about a channel that it reads. `model` may be NULL. */
bool mark_concerns(const struct mark *mark, const char *model, const struct feature_spec *spec);

/* Times of labels, with both ends included. */
struct label_span {
    int64_t first, last;
};

/* The spans are in order, and do not overlap. */
struct marked_rows {
    struct label_span *spans;
    size_t count, capacity;
};

/* Finds those whose labels lie in (after, until], and perhaps more. Release them with
 * marked_rows_free(), also after a failure. */
int marked_rows_read(struct marked_rows *marked, const struct feature_spec *spec,
                     const struct sample_source *source, int64_t after, int64_t until,
                     struct error *err);
void marked_rows_free(struct marked_rows *marked);

/* The span that holds the row whose label's step ends at this time, or NULL. */
const struct label_span *marked_rows_find(const struct marked_rows *marked, int64_t label_time);

#endif
