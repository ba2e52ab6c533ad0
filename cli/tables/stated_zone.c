/* An offset or a name in the time column's header is part of each time, so --zone does not count.
 * --zone does win over what is less sure: an abbreviation, which people also write for a zone with
 * summer time, and a line above the header, which may describe the site and not the times. */
#include "tables/stated_zone.h"

#include <math.h>
#include <string.h>

#include "base/names.h"
#include "base/units.h"
#include "tables/words.h"

static int refuse(const char *text, size_t length, uint64_t line, struct error *err)
{
    return line_error(err, line,
                      "it is not clear which time zone \"%.*s\" is; say which with --zone, as in "
                      "--zone America/Chicago",
                      (int)text_cut(text, length, 80), text);
}

static int take(struct time_columns *times, const struct zone_word *word, uint64_t line,
                struct error *err)
{
    if (word->kind == ZONE_WORD_UNCLEAR)
        return refuse(word->text, (size_t)word->length, line, err);
    times->zone = zone_word_load(word, err);
    return times->zone ? 0 : -1;
}

/* In a time column's name, or in the row of units under it. Sets *line to where it is. */
static bool find_in_header(const struct time_columns *times, struct zone_word *word, uint64_t *line)
{
    const struct layout *layout = times->layout;
    for (enum time_role role = 0; role < TIME_ZONE; role++) {
        const size_t column = times->columns[role];
        if (column == TIME_NO_COLUMN)
            continue;
        *line = layout->header ? layout->header->line : 1;
        if (zone_word_find(layout->names[column], word))
            return true;
        for (size_t i = 0; layout->header && i < layout->above_count; i++) {
            *line = layout->above[i]->line;
            if (*line > layout->header->line &&
                zone_word_find(record_text(layout->above[i], column), word))
                return true;
        }
    }
    return false;
}

/* What a field such as "Time zone" introduces: the rest of it, what is under it in a table of
 * details, or the next field. NULL for any other field. */
static const char *find_setting(const struct layout *layout, size_t index, size_t field)
{
    const struct record *record = layout->above[index];
    const char *text = record->fields[field].text;
    const size_t length = strcspn(text, ":=");
    char key[32];
    snprintf(key, sizeof key, "%.*s", (int)length, text);
    if (!header_is_zone(key))
        return NULL;
    const char *rest = text + length + strspn(text + length, ":= ");
    if (*rest)
        return rest;
    const struct record *next = layout->above[index + 1];
    if (record->used > 2 && next && next != layout->header && next->used == record->used)
        return next->fields[field].text;
    return record_text(record, field + 1);
}

/* "(UTC+01:00) Amsterdam, Berlin" is refused: it gives the winter's offset for the whole year. */
static int take_setting(struct time_columns *times, const char *text, uint64_t line,
                        struct error *err)
{
    struct zone_word word;
    double hours;
    const char *rest = text;
    if (number_parse(text, &hours) && fabs(hours) <= 14)
        word = (struct zone_word){ZONE_WORD_OFFSET, .offset = llround(hours * 60) * MINUTE};
    else if (!zone_word_scan(&rest, &word) || (*rest && word.kind != ZONE_WORD_NAME))
        return refuse(text, strlen(text), line, err);
    return take(times, &word, line, err);
}

int stated_zone_find(struct time_columns *times, struct error *err)
{
    const struct layout *layout = times->layout;
    const bool is_given = times->options->zone != NULL;
    struct zone_word word;
    uint64_t line;
    if (find_in_header(times, &word, &line)) {
        const bool is_sure = word.kind != ZONE_WORD_UNCLEAR && !zone_word_is_abbreviation(&word);
        return is_sure || !is_given ? take(times, &word, line, err) : 0;
    }
    for (size_t i = 0; !is_given && i < layout->above_count; i++) {
        const struct record *record = layout->above[i];
        for (size_t field = 0; record != layout->header && field < record->used; field++) {
            const char *setting = find_setting(layout, i, field);
            if (setting && *setting)
                return take_setting(times, setting, record->line, err);
        }
    }
    return 0;
}
