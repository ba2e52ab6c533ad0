/* Screens a window for stretches that must not be learned as they are: a sensor's fault, an episode
 * that is over, or rows from before a change of unit. */
#ifndef TRAIN_SCREENING_H
#define TRAIN_SCREENING_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "model/model_bundle.h"

/* So many rows show that something is more than a passing fault. */
#define SCREENING_LASTING_ROWS 32

/* Start from {0}, and release with screening_free(). */
struct screening {
    struct dataset rows; /* To learn from. Never empty. */
    bool owns_rows;      /* Otherwise they are a view of the window. */
    bool is_done;        /* The reference fitted enough rows to judge the others. */

    size_t set_aside, converted;
    /* The newest rows have another unit or follow another law than the reference has learned, and
     * `rows` are like them. */
    bool starts_over;
    /* The newest rows have been set aside for labels of an unusual size, which may be in a new
     * unit. */
    bool doubts_labels;
    char channel[NAME_SIZE]; /* That was converted, or empty. */
};

/* Judges the window's rows by how a model with the same features predicts them. Without such a
 * `reference`, all pass. Its round has had this window's rows up to the time `seen_until`. If it
 * `trusts_newest`, it sets no stretch aside that is still going on. */
int screening_run(struct screening *screening, const struct dataset *window,
                  const struct model_bundle *reference, int64_t seen_until, bool trusts_newest,
                  struct error *err);
void screening_free(struct screening *screening); /* Leaves it all zero. */

#endif
