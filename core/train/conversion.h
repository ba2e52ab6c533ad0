/* Brings all rows of a window into the units of its newest ones.
 *
 * It takes two steps. The rows are first converted to the units that a reference model has learned,
 * so that the model can judge them all. Once faults have been set aside, they are converted on. */
#ifndef TRAIN_CONVERSION_H
#define TRAIN_CONVERSION_H

#include "train/unit_change.h"

/* Start from {0} with the first two fields set, and release with conversion_free(). */
struct conversion {
    const struct reference *reference;
    struct dataset rows; /* A view of the window, until one is converted. Then a copy. */
    bool owns_rows;
    bool *is_cut; /* [rows]. Some channel has a break there. */

    /* What has been converted to the reference's units. */
    struct converted_range {
        size_t first, end;
        struct unit_change change;
    } * ranges;
    size_t count, capacity;
};

/* `is_odd` has the rows of the stretches that the reference plainly does not fit. */
int conversion_to_reference(struct conversion *conversion, const bool *is_odd, struct error *err);

/* Whether a row's lags or label may lie on both sides of a change, so that no unit suits it. */
bool conversion_is_at_border(const struct conversion *conversion, size_t row);

struct conversion_result {
    size_t converted;    /* Rows that are not `dropped`, and no longer as they came. */
    bool is_new;         /* The newest rows have a unit that the reference has not learned. */
    const char *channel; /* Of the first change found, in the reference's spec. */
};

/* Only if there are any `ranges`. */
int conversion_to_newest(struct conversion *conversion, const bool *dropped,
                         struct conversion_result *result, struct error *err);

/* Makes `rows` a copy that may be changed, unless it is one. */
int conversion_own_rows(struct conversion *conversion, struct error *err);
void conversion_free(struct conversion *conversion);

#endif
