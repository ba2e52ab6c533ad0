/* A pass over a table that may have several sources or a column of qualities. It reads the whole
 * file, because exports often give all of one sensor's rows before the next one's. */
#ifndef TABLES_SURVEY_H
#define TABLES_SURVEY_H

#include "base/name_map.h"
#include "tables/quality.h"
#include "tables/rows.h"
#include "tables/time_columns.h"

#define SURVEY_MOST_KEYS 16

struct column_survey {
    bool may_be_quality; /* The caller sets it, and then `quality` is filled in. */
    uint64_t numbers, words, empties;
    uint64_t fractions, codes; /* Among the numbers: such as 1.5, and such as 12A. */
    struct quality_signs quality;
};

/* A column that may say whose each row is. */
struct key_survey {
    size_t column;
    struct name_map values; /* Its count is that of the distinct ones, unless `is_countless`. */
    bool is_countless;
    const char *first_value;
    uint64_t changes; /* From one row to the next. */
    unsigned varies; /* A bit for each key that has differed between rows with one value of this. */
};

/* The caller zeroes it, and sets `columns` and each key's `column`. It owns `columns`. */
struct survey {
    struct column_survey *columns;
    struct key_survey keys[SURVEY_MOST_KEYS];
    size_t key_count;
    uint64_t rows;
    bool rises, falls; /* The time, from one row to the next. */

    /* All rows of some of the times. */
    struct sampled_row *sample;
    size_t sampled, capacity;
};

int survey_run(struct survey *survey, struct rows *rows, const struct time_columns *times,
               struct error *err);
void survey_free(struct survey *survey);

/* How many of the sampled rows differ in their time, or in one of the keys whose bit is set. */
size_t survey_count_distinct(struct survey *survey, unsigned keys);

#endif
