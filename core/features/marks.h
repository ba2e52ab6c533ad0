/* Marks: what an operator has said about a stretch of time. The samples stay, but a row that
 * touches a fault, maintenance or bad data is not built, and so teaches nothing. */
#ifndef FEATURES_MARKS_H
#define FEATURES_MARKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum mark_kind {
    MARK_FAULT,
    MARK_MAINTENANCE,
    MARK_BAD_DATA,
    MARK_NORMAL, /* The machine was well, whatever it looked like. */
    MARK_KINDS
};

extern const char *const mark_kind_names[MARK_KINDS]; /* As users spell them. */

/* Matches as names do. Fails with ERROR_BAD_REQUEST, and the kinds that there are. */
int mark_kind_parse(const char *text, enum mark_kind *kind, struct error *err);

#define MARK_OPEN INT64_MAX

struct mark {
    int64_t number;
    enum mark_kind kind;
    int64_t from, to;            /* Both are included. `to` may be MARK_OPEN. */
    const char *model, *channel; /* NULL for every one. */
    const char *note;            /* Or NULL. */
};

/* Whether rows that touch it are left out. */
bool mark_excludes_rows(const struct mark *mark);

/* Owns the marks' texts. Start from {0}, and release with mark_list_free(). */
struct mark_list {
    struct mark *items;
    size_t count, capacity;
};

/* Adds a copy, in which empty texts are NULL. */
int mark_list_add(struct mark_list *list, const struct mark *mark, struct error *err);
void mark_list_free(struct mark_list *list); /* Leaves it empty. */

#endif
