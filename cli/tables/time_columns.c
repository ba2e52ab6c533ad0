#include "tables/time_columns.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/units.h"

/* A spreadsheet's day 25569 is 1970-01-01. */
#define SPREADSHEET_1970 25569

void time_columns_free(struct time_columns *times)
{
    zone_free(times->zone);
}

bool time_columns_scan_number(const char *text, double *number)
{
    return field_to_number(text, '.', number) || field_to_number(text, ',', number);
}

bool time_columns_have_date(const struct time_columns *times)
{
    return time_columns_has(times, TIME_DATE) ||
           (time_columns_has(times, TIME_YEAR) &&
            (time_columns_has(times, TIME_DAY_OF_YEAR) ||
             (time_columns_has(times, TIME_MONTH) && time_columns_has(times, TIME_DAY))));
}

bool time_columns_use_start(const struct time_columns *times)
{
    return time_columns_has(times, TIME_EPOCH) ? times->is_elapsed : !time_columns_have_date(times);
}

static const struct zone *zone_of(const struct time_columns *times)
{
    return times->zone ? times->zone : times->options->zone;
}

bool time_columns_include(const struct time_columns *times, size_t column)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        if (times->columns[role] == column)
            return true;
    return false;
}

int64_t time_columns_unit_by_size(double count)
{
    int64_t unit = SECOND;
    while (unit > 1 && fabs(count) * (double)unit >= 1e20)
        unit /= 1000;
    return unit;
}

static const char *unit_name(int64_t unit)
{
    if (unit >= HOUR)
        return unit == DAY ? "days" : "hours";
    if (unit == MINUTE)
        return "minutes";
    if (unit >= MILLISECOND)
        return unit == SECOND ? "seconds" : "milliseconds";
    return unit == MICROSECOND ? "microseconds" : "nanoseconds";
}

static int refuse_field(const struct time_columns *times, const struct record *row, size_t column,
                        const char *expected, struct error *err)
{
    const char *text = row->fields[column].text;
    const char *name = times->layout->names[column];
    if (!*text)
        return line_error(err, row->line, "%s is empty; give the row a time or remove it", name);
    return line_error(err, row->line, "\"%.80s\" under %s is not %s; correct the row or remove it",
                      text, name, expected);
}

/* Digit by digit where it can: a double would lose the nanoseconds. */
static bool scan_epoch(const char *text, int64_t unit, int64_t *time)
{
    const size_t digits = strspn(text, "0123456789");
    const char *rest = text + digits;
    int64_t fraction = 0;
    if ((*rest == '.' || *rest == ',') && unit <= SECOND) {
        rest++;
        fraction = time_scan_nanoseconds(&rest) / (SECOND / unit);
    }
    if (digits > 0 && digits <= 19 && !*rest)
        return !__builtin_mul_overflow(strtoull(text, NULL, 10), unit, time) &&
               !__builtin_add_overflow(*time, fraction, time);
    double count;
    if (!time_columns_scan_number(text, &count) || !(fabs(count * (double)unit) < 9e18))
        return false;
    *time = llroundl((long double)count * (long double)unit);
    return true;
}

static int read_epoch(const struct time_columns *times, const struct record *row, int64_t *time,
                      struct error *err)
{
    const size_t column = times->columns[TIME_EPOCH];
    const int64_t unit = times->epoch_unit;
    int64_t read;
    if (scan_epoch(row->fields[column].text, unit, &read) &&
        (times->is_elapsed || unit > SECOND ||
         time_columns_unit_by_size((double)read / (double)unit) == unit)) {
        const bool is_from_start = times->is_elapsed && times->options->has_start;
        *time = time_add(read, is_from_start ? times->options->start : 0);
        return 0;
    }
    char expected[64];
    snprintf(expected, sizeof expected, "a time in %s%s", unit_name(unit),
             times->is_elapsed ? "" : " since 1970");
    return refuse_field(times, row, column, expected, err);
}

static bool set_day_of_year(struct stamp *stamp, int day)
{
    const int year = stamp->civil.year;
    int64_t new_year;
    if (day > 366 || !time_from_civil(&(struct civil_time){year, 1, .day = 1}, &new_year))
        return false;
    stamp_set(stamp, new_year + (day - 1) * DAY);
    return stamp->civil.year == year;
}

static bool scan_part(const char *text, enum time_role role, struct stamp *stamp)
{
    struct civil_time *civil = &stamp->civil;
    int *const parts[TIME_ROLES] = {
        [TIME_YEAR] = &civil->year, [TIME_MONTH] = &civil->month,   [TIME_DAY] = &civil->day,
        [TIME_HOUR] = &civil->hour, [TIME_MINUTE] = &civil->minute, [TIME_SECOND] = &civil->second};
    double number = role == TIME_MONTH ? month_from_name(text) : 0;
    if (number == 0 && !time_columns_scan_number(text, &number))
        return false;
    if (number < 0 || number > 9999 || (role != TIME_SECOND && number != floor(number)))
        return false;
    if (role == TIME_DAY_OF_YEAR)
        return set_day_of_year(stamp, (int)number);
    if (role == TIME_MILLISECOND) {
        civil->nanosecond = (int)fmin(number, 999) * (int)MILLISECOND;
        return number <= 999;
    }
    *parts[role] = (int)number;
    if (role == TIME_SECOND)
        civil->nanosecond = (int)lround((number - floor(number)) * 1e9);
    return true;
}

