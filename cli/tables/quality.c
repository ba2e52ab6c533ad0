#include "tables/quality.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/fields.h"
#include "base/names.h"
#include "base/units.h"
#include "tables/words.h"

#define OPC_DA_GOOD 0xC0       /* Both bits of the low byte are set. */
#define OPC_UA_SEVERITY_BIT 30 /* This and the one above are clear for good. */
#define WONDERWARE_INITIAL 133 /* A good value, moved to the start of the query. */

#define QUALITY_HEADERS "quality qual qualitycode dataquality qualität qualitaet qualité calidad"

static enum quality_code code_of_header(const char *name)
{
    if (word_is_among(name, "validity valid isvalid good isgood"))
        return QUALITY_ONE_IS_GOOD;
    if (word_is_among(name, "opcquality opcdaquality daquality qualitydetail dataintegrity"))
        return QUALITY_OPC_DA;
    if (word_is_among(name, "statuscode uastatus uastatuscode opcuastatus opcuastatuscode"))
        return QUALITY_OPC_UA;
    return QUALITY_UNKNOWN;
}

enum quality_header quality_header(const char *name)
{
    if (code_of_header(name) != QUALITY_UNKNOWN)
        return QUALITY_HEADER_MAKER;
    if (word_is_among(name, QUALITY_HEADERS))
        return QUALITY_HEADER_QUALITY;
    return word_is_among(name, "status q") ? QUALITY_HEADER_STATUS : QUALITY_HEADER_NOT;
}

size_t quality_find_partner(const struct layout *layout, size_t column)
{
    static const char joints[] = " ._-:/([";
    const char *name = layout->names[column];
    size_t stem = strlen(name);
    while (stem > 0 && !strchr(joints, name[stem - 1]))
        stem--;
    if (quality_header(name + stem) == QUALITY_HEADER_NOT)
        return SIZE_MAX;
    while (stem > 0 && strchr(joints, name[stem - 1]))
        stem--;
    for (size_t i = 0; stem > 0 && i < layout->width; i++) {
        const char *other = layout->names[i];
        if (i != column && strncasecmp(other, name, stem) == 0 &&
            (!other[stem] || (strchr(joints, other[stem]) && header_is_value(other + stem))))
            return i;
    }
    return SIZE_MAX;
}

static bool scan_code(const char *text, uint32_t *code)
{
    double number;
    char *end;
    if (strncasecmp(text, "0x", 2) == 0) {
        *code = (uint32_t)strtoul(text, &end, 16);
        return !*end;
    }
    if (!number_parse(text, &number) || number != floor(number) || fabs(number) > UINT32_MAX)
        return false;
    *code = (uint32_t)(int64_t)number;
    return true;
}

static int judge_word(const char *text)
{
    unsigned marks;
    const enum field_kind kind = field_classify(text, &marks);
    if (kind == FIELD_SWITCH)
        return field_is_on(text);
    if (kind == FIELD_EMPTY || kind == FIELD_GAP || word_starts_with(text, "good") ||
        word_is_among(text, "ok okay valid normal gut"))
        return 1;
    if (word_starts_with(text, "uncertain error notgood") || word_is_status(text) ||
        word_is_among(text, "nok notok stale questionable suspect doubtful unreliable unavailable "
                            "missing schlecht"))
        return 0;
    return -1;
}

void quality_note(struct quality_signs *signs, const char *text)
{
    uint32_t code;
    if (scan_code(text, &code)) {
        signs->has_numbers = true;
        signs->has_192 |= code == OPC_DA_GOOD;
        /* Bad is 0 to 35, uncertain 64 to 91, and good 192 to 219. */
        signs->has_other_numbers |=
            code > 35 && (code < 64 || code > 91) && (code < 192 || code > 219);
    } else if (!signs->has_other_words) {
        signs->has_good_or_bad = signs->has_good_or_bad || word_starts_with(text, "good bad");
        signs->has_other_words = judge_word(text) < 0;
    }
}

/* A plain "Quality" is Wonderware's beside that historian's other columns, and OPC DA's if it shows
 * that standard's number for good. */
enum quality_code quality_find_code(const struct layout *layout, size_t column,
                                    const struct quality_signs *signs)
{
    const enum quality_code code = code_of_header(layout->names[column]);
    if (code != QUALITY_UNKNOWN)
        return code;
    if (signs->has_192)
        return QUALITY_OPC_DA;
    for (size_t i = 0; name_equal(layout->names[column], "quality") && i < layout->width; i++)
        if (word_is_among(layout->names[i], "qualitydetail opcquality vvalue wwtagkey"))
            return QUALITY_WONDERWARE;
    return QUALITY_UNKNOWN;
}

static bool is_listed(const char *text, const char *list)
{
    uint32_t code, listed;
    for (const char *end; *list; list = end + (*end == ',')) {
        char item[NAME_SIZE];
        end = strchrnul(list, ',');
        snprintf(item, sizeof item, "%.*s", (int)(end - list), list);
        if (name_equal(item, text) ||
            (scan_code(text, &code) && scan_code(item, &listed) && code == listed))
            return true;
    }
    return false;
}

int quality_judge(const char *text, enum quality_code code, const char *good)
{
    uint32_t number;
    if (good)
        return !*text || is_listed(text, good);
    if (!scan_code(text, &number))
        return judge_word(text);
    switch (code) {
    case QUALITY_ONE_IS_GOOD:
        return number == 1;
    case QUALITY_OPC_DA:
        return (number & OPC_DA_GOOD) == OPC_DA_GOOD;
    case QUALITY_OPC_UA:
        return number >> OPC_UA_SEVERITY_BIT == 0;
    case QUALITY_WONDERWARE:
        return number == 0 || number == WONDERWARE_INITIAL;
    default:
        return -1;
    }
}
