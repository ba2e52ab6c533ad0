/* What a backtest's page draws, gathered row by row in memory that does not grow. */
#ifndef BACKTEST_EVIDENCE_H
#define BACKTEST_EVIDENCE_H

#include <stdint.h>

#include <jansson.h>

#include "backtest/course.h"
#include "backtest/figures.h"
#include "backtest/importance.h"
#include "backtest/stretch.h"

#define EVIDENCE_MOST_TARGETS 8 /* Later ones get figures, but no plots. */

/* Its times are those of the labels, so a forecast is drawn where it came true. */
struct target_evidence {
    union course course;
    struct plot_marks marks;
    struct plot_trace errors, baseline_errors[BASELINES], covered;
    struct stretches stretches;
};

/* Start from {0}, and release with evidence_free() whatever has happened. */
struct evidence {
    const struct row_recipe *rows;
    struct target_evidence *targets;
    size_t target_count;
    int64_t *confusion; /* [measured][predicted], for classes. */
    struct importance *importance;
};

/* For the rows from one time to another. The recipe must outlive the evidence. */
int evidence_start(struct evidence *evidence, const struct row_recipe *rows, int64_t from,
                   int64_t to, struct error *err);
void evidence_free(struct evidence *evidence);

void evidence_add_row(struct evidence *evidence, int64_t time, const struct outcome *outcomes);

/* Takes an event, or an entry of the history. */
void evidence_add_mark(struct evidence *evidence, json_t *entry);

/* Marks the result's `history`, and adds `importance` to each of its `targets`. */
void evidence_finish(struct evidence *evidence, json_t *result);

#endif
