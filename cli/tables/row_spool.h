/* Rows of named fields in a temporary file. A special format writes them once, and they are then
 * read as often as a table is. */
#ifndef TABLES_ROW_SPOOL_H
#define TABLES_ROW_SPOOL_H

#include "tables/layout.h"

struct row_spool;

/* Each new name becomes a column of `layout`, which must be zeroed and outlive the spool. Returns a
 * spool that the caller releases with row_spool_close(), or NULL. */
struct row_spool *row_spool_open(struct layout *layout, struct error *err);
void row_spool_close(struct row_spool *spool); /* Accepts NULL. */

/* Begins a row, which comes from this line of the file. One that gets no field is dropped. */
void row_spool_start(struct row_spool *spool, uint64_t line);

/* These set a field of that row. A failure is kept for row_spool_finish(). */
void row_spool_put(struct row_spool *spool, const char *column, const char *text);
void row_spool_put_number(struct row_spool *spool, const char *column, double number);

/* A whole row of a long table, whose columns are those of ROW_SPOOL_TIME and its like. */
void row_spool_add_reading(struct row_spool *spool, uint64_t line, const char *time,
                           const char *channel, const char *value);

#define ROW_SPOOL_TIME "time"
#define ROW_SPOOL_CHANNEL "channel"
#define ROW_SPOOL_VALUE "value"

/* Ends the writing, and reports its first failure. */
int row_spool_finish(struct row_spool *spool, struct error *err);

/* Gives each row, with all the columns. */
int row_spool_walk(struct row_spool *spool, record_handler handle, void *context,
                   struct error *err);

#endif
