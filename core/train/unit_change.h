/* Finds out whether some rows differ from the rest only in the unit of one channel: a transmitter
 * that has been rescaled, replaced, or wired backwards. */
#ifndef TRAIN_UNIT_CHANGE_H
#define TRAIN_UNIT_CHANGE_H

#include "train/reference.h"
#include "train/row_profile.h"

/* A value becomes value * gain + offset. */
struct unit_change {
    const struct feature_source *source; /* In the reference's spec. */
    double gain, offset;
};

struct unit_change unit_change_inverse(struct unit_change change);

/* Converts the features and labels of the rows from `first` up to `end`, in place. */
void unit_change_apply(const struct unit_change *change, const struct feature_spec *spec,
                       const struct dataset *dataset, size_t first, size_t end);

/* The column that best shows a channel's level, or SIZE_MAX if it has none. */
size_t unit_change_column(const struct feature_spec *spec, const struct feature_source *source);

/* If a channel changes its unit at row `first`, some later rows still read older values of it, and
 * no one unit suits them. Returns the first row that does not, or `end`. A NULL source means any.
 */
size_t unit_change_first_unmixed(const struct feature_spec *spec,
                                 const struct feature_source *source, const struct dataset *rows,
                                 size_t first, size_t end);

#define UNIT_CHANGE_FEWEST_ROWS 32 /* That can show a unit. */

/* Asks for the unit of the rows from `first` up to `end`. */
struct unit_query {
    const struct reference *reference;
    const struct dataset *rows;
    size_t first, end;
    const bool *is_unusual; /* [rows]. The others show what the reference's units look like. */
    const bool *is_tried;   /* [channels], or NULL for all. */
    /* The rows fit roughly already, so any gain will do. The unusual ones among them do not count.
     */
    bool refines;
};

/* Returns 1, with a change after which the reference fits those rows clearly better, and about as
 * well as the usual ones. Or returns 0 if there is none, or -1. */
int unit_change_find(struct unit_change *change, const struct unit_query *query, struct error *err);

#endif
