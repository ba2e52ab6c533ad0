/* Reads marks from a file: what `tanhctl marks --json` prints, or a table with the columns from, to
 * and kind, and perhaps model, channel and note. */
#ifndef TABLES_MARK_FILE_H
#define TABLES_MARK_FILE_H

#include "features/marks.h"
#include "tables/options.h"

/* Adds them to the list. Of the options, only the zone and the order of dates count. Fails with
 * ERROR_BAD_REQUEST, and a message that names the file and the line. */
int mark_file_read(const char *path, const struct table_options *options, struct mark_list *marks,
                   struct error *err);

#endif
