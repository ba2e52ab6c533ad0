/* What a column of qualities says of the readings beside it. */
#ifndef TABLES_QUALITY_H
#define TABLES_QUALITY_H

#include <stdbool.h>

#include "tables/layout.h"

/* Words mean the same everywhere, but each maker has its own numbers. */
enum quality_code {
    QUALITY_UNKNOWN,
    QUALITY_ONE_IS_GOOD, /* WinCC's Validity, or a flag called "good". */
    QUALITY_OPC_DA,
    QUALITY_OPC_UA,
    QUALITY_WONDERWARE,
};

/* How surely a header names a column of qualities. */
enum quality_header {
    QUALITY_HEADER_NOT,
    QUALITY_HEADER_STATUS, /* It may be the machine's status, and so a reading. */
    QUALITY_HEADER_QUALITY,
    QUALITY_HEADER_MAKER, /* One maker's, which gives the code. */
};

enum quality_header quality_header(const char *name);

/* For "TI-40 Quality", the column "TI-40" or "TI-40 Value". Otherwise SIZE_MAX. */
size_t quality_find_partner(const struct layout *layout, size_t column);

/* What has been seen in one column. Start from {0}. */
struct quality_signs {
    bool has_good_or_bad;                         /* Those very words. */
    bool has_other_words;                         /* That are no qualities. */
    bool has_numbers, has_192, has_other_numbers; /* The last are not OPC DA's. */
};

void quality_note(struct quality_signs *signs, const char *text);

enum quality_code quality_find_code(const struct layout *layout, size_t column,
                                    const struct quality_signs *signs);

/* Returns 1 for good, 0 for bad or uncertain, or -1 if that is not known. `good` is the user's list
 * of good qualities, or NULL. */
int quality_judge(const char *text, enum quality_code code, const char *good);

#endif
