#include "tables/timing.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/units.h"

bool timing_uses(const struct timing *timing, size_t column)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        if (timing->columns[role] == column)
            return true;
    return false;
}

int64_t timing_unit_of(double count)
{
    int64_t unit = SECOND;
    while (unit > 1 && fabs(count) * (double)unit >= 1e20)
        unit /= 1000;
    return unit;
}

static const char *unit_name(int64_t unit)
{
    if (unit >= MILLISECOND)
        return unit == SECOND ? "seconds" : "milliseconds";
    return unit == MICROSECOND ? "microseconds" : "nanoseconds";
}

static int refuse_field(const struct timing *timing, const struct record *row, size_t column,
                        const char *expected, struct error *err)
{
    const char *text = row->fields[column].text;
    const char *name = timing->layout->names[column];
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
    if (*rest == '.' || *rest == ',') {
        rest++;
        fraction = time_scan_nanoseconds(&rest) / (SECOND / unit);
    }
    if (digits > 0 && digits <= 19 && !*rest)
        return !__builtin_mul_overflow(strtoull(text, NULL, 10), unit, time) &&
               !__builtin_add_overflow(*time, fraction, time);
    double count;
    if ((!field_to_number(text, '.', &count) && !field_to_number(text, ',', &count)) ||
        !(fabs(count * (double)unit) < 9e18))
        return false;
    *time = llroundl((long double)count * (long double)unit);
    return true;
}

static int read_epoch(const struct timing *timing, const struct record *row, int64_t *time,
                      struct error *err)
{
    const size_t column = timing->columns[TIME_EPOCH];
    const int64_t unit = timing->epoch_unit;
    int64_t read;
    if (scan_epoch(row->fields[column].text, unit, &read) &&
        timing_unit_of((double)read / (double)unit) == unit) {
        *time = read;
        return 0;
    }
    char expected[64];
    snprintf(expected, sizeof expected, "a time in %s since 1970", unit_name(unit));
    return refuse_field(timing, row, column, expected, err);
}

static bool scan_part(const char *text, enum time_role role, struct civil_time *civil)
{
    int *const parts[TIME_ROLES] = {
        [TIME_YEAR] = &civil->year, [TIME_MONTH] = &civil->month,   [TIME_DAY] = &civil->day,
        [TIME_HOUR] = &civil->hour, [TIME_MINUTE] = &civil->minute, [TIME_SECOND] = &civil->second};
    double number = role == TIME_MONTH ? month_from_name(text) : 0;
    if (number == 0 && !field_to_number(text, '.', &number) && !field_to_number(text, ',', &number))
        return false;
    if (number < 0 || number > 9999 || (role != TIME_SECOND && number != floor(number)))
        return false;
    *parts[role] = (int)number;
    if (role == TIME_SECOND)
        civil->nanosecond = (int)lround((number - floor(number)) * 1e9);
    return true;
}

static bool scan_role(const char *text, enum time_role role, struct stamp *stamp)
{
    if (role == TIME_DATE)
        return (stamp_scan(text, stamp) || stamp_scan_digits(text, stamp)) && stamp->has_date;
    stamp->has_date = true;
    return role == TIME_CLOCK ? stamp_scan(text, stamp) : scan_part(text, role, &stamp->civil);
}

int timing_stamp(const struct timing *timing, const struct record *row, struct stamp *stamp,
                 struct error *err)
{
    static const char *const expected[TIME_ROLES] = {
        [TIME_DATE] = "a time such as 2026-01-31 12:00:00",
        [TIME_YEAR] = "a year",
        [TIME_MONTH] = "a month",
        [TIME_DAY] = "a day",
        [TIME_CLOCK] = "a time of day",
        [TIME_HOUR] = "an hour",
        [TIME_MINUTE] = "a minute",
        [TIME_SECOND] = "a second",
    };
    *stamp = (struct stamp){0};
    for (enum time_role role = TIME_DATE; role < TIME_ROLES; role++) {
        const size_t column = timing->columns[role];
        if (column != TIME_NO_COLUMN && !scan_role(row->fields[column].text, role, stamp))
            return refuse_field(timing, row, column, expected[role], err);
    }
    return 0;
}

static const char *order_name(enum date_order order)
{
    return order == DATE_ORDER_MDY ? "month first" : "day first";
}

