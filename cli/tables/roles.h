/* What each of a table's columns is for, other than the time: a value, the name of the row's
 * source, or the quality of a value. */
#ifndef TABLES_ROLES_H
#define TABLES_ROLES_H

#include "tables/survey.h"

#define ROLES_NO_COLUMN SIZE_MAX

enum role {
    ROLE_NONE, /* A time, or a row's name. */
    ROLE_NAME,
    ROLE_QUALITY,
    ROLE_VALUE,
    ROLE_TEXT,     /* Of a long table. A source's part of it is read only if it has categories. */
    ROLE_LEFT_OUT, /* By --value, or as a historian's bookkeeping. */
};

struct column_role {
    enum role role;
    size_t quality;         /* Of a value: the column that judges it, or ROLES_NO_COLUMN. */
    enum quality_code code; /* Of a quality. */
};

struct roles {
    struct column_role *columns;
    size_t names[SURVEY_MOST_KEYS]; /* In the order in which they make a source's name. */
    size_t name_count;              /* 0 unless the table is long. */
    size_t value_count;

    /* A column that would name the sources if it had more than this one value, or NULL. */
    const char *lone_column;
    char *lone_value;
};

/* `first` are the table's first rows. Release the roles with roles_free(), also after a failure. */
int roles_find(struct roles *roles, struct rows *rows, const struct time_columns *times,
               struct record *const *first, size_t count, struct error *err);
void roles_free(struct roles *roles);

/* Writes, for example, "; names from TagName; quality from Validity". */
void roles_describe(const struct roles *roles, const struct layout *layout, FILE *out);

#endif
