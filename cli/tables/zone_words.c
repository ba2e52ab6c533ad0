#include "tables/zone_words.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/times.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"
#define UNCLEAR 9999

static const struct abbreviation {
    const char *name;
    int minutes; /* Ahead of UTC. */
} abbreviations[] = {
    {"WET", 0},       {"WEST", 60},     {"CET", 60},      {"CEST", 120},    {"MEZ", 60},
    {"MESZ", 120},    {"EET", 120},     {"EEST", 180},    {"MSK", 180},     {"WAT", 60},
    {"SAST", 120},    {"EAT", 180},     {"PKT", 300},     {"WIB", 420},     {"HKT", 480},
    {"SGT", 480},     {"JST", 540},     {"KST", 540},     {"AWST", 480},    {"ACST", 570},
    {"ACDT", 630},    {"AEST", 600},    {"AEDT", 660},    {"NZST", 720},    {"NZDT", 780},
    {"BRT", -180},    {"EST", -300},    {"EDT", -240},    {"MST", -420},    {"MDT", -360},
    {"PST", -480},    {"PDT", -420},    {"AKST", -540},   {"AKDT", -480},   {"HST", -600},
    {"CST", UNCLEAR}, {"CDT", UNCLEAR}, {"IST", UNCLEAR}, {"BST", UNCLEAR}, {"AST", UNCLEAR},
    {"ADT", UNCLEAR}, {"GST", UNCLEAR},
};

static const struct abbreviation *find_abbreviation(const char *text, size_t length)
{
    for (size_t i = 0; i < ARRAY_LENGTH(abbreviations); i++)
        if (strlen(abbreviations[i].name) == length &&
            strncasecmp(text, abbreviations[i].name, length) == 0)
            return &abbreviations[i];
    return NULL;
}

/* The length of a name from the zone database, or 0. "Date/Time" is none. */
static size_t name_length(const char *text)
{
    static const char *const areas[] = {"Africa/",   "America/",   "Antarctica/", "Asia/",
                                        "Atlantic/", "Australia/", "Canada/",     "Etc/",
                                        "Europe/",   "Indian/",    "Pacific/",    "US/"};
    for (size_t i = 0; i < ARRAY_LENGTH(areas); i++)
        if (strncmp(text, areas[i], strlen(areas[i])) == 0)
            return strspn(text, LETTERS "/_+-0123456789");
    return 0;
}

/* Also takes "GMT -05:00". */
static bool scan_offset(const char **text, int64_t *offset)
{
    const char *at = *text;
    if (!time_scan_offset(&at, offset) || isalpha((unsigned char)*at))
        return false;
    const char *after_space = at + 1;
    int64_t spaced;
    if (*at == ' ' && isalpha((unsigned char)at[-1]) && (at[1] == '+' || at[1] == '-') &&
        time_scan_offset(&after_space, &spaced)) {
        *offset = spaced;
        at = after_space;
    }
    *text = at;
    return true;
}

static bool scan_known(const char *text, struct zone_word *word)
{
    const char *end = text;
    int64_t offset;
    if (scan_offset(&end, &offset)) {
        *word = (struct zone_word){ZONE_WORD_OFFSET, (int)(end - text), text, offset};
        return true;
    }
    const size_t named = name_length(text);
    if (named > 0) {
        *word = (struct zone_word){ZONE_WORD_NAME, (int)named, text, 0};
        return true;
    }
    const size_t length = strspn(text, LETTERS);
    const struct abbreviation *known = find_abbreviation(text, length);
    if (known && known->minutes == UNCLEAR)
        *word = (struct zone_word){ZONE_WORD_UNCLEAR, (int)length, text, 0};
    else if (known)
        *word = (struct zone_word){ZONE_WORD_OFFSET, (int)length, text, known->minutes * MINUTE};
    return known != NULL;
}

/* After an offset, Go adds " CEST", JavaScript " (Central European Time)" and Java
 * "[Europe/Paris]". They say nothing new. */
static const char *skip_repetition(const char *text)
{
    const char *at = text + (*text == ' ');
    if (*at == '(' || *at == '[') {
        const char *close = strpbrk(at, ")]");
        return close ? close + 1 : text;
    }
    const size_t capitals = at > text ? strspn(at, CAPITALS) : 0;
    return capitals >= 3 && capitals <= 5 ? at + capitals : text;
}

bool zone_word_scan(const char **text, struct zone_word *word)
{
    const bool is_bracketed = **text == '(' || **text == '[';
    const char *at = *text + is_bracketed;
    struct zone_word found;
    if (!scan_known(at, &found)) {
        const size_t length = strspn(at, CAPITALS);
        if (length < 2 || length > 5 || at[length - 1] != 'T')
            return false;
        found = (struct zone_word){ZONE_WORD_UNCLEAR, (int)length, at, 0};
    }
    at += found.length;
    if (is_bracketed && *at != ')' && *at != ']')
        return false;
    at += is_bracketed;
    *text = *at && found.kind == ZONE_WORD_OFFSET ? skip_repetition(at) : at;
    *word = found;
    return true;
}

bool zone_word_is_abbreviation(const struct zone_word *word)
{
    return find_abbreviation(word->text, (size_t)word->length) != NULL;
}

/* Among other words, "west" and "z" are no zones, and neither is the end of "sensor-1". */
static bool is_meant_as_zone(const char *text, const struct zone_word *word)
{
    const char *first = word->text;
    if (*first == '+' || *first == '-')
        return memchr(first, ':', (size_t)word->length) != NULL;
    if (zone_word_is_abbreviation(word))
        return isupper((unsigned char)first[1]) || (first > text && first[-1] == '_');
    return word->length > 1;
}

bool zone_word_find(const char *text, struct zone_word *word)
{
    bool is_found = false;
    for (const char *at = text; *at; at++) {
        struct zone_word next;
        const bool starts_word = at == text || !isalpha((unsigned char)at[-1]) ||
                                 (islower((unsigned char)at[-1]) && isupper((unsigned char)*at));
        if (!starts_word || !scan_known(at, &next) || !is_meant_as_zone(text, &next))
            continue;
        if (!is_found || next.kind == ZONE_WORD_NAME) {
            *word = next;
        } else if (word->kind == ZONE_WORD_OFFSET && next.offset != word->offset) { /* CET/CEST */
            const int length = (int)(next.text - word->text) + next.length;
            *word = (struct zone_word){ZONE_WORD_UNCLEAR, length, word->text, 0};
        }
        is_found = true;
        at += next.length - 1;
    }
    return is_found;
}

bool zone_word_allows(const struct zone_word *word, const struct zone *zone)
{
    const char *name = zone_name(zone);
    return word->kind == ZONE_WORD_UNCLEAR ||
           (strncmp(name, word->text, (size_t)word->length) == 0 && !name[word->length]);
}

struct zone *zone_word_load(const struct zone_word *word, struct error *err)
{
    char name[80] = "UTC";
    const int minutes = (int)(word->offset / MINUTE);
    if (word->kind == ZONE_WORD_NAME)
        snprintf(name, sizeof name, "%.*s", word->length, word->text);
    else if (minutes)
        snprintf(name, sizeof name, "%c%02d:%02d", minutes < 0 ? '-' : '+', abs(minutes) / 60,
                 abs(minutes) % 60);
    return zone_load(name, err);
}
