/* Finds out whether some rows differ from the rest only in the unit of one channel: a transmitter
 * that has been rescaled, replaced, or wired backwards. */
#ifndef TRAIN_UNIT_CHANGE_H
#define TRAIN_UNIT_CHANGE_H

#include "train/reference.h"
#include "train/row_profile.h"

/* A value becomes value * gain + offset. */
struct unit_change {
    const char *channel; /* In the reference's spec. */
    double gain, offset;
};

struct unit_change unit_change_inverse(struct unit_change change);

/* Converts the features and labels of the rows from `first` up to `end`, in place. */
void unit_change_apply(const struct unit_change *change, const struct feature_spec *spec,
                       const struct dataset *dataset, size_t first, size_t end);

/* The reference fits the `usual` rows, but not the `odd` ones. Returns 1, with the change that
 * makes it fit those too, or 0 if there is none, or -1. */
int unit_change_find(struct unit_change *change, const struct reference *reference,
                     const struct row_profile *usual, const struct row_profile *odd,
                     struct error *err);

/* Sets the gain and offset with which the reference fits `rows` best, for the channel that `change`
 * names. */
int unit_change_fit(struct unit_change *change, const struct reference *reference,
                    const struct row_profile *usual, const struct row_profile *rows,
                    struct error *err);

#endif
