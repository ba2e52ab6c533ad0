/* A special format is a file that is not a delimited table with one header. Its reader turns it
 * into rows of named fields. Times, values and sources are then read as in any table. */
#ifndef TABLES_FORMAT_H
#define TABLES_FORMAT_H

#include "tables/options.h"
#include "tables/row_spool.h"
#include "tables/text_lines.h"

struct format {
    const char *name; /* For the report. */

    /* Whether a line is of this format. With `has_signature`, one such line among the first shows
     * what the file is. Otherwise half of them must be. */
    bool (*claims)(const char *line);
    bool has_signature;

    /* It writes with row_spool_add_reading(), and so has named each channel itself. */
    bool names_channels;

    /* Reads the whole file, and counts in source->passed the lines that gave no row. */
    int (*read)(const struct line_source *source, const struct table_options *options,
                struct row_spool *rows, struct error *err);
};

extern const struct format influx_csv_format, json_lines_format, labview_format,
    line_protocol_format, serial_monitor_format, tegrastats_format;

#endif