/* Few of a day's decimals are saved, so the time is rounded to what they can tell: 45728.041667 is
 * 01:00:00, not 29 ms later. */
static bool scan_spreadsheet_date(const char *text, struct stamp *stamp)
{
    double days;
    if (!time_columns_scan_number(text, &days) || !(days >= 0 && days < 130000))
        return false;
    const char *mark = strpbrk(text, ".,");
    const int64_t step = mark && strlen(mark + 1) >= 9 ? MILLISECOND : SECOND;
    stamp_set(stamp, llround((days - SPREADSHEET_1970) * (double)DAY / (double)step) * step);
    return true;
}

static bool scan_date(const char *text, enum date_form form, struct stamp *stamp)
{
    if (form == DATE_SHORT_DIGITS)
        return stamp_scan_short_digits(text, stamp);
    if (form == DATE_SPREADSHEET && scan_spreadsheet_date(text, stamp))
        return true;
    return (stamp_scan(text, stamp) || stamp_scan_digits(text, stamp)) && stamp->has_date;
}

static bool scan_role(const struct time_columns *times, const char *text, enum time_role role,
                      struct stamp *stamp)
{
    if (role == TIME_DATE)
        return scan_date(text, times->date_form, stamp);
    if (role == TIME_ZONE)
        return stamp->zone.kind != ZONE_WORD_NONE ||
               (zone_word_scan(&text, &stamp->zone) && !*text);
    stamp->has_date = true;
    if (role != TIME_CLOCK)
        return scan_part(text, role, stamp);
    return times->clock_digits ? stamp_scan_clock_digits(text, times->clock_digits, stamp)
                               : stamp_scan(text, stamp);
}

int time_columns_stamp(const struct time_columns *times, const struct record *row,
                       struct stamp *stamp, struct error *err)
{
    static const char *const expected[TIME_ROLES] = {
        [TIME_DATE] = "a time such as 2026-01-31 12:00:00",
        [TIME_YEAR] = "a year",
        [TIME_MONTH] = "a month",
        [TIME_DAY] = "a day",
        [TIME_DAY_OF_YEAR] = "a day of the year",
        [TIME_CLOCK] = "a time of day",
        [TIME_HOUR] = "an hour",
        [TIME_MINUTE] = "a minute",
        [TIME_SECOND] = "a second",
        [TIME_MILLISECOND] = "a millisecond",
        [TIME_ZONE] = "a time zone",
    };
    *stamp = (struct stamp){0};
    for (enum time_role role = TIME_DATE; role < TIME_ROLES; role++) {
        const size_t column = times->columns[role];
        if (column != TIME_NO_COLUMN && !scan_role(times, row->fields[column].text, role, stamp))
            return refuse_field(times, row, column, expected[role], err);
    }
    return 0;
}

static const char *order_name(enum date_order order)
{
    return order == DATE_ORDER_MDY ? "month first" : "day first";
}

static int refuse_stamp(const struct time_columns *times, const struct record *row,
                        const struct stamp *stamp, struct error *err)
{
    char reading[80] = "";
    if (stamp->may_swap && times->order_line)
        snprintf(reading, sizeof reading, " (dates are %s, as on line %" PRIu64 ")",
                 order_name(times->order), times->order_line);
    else if (stamp->may_swap && times->options->date_order)
        snprintf(reading, sizeof reading, " (dates are %s, by --date-order)",
                 order_name(times->order));
    const struct civil_time *civil = &stamp->civil;
    return line_error(err, row->line,
                      "there is no time %02d:%02d:%02d on day %d of month %d in %d%s; "
                      "correct the row or remove it",
                      civil->hour, civil->minute, civil->second, civil->day, civil->month,
                      civil->year, reading);
}

/* Turns a local time into UTC. When summer time ends, the clocks show one hour twice, and a time in
 * it has two readings. The one that keeps the rows in their order is taken: the earlier, unless the
 * previous row has already reached it. So 02:30, 02:45, 02:00, 02:15 passes from the first hour to
 * the second. In a file with its newest row first, the rule is mirrored. */
static int place_in_zone(const struct time_columns *times, const struct time_pass *pass,
                         const struct record *row, int64_t *time, struct error *err)
{
    int64_t readings[2];
    const int count = zone_times_of_wall(zone_of(times), *time, readings);
    if (count == 0) {
        char text[TIME_TEXT_SIZE];
        return line_error(err, row->line,
                          "clocks in %s skipped %.19s; if the logger ignores summer time, give "
                          "--zone as an offset, such as +01:00",
                          zone_name(zone_of(times)), time_format(*time, text));
    }
    const int64_t tie = pass->has_many_sources;
    const bool is_later = count == 2 && pass->rows > 0 &&
                          (pass->runs_backwards ? pass->previous + tie > readings[1]
                                                : pass->previous - tie >= readings[0]);
    *time = readings[is_later];
    return 0;
}

