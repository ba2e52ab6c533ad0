/* Type inference for columns. Each field is counted as a number, a gap or a word, and the first
 * example of each doubtful kind is kept for a message.
 *
 * The decimal mark is settled for each column. "1,063" reads by either mark, but "1,5" only by the
 * comma, and one such field decides. A column with none follows the others, if they agree. */
#include "tables/column_types.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/names.h"
#include "tables/text_file.h"
#include "tables/text_lines.h"
#include "tables/words.h"

static void keep_first(struct example *example, const char *text, uint64_t line)
{
    if (example->line)
        return;
    example->line = line;
    memcpy(example->text, text, text_cut(text, strlen(text), sizeof example->text - 1));
}

static void note_pair(struct column *column, const char *number)
{
    const char *comma = strchr(number, ',');
    const size_t decimals = comma ? strlen(comma + 1) : 0;
    column->is_no_pair = !comma || (decimals > 1 && comma[1] == '0');
    column->decimals_vary |= column->decimals > 0 && decimals != column->decimals;
    column->decimals = decimals;
}

static void note_number(struct column *column, const char *text, unsigned marks, uint64_t line)
{
    column->numbers++;
    if ((marks & MARK_EITHER) != MARK_EITHER)
        keep_first(marks & MARK_POINT ? &column->point : &column->comma, text, line);
    else if (marks & MARK_MATTERS)
        keep_first(&column->doubtful, text, line);
    if (!column->is_no_pair)
        note_pair(column, text);
}

static const char *unit_of(const struct example *quantity)
{
    char number[QUANTITY_SIZE];
    const char *unit = quantity_split(quantity->text, number);
    return unit ? unit : "";
}

static bool note_quantity(struct column *column, const char *text, uint64_t line)
{
    char number[QUANTITY_SIZE];
    unsigned marks;
    const char *unit = quantity_split(text, number);
    if (!unit || strlen(text) >= sizeof column->quantity.text)
        return false;
    field_classify(number, &marks);
    note_number(column, number, marks, line);
    keep_first(&column->quantity, text, line);
    if (strcmp(unit, unit_of(&column->quantity)) != 0)
        keep_first(&column->other_quantity, text, line);
    return true;
}

/* "1.2.3", "(3.5)" and full-width digits are more likely readings than a status. "E21" is not. */
static bool is_broken_number(const char *text)
{
    if (isdigit((unsigned char)text[strspn(text, "+-.")]))
        return true;
    bool has_digit = false;
    for (; *text && !isalpha((unsigned char)*text); text++)
        has_digit = has_digit || isdigit((unsigned char)*text) ||
                    (strncmp(text, "\uFF10", 3) >= 0 && strncmp(text, "\uFF19", 3) <= 0);
    return has_digit && !*text;
}

static void note_word(struct column *column, const char *text, uint64_t line)
{
    column->words++;
    keep_first(&column->word, text, line);
    if (word_is_status(text)) {
        column->statuses++;
    } else if (!column->broken.line && is_broken_number(text)) {
        keep_first(&column->broken, text, line);
        column->is_broken_by_encoding = column->words == 1 && !text_is_utf8(text, strlen(text));
    }
}

int column_note(struct column *column, const char *text, uint64_t line, struct error *err)
{
    unsigned marks;
    switch (field_classify(text, &marks)) {
    case FIELD_EMPTY:
        return 0;
    case FIELD_GAP:
    case FIELD_ABSENT:
        column->gaps++;
        return 0;
    case FIELD_SWITCH:
        column->numbers++;
        return 0;
    case FIELD_NUMBER:
        note_number(column, text, marks, line);
        if (!column->bare.line && strpbrk(text, "123456789")) /* Zero needs no unit. */
            keep_first(&column->bare, text, line);
        return 0;
    default:
        if (column->use == COLUMN_CATEGORIES) {
            column->words++;
            if (name_check(text, err) == 0)
                return 0;
            if (!column->is_use_guessed)
                return error_prefix(err, "line %" PRIu64 ": the category under %s", line,
                                    column->name);
            column->use = COLUMN_TEXT;
        } else if (!note_quantity(column, text, line)) {
            note_word(column, text, line);
        }
        return 0;
    }
}

/* With unrelated units, as in 1A and 2B, a column is text. 950 W and 1.2 kW are readings, but on
 * two scales. So are 950 and 1.2 K, as dashboards write thousands. */
static int settle_unit(struct column *column, struct error *err)
{
    const struct example *first = &column->quantity;
    const struct example *other = &column->other_quantity;
    const char *unit = unit_of(first);
    if (!other->line && !(word_is_unit(unit) && !word_is_among(unit, "k m")))
        other = &column->bare;
    if (!first->line || !other->line)
        return 0;
    const char *other_unit = unit_of(other);
    if (*unit && *other_unit && *unit != *other_unit &&
        unit[strlen(unit) - 1] != other_unit[strlen(other_unit) - 1]) {
        column->use = COLUMN_TEXT;
        return 0;
    }
    return line_error(err, other->line,
                      "\"%s\" under %s is not in the unit of \"%s\" on line %" PRIu64
                      "; export plain numbers in one unit, or choose other columns with --value",
                      other->text, column->name, first->text, first->line);
}

