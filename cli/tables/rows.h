/* A file as rows of text under named columns, whether it is a delimited table or a special format.
 */
#ifndef TABLES_ROWS_H
#define TABLES_ROWS_H

#include "tables/format.h"
#include "tables/layout.h"
#include "tables/text_file.h"
#include "tables/wav_rows.h"

/* It must not move while it is open. */
struct rows {
    const char *name;
    const struct table_options *options;
    struct text_file text;
    const struct format *format; /* NULL for a delimited table. */
    struct row_spool *spool;     /* The format's rows. */
    struct layout layout;
    struct passed_over passed; /* Whole after a walk that came to the end. */
    struct wav_summary *wav;   /* NULL unless it is a WAV file. */
};

/* The name, which is for progress, and the options must outlive the rows. Release them with
 * rows_close(), also after a failure. */
int rows_open(struct rows *rows, const char *path, const char *name,
              const struct table_options *options, struct error *err);
void rows_close(struct rows *rows);

/* One pass. Each row has all the columns. */
int rows_walk(struct rows *rows, record_handler handle, void *context, struct error *err);

/* Writes, for example, "separated by tabs; header on line 2". */
void rows_describe(const struct rows *rows, FILE *out);

/* Writes "; " and a count for each kind of line that was passed over. */
void rows_describe_passed(const struct rows *rows, FILE *out);

#endif
