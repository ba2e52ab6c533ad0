#include "base/fields.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include <strings.h>

#define LONGEST_NUMBER 400 /* The largest double, written out, fits. */

static const char *const errors[] = {"#N/A",   "#NA",     "#NV",     "#NUM!",  "#REF!",
                                     "#NULL!", "#VALUE!", "#DIV/0!", "#NAME?", NULL};
static const char *const gaps[] = {"nan",  "-nan",    "+nan",     "na",        "n/a", "n.a.",
                                   "null", "<na>",    "nat",      "\\n",       "inf", "-inf",
                                   "+inf", "1.#qnan", "infinity", "-infinity", NULL};
static const char *const absences[] = {"none",   "nil",    "unknown", "unavailable", "missing",
                                       "-",      "--",     "---",     "?",           ".",
                                       "\u2013", "\u2014", NULL};
static const char *const ons[] = {"true", "on", "yes", NULL};
static const char *const offs[] = {"false", "off", "no", NULL};

/* What may stand between thousands, beside the point or the comma. */
static const char *const group_marks[] = {" ", "'", "\u00A0", "\u202F", "\u2009", "\u2019", NULL};
static const char *const minus_signs[] = {"-", "\u2212", NULL};

static bool is_among(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (strcasecmp(text, *words) == 0)
            return true;
    return false;
}

/* The length of the one of `words` that the text starts with, or 0. */
static size_t prefix_among(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (**words == *text && strncmp(text, *words, strlen(*words)) == 0)
            return strlen(*words);
    return 0;
}

static size_t copy_digits(const char **from, char **to)
{
    const char *start = *from;
    while (**from >= '0' && **from <= '9')
        *(*to)++ = *(*from)++;
    return (size_t)(*from - start);
}

/* Returns how many digits there were, or -1 if they are grouped, but not as thousands are. */
static int copy_whole_part(const char **from, char **to, char mark)
{
    const bool starts_with_zero = **from == '0';
    size_t count = copy_digits(from, to);
    const bool may_group = count >= 1 && count <= 3 && !starts_with_zero;
    while (**from && **from != mark) {
        const size_t length = **from == '.' || **from == ',' ? 1 : prefix_among(*from, group_marks);
        if (length == 0)
            break;
        *from += length;
        if (!may_group || copy_digits(from, to) != 3)
            return -1;
        count += 3;
    }
    return (int)count;
}

/* Writes the number as strtod() reads it. False if the text is none by this decimal mark. */
static bool respell(const char *text, char mark, char plain[LONGEST_NUMBER])
{
    if (strnlen(text, LONGEST_NUMBER) == LONGEST_NUMBER)
        return false;
    const size_t minus = prefix_among(text, minus_signs);
    if (minus)
        *plain++ = '-';
    text += minus ? minus : *text == '+';

    int digits = copy_whole_part(&text, &plain, mark);
    if (digits >= 0 && *text == mark) {
        *plain++ = '.';
        text++;
        digits += (int)copy_digits(&text, &plain);
    }
    if (digits > 0 && (*text == 'e' || *text == 'E')) {
        *plain++ = *text++;
        if (*text == '+' || *text == '-')
            *plain++ = *text++;
        digits = (int)copy_digits(&text, &plain);
    }
    *plain = '\0';
    return digits > 0 && !*text;
}

bool field_to_number(const char *text, char mark, double *number)
{
    const char *end = mark == '.' ? number_scan_short(text, number) : NULL;
    if (end && !*end)
        return true;
    char plain[LONGEST_NUMBER];
    if (!respell(text, mark, plain))
        return false;
    *number = strtod(plain, NULL);
    return true;
}

enum field_kind field_classify(const char *text, unsigned *marks)
{
    if (!*text)
        return FIELD_EMPTY;
    char plain[LONGEST_NUMBER];
    double number;
    const char *end = number_scan_short(text, &number);
    *marks = (end && !*end) || respell(text, '.', plain) ? MARK_POINT : 0;
    if (strpbrk(text, ".,"))
        *marks |= MARK_MATTERS | (respell(text, ',', plain) ? MARK_COMMA : 0);
    else if (*marks)
        *marks = MARK_EITHER;
    if (*marks & MARK_EITHER)
        return FIELD_NUMBER;
    if (is_among(text, gaps) || is_among(text, errors))
        return FIELD_GAP;
    if (is_among(text, absences))
        return FIELD_ABSENT;
    return is_among(text, ons) || is_among(text, offs) ? FIELD_SWITCH : FIELD_WORD;
}

bool field_is_on(const char *text)
{
    return is_among(text, ons);
}

const char *field_unguarded(const char *text)
{
    const char first = text[strspn(text, "'")];
    return text + (*text == '\'' && first && strchr("=+-@", first));
}

bool field_starts_with_error(const char *text)
{
    const size_t length = prefix_among(text, errors);
    return length > 0 && strchr(",;|\t \r\n", text[length]);
}
