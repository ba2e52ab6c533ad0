#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/times.h"

#define LONGEST_DURATION (36525 * DAY)
#define LARGEST_SIZE (INT64_C(1) << 60)

struct unit {
    int64_t size;
    const char *names[6]; /* The first is the one that gets written. */
};

/* Largest first. */
static const struct unit duration_units[] = {
    {7 * DAY, {"w", "week", "weeks"}},
    {DAY, {"d", "day", "days"}},
    {HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {MINUTE, {"m", "min", "mins", "minute", "minutes"}},
    {SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {MILLISECOND, {"ms", "millisecond", "milliseconds"}},
    {MICROSECOND, {"us", "microsecond", "microseconds"}},
    {1, {"ns", "nanosecond", "nanoseconds"}},
    {0},
};

/* Weeks are read but not written: "14d" is plainer than "2w". */
static const struct unit *const written_duration_units = &duration_units[1];

static const struct unit size_units[] = {
    {INT64_C(1000000000000), {"TB"}},
    {1000000000, {"GB"}},
    {1000000, {"MB"}},
    {1000, {"kB"}},
    {1, {"B", "bytes"}},
    {INT64_C(1) << 40, {"TiB"}},
    {1 << 30, {"GiB"}},
    {1 << 20, {"MiB"}},
    {1 << 10, {"KiB"}},
    {0},
};

static const char *skip_digits(const char *text)
{
    while (*text >= '0' && *text <= '9')
        text++;
    return text;
}

/* The end of the unsigned number at `text`, or `text` itself. strtod() alone takes too much. */
static const char *skip_number(const char *text)
{
    const char *end = skip_digits(text);
    if (*end == '.' && (end > text || isdigit((unsigned char)end[1])))
        end = skip_digits(end + 1);
    if (end == text || (*end != 'e' && *end != 'E'))
        return end;
    const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
    return isdigit((unsigned char)*exponent) ? skip_digits(exponent) : end;
}

/* Clinger's fast path: the digits and the power of ten are both exact as doubles, so one division
 * rounds correctly. */
const char *number_scan_short(const char *text, double *number)
{
    const char *first = text + (*text == '-'), *at = first;
    uint64_t digits = 0, divisor = 1;
    for (; *at >= '0' && *at <= '9'; at++)
        digits = 10 * digits + (uint64_t)(*at - '0');
    const bool has_fraction = at > first && at[0] == '.' && at[1] >= '0' && at[1] <= '9';
    for (at += has_fraction; *at >= '0' && *at <= '9'; at++) {
        digits = 10 * digits + (uint64_t)(*at - '0');
        divisor *= 10;
    }
    if (at == first || at - first - has_fraction > 15)
        return NULL;
    const double size = (double)(int64_t)digits / (double)(int64_t)divisor;
    *number = first > text ? -size : size;
    return at;
}

bool number_parse(const char *text, double *number)
{
    const char *end = number_scan_short(text, number);
    if (end && !*end)
        return true;
    const char *digits = text + (*text == '+' || *text == '-');
    if (!*digits || *skip_number(digits))
        return false;
    *number = strtod(text, NULL);
    return isfinite(*number);
}

static const struct unit *find_unit(const struct unit *units, const char *word, size_t length)
{
    for (const struct unit *unit = units; unit->size; unit++)
        for (const char *const *name = unit->names; *name; name++)
            if (strlen(*name) == length && strncasecmp(*name, word, length) == 0)
                return unit;
    return NULL;
}

/* Adds up terms such as "1h 30m". A long double holds 64 bits, so whole numbers stay exact. */
static bool sum_terms(const char *text, const struct unit *units, long double *sum)
{
    *sum = 0;
    do {
        const char *word = skip_number(text);
        if (word == text)
            return false;
        const long double count = strtold(text, NULL);
        word += strspn(word, " \t");
        size_t length = 0;
        while (isalpha((unsigned char)word[length]))
            length++;
        const struct unit *unit = find_unit(units, word, length);
        if (!unit)
            return false;
        *sum += count * (long double)unit->size;
        text = word + length + strspn(word + length, " \t");
    } while (*text);
    return true;
}

int duration_parse(const char *text, int64_t *duration, struct error *err)
{
    long double sum = 0;
    if (strcmp(text, "0") != 0 && !sum_terms(text, duration_units, &sum))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"%s\" is not a duration with a unit, such as 250ms, 90s, 15m, 1h or 30d",
                         text);
    if (sum > LONGEST_DURATION)
        return error_set(err, ERROR_BAD_REQUEST, "%s is longer than the limit of 100 years", text);
    *duration = llroundl(sum);
    return 0;
}

int time_parse_relative(const char *text, int64_t now, int64_t *time, struct error *err)
{
    const char *rest = text + (strncasecmp(text, "now", 3) == 0 ? 3 : 0);
    int64_t distance = 0;
    if (rest == text && *rest != '-' && *rest != '+')
        return duration_parse(text, &distance, err)
                   ? time_parse(text, time, err)
                   : error_set(err, ERROR_BAD_REQUEST,
                               "\"%.80s\" is a duration; for that long ago, write -%.80s", text,
                               text);
    if (*rest && ((*rest != '-' && *rest != '+') || duration_parse(rest + 1, &distance, err)))
        return error_set(
            err, ERROR_BAD_REQUEST,
            "\"%.80s\" is no time; expected one such as now, -6h or 2026-01-01T00:00:00Z", text);
    *time = time_add(now, *rest == '-' ? -distance : distance);
    return 0;
}

int size_parse(const char *text, int64_t *bytes, struct error *err)
{
    long double sum;
    if (!sum_terms(text, size_units, &sum))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"%s\" is not a size with a unit, such as 500MB or 2GiB", text);
    if (sum > LARGEST_SIZE)
        return error_set(err, ERROR_BAD_REQUEST, "%s is larger than any disk", text);
    *bytes = llroundl(sum);
    return 0;
}

