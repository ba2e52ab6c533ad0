#include "tables/roles.h"

#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "tables/name_columns.h"
#include "tables/words.h"

struct search {
    struct roles *roles;
    const struct layout *layout;
    const struct table_options *options;
    struct survey survey;
    size_t value; /* The column with a name such as "Value", or ROLES_NO_COLUMN. */
};

/* Whether the column may still be given a role. */
static bool is_free(const struct search *search, size_t column)
{
    return search->roles->columns[column].role == ROLE_VALUE;
}

static bool is_category(const struct search *search, size_t column)
{
    return table_options_is_category(search->options, search->layout->names[column]);
}

static bool is_none(const char *list)
{
    return list && name_equal(list, TABLE_NO_COLUMNS);
}

/* A first column under an empty name is the index that data frames are saved with. */
static bool is_index(const struct layout *layout, size_t column)
{
    return column == 0 && layout->header &&
           (layout->has_row_names || !*layout->header->fields[0].text);
}

/* The columns that the user names. */

static int find_given(const struct search *search, const char *flag, const char *list,
                      size_t *columns, size_t most, size_t *count, struct error *err)
{
    if (layout_find_columns(search->layout, flag, list, columns, most, count, err) < 0)
        return -1;
    for (size_t i = 0; i < *count; i++)
        if (!is_free(search, columns[i]) && !is_index(search->layout, columns[i]))
            return error_set(err, ERROR_BAD_REQUEST, "%s: the column %s is used for something else",
                             flag, search->layout->names[columns[i]]);
    return 0;
}

static int take_given(struct search *search, struct error *err)
{
    const struct table_options *options = search->options;
    struct roles *roles = search->roles;
    if (options->name_columns && !is_none(options->name_columns) &&
        find_given(search, "--name", options->name_columns, roles->names, SURVEY_MOST_KEYS,
                   &roles->name_count, err) < 0)
        return -1;
    for (size_t i = 0; i < roles->name_count; i++)
        roles->columns[roles->names[i]].role = ROLE_NAME;

    size_t column, count;
    if (!options->quality_column || is_none(options->quality_column))
        return 0;
    if (find_given(search, "--quality", options->quality_column, &column, 1, &count, err) < 0)
        return -1;
    roles->columns[column].role = ROLE_QUALITY;
    search->survey.columns[column].may_be_quality = true;
    return 0;
}

/* Sets is_given[column] for each column of --value. */
static int find_given_values(const struct search *search, bool *is_given, struct error *err)
{
    const size_t width = search->layout->width;
    size_t count = 0;
    size_t *columns = calloc_or_error(width, sizeof *columns, err);
    const int result = columns ? find_given(search, "--value", search->options->value_columns,
                                            columns, width, &count, err)
                               : -1;
    for (size_t i = 0; result == 0 && i < count; i++)
        is_given[columns[i]] = true;
    free(columns);
    return result;
}

/* The survey. */

static bool starts_as_text(struct record *const *first, size_t count, size_t column)
{
    size_t words = 0;
    for (size_t i = 0; i < count; i++)
        words += content_of(first[i]->fields[column].text) == CONTENT_WORD;
    return 2 * words > count;
}

static bool has_source_header(const struct search *search)
{
    for (size_t column = 0; column < search->layout->width; column++)
        if (header_source(search->layout->names[column]) > SOURCE_PERHAPS)
            return true;
    return false;
}

static void add_key(struct search *search, size_t column)
{
    struct survey *survey = &search->survey;
    if (survey->key_count < SURVEY_MOST_KEYS && !is_category(search, column))
        survey->keys[survey->key_count++].column = column;
}

/* Returns whether the survey has anything to learn. Most tables need none. */
static bool plan_survey(struct search *search, const bool *is_given, struct record *const *first,
                        size_t count)
{
    const struct layout *layout = search->layout;
    const bool finds_names = !search->options->name_columns;
    const bool has_source = has_source_header(search);
    bool has_quality = false;
    for (size_t i = 0; i < layout->width; i++) {
        struct column_survey *column = &search->survey.columns[i];
        if (is_free(search, i) && !is_given[i] && !search->options->quality_column)
            column->may_be_quality = (quality_header(layout->names[i]) != QUALITY_HEADER_NOT ||
                                      quality_find_partner(layout, i) != ROLES_NO_COLUMN) &&
                                     !is_category(search, i);
        has_quality = has_quality || column->may_be_quality;
        if (finds_names && is_free(search, i) && !is_given[i] && header_source(layout->names[i]))
            add_key(search, i);
    }
    for (size_t i = 0; finds_names && i < layout->width; i++)
        if (is_free(search, i) && !is_given[i] && !header_source(layout->names[i]) &&
            !search->survey.columns[i].may_be_quality && !(i == search->value && has_source) &&
            starts_as_text(first, count, i))
            add_key(search, i);
    return has_quality || search->survey.key_count > 0 || search->roles->name_count > 0;
}