static int refuse_stamp(const struct timing *timing, const struct record *row,
                        const struct stamp *stamp, struct error *err)
{
    char reading[80] = "";
    if (stamp->may_swap && timing->order_line)
        snprintf(reading, sizeof reading, " (dates are %s, as on line %" PRIu64 ")",
                 order_name(timing->order), timing->order_line);
    else if (stamp->may_swap && timing->options->date_order)
        snprintf(reading, sizeof reading, " (dates are %s, by --date-order)",
                 order_name(timing->order));
    const struct civil_time *civil = &stamp->civil;
    return line_error(err, row->line,
                      "there is no time %02d:%02d:%02d on day %d of month %d in %d%s; "
                      "correct the row or remove it",
                      civil->hour, civil->minute, civil->second, civil->day, civil->month,
                      civil->year, reading);
}

/* In the hour that comes twice, the time is the one that keeps the rows in their order. */
static int place_in_zone(const struct timing *timing, const struct timing_pass *pass,
                         const struct record *row, int64_t *time, struct error *err)
{
    int64_t times[2];
    const int count = zone_times_of_wall(timing->options->zone, *time, times);
    if (count == 0) {
        char text[TIME_TEXT_SIZE];
        return line_error(err, row->line,
                          "clocks in %s skipped %.19s; if the logger ignores summer time, give "
                          "--zone as an offset, such as +01:00",
                          zone_name(timing->options->zone), time_format(*time, text));
    }
    const bool is_later =
        count == 2 && pass->rows > 0 &&
        (pass->runs_backwards ? pass->previous > times[1] : pass->previous >= times[0]);
    *time = times[is_later];
    return 0;
}

static int read_date(const struct timing *timing, const struct timing_pass *pass,
                     const struct record *row, int64_t *time, struct error *err)
{
    struct stamp stamp;
    if (timing_stamp(timing, row, &stamp, err) < 0)
        return -1;
    if (stamp.may_swap && !timing->may_swap && !timing->order)
        return line_error(err, row->line,
                          "the dates change their form here; settle them with --date-order dmy or "
                          "--date-order mdy");
    if (stamp.may_swap && timing->order == DATE_ORDER_MDY) {
        const int month = stamp.civil.day;
        stamp.civil.day = stamp.civil.month;
        stamp.civil.month = month;
    }
    if (!time_from_civil(&stamp.civil, time))
        return refuse_stamp(timing, row, &stamp, err);
    *time -= stamp.offset;
    return stamp.has_offset ? 0 : place_in_zone(timing, pass, row, time, err);
}

static int read_time(const struct timing *timing, const struct timing_pass *pass,
                     const struct record *row, int64_t *time, struct error *err)
{
    if (timing->columns[TIME_EPOCH] != TIME_NO_COLUMN)
        return read_epoch(timing, row, time, err);
    if (timing->has_columns)
        return read_date(timing, pass, row, time, err);
    *time = pass->rows ? time_add(pass->previous, timing->options->every) : timing->options->start;
    if (!time_is_in_range(*time))
        return line_error(err, row->line, "its time would be after 2261; shorten --every");
    return 0;
}

int timing_next(const struct timing *timing, struct timing_pass *pass, const struct record *row,
                int64_t *time, struct error *err)
{
    if (read_time(timing, pass, row, time, err) < 0)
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

void timing_describe(const struct timing *timing, FILE *out)
{
    const struct table_options *options = timing->options;
    char every[UNITS_TEXT_SIZE];
    if (!timing->has_columns) {
        fprintf(out, "a row every %s", duration_format(options->every, every));
        return;
    }
    const char *joint = "time from ";
    for (enum time_role role = 0; role < TIME_ROLES; role++) {
        if (timing->columns[role] != TIME_NO_COLUMN) {
            fprintf(out, "%s%s", joint, timing->layout->names[timing->columns[role]]);
            joint = ", ";
        }
    }
    if (timing->columns[TIME_EPOCH] != TIME_NO_COLUMN)
        fprintf(out, " (%s since 1970)", unit_name(timing->epoch_unit));
    else
        fprintf(out, " (%s%s%s)", timing->may_swap ? order_name(timing->order) : "",
                timing->may_swap ? ", " : "",
                timing->has_offsets ? "zone as written" : zone_name(options->zone));
    if (options->every)
        fputs(", so --every is not used", out);
}
