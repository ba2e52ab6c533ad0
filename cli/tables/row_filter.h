/* Tells a delimited table's rows from its other lines: comments, totals, repeated headers, a
 * footer, and a last line that was only half written. */
#ifndef TABLES_ROW_FILTER_H
#define TABLES_ROW_FILTER_H

#include "tables/layout.h"

/* Give it each record in turn. Returns 1 for a row, which then has all the columns; 0 for what is
 * passed over, and counted in *passed; or -1 for a row with too few fields or too many, or one
 * that comes after what seemed to be the footer. */
int row_filter_take(const struct layout *layout, struct record *record, struct passed_over *passed,
                    struct error *err);

#endif