static int find_names(struct search *search, struct error *err)
{
    struct survey *survey = &search->survey;
    struct roles *roles = search->roles;
    unsigned chosen;
    if (survey->key_count == 0)
        return 0;
    if (name_columns_choose(survey, search->layout, &chosen, err) < 0)
        return -1;
    for (size_t key = 0; key < survey->key_count; key++)
        if (chosen >> key & 1)
            roles->columns[survey->keys[key].column].role = ROLE_NAME;
    for (size_t column = 0; column < search->layout->width; column++)
        if (roles->columns[column].role == ROLE_NAME)
            roles->names[roles->name_count++] = column;

    for (size_t i = 0; i < survey->key_count && !roles->lone_column; i++) {
        const struct key_survey *key = &survey->keys[i];
        const char *name = search->layout->names[key->column];
        const bool is_text = survey->columns[key->column].words > 0;
        enum header_source least =
            search->value == ROLES_NO_COLUMN ? SOURCE_IF_TEXT : SOURCE_PERHAPS;
        if (!is_text)
            least = SOURCE_SURELY;
        if (key->values.count != 1 || header_source(name) < least)
            continue;
        roles->lone_column = name;
        if (!(roles->lone_value = strdup(key->first_value)))
            return error_no_memory(err);
    }
    return 0;
}

/* Qualities. */

/* Outside a historian's table, "quality" may be what a model is to predict, and "status" the
 * machine's. There, only the words good and bad or OPC's 192 show a column of qualities. */
static bool is_quality(const struct search *search, size_t column, enum quality_header header)
{
    const struct quality_signs *signs = &search->survey.columns[column].quality;
    const struct column_survey *seen = &search->survey.columns[column];
    const bool has_value = search->value != ROLES_NO_COLUMN;
    const bool has_names = search->roles->name_count > 0 || search->roles->lone_column;
    if (search->options->good || (signs->has_192 && !signs->has_other_numbers && !seen->fractions))
        return true;
    if (seen->fractions > 0 || seen->numbers + seen->words == 0)
        return false;
    if (signs->has_good_or_bad && !signs->has_other_words)
        return true;
    /* Some historians leave the status empty, unless something is wrong. */
    const bool is_flag = seen->empties > 0 && search->roles->name_count > 0;
    if (header == QUALITY_HEADER_STATUS)
        return has_value && has_names &&
               (!signs->has_other_words || signs->has_good_or_bad || is_flag);
    return header > QUALITY_HEADER_STATUS && (has_value || search->roles->name_count > 0);
}

static void find_qualities(struct search *search)
{
    const struct layout *layout = search->layout;
    struct column_role *columns = search->roles->columns;
    size_t common = ROLES_NO_COLUMN;
    for (size_t i = 0; i < layout->width; i++) {
        const struct column_survey *seen = &search->survey.columns[i];
        if (!seen->may_be_quality)
            continue;
        const enum quality_header header = quality_header(layout->names[i]);
        const size_t partner = quality_find_partner(layout, i);
        const bool is_given = columns[i].role == ROLE_QUALITY;
        columns[i].code = quality_find_code(layout, i, &seen->quality);
        if (!is_given && !is_quality(search, i, header))
            continue;
        columns[i].role = partner != ROLES_NO_COLUMN ? ROLE_QUALITY : ROLE_LEFT_OUT;
        if (partner != ROLES_NO_COLUMN)
            columns[partner].quality = i;
        else if (common == ROLES_NO_COLUMN ||
                 (columns[common].code == QUALITY_UNKNOWN && !search->options->good &&
                  header > quality_header(layout->names[common])))
            common = i;
    }
    if (common == ROLES_NO_COLUMN)
        return;
    columns[common].role = ROLE_QUALITY;
    for (size_t i = 0; i < layout->width; i++)
        if (columns[i].quality == ROLES_NO_COLUMN)
            columns[i].quality = common;
}

/* Values. */

/* A long table's channels are named by how many columns of values it has, so each is judged as a
 * whole. A column such as "state" may hold numbers for a few sources and words for the rest. */
static enum role role_in_long_table(const struct search *search, size_t column)
{
    const struct column_survey *seen = &search->survey.columns[column];
    const char *name = search->layout->names[column];
    const bool is_the_value = column == search->value;
    if (!is_the_value && search->value != ROLES_NO_COLUMN && header_is_bookkeeping(name))
        return ROLE_LEFT_OUT;
    if (seen->numbers > seen->words || (is_the_value && seen->numbers > 0) ||
        is_category(search, column))
        return ROLE_VALUE;
    return seen->words > 0 ? ROLE_TEXT : ROLE_NONE;
}

