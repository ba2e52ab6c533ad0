/* A stretch of labelled rows, with the errors on them of the serving version, of its blend with the
 * peers, and of a rival. */
#ifndef EVALUATE_SCORED_ROWS_H
#define EVALUATE_SCORED_ROWS_H

#include "evaluate/committee.h"
#include "evaluate/error_tracker.h"
#include "features/dataset.h"

/* Of a flood of labels, such as an import, only the newest are taken: a commit waits for them. */
#define SCORED_ROWS_MOST_BYTES ((size_t)16 << 20)
#define SCORED_ROWS_MOST_BORROWED 512 /* Likewise, the rows that peers are asked about. */

/* Start from {0}, set the first two, and build `rows`. Errors are [rows][values]. */
struct scored_rows {
    const struct model_bundle *serving;
    const struct committee *committee; /* One that has been ranked, or NULL. */
    struct dataset rows;

    double *outputs; /* [rows][outputs]: the version's, until a row is blended. */
    double *errors;
    double *rival_errors; /* NULL without a rival. NaN for a row that it lacks. */

    /* NULL without a committee. */
    double *served_errors; /* The version's, until a row is blended. */
    double *borrowed;      /* The committee's outputs, from this row on: */
    size_t first_borrowed;
};

void scored_rows_free(struct scored_rows *scored);

/* Fills in the rest. `rival` may be NULL. */
int scored_rows_score(struct scored_rows *scored, const struct model_bundle *rival,
                      const struct sample_source *source, struct error *err);

/* Blends a row by the shares that the tracker has evidence for. If it `is_live`, the row then adds
 * to that evidence. */
void scored_rows_blend(const struct scored_rows *scored, size_t row, struct error_tracker *tracker,
                       bool is_live);

#endif
