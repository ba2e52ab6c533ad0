#include "tables/dates.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/array.h"

/* Two-digit years from this one on lie in the 1900s, as POSIX has it. */
#define CENTURY_PIVOT 69

/* Twelve each in English, German, French, Spanish, Italian, Portuguese and Dutch, and then the
 * abbreviations that are not the start of a name. */
/* clang-format off */
static const char *const months[] = {
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
    "januar", "februar", "märz", "april", "mai", "juni",
    "juli", "august", "september", "oktober", "november", "dezember",
    "janvier", "février", "mars", "avril", "mai", "juin",
    "juillet", "août", "septembre", "octobre", "novembre", "décembre",
    "enero", "febrero", "marzo", "abril", "mayo", "junio",
    "julio", "agosto", "septiembre", "octubre", "noviembre", "diciembre",
    "gennaio", "febbraio", "marzo", "aprile", "maggio", "giugno",
    "luglio", "agosto", "settembre", "ottobre", "novembre", "dicembre",
    "janeiro", "fevereiro", "março", "abril", "maio", "junho",
    "julho", "agosto", "setembro", "outubro", "novembro", "dezembro",
    "januari", "februari", "maart", "april", "mei", "juni",
    "juli", "augustus", "september", "oktober", "november", "december",
    "", "", "mrz", "", "", "", "", "", "", "", "", "",
    "", "", "mrt", NULL};
/* clang-format on */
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
    while (isalpha((unsigned char)(*text)[length]) ||
           ((*text)[length] == '\xC3' && (*text)[length + 1])) /* A letter with an accent. */
        length += (*text)[length] == '\xC3' ? 2 : 1;
    for (int i = 0; length >= 3 && names[i]; i++) {
        if (strncasecmp(*text, names[i], length) == 0) {
            *text += length;
            return i + 1;
        }
    }
    return 0;
}

static int scan_month(const char **text)
{
    const int place = scan_name(text, months);
    return place ? (place - 1) % 12 + 1 : 0;
}

int month_from_name(const char *text)
{
    const int month = scan_month(&text);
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
    civil->month = scan_month(text);
    skip_any(text, " -/.,");
    if (civil->month == 0 || (!is_day_first && !scan_day(text, &civil->day)))
        return false;
    skip_any(text, " -/,");
    return scan_year(text, &civil->year);
}

/* Some languages put a space after each dot. */
static bool skip_separator(const char **text, char separator)
{
    if (**text != separator)
        return false;
    *text += 1 + (separator == '.' && (*text)[1] == ' ');
    return true;
}

