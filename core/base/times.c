#include "base/times.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define FIRST_YEAR 1678
#define LAST_YEAR 2261

static bool is_leap_year(int year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month - 1] + (month == 2 && is_leap_year(year));
}

int64_t time_days_from_date(int year, int month, int day)
{
    /* In years that start in March the leap day comes last, and five months have 153 days. */
    const int64_t years = year - (month < 3);
    const int months = (month + 9) % 12;
    const int64_t days_before_1970 = 719468;
    return 365 * years + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day - 1 -
           days_before_1970;
}

bool time_from_civil(const struct civil_time *civil, int64_t *time)
{
    if (civil->year < FIRST_YEAR || civil->year > LAST_YEAR || civil->month < 1 ||
        civil->month > 12 || civil->day < 1 ||
        civil->day > days_in_month(civil->year, civil->month))
        return false;
    if (civil->hour < 0 || civil->hour > 24 || civil->minute < 0 || civil->minute > 59 ||
        civil->second < 0 || civil->second > 60)
        return false;
    const int64_t of_day =
        civil->hour * HOUR + civil->minute * MINUTE + civil->second * SECOND + civil->nanosecond;
    if (civil->hour == 24 && of_day != DAY)
        return false;
    *time = time_days_from_date(civil->year, civil->month, civil->day) * DAY + of_day;
    return true;
}

static bool scan_digits(const char **text, int count, int *number)
{
    int value = 0;
    for (int i = 0; i < count; i++) {
        if (!isdigit((unsigned char)(*text)[i]))
            return false;
        value = value * 10 + ((*text)[i] - '0');
    }
    *text += count;
    *number = value;
    return true;
}

static bool skip_one_of(const char **text, const char *characters)
{
    if (!**text || !strchr(characters, **text))
        return false;
    ++*text;
    return true;
}

int time_scan_nanoseconds(const char **text)
{
    int nanoseconds = 0;
    for (int place = (int)SECOND / 10; isdigit((unsigned char)**text); ++*text, place /= 10)
        nanoseconds += (**text - '0') * place;
    return nanoseconds;
}

static bool scan_signed_offset(const char **text, int64_t *offset)
{
    const char *at = *text;
    const int sign = *at == '-' ? -1 : 1;
    int hours;
    int minutes = 0;
    if (!skip_one_of(&at, "+-") || !(scan_digits(&at, 2, &hours) || scan_digits(&at, 1, &hours)))
        return false;
    const bool has_colon = skip_one_of(&at, ":");
    if ((!scan_digits(&at, 2, &minutes) && has_colon) || hours > 23 || minutes > 59)
        return false;
    *offset = sign * (hours * HOUR + minutes * MINUTE);
    *text = at;
    return true;
}

bool time_scan_offset(const char **text, int64_t *offset)
{
    *offset = 0;
    if (skip_one_of(text, "Zz"))
        return true;
    const bool named = strncasecmp(*text, "UTC", 3) == 0 || strncasecmp(*text, "GMT", 3) == 0;
    if (named)
        *text += 3;
    return scan_signed_offset(text, offset) || named;
}

static bool scan_date(const char **text, struct civil_time *civil)
{
    return scan_digits(text, 4, &civil->year) && skip_one_of(text, "-") &&
           scan_digits(text, 2, &civil->month) && skip_one_of(text, "-") &&
           scan_digits(text, 2, &civil->day);
}

static bool scan_time_of_day(const char **text, struct civil_time *civil)
{
    if (!scan_digits(text, 2, &civil->hour) || !skip_one_of(text, ":") ||
        !scan_digits(text, 2, &civil->minute))
        return false;
    if (!skip_one_of(text, ":"))
        return true;
    if (!scan_digits(text, 2, &civil->second))
        return false;
    if (skip_one_of(text, ".,"))
        civil->nanosecond = time_scan_nanoseconds(text);
    return true;
}