static void find_values(struct search *search, const bool *is_given)
{
    struct roles *roles = search->roles;
    for (size_t i = 0; i < search->layout->width; i++) {
        enum role *role = &roles->columns[i].role;
        if (is_given[i])
            *role = ROLE_VALUE;
        else if (*role == ROLE_VALUE && search->options->value_columns)
            *role = ROLE_LEFT_OUT;
        else if (*role == ROLE_VALUE && roles->name_count > 0)
            *role = role_in_long_table(search, i);
        roles->value_count += *role == ROLE_VALUE;
    }
    if (roles->value_count == 0 && search->value != ROLES_NO_COLUMN &&
        roles->columns[search->value].role != ROLE_NAME) {
        roles->columns[search->value].role = ROLE_VALUE;
        roles->value_count = 1;
    }
}

static size_t find_value_header(const struct search *search)
{
    size_t found = ROLES_NO_COLUMN;
    for (size_t i = 0; i < search->layout->width; i++) {
        const char *name = search->layout->names[i];
        if (!is_free(search, i) || !header_is_value(name))
            continue;
        if (found == ROLES_NO_COLUMN || word_is_among(name, "value"))
            found = i;
    }
    return found;
}

static bool has_role(const struct roles *roles, size_t width, enum role role)
{
    for (size_t i = 0; i < width; i++)
        if (roles->columns[i].role == role)
            return true;
    return false;
}

static int search_table(struct search *search, bool *is_given, struct rows *rows,
                        const struct time_columns *times, struct record *const *first, size_t count,
                        struct error *err)
{
    if (take_given(search, err) < 0 ||
        (search->options->value_columns && find_given_values(search, is_given, err) < 0))
        return -1;
    search->value = find_value_header(search);
    if (plan_survey(search, is_given, first, count) &&
        (survey_run(&search->survey, rows, times, err) < 0 || find_names(search, err) < 0))
        return -1;
    find_qualities(search);
    find_values(search, is_given);
    if (search->options->good && !has_role(search->roles, search->layout->width, ROLE_QUALITY))
        return error_set(err, ERROR_BAD_REQUEST,
                         "--good needs a column of qualities; name it with --quality");
    return 0;
}

/* Its columns are the time, the channel and the value. */
static void take_readings(struct roles *roles)
{
    roles->names[roles->name_count++] = 1;
    roles->columns[1].role = ROLE_NAME;
    roles->value_count = 1;
}

int roles_find(struct roles *roles, struct rows *rows, const struct time_columns *times,
               struct record *const *first, size_t count, struct error *err)
{
    const struct layout *layout = &rows->layout;
    *roles = (struct roles){.columns = calloc_or_error(layout->width, sizeof *roles->columns, err)};
    if (!roles->columns)
        return -1;
    for (size_t i = 0; i < layout->width; i++) {
        const bool is_taken = is_index(layout, i) || time_columns_include(times, i);
        roles->columns[i] =
            (struct column_role){is_taken ? ROLE_NONE : ROLE_VALUE, .quality = ROLES_NO_COLUMN};
    }
    if (rows->format && rows->format->names_channels) {
        take_readings(roles);
        return 0;
    }
    struct search search = {roles, layout, rows->options, .value = ROLES_NO_COLUMN};
    search.survey.columns = calloc_or_error(layout->width, sizeof *search.survey.columns, err);
    bool *is_given = calloc_or_error(layout->width, sizeof *is_given, err);
    const int result = search.survey.columns && is_given
                           ? search_table(&search, is_given, rows, times, first, count, err)
                           : -1;
    survey_free(&search.survey);
    free(is_given);
    return result;
}

void roles_free(struct roles *roles)
{
    free(roles->columns);
    free(roles->lone_value);
}

static void describe_role(const struct roles *roles, const struct layout *layout, enum role role,
                          const char *words, FILE *out)
{
    for (size_t i = 0; i < layout->width; i++) {
        if (roles->columns[i].role == role) {
            fprintf(out, "%s%s", words, layout->names[i]);
            words = ", ";
        }
    }
}

void roles_describe(const struct roles *roles, const struct layout *layout, FILE *out)
{
    describe_role(roles, layout, ROLE_NAME, "; names from ", out);
    describe_role(roles, layout, ROLE_QUALITY, "; quality from ", out);
    describe_role(roles, layout, ROLE_LEFT_OUT, "; not used: ", out);
}
