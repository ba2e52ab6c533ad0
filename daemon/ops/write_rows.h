/* Reads the "rows" of a large `write` straight from their text.
 *
 * Building a JSON value for each number takes longer than all the rest of an import. This reader
 * takes only the plain case: rows of numbers, nulls, and text without escapes. It explains nothing.
 * Whatever it declines goes the usual way, which gives the same samples or the proper error. */
#ifndef OPS_WRITE_ROWS_H
#define OPS_WRITE_ROWS_H

#include <jansson.h>

#include "store/sample_batch.h"

/* `text` is a JSON list, and ends with its "]". Returns false, with the batch spoilt, to decline.
 */
bool write_rows_read(struct sample_batch *batch, const json_t *channels, const char *text,
                     size_t size);

#endif