/* Most readings have few digits, which arithmetic finds far sooner than printf() does. */
static bool format_short(double number, char text[UNITS_TEXT_SIZE])
{
    const double size = fabs(number), millionths = rint(size * 1e6);
    if (!(size >= 1e-4 && size < 1e9 && millionths / 1e6 == size))
        return false;
    char digits[UNITS_TEXT_SIZE];
    int count = 0, first = 0;
    for (int64_t left = (int64_t)millionths; left > 0 || count <= 6; left /= 10)
        digits[count++] = (char)('0' + left % 10);
    while (first < 6 && digits[first] == '0')
        first++;
    if (number < 0)
        *text++ = '-';
    while (count-- > first) {
        if (count == 5)
            *text++ = '.';
        *text++ = digits[count];
    }
    *text = '\0';
    return true;
}

double number_round(double number, int digits)
{
    char text[UNITS_TEXT_SIZE];
    snprintf(text, sizeof text, "%.*g", digits, number);
    return strtod(text, NULL);
}

const char *number_format(double number, char text[UNITS_TEXT_SIZE])
{
    if (format_short(number, text))
        return text;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, UNITS_TEXT_SIZE, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    return text;
}

const char *duration_format(int64_t duration, char text[UNITS_TEXT_SIZE])
{
    const struct unit *unit = written_duration_units;
    while (duration % unit->size != 0)
        unit++;
    snprintf(text, UNITS_TEXT_SIZE, "%" PRId64 "%s", duration / unit->size,
             duration ? unit->names[0] : "s");
    return text;
}

static const char *format_rounded(int64_t amount, const struct unit *unit, char *text)
{
    while (unit->size > 1 && fabs((double)amount) < (double)unit->size)
        unit++;
    const double count = round((double)amount / (double)unit->size * 10) / 10;
    snprintf(text, UNITS_TEXT_SIZE, "%.10g%s", count, unit->names[0]);
    return text;
}

const char *duration_format_rounded(int64_t duration, char text[UNITS_TEXT_SIZE])
{
    if (duration == 0)
        return duration_format(0, text);
    return format_rounded(duration, written_duration_units, text);
}

const char *size_format(int64_t bytes, char text[UNITS_TEXT_SIZE])
{
    return format_rounded(bytes, size_units, text);
}