static int check_zone(const struct time_columns *times, const struct record *row,
                      const struct zone_word *word, struct error *err)
{
    if (word->kind == ZONE_WORD_NONE || (zone_of(times) && zone_word_allows(word, zone_of(times))))
        return 0;
    if (word->kind == ZONE_WORD_NAME)
        return line_error(err, row->line,
                          "the zone changes to %.*s here; give each zone a file of its own",
                          word->length, word->text);
    return line_error(err, row->line,
                      "\"%.*s\" could be more than one time zone; say which with --zone, as in "
                      "--zone America/Chicago",
                      word->length, word->text);
}

/* A time of day with no date lies on the day of --start, until the clock passes midnight. */
static void put_on_day(const struct time_columns *times, const struct time_pass *pass,
                       struct stamp *stamp)
{
    const struct civil_time clock = stamp->civil;
    int64_t day = times->options->start;
    if (pass->rows > 0) {
        day = pass->previous + (stamp->zone.kind == ZONE_WORD_OFFSET
                                    ? stamp->zone.offset
                                    : zone_offset(zone_of(times), pass->previous));
        /* The end of summer time sets the clock back too, but by no more than an hour. */
        if (clock.hour * HOUR + clock.minute * MINUTE + 2 * HOUR < time_phase(day, DAY))
            day += DAY;
    }
    stamp_set(stamp, day);
    stamp->civil =
        (struct civil_time){stamp->civil.year, stamp->civil.month, stamp->civil.day, clock.hour,
                            clock.minute,      clock.second,       clock.nanosecond};
}

static int read_date(const struct time_columns *times, const struct time_pass *pass,
                     const struct record *row, int64_t *time, struct error *err)
{
    struct stamp stamp;
    if (time_columns_stamp(times, row, &stamp, err) < 0)
        return -1;
    if (!time_columns_have_date(times))
        put_on_day(times, pass, &stamp);
    if (stamp.may_swap && !times->may_swap && !times->order)
        return line_error(err, row->line,
                          "the dates change their form here; settle them with --date-order dmy or "
                          "--date-order mdy");
    if (stamp.may_swap && times->order == DATE_ORDER_MDY) {
        const int month = stamp.civil.day;
        stamp.civil.day = stamp.civil.month;
        stamp.civil.month = month;
    }
    if (!time_from_civil(&stamp.civil, time))
        return refuse_stamp(times, row, &stamp, err);
    *time -= stamp.zone.offset;
    if (stamp.zone.kind == ZONE_WORD_OFFSET)
        return 0;
    if (check_zone(times, row, &stamp.zone, err) < 0)
        return -1;
    return place_in_zone(times, pass, row, time, err);
}

static int read_time(const struct time_columns *times, const struct time_pass *pass,
                     const struct record *row, int64_t *time, struct error *err)
{
    if (time_columns_has(times, TIME_EPOCH))
        return read_epoch(times, row, time, err);
    if (times->has_columns)
        return read_date(times, pass, row, time, err);
    *time = times->options->start;
    if (pass->rows > 0)
        *time = time_add(pass->previous, times->options->every);
    if (!time_is_in_range(*time))
        return line_error(err, row->line, "its time would be after 2261; shorten --every");
    return 0;
}

int time_columns_next(const struct time_columns *times, struct time_pass *pass,
                      const struct record *row, int64_t *time, struct error *err)
{
    if (read_time(times, pass, row, time, err) < 0)
        return -1;
    if (!time_is_in_range(*time))
        return line_error(
            err, row->line,
            "its time is outside the years 1678 to 2261; correct the row or remove it");
    if (pass->rows++ > 0 && *time != pass->previous)
        pass->runs_backwards = *time < pass->previous;
    pass->previous = *time;
    return 0;
}

void time_columns_describe(const struct time_columns *times, FILE *out)
{
    const struct table_options *options = times->options;
    char every[UNITS_TEXT_SIZE];
    if (!times->has_columns) {
        fprintf(out, "a row every %s", duration_format(options->every, every));
        return;
    }
    const char *joint = "time from ";
    for (enum time_role role = 0; role < TIME_ROLES; role++) {
        if (time_columns_has(times, role)) {
            fprintf(out, "%s%s", joint, times->layout->names[times->columns[role]]);
            joint = ", ";
        }
    }
    if (time_columns_has(times, TIME_EPOCH)) {
        const bool is_from_start = times->is_elapsed && options->has_start;
        fprintf(out, " (%s since %s)", unit_name(times->epoch_unit),
                is_from_start ? "--start" : "1970");
    } else {
        fputs(times->date_form == DATE_SPREADSHEET ? " (a spreadsheet's days, " : " (", out);
        if (times->date_form == DATE_SHORT_DIGITS)
            fputs("digits of a date, year first, ", out);
        if (times->may_swap)
            fprintf(out, "%s, ", order_name(times->order));
        if (times->has_offsets)
            fputs("zone as written)", out);
        else
            fprintf(out, "%s%s)", zone_name(zone_of(times)),
                    times->zone ? " as the file says" : "");
    }
    if (options->every)
        fputs(", so --every is not used", out);
}
