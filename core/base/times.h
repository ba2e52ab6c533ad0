/* Times as text. A time is nanoseconds since 1970 in UTC, which spans the years 1678 to 2261. */
#ifndef BASE_TIMES_H
#define BASE_TIMES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define TIME_TEXT_SIZE 40

/* What a calendar and a clock on the wall show. Months and days count from 1. */
struct civil_time {
    int year, month, day, hour, minute, second, nanosecond;
};

/* Reads RFC 3339, such as "2026-01-01T00:00:00.5+02:00". A space may stand for the T. The seconds,
 * the whole time of day and the zone may be left out; no zone means UTC. ERROR_BAD_REQUEST. */
int time_parse(const char *text, int64_t *time, struct error *err);

/* Writes "2026-01-01T00:00:00Z", with 3, 6 or 9 decimals where needed, and returns `text`. */
const char *time_format(int64_t time, char text[TIME_TEXT_SIZE]);

/* Seconds since 1970, read to the microsecond. ERROR_BAD_REQUEST if they are out of range. */
int time_from_seconds(double seconds, int64_t *time, struct error *err);

/* False if there is no such date or time of day, or it is out of range. A leap second and 24:00
 * roll over. */
bool time_from_civil(const struct civil_time *civil, int64_t *time);

/* Days from 1970-01-01 to a date, which is not checked. */
int64_t time_days_from_date(int year, int month, int day);

/* Reads the digits that follow a decimal mark, and moves *text past all of them. */
int time_scan_nanoseconds(const char **text);

/* Reads "Z", "UTC", "GMT", "+02:00", "-0530", "+02" or "UTC+2", as the time by which it is ahead
 * of UTC, and moves *text past it. False if none is there. */
bool time_scan_offset(const char **text, int64_t *offset);

/* time + duration, stopping at the ends of the range instead of overflowing. */
int64_t time_add(int64_t time, int64_t duration);

/* So many steps as a duration, or INT64_MAX if that is longer. Both are positive. */
static inline int64_t time_of_steps(int64_t steps, int64_t step)
{
    return step < INT64_MAX / steps ? steps * step : INT64_MAX;
}

static inline int64_t time_earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t time_later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* How far `time` is past the last multiple of `period`; never negative, also before 1970. */
int64_t time_phase(int64_t time, int64_t period);

/* The end of the last step that is over at `time`. */
static inline int64_t time_step_ended(int64_t time, int64_t step)
{
    return time_add(time, -time_phase(time, step));
}

/* The end of the step that holds `time`: the first multiple of `step` that is not before it. */
int64_t time_step_end(int64_t time, int64_t step);

/* Whether a time lies in the years that time_parse() reads, which end before an int64_t does. */
bool time_is_in_range(int64_t time);

/* The unit, from a second to a nanosecond, that puts a count between 2000 and 2100; or 0. */
int64_t time_likely_unit(double count);

#endif
