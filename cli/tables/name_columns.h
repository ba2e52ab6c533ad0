/* Decides which columns name the source of each row, when the user has not said. */
#ifndef TABLES_NAME_COLUMNS_H
#define TABLES_NAME_COLUMNS_H

#include "tables/survey.h"

/* Sets *chosen to a bit for each of the survey's keys that does. Fails,
 * naming --name, if the table could be read either way. */
int name_columns_choose(struct survey *survey, const struct layout *layout, unsigned *chosen,
                        struct error *err);

#endif
