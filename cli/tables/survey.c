/* Memory is bounded by distinct sampling: a row is kept if the hash of its time ends in enough zero
 * bits, and one more is asked for whenever the sample is full. Rows of one time stay together. */
#include "tables/survey.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "tables/hash.h"
#include "tables/words.h"

#define MOST_SAMPLED 32768
#define MOST_VALUES 20000

struct sampled_row {
    uint64_t time_hash, hash;
    uint32_t values[SURVEY_MOST_KEYS];
};

struct key_value {
    uint32_t number;
    uint32_t others[SURVEY_MOST_KEYS]; /* In the first row that had it. */
    char text[];
};

struct pass {
    struct survey *survey;
    const struct time_columns *times;
    struct time_pass time;
    struct sampled_row previous;
    uint64_t mask; /* The bits that must be zero. */
};

static void note_field(struct column_survey *column, const char *text)
{
    char number[QUANTITY_SIZE];
    unsigned marks;
    const enum field_kind kind = field_classify(text, &marks);
    column->empties += kind == FIELD_EMPTY;
    column->fractions += kind == FIELD_NUMBER && (marks & MARK_MATTERS);
    const char *unit = kind == FIELD_WORD ? quantity_split(text, number) : NULL;
    column->codes += unit && !strpbrk(text, " .,%") && (!unit[1] || !word_is_unit(unit));
    if (kind == FIELD_NUMBER || kind == FIELD_SWITCH || unit)
        column->numbers++;
    else if (kind == FIELD_WORD && (column->numbers == 0 || !word_is_status(text)))
        column->words++;
    if (column->may_be_quality)
        quality_note(&column->quality, text);
}

/* Sets *value to the text's entry, or to NULL if it is empty or there are too many to keep. */
static int find_value(struct key_survey *key, const char *text, struct key_value **value,
                      bool *is_new, struct error *err)
{
    *value = *text ? name_map_get(&key->values, text) : NULL;
    *is_new = *text && !*value;
    key->is_countless |= *is_new && key->values.count == MOST_VALUES;
    if (!*is_new || key->is_countless)
        return 0;
    struct key_value *added = calloc_or_error(1, sizeof *added + strlen(text) + 1, err);
    if (!added || name_map_put(&key->values, text, added, err) < 0) {
        free(added);
        return -1;
    }
    added->number = (uint32_t)key->values.count;
    memcpy(added->text, text, strlen(text));
    if (!key->first_value)
        key->first_value = added->text;
    *value = added;
    return 0;
}

static int note_keys(struct pass *pass, const struct record *row, struct sampled_row *sampled,
                     struct error *err)
{
    struct survey *survey = pass->survey;
    const size_t count = survey->key_count;
    struct key_value *values[SURVEY_MOST_KEYS];
    bool is_new[SURVEY_MOST_KEYS];
    for (size_t i = 0; i < count; i++) {
        struct key_survey *key = &survey->keys[i];
        if (find_value(key, row->fields[key->column].text, &values[i], &is_new[i], err) < 0)
            return -1;
        sampled->values[i] = values[i] ? values[i]->number : 0;
        key->changes += survey->rows > 0 && sampled->values[i] != pass->previous.values[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (values[i] && is_new[i])
            memcpy(values[i]->others, sampled->values, sizeof sampled->values);
        for (size_t k = 0; k < count; k++)
            if (!values[i] || values[i]->others[k] != sampled->values[k])
                survey->keys[i].varies |= 1U << k;
    }
    return 0;
}

static int keep(struct pass *pass, const struct sampled_row *row, struct error *err)
{
    struct survey *survey = pass->survey;
    if (survey->sampled == MOST_SAMPLED && pass->mask != UINT64_MAX) {
        pass->mask = 2 * pass->mask + 1;
        survey->sampled = 0;
        for (size_t i = 0; i < MOST_SAMPLED; i++)
            if (!(survey->sample[i].time_hash & pass->mask))
                survey->sample[survey->sampled++] = survey->sample[i];
    }
    if ((row->time_hash & pass->mask) || survey->sampled == MOST_SAMPLED)
        return 0;
    struct sampled_row *sample =
        array_grow(survey->sample, &survey->capacity, survey->sampled + 1, sizeof *sample);
    if (!sample)
        return error_no_memory(err);
    survey->sample = sample;
    sample[survey->sampled++] = *row;
    return 0;
}

static int note_row(void *context, struct record *row, struct error *err)
{
    struct pass *pass = context;
    struct survey *survey = pass->survey;
    const int64_t previous = pass->time.previous;
    int64_t time;
    if (time_columns_next(pass->times, &pass->time, row, &time, err) < 0)
        return -1;
    survey->rises |= survey->rows > 0 && time > previous;
    survey->falls |= survey->rows > 0 && time < previous;
    for (size_t i = 0; i < pass->times->layout->width; i++)
        if (!time_columns_include(pass->times, i))
            note_field(&survey->columns[i], row->fields[i].text);

    struct sampled_row sampled = {.time_hash = hash_mix((uint64_t)time)};
    if (note_keys(pass, row, &sampled, err) < 0)
        return -1;
    survey->rows++;
    pass->previous = sampled;
    return keep(pass, &sampled, err);
}

int survey_run(struct survey *survey, struct rows *rows, const struct time_columns *times,
               struct error *err)
{
    struct pass pass = {survey, times, .time = {.has_many_sources = true}};
    return rows_walk(rows, note_row, &pass, err);
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->key_count; i++)
        name_map_clear(&survey->keys[i].values, free);
    free(survey->columns);
    free(survey->sample);
}

static int compare_hashes(const void *left, const void *right)
{
    const uint64_t a = ((const struct sampled_row *)left)->hash;
    const uint64_t b = ((const struct sampled_row *)right)->hash;
    return (a > b) - (a < b);
}

size_t survey_count_distinct(struct survey *survey, unsigned keys)
{
    struct sampled_row *sample = survey->sample;
    if (survey->sampled == 0)
        return 0;
    for (size_t i = 0; i < survey->sampled; i++) {
        sample[i].hash = sample[i].time_hash;
        for (size_t k = 0; k < survey->key_count; k++)
            if (keys >> k & 1)
                sample[i].hash = hash_mix(sample[i].hash + sample[i].values[k]);
    }
    qsort(sample, survey->sampled, sizeof *sample, compare_hashes);
    size_t distinct = 1;
    for (size_t i = 1; i < survey->sampled; i++)
        distinct += sample[i].hash != sample[i - 1].hash;
    return distinct;
}
