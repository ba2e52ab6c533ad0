#include "tables/content.h"

#include <string.h>

#include "base/fields.h"
#include "base/units.h"
#include "tables/dates.h"
#include "tables/words.h"

enum content content_of(const char *text)
{
    unsigned marks;
    char number[QUANTITY_SIZE];
    struct stamp stamp = {0};
    switch (field_classify(text, &marks)) {
    case FIELD_EMPTY:
    case FIELD_ABSENT:
        return CONTENT_NONE;
    case FIELD_WORD:
        if (stamp_scan(text, &stamp))
            return CONTENT_TIME;
        return quantity_split(text, number) ? CONTENT_QUANTITY : CONTENT_WORD;
    default:
        return CONTENT_VALUE;
    }
}

size_t content_decimals(const char *text)
{
    const char *mark = strpbrk(text, ".,");
    return mark ? strspn(mark + 1, "0123456789") : 0;
}

bool content_is_time(const char *text)
{
    double count;
    return number_parse(text, &count) ? time_likely_unit(count) != 0
                                      : content_of(text) == CONTENT_TIME;
}

size_t content_count(const struct record *record, enum content kind)
{
    size_t count = 0;
    for (size_t i = 0; i < record->used; i++)
        count += content_of(record->fields[i].text) == kind;
    return count;
}

bool content_has_values(const struct record *record)
{
    for (size_t i = 0; !record->is_comment && i < record->used; i++) {
        const enum content kind = content_of(record->fields[i].text);
        if (kind == CONTENT_VALUE || kind == CONTENT_TIME)
            return true;
    }
    return false;
}
