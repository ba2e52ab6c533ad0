/* What the status page says of models: a section with plots on each of a few, and a table of all if
 * there are more. */
#ifndef PUBLISH_PAGE_MODEL_H
#define PUBLISH_PAGE_MODEL_H

#include <stdio.h>

#include "publish/status.h"
#include "store/reader.h"

/* `reader` is NULL if the store cannot be read. */
void page_models_write(FILE *out, const struct status *status, struct store_reader *reader);

#endif
