/* The names of the features and outputs in a program's arrays. */
#ifndef FOLLOW_COLUMNS_H
#define FOLLOW_COLUMNS_H

#include <stddef.h>

#include "base/error.h"

/* Start from {0}, and release with columns_free(), also after a failure. */
struct columns {
    char **names;
    size_t count;
};

/* Copies the names. There must be at least one, and none twice. `kind` is for messages. */
int columns_copy(struct columns *columns, const char *kind, const char *const *names, size_t count,
                 struct error *err);
void columns_free(struct columns *columns);

/* Returns where each of `wanted` is in `among`, as an array that the caller frees; or NULL, with
 * `complaint` and the first name that is not there. */
size_t *columns_locate(const struct columns *wanted, const struct columns *among,
                       const char *complaint, struct error *err);

#endif