/* "2025-03-12", "12/03/2025", "12.3.25" or "2025年3月12日". */
static bool scan_numeric_date(const char **text, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    int first;
    const int digits = scan_number(text, 4, &first);
    const char separator = **text;
    if (digits == 4 && (unsigned char)separator >= 0x80) {
        civil->year = first;
        return skip(text, "年") && scan_number(text, 2, &civil->month) && skip(text, "月") &&
               scan_number(text, 2, &civil->day) && skip(text, "日");
    }
    if (digits == 0 || digits == 3 || !separator ||
        !strchr(digits == 4 ? "-/._" : "-/.", separator))
        return false;
    skip_separator(text, separator);
    if (scan_number(text, 2, &civil->month) == 0 &&
        (digits != 4 || !(civil->month = scan_month(text))))
        return false;
    if (!skip_separator(text, separator))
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

/* False if neither AM nor PM is there, or the hour does not suit them. */
static bool scan_half_of_day(const char **text, int *hour)
{
    const char *at = *text;
    skip_any(&at, " ");
    if (*hour > 12 || !*at || !strchr("AaPp", *at))
        return false;
    const bool is_morning = skip(&at, "am") || skip(&at, "a.m.") || skip(&at, "a. m.");
    if (!is_morning && !skip(&at, "pm") && !skip(&at, "p.m.") && !skip(&at, "p. m."))
        return false;
    *hour = *hour % 12 + (is_morning ? 0 : 12);
    *text = at;
    return true;
}

static void scan_zone(const char **text, struct stamp *stamp)
{
    skip_any(text, " ");
    if (**text && !zone_word_scan(text, &stamp->zone))
        skip(text, "Uhr");
}

/* Reads the zone, if there is one, and requires the text to end there. */
static bool scan_end(const char *text, struct stamp *stamp)
{
    scan_zone(&text, stamp);
    return !*text;
}

/* "22:00", "10:00:00.5 PM" or "22:00:00:500", with one of `separators` for the colon. */
static bool scan_clock(const char **text, const char *separators, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    if (scan_number(text, 2, &civil->hour) == 0 || !**text || !strchr(separators, **text))
        return false;
    const char separator = *(*text)++;
    if (scan_number(text, 2, &civil->minute) == 0)
        return false;
    if (**text == separator) {
        ++*text;
        if (scan_number(text, 2, &civil->second) == 0)
            return false;
        if (**text == '.' || **text == ',' ||
            (**text == ':' && strspn(*text + 1, "0123456789") == 3)) {
            ++*text;
            civil->nanosecond = time_scan_nanoseconds(text);
        }
    }
    scan_half_of_day(text, &civil->hour);
    stamp->has_clock = true;
    return true;
}

/* The rest of 2025-03-12T22, or of 12 March 2025 10 PM. Any other number could be a value. */
static bool scan_lone_hour(const char *text, struct stamp *stamp)
{
    const bool is_marked = text[-1] == 'T';
    stamp->has_clock = true;
    return scan_number(&text, 2, &stamp->civil.hour) > 0 &&
           (scan_half_of_day(&text, &stamp->civil.hour) || is_marked) && scan_end(text, stamp);
}

/* 20250312, perhaps followed by 22, 2200, 220000 or 220000500, with or without a T between. */
static bool scan_compact(const char *text, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    if (scan_number(&text, 4, &civil->year) != 4 || scan_number(&text, 2, &civil->month) != 2 ||
        scan_number(&text, 2, &civil->day) != 2 || civil->year < 1900 || civil->year > 2099)
        return false;
    stamp->has_date = true;
    if (!*text)
        return true;
    const bool is_spaced = *text == ' ';
    skip_any(&text, "T _-:");
    if (strchr(text, ':') == text + 2)
        return scan_clock(&text, ":", stamp) && scan_end(text, stamp);
    const size_t digits = strspn(text, "0123456789");
    if (digits != 4 && digits != 6 && digits != 9 && (digits != 2 || is_spaced))
        return false;
    scan_number(&text, 2, &civil->hour);
    scan_number(&text, 2, &civil->minute);
    scan_number(&text, 2, &civil->second);
    if (digits == 9 || (digits > 2 && skip(&text, ".")))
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

bool stamp_scan_short_digits(const char *text, struct stamp *stamp)
{
    const size_t digits = strspn(text, "0123456789");
    if (text[digits] || (digits != 6 && digits != 10 && digits != 12))
        return false;
    char full[16];
    const int year = 10 * (text[0] - '0') + (text[1] - '0');
    snprintf(full, sizeof full, "%s%.12s", year < CENTURY_PIVOT ? "20" : "19", text);
    return stamp_scan_digits(full, stamp);
}

bool stamp_scan_clock_digits(const char *text, size_t digits, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    int number;
    if (scan_number(&text, (int)digits, &number) == 0)
        return false;
    if (digits == 4)
        number *= 100;
    else if (skip(&text, "."))
        civil->nanosecond = time_scan_nanoseconds(&text);
    civil->hour = number / 10000;
    civil->minute = number / 100 % 100;
    civil->second = number % 100;
    stamp->has_clock = true;
    return !*text && number <= 240000 && civil->minute < 60 && civil->second < 60;
}

void stamp_set(struct stamp *stamp, int64_t wall)
{
    const time_t seconds = time_step_ended(wall, SECOND) / SECOND;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    stamp->civil = (struct civil_time){parts.tm_year + 1900,
                                       parts.tm_mon + 1,
                                       parts.tm_mday,
                                       parts.tm_hour,
                                       parts.tm_min,
                                       parts.tm_sec,
                                       (int)time_phase(wall, SECOND)};
    stamp->has_date = true;
}

static void skip_weekday(const char **text)
{
    if (scan_name(text, weekdays))
        skip_any(text, " ,.");
}

/* What follows a date: nothing, or a joint and the time of day. */
static bool scan_after_date(const char *text, struct stamp *stamp)
{
    stamp->has_date = true;
    if (!*text)
        return true;
    const char *date_end = text;
    skip_any(&text, " ,Tt_-/:@.");
    if (*text == 'a')
        skip(&text, "at ");
    if (text == date_end && (unsigned char)text[-1] < 0x80)
        return false;
    const char *clock = text;
    if (!scan_clock(&text, ":.-_h", stamp))
        return scan_lone_hour(clock, stamp);
    return scan_end(text, stamp);
}

static bool scan_numeric_form(const char *text, struct stamp *stamp)
{
    skip_weekday(&text);
    return scan_numeric_date(&text, stamp) && scan_after_date(text, stamp);
}

static bool scan_worded_form(const char *text, struct stamp *stamp)
{
    skip_weekday(&text);
    return scan_worded_date(&text, &stamp->civil) && scan_after_date(text, stamp);
}

/* As date(1) and ctime() write: "Wed Mar 12 22:00:00 CET 2025". */
static bool scan_year_last_form(const char *text, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    skip_weekday(&text);
    civil->month = scan_month(&text);
    skip_any(&text, " ");
    if (civil->month == 0 || !scan_day(&text, &civil->day))
        return false;
    skip_any(&text, " ");
    if (!scan_clock(&text, ":", stamp))
        return false;
    scan_zone(&text, stamp);
    skip_any(&text, " ");
    stamp->has_date = true;
    return scan_number(&text, 4, &civil->year) == 4 && !*text;
}

/* "22:00:00 12/03/2025". */
static bool scan_clock_first_form(const char *text, struct stamp *stamp)
{
    if (!scan_clock(&text, ":", stamp))
        return false;
    scan_zone(&text, stamp);
    skip_any(&text, " ,");
    const char *date = text;
    stamp->has_date = true;
    if (scan_numeric_date(&text, stamp))
        return !*text;
    return scan_worded_date(&date, &stamp->civil) && !*date;
}

static bool scan_clock_form(const char *text, struct stamp *stamp)
{
    return scan_clock(&text, ":.", stamp) && scan_end(text, stamp);
}

bool stamp_scan(const char *text, struct stamp *stamp)
{
    static bool (*const forms[])(const char *, struct stamp *) = {
        scan_numeric_form, scan_worded_form, scan_year_last_form, scan_clock_first_form,
        scan_clock_form};
    /* A PLC's literal, and the apostrophe that keeps a spreadsheet from rewriting a time. */
    if (!isdigit((unsigned char)*text))
        (void)(skip(&text, "DT#") || skip(&text, "'"));
    /* Once there is a date, 22.00.00 is a time of day. */
    for (size_t i = stamp->has_date ? ARRAY_LENGTH(forms) - 1 : 0; i < ARRAY_LENGTH(forms); i++) {
        struct stamp read = *stamp;
        if (forms[i](text, &read)) {
            *stamp = read;
            return true;
        }
    }
    return strpbrk(text, "T _-:") && stamp_scan_digits(text, stamp);
}
