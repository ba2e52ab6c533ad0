/* Type inference for columns. Each field is counted as a number, a gap or a word, and the first
 * example of each doubtful kind is kept for a message.
 *
 * The decimal mark is settled for each column. "1,063" reads by either mark, but "1,5" only by the
 * comma, and one such field decides. A column with none follows the others, if they agree. */
#include "tables/column_types.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/names.h"
#include "tables/records.h"

static void keep_first(struct example *example, const char *text, uint64_t line)
{
    if (example->line)
        return;
    example->line = line;
    memcpy(example->text, text, text_cut(text, strlen(text), sizeof example->text - 1));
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
        column->numbers++;
        if ((marks & MARK_EITHER) != MARK_EITHER)
            keep_first(marks & MARK_POINT ? &column->point : &column->comma, text, line);
        else if (marks & MARK_MATTERS)
            keep_first(&column->doubtful, text, line);
        return 0;
    default:
        column->words++;
        keep_first(&column->word, text, line);
        if (column->use == COLUMN_CATEGORIES && name_check(text, err) < 0)
            return error_prefix(err, "line %" PRIu64 ": the category under %s", line, column->name);
        return 0;
    }
}

/* A column of notes may hold a few numbers. Words among numbers are a fault. */
static int settle_use(struct column *column, struct error *err)
{
    if (column->numbers + column->gaps + column->words == 0)
        column->use = COLUMN_UNUSED;
    if (column->use != COLUMN_NUMBERS || column->words == 0)
        return 0;
    if (column->words > column->numbers) {
        column->use = COLUMN_TEXT;
        return 0;
    }
    return line_error(err, column->word.line,
                      "\"%s\" under %s is not a number; correct it, or write NaN for no reading",
                      column->word.text, column->name);
}

bool column_is_channel(const struct column *column)
{
    return column->use == COLUMN_NUMBERS || column->use == COLUMN_CATEGORIES;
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

bool column_read(const struct column *column, const char *text, struct sample *sample)
{
    *sample = (struct sample){.time = sample->time, .kind = SAMPLE_NUMBER};
    if (field_to_number(text, column->mark, &sample->number)) {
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
        return kind == FIELD_GAP || kind == FIELD_ABSENT;
    }
    return true;
}