/* A column of notes may hold a few numbers. Words among numbers are gaps. */
static int settle_use(struct column *column, struct error *err)
{
    if (column->numbers + column->gaps + column->words == 0)
        column->use = COLUMN_UNUSED;
    if (column->use != COLUMN_NUMBERS)
        return 0;
    if (column->is_broken_by_encoding)
        return line_error(err, column->broken.line,
                          "the value under %s is not UTF-8 text; " TEXT_ENCODING_REMEDY,
                          column->name);
    if (column->words - column->statuses > column->numbers ||
        (column->words > 0 && column->numbers == 0)) {
        column->use = COLUMN_TEXT;
        return 0;
    }
    if (column->broken.line)
        return line_error(
            err, column->broken.line,
            "\"%s\" under %s is not a number; correct it, or write NaN for no reading",
            column->broken.text, column->name);
    return settle_unit(column, err);
}

bool column_is_channel(const struct column *column)
{
    return column->use == COLUMN_NUMBERS || column->use == COLUMN_CATEGORIES;
}

bool column_may_hold_states(const struct column *column)
{
    return column->words > 0 && !column->bare.line && !column_has_unit(column);
}

bool column_has_unit(const struct column *column)
{
    return column->quantity.line != 0;
}

/* The mark that all columns which show one agree on, or 0. */
static char common_mark(const struct column *columns, size_t count)
{
    bool points = false;
    bool commas = false;
    for (const struct column *column = columns; column < columns + count; column++) {
        points = points || (column_is_channel(column) && column->point.line);
        commas = commas || (column_is_channel(column) && column->comma.line);
    }
    if (points == commas)
        return 0;
    return points ? '.' : ',';
}

static int find_mark(struct column *column, char common, char delimiter, struct error *err)
{
    if (column->point.line && column->comma.line)
        return line_error(err, column->comma.line,
                          "\"%s\" under %s has a decimal comma, but \"%s\" on line %" PRIu64
                          " has a point; use one of them throughout",
                          column->comma.text, column->name, column->point.text, column->point.line);
    if (column->point.line || column->comma.line) {
        column->mark = column->point.line ? '.' : ',';
        return 0;
    }
    column->mark = common == ',' ? ',' : '.';
    /* Programs that group thousands with points separate their fields with semicolons. */
    const struct example *doubtful = &column->doubtful;
    if (common || !doubtful->line || (delimiter != ';' && !strchr(doubtful->text, ',')))
        return 0;
    return line_error(err, doubtful->line,
                      "\"%s\" under %s could have decimals or thousands; "
                      "settle it with --decimal point or --decimal comma",
                      doubtful->text, column->name);
}

int columns_settle(struct column *columns, size_t count, char given_mark, char delimiter,
                   struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (settle_use(&columns[i], err) < 0)
            return -1;
    const char common = common_mark(columns, count);
    for (struct column *column = columns; column < columns + count; column++) {
        if (!column_is_channel(column))
            continue;
        const struct example *other = given_mark == '.' ? &column->comma : &column->point;
        if (given_mark && other->line)
            return line_error(err, other->line, "\"%s\" under %s is not a number with --decimal %s",
                              other->text, column->name, given_mark == '.' ? "point" : "comma");
        column->mark = given_mark;
        if (!given_mark && find_mark(column, common, delimiter, err) < 0)
            return -1;
    }
    return 0;
}

int column_check_commas(const struct column *column, struct error *err)
{
    if (column->mark != ',' || column->is_no_pair || !column->decimals_vary)
        return 0;
    return line_error(err, column->comma.line,
                      "\"%s\" could be one number or two; give --decimal comma for one, or put a "
                      "comma after the time as well",
                      column->comma.text);
}

bool column_read(const struct column *column, const char *text, struct sample *sample)
{
    *sample = (struct sample){.time = sample->time, .kind = SAMPLE_NUMBER};
    char number[QUANTITY_SIZE];
    const bool has_unit = column->quantity.line && quantity_split(text, number);
    if (field_to_number(has_unit ? number : text, column->mark, &sample->number)) {
        if (!isfinite(sample->number))
            *sample = (struct sample){.time = sample->time, .kind = SAMPLE_GAP};
        return true;
    }
    unsigned marks;
    const enum field_kind kind = field_classify(text, &marks);
    if (kind != FIELD_GAP && column->use == COLUMN_CATEGORIES) {
        sample->kind = SAMPLE_WORD;
        sample->word = field_unguarded(text);
    } else if (kind == FIELD_SWITCH) {
        sample->number = field_is_on(text);
    } else {
        sample->kind = SAMPLE_GAP;
        return kind == FIELD_GAP || kind == FIELD_ABSENT || column->words > 0;
    }
    return true;
}
