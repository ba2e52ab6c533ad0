#include "tables/row_filter.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "tables/words.h"

/* As where files were joined, or a logger started again. */
static bool repeats_top(const struct layout *layout, const struct record *record)
{
    for (size_t k = 0; k < layout->above_count; k++) {
        const struct record *above = layout->above[k];
        bool same = above->used == record->used && (!above->is_comment || above == layout->header);
        for (size_t i = 0; same && i < record->used; i++)
            same = strcmp(above->fields[i].text, record->fields[i].text) == 0;
        if (same)
            return true;
    }
    return false;
}

/* As around a table that was copied from a chat or a README. */
static bool is_fence(const struct record *record)
{
    return record->used == 1 && strncmp(record->fields[0].text, "```", 3) == 0;
}

/* WinCC logs its own starts and stops as tags, such as $RT_OFF$. */
static bool is_event(const struct record *record)
{
    return strncmp(record->fields[0].text, "$RT_", strlen("$RT_")) == 0;
}

static bool has_time(const struct record *record)
{
    for (size_t i = 0; i < record->used; i++)
        if (content_is_time(record->fields[i].text))
            return true;
    return false;
}

static bool fits(const struct layout *layout, const struct record *record)
{
    return record->count >= layout->width && record->used <= layout->width;
}

/* A series may be called "mean" too, but its rows have times. */
static bool is_summary(const struct layout *layout, const struct record *record)
{
    const char *first = record->fields[0].text;
    char label[32];
    if (!isalpha((unsigned char)*first))
        return false;
    snprintf(label, sizeof label, "%.*s", (int)strcspn(first, ":"), first);
    if (word_is_among(label, "total totals grandtotal subtotal sum average mean"))
        return layout->first_content != CONTENT_WORD || !has_time(record);
    return layout->first_content == CONTENT_TIME &&
           word_is_among(label, "min minimum max maximum avg median count std stddev summe "
                                "mittelwert");
}

/* A line of a footer. One that could be a row with a broken time is no note, so it is refused. */
static bool is_note(const struct layout *layout, const struct record *record, bool is_in_footer)
{
    const char *first = record->fields[0].text;
    const bool is_whole = fits(layout, record);
    if (is_whole && layout->first_content == CONTENT_WORD)
        return layout->has_times && record->used == 1;
    if (is_whole && isdigit((unsigned char)*first) && !is_in_footer && !record->follows_blank)
        return false;
    const enum content content = content_of(first);
    if (content == CONTENT_VALUE || content == CONTENT_TIME ||
        (content == CONTENT_QUANTITY && layout->first_content != CONTENT_TIME))
        return false;
    if (!content_has_values(record))
        return !is_whole || layout->has_times ||
               (content == CONTENT_WORD && !word_is_status(first));
    if (content == CONTENT_NONE)
        return false;
    const bool stands_apart =
        is_in_footer || record->follows_blank || first[strlen(first) - 1] == ':';
    if (layout->first_content == CONTENT_TIME)
        return !is_whole || (stands_apart && isalpha((unsigned char)*first));
    return !is_whole &&
           (stands_apart || (layout->has_times && !has_time(record) && !record->may_be_cut));
}

/* For a line that has no ending. Many whole files have none, so only what shows the cut counts. */
static bool is_half_written(const struct layout *layout, const struct record *record)
{
    if (record->count < layout->width)
        return true;
    const char *last = record->fields[layout->width - 1].text;
    const size_t length = strlen(last);
    const bool is_plain = last[strspn(last, "0123456789+-.,eE")] == '\0';
    if (length < layout->last_length ||
        (is_plain && content_decimals(last) < layout->last_decimals))
        return true;
    const enum content content = content_of(last);
    if (layout->last_content == CONTENT_TIME)
        return content != CONTENT_TIME;
    if (layout->last_content == CONTENT_QUANTITY)
        return content == CONTENT_VALUE && isdigit((unsigned char)last[length - 1]);
    return layout->last_content == CONTENT_VALUE && strpbrk(last, "0123456789") && is_plain &&
           strchr(".,eE+-", last[length - 1]);
}

static int refuse_width(const struct layout *layout, const struct record *record, struct error *err)
{
    const bool is_short = record->count < layout->width;
    const size_t count = is_short ? record->count : record->used;
    char source[48] = "the other rows have";
    if (layout->header)
        snprintf(source, sizeof source, "the header on line %" PRIu64 " has", layout->header->line);
    return line_error(err, record->line, "the row has %zu field%s, but %s %zu; %s", count,
                      count == 1 ? "" : "s", source, layout->width,
                      is_short ? "complete the row or remove it"
                               : "name every column, and quote any value that holds the separator");
}

/* Returns whether the record is no row, and then has counted it. */
static bool pass_over(const struct layout *layout, const struct record *record,
                      struct passed_over *passed)
{
    if (record->is_comment)
        line_count_add(&passed->comments, record->line);
    else if (is_summary(layout, record))
        line_count_add(&passed->summaries, record->line);
    else if (is_event(record))
        line_count_add(&passed->events, record->line);
    else if (is_note(layout, record, passed->notes.count > 0))
        line_count_add(&passed->notes, record->line);
    else if (record->may_be_cut && record->line > layout->first_line &&
             is_half_written(layout, record))
        line_count_add(&passed->half_written, record->line);
    else
        return false;
    return true;
}

int row_filter_take(const struct layout *layout, struct record *record, struct passed_over *passed,
                    struct error *err)
{
    if (record->line < layout->first_line || is_fence(record) ||
        (!record->is_comment && repeats_top(layout, record)))
        return 0;
    if (record->used > layout->width && record_count_groups(record) == layout->width &&
        layout->delimiter == RECORDS_ALIGNED)
        record_join_groups(record);
    if (pass_over(layout, record, passed))
        return 0;
    /* It may be another table's header or title, and then these are not the same columns. */
    if (passed->notes.count > 0)
        return line_error(err, passed->notes.first,
                          "this is no row, but rows follow it; remove it, start it with #, or give "
                          "each table a file of its own");
    return fits(layout, record) ? 1 : refuse_width(layout, record, err);
}
