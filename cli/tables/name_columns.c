/* A table is split by a column of text that holds more than one value, if
 *
 * 1. its header names a source, as "device" and "entity_id" do; or
 * 2. it tells apart rows that would otherwise have the same time.
 *
 * A column such as "mode" does neither, so its table stays whole. Where the signs are weaker, as
 * when the sources are numbers, a guess could mix sensors or tear one apart. The user is asked. */
#include "tables/name_columns.h"

#include "base/names.h"
#include "tables/words.h"

#define LIST_SIZE 512

struct choice {
    struct survey *survey;
    const struct layout *layout;
    unsigned chosen;
    size_t distinct; /* Of the sampled rows, by their time and the chosen keys. */
};

static const char *name_of(const struct choice *choice, size_t key)
{
    return choice->layout->names[choice->survey->keys[key].column];
}

static const struct column_survey *column_of(const struct choice *choice, size_t key)
{
    return &choice->survey->columns[choice->survey->keys[key].column];
}

static bool is_text(const struct choice *choice, size_t key)
{
    const struct column_survey *column = column_of(choice, key);
    const enum header_source source = header_source(name_of(choice, key));
    const uint64_t codes = source == SOURCE_NOT ? 0 : column->codes;
    /* Under such a header, most of the names may be numbers. */
    if (source == SOURCE_SURELY)
        return column->words + codes > 0;
    return column->words + codes > column->numbers - codes;
}

/* Names come again, but notes and serial numbers do not. A table of one time shows neither. */
static bool recurs(const struct choice *choice, size_t key)
{
    const struct survey *survey = choice->survey;
    return !survey->keys[key].is_countless &&
           (3 * survey->keys[key].values.count <= 2 * survey->rows ||
            (!survey->rises && !survey->falls));
}

/* A device's serial number adds nothing to its name. */
static bool adds_to_chosen(const struct choice *choice, size_t key)
{
    const struct survey *survey = choice->survey;
    for (size_t other = 0; other < survey->key_count; other++)
        if ((choice->chosen >> other & 1) && !(survey->keys[other].varies >> key & 1))
            return false;
    return survey->keys[key].values.count > 1;
}

static bool has_value_column(const struct layout *layout)
{
    for (size_t i = 0; i < layout->width; i++)
        if (header_is_value(layout->names[i]) && !word_is_among(layout->names[i], "state v"))
            return true;
    return false;
}

static const char *list_names(const struct choice *choice, unsigned keys, char list[LIST_SIZE])
{
    *list = '\0';
    for (size_t key = 0; key < choice->survey->key_count; key++)
        if (keys >> key & 1)
            text_append(list, LIST_SIZE, "%s%s", *list ? "," : "", name_of(choice, key));
    return keys ? list : TABLE_NO_COLUMNS;
}

static int refuse(const struct choice *choice, unsigned keys, struct error *err)
{
    char with[LIST_SIZE], without[LIST_SIZE];
    return error_set(err, ERROR_BAD_REQUEST,
                     "the column %s may say which sensor each row is from; if it does, give --name "
                     "\"%s\", and otherwise --name \"%s\"",
                     name_of(choice, (size_t)__builtin_ctz(keys)),
                     list_names(choice, choice->chosen | keys, with),
                     list_names(choice, choice->chosen, without));
}

/* Whether these keys leave at most a tenth of the rows that have another's time. */
static bool tell_apart(const struct choice *choice, size_t distinct)
{
    const size_t sampled = choice->survey->sampled;
    return distinct > choice->distinct && 10 * (sampled - distinct) <= sampled - choice->distinct;
}

/* Backward elimination. A column of units goes first, since it tells apart much the same rows as
 * the names do. */