static bool scan_rfc3339(const char *text, struct civil_time *civil, int64_t *offset)
{
    if (!scan_date(&text, civil))
        return false;
    if (skip_one_of(&text, "Tt ") && !scan_time_of_day(&text, civil))
        return false;
    skip_one_of(&text, " ");
    return !*text || (time_scan_offset(&text, offset) && !*text);
}

/* A zone or a leap second can carry a time out of the years, and it would not read back. */
bool time_is_in_range(int64_t time)
{
    if (time >= 0 && time < (LAST_YEAR - 1970) * (365 * DAY)) /* Every sample is checked. */
        return true;
    return time >= time_days_from_date(FIRST_YEAR, 1, 1) * DAY &&
           time < time_days_from_date(LAST_YEAR + 1, 1, 1) * DAY;
}

int time_parse(const char *text, int64_t *time, struct error *err)
{
    struct civil_time civil = {0};
    int64_t offset = 0;
    if (!scan_rfc3339(text, &civil, &offset))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"%s\" is not a time such as 2026-01-31T12:00:00Z", text);
    if (!time_from_civil(&civil, time) || !time_is_in_range(*time - offset))
        return error_set(err, ERROR_BAD_REQUEST, "there is no time %s in the years %d to %d", text,
                         FIRST_YEAR, LAST_YEAR);
    *time -= offset;
    return 0;
}

/* Writes a number with so many digits and then a mark, and returns the end. strftime() and printf()
 * would take a tenth of a prediction's time. */
static char *put_digits(char *text, int number, int digits, char mark)
{
    for (int i = digits - 1; i >= 0; i--, number /= 10)
        text[i] = (char)('0' + number % 10);
    text[digits] = mark;
    return text + digits + 1;
}

const char *time_format(int64_t time, char text[TIME_TEXT_SIZE])
{
    const time_t seconds = time / SECOND - (time % SECOND < 0);
    struct tm parts;
    gmtime_r(&seconds, &parts);
    int fraction = (int)time_phase(time, SECOND);
    int decimals = 9;
    for (; decimals > 0 && fraction % 1000 == 0; decimals -= 3)
        fraction /= 1000;

    char *end = put_digits(text, parts.tm_year + 1900, 4, '-');
    end = put_digits(end, parts.tm_mon + 1, 2, '-');
    end = put_digits(end, parts.tm_mday, 2, 'T');
    end = put_digits(end, parts.tm_hour, 2, ':');
    end = put_digits(end, parts.tm_min, 2, ':');
    end = put_digits(end, parts.tm_sec, 2, decimals > 0 ? '.' : 'Z');
    if (decimals > 0)
        end = put_digits(end, fraction, decimals, 'Z');
    *end = '\0';
    return text;
}

int time_from_seconds(double seconds, int64_t *time, struct error *err)
{
    const double days = seconds / 86400;
    if (!(days >= (double)time_days_from_date(FIRST_YEAR, 1, 1) &&
          days < (double)time_days_from_date(LAST_YEAR + 1, 1, 1)))
        return error_set(err, ERROR_BAD_REQUEST,
                         "%.15g seconds since 1970 is outside the years %d to %d; "
                         "is it in a smaller unit?",
                         seconds, FIRST_YEAR, LAST_YEAR);
    const double whole = floor(seconds);
    *time = (int64_t)whole * SECOND + llround((seconds - whole) * 1e6) * MICROSECOND;
    return 0;
}

int64_t time_add(int64_t time, int64_t duration)
{
    int64_t sum;
    if (__builtin_add_overflow(time, duration, &sum))
        return duration < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

int64_t time_phase(int64_t time, int64_t period)
{
    const int64_t rest = time % period;
    return rest < 0 ? rest + period : rest;
}

int64_t time_step_end(int64_t time, int64_t step)
{
    const int64_t phase = time_phase(time, step);
    return phase ? time_add(time, step - phase) : time;
}

int64_t time_likely_unit(double count)
{
    for (int64_t unit = SECOND; unit > 0; unit /= 1000)
        if (count * (double)unit > 0.946e18 && count * (double)unit < 4.103e18)
            return unit;
    return 0;
}
