#include "tables/dates.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Two-digit years from this one on lie in the 1900s, as POSIX has it. */
#define CENTURY_PIVOT 69

static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                     "june",     "july",     "august", "september", "october",
                                     "november", "december", NULL};
static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday",    NULL};

/* Reads up to `most` digits, and returns how many there were. */
static int scan_number(const char **text, int most, int *number)
{
    int count = 0;
    for (*number = 0; count < most && isdigit((unsigned char)**text); count++)
        *number = *number * 10 + (*(*text)++ - '0');
    return count;
}

static bool skip(const char **text, const char *word)
{
    const size_t length = strlen(word);
    if (strncasecmp(*text, word, length) != 0)
        return false;
    *text += length;
    return true;
}

/* Spreadsheets put no-break spaces before AM and PM. */
static void skip_any(const char **text, const char *characters)
{
    do
        *text += strspn(*text, characters);
    while ((unsigned char)**text >= 0x80 && (skip(text, "\u00A0") || skip(text, "\u202F")));
}

/* Reads one of the names, or three or more of its first letters. Returns its place from 1, or 0. */
static int scan_name(const char **text, const char *const *names)
{
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    for (int i = 0; length >= 3 && names[i]; i++) {
        if (strncasecmp(*text, names[i], length) == 0) {
            *text += length;
            return i + 1;
        }
    }
    return 0;
}

int month_from_name(const char *text)
{
    const int month = scan_name(&text, months);
    return *text ? 0 : month;
}

static bool scan_year(const char **text, int *year)
{
    const int digits = scan_number(text, 4, year);
    if (digits == 2)
        *year += *year < CENTURY_PIVOT ? 2000 : 1900;
    return digits == 2 || digits == 4;
}

static bool scan_day(const char **text, int *day)
{
    if (scan_number(text, 2, day) == 0)
        return false;
    (void)(skip(text, "st") || skip(text, "nd") || skip(text, "rd") || skip(text, "th"));
    return true;
}

/* "Mar 12, 2025", "12 March 2025" or "12-Mar-25". */
static bool scan_worded_date(const char **text, struct civil_time *civil)
{
    const bool is_day_first = scan_day(text, &civil->day);
    skip_any(text, " -/.");
    civil->month = scan_name(text, months);
    skip_any(text, " -/.,");
    if (civil->month == 0 || (!is_day_first && !scan_day(text, &civil->day)))
        return false;
    skip_any(text, " -/,");
    return scan_year(text, &civil->year);
}

/* "2025-03-12", "12/03/2025" or "12.3.25". */
static bool scan_numeric_date(const char **text, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    int first;
    const int digits = scan_number(text, 4, &first);
    const char separator = **text;
    if (digits == 0 || digits == 3 || !separator || !strchr("-/.", separator))
        return false;
    ++*text;
    if (scan_number(text, 2, &civil->month) == 0 &&
        (digits != 4 || !(civil->month = scan_name(text, months))))
        return false;
    if (*(*text)++ != separator)
        return false;
    if (digits == 4) {
        civil->year = first;
        return scan_number(text, 2, &civil->day) > 0;
    }
    civil->day = first;
    stamp->may_swap = true;
    stamp->is_dotted = separator == '.';
    return scan_year(text, &civil->year);
}

static bool scan_half_of_day(const char **text, int *hour)
{
    const bool is_morning = skip(text, "am") || skip(text, "a.m.");
    if (!is_morning && !skip(text, "pm") && !skip(text, "p.m."))
        return true;
    const bool is_valid = *hour <= 12;
    *hour = *hour % 12 + (is_morning ? 0 : 12);
    return is_valid;
}

/* Reads the zone, if there is one, and requires the text to end there. */
static bool scan_end(const char *text, struct stamp *stamp)
{
    skip_any(&text, " ");
    if (*text && time_scan_offset(&text, &stamp->offset))
        stamp->has_offset = true;
    return !*text;
}

/* "22:00", "10:00:00.5 PM" or "22.00.00", and then perhaps a zone. */
static bool scan_clock(const char *text, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    if (scan_number(&text, 2, &civil->hour) == 0 || (*text != ':' && *text != '.'))
        return false;
    const char separator = *text++;
    if (scan_number(&text, 2, &civil->minute) == 0)
        return false;
    if (*text == separator) {
        text++;
        if (scan_number(&text, 2, &civil->second) == 0)
            return false;
        if (skip(&text, ".") || skip(&text, ","))
            civil->nanosecond = time_scan_nanoseconds(&text);
    }
    skip_any(&text, " ");
    stamp->has_clock = true;
    return scan_half_of_day(&text, &civil->hour) && scan_end(text, stamp);
}

/* 20250312, perhaps followed by 2200 or 220000, with or without a T between. */
static bool scan_compact(const char *text, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    if (scan_number(&text, 4, &civil->year) != 4 || scan_number(&text, 2, &civil->month) != 2 ||
        scan_number(&text, 2, &civil->day) != 2 || civil->year < 1900 || civil->year > 2099)
        return false;
    stamp->has_date = true;
    if (!*text)
        return true;
    skip_any(&text, "T _");
    if (strchr(text, ':') == text + 2)
        return scan_clock(text, stamp);
    if (scan_number(&text, 2, &civil->hour) != 2 || scan_number(&text, 2, &civil->minute) != 2 ||
        scan_number(&text, 2, &civil->second) == 1)
        return false;
    if (skip(&text, "."))
        civil->nanosecond = time_scan_nanoseconds(&text);
    stamp->has_clock = true;
    return scan_end(text, stamp);
}

bool stamp_scan_digits(const char *text, struct stamp *stamp)
{
    struct stamp read = *stamp;
    int64_t time;
    if (!scan_compact(text, &read) || !time_from_civil(&read.civil, &time))
        return false;
    *stamp = read;
    return true;
}

static bool scan_dated(const char *text, bool is_worded, struct stamp *stamp)
{
    if (scan_name(&text, weekdays))
        skip_any(&text, " ,.");
    if (!(is_worded ? scan_worded_date(&text, &stamp->civil) : scan_numeric_date(&text, stamp)))
        return false;
    stamp->has_date = true;
    if (!*text)
        return true;
    const char *date_end = text;
    skip_any(&text, " ,Tt_-");
    return text > date_end && scan_clock(text, stamp);
}

bool stamp_scan(const char *text, struct stamp *stamp)
{
    /* Once there is a date, 22.00.00 is a time of day. */
    for (int form = stamp->has_date ? 2 : 0; form < 3; form++) {
        struct stamp read = *stamp;
        if (form < 2 ? scan_dated(text, form == 1, &read) : scan_clock(text, &read)) {
            *stamp = read;
            return true;
        }
    }
    return strpbrk(text, "T _") && stamp_scan_digits(text, stamp);
}