static unsigned keep_needed(const struct choice *choice, unsigned keys, size_t distinct)
{
    for (int round = 0; round < 2; round++) {
        for (size_t key = choice->survey->key_count; key-- > 0;) {
            const unsigned rest = keys & ~(1U << key);
            const bool is_units = word_starts_with(name_of(choice, key), "unit uom einheit");
            if (rest != keys && (is_units || round > 0) &&
                survey_count_distinct(choice->survey, choice->chosen | rest) == distinct)
                keys = rest;
        }
    }
    return keys;
}

/* A machine's mode lasts for many rows, and may be logged twice as it changes. */
static bool are_states(const struct choice *choice, unsigned keys)
{
    const struct survey *survey = choice->survey;
    for (size_t key = 0; key < survey->key_count; key++)
        if ((keys >> key & 1) && 3 * survey->keys[key].changes > survey->rows)
            return false;
    return !(survey->rises && survey->falls);
}

static int choose_by_times(struct choice *choice, unsigned texts, struct error *err)
{
    const size_t distinct = survey_count_distinct(choice->survey, choice->chosen | texts);
    if (distinct == choice->distinct)
        return 0;
    const unsigned needed = keep_needed(choice, texts, distinct);
    const bool is_clean = tell_apart(choice, distinct);
    const bool is_common = 3 * (distinct - choice->distinct) >= choice->distinct;
    if (is_clean && is_common) {
        choice->chosen |= needed;
        choice->distinct = distinct;
        return 0;
    }
    return (is_clean || is_common) && !are_states(choice, needed) ? refuse(choice, needed, err) : 0;
}

/* Sensors that each report at their own times, as in "time,what,value". */
static int check_interleaved(const struct choice *choice, size_t key, struct error *err)
{
    if ((choice->chosen >> key & 1) || !adds_to_chosen(choice, key) ||
        !has_value_column(choice->layout) || are_states(choice, 1U << key) ||
        word_is_among(name_of(choice, key), "mode state status label class category phase note "
                                            "notes comment remark event alarm"))
        return 0;
    return refuse(choice, 1U << key, err);
}

static int check_numbered(const struct choice *choice, size_t key, struct error *err)
{
    const enum header_source source = header_source(name_of(choice, key));
    const bool is_measured = column_of(choice, key)->fractions > 0 && source != SOURCE_SURELY;
    if (source == SOURCE_NOT || is_measured || !recurs(choice, key) || !adds_to_chosen(choice, key))
        return 0;
    const unsigned keys = 1U << key;
    const bool is_likely = source == SOURCE_SURELY || has_value_column(choice->layout);
    if (is_likely ||
        tell_apart(choice, survey_count_distinct(choice->survey, choice->chosen | keys)))
        return refuse(choice, keys, err);
    return 0;
}

int name_columns_choose(struct survey *survey, const struct layout *layout, unsigned *chosen,
                        struct error *err)
{
    struct choice choice = {survey, layout, 0, 0};
    unsigned texts = 0, numbers = 0;
    for (size_t key = 0; key < survey->key_count; key++) {
        if (!adds_to_chosen(&choice, key))
            continue;
        const enum header_source source = header_source(name_of(&choice, key));
        const uint64_t empties = column_of(&choice, key)->empties;
        const bool is_named =
            source > SOURCE_PERHAPS ||
            (source == SOURCE_PERHAPS && (recurs(&choice, key) || has_value_column(layout)));
        if (!is_text(&choice, key))
            numbers |= 1U << key;
        else if (is_named && 2 * empties < survey->rows)
            choice.chosen |= 1U << key;
        else if (empties == 0 && recurs(&choice, key))
            texts |= 1U << key;
    }
    choice.distinct = survey_count_distinct(survey, choice.chosen);
    if (choice.distinct < survey->sampled && choose_by_times(&choice, texts, err) < 0)
        return -1;
    for (size_t key = 0; key < survey->key_count; key++)
        if (((numbers >> key & 1) && check_numbered(&choice, key, err) < 0) ||
            ((texts >> key & 1) && check_interleaved(&choice, key, err) < 0))
            return -1;
    *chosen = choice.chosen;
    return 0;
}
