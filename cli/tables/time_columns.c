#include "tables/time_columns.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/names.h"
#include "base/units.h"

static bool has(const struct time_columns *times, enum time_role role)
{
    return times->columns[role] != TIME_NO_COLUMN;
}

/* By either decimal mark. */
static bool scan_number(const char *text, double *number)
{
    return field_to_number(text, '.', number) || field_to_number(text, ',', number);
}

bool time_columns_include(const struct time_columns *times, size_t column)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        if (times->columns[role] == column)
            return true;
    return false;
}

/* The unit, in nanoseconds, in which a count since 1970 would be a time between 1973 and 5000. */
static int64_t epoch_unit_of(double count)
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
    if (*rest == '.' || *rest == ',') {
        rest++;
        fraction = time_scan_nanoseconds(&rest) / (SECOND / unit);
    }
    if (digits > 0 && digits <= 19 && !*rest)
        return !__builtin_mul_overflow(strtoull(text, NULL, 10), unit, time) &&
               !__builtin_add_overflow(*time, fraction, time);
    double count;
    if (!scan_number(text, &count) || !(fabs(count * (double)unit) < 9e18))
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
        epoch_unit_of((double)read / (double)unit) == unit) {
        *time = read;
        return 0;
    }
    char expected[64];
    snprintf(expected, sizeof expected, "a time in %s since 1970", unit_name(unit));
    return refuse_field(times, row, column, expected, err);
}

static bool scan_part(const char *text, enum time_role role, struct civil_time *civil)
{
    int *const parts[TIME_ROLES] = {
        [TIME_YEAR] = &civil->year, [TIME_MONTH] = &civil->month,   [TIME_DAY] = &civil->day,
        [TIME_HOUR] = &civil->hour, [TIME_MINUTE] = &civil->minute, [TIME_SECOND] = &civil->second};
    double number = role == TIME_MONTH ? month_from_name(text) : 0;
    if (number == 0 && !scan_number(text, &number))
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

int time_columns_stamp(const struct time_columns *times, const struct record *row,
                       struct stamp *stamp, struct error *err)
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
        const size_t column = times->columns[role];
        if (column != TIME_NO_COLUMN && !scan_role(row->fields[column].text, role, stamp))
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
    const int count = zone_times_of_wall(times->options->zone, *time, readings);
    if (count == 0) {
        char text[TIME_TEXT_SIZE];
        return line_error(err, row->line,
                          "clocks in %s skipped %.19s; if the logger ignores summer time, give "
                          "--zone as an offset, such as +01:00",
                          zone_name(times->options->zone), time_format(*time, text));
    }
    const bool is_later =
        count == 2 && pass->rows > 0 &&
        (pass->runs_backwards ? pass->previous > readings[1] : pass->previous >= readings[0]);
    *time = readings[is_later];
    return 0;
}

static int read_date(const struct time_columns *times, const struct time_pass *pass,
                     const struct record *row, int64_t *time, struct error *err)
{
    struct stamp stamp;
    if (time_columns_stamp(times, row, &stamp, err) < 0)
        return -1;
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
    *time -= stamp.offset;
    return stamp.has_offset ? 0 : place_in_zone(times, pass, row, time, err);
}

static int read_time(const struct time_columns *times, const struct time_pass *pass,
                     const struct record *row, int64_t *time, struct error *err)
{
    if (has(times, TIME_EPOCH))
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
        if (has(times, role)) {
            fprintf(out, "%s%s", joint, times->layout->names[times->columns[role]]);
            joint = ", ";
        }
    }
    if (has(times, TIME_EPOCH))
        fprintf(out, " (%s since 1970)", unit_name(times->epoch_unit));
    else
        fprintf(out, " (%s%s%s)", times->may_swap ? order_name(times->order) : "",
                times->may_swap ? ", " : "",
                times->has_offsets ? "zone as written" : zone_name(options->zone));
    if (options->every)
        fputs(", so --every is not used", out);
}

/* Finding the columns. Dates are known by their form, but plain numbers are times only under a name
 * that says so. Unless --time names the columns, the first of these to be found wins:
 *
 * 1. A column of dates, with a time of day from another column if it has none of its own.
 * 2. A count since 1970, whose size gives its unit.
 * 3. Columns named year, month and day, and perhaps a time of day.
 *
 * A column is of a kind if at least half of its filled fields are. So one broken field is reported
 * with its line, and does not hide the column. */

/* A smaller count is more likely the time since a run began than a time since 1970. */
#define SMALLEST_EPOCH 1e8

struct search {
    struct time_columns *times;
    struct record *const *rows;
    size_t count;
};

/* How many fields of one column are of each form. A `clock` is a time of day. */
struct tally {
    size_t filled, dates, clocks, dated_clocks, digit_dates, numbers;
    double first_number;
};

static const char *const part_names[TIME_ROLES][5] = {
    [TIME_YEAR] = {"year", "yr", "yyyy"},    [TIME_MONTH] = {"month", "mo", "mon"},
    [TIME_DAY] = {"day", "dy", "dd"},        [TIME_HOUR] = {"hour", "hr", "hh"},
    [TIME_MINUTE] = {"minute", "min", "mi"}, [TIME_SECOND] = {"second", "sec", "ss"},
};

static struct tally tally_column(const struct search *search, size_t column)
{
    struct tally tally = {0};
    for (size_t i = 0; i < search->count; i++) {
        const char *text = search->rows[i]->fields[column].text;
        double number;
        struct stamp alone = {0};
        struct stamp after_date = {.has_date = true};
        tally.filled += *text != '\0';
        if (scan_number(text, &number)) {
            if (tally.numbers++ == 0)
                tally.first_number = number;
            tally.digit_dates += stamp_scan_digits(text, &alone);
        } else {
            tally.dates += stamp_scan(text, &alone) && alone.has_date;
            tally.clocks += stamp_scan(text, &after_date);
        }
        tally.dated_clocks += alone.has_date && alone.has_clock;
    }
    return tally;
}

static bool is_most(size_t count, const struct tally *tally)
{
    return count > 0 && 2 * count >= tally->filled;
}

static enum time_role part_named(const char *name)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        for (const char *const *word = part_names[role]; *word; word++)
            if (name_equal(name, *word))
                return role;
    return TIME_ROLES;
}

static bool has_date(const struct time_columns *times)
{
    return has(times, TIME_DATE) ||
           (has(times, TIME_YEAR) && has(times, TIME_MONTH) && has(times, TIME_DAY));
}

static void take_epoch(struct time_columns *times, size_t column, const struct tally *tally)
{
    times->columns[TIME_EPOCH] = column;
    times->epoch_unit = epoch_unit_of(tally->first_number);
}

static bool find_part(struct time_columns *times, enum time_role role)
{
    for (size_t column = 0; column < times->layout->width && !has(times, role); column++)
        if (part_named(times->layout->names[column]) == role)
            times->columns[role] = column;
    return has(times, role);
}

static void find_time_of_day(const struct search *search)
{
    struct time_columns *times = search->times;
    for (size_t column = 0; column < times->layout->width; column++) {
        const struct tally tally = tally_column(search, column);
        if (!time_columns_include(times, column) && is_most(tally.clocks, &tally)) {
            times->columns[TIME_CLOCK] = column;
            return;
        }
    }
    if (find_part(times, TIME_HOUR) && find_part(times, TIME_MINUTE))
        find_part(times, TIME_SECOND);
}

/* Of several columns of dates, the first that is named as a time wins, or else the first. */
static void find_date(const struct search *search)
{
    struct time_columns *times = search->times;
    bool has_clock = false;
    for (size_t column = 0; column < times->layout->width; column++) {
        const bool is_named = layout_is_time_name(times->layout->names[column]);
        const struct tally tally = tally_column(search, column);
        const bool is_date = is_most(tally.dates, &tally) ||
                             (is_named && tally.filled > 0 && tally.digit_dates == tally.filled);
        if (!is_date || (has(times, TIME_DATE) && (!is_named || tally.clocks == tally.dates)))
            continue;
        times->columns[TIME_DATE] = column;
        has_clock = tally.dated_clocks > 0;
        if (is_named)
            break;
    }
    if (has(times, TIME_DATE) && !has_clock)
        find_time_of_day(search);
}

/* With no header to go by, a first column must lie between 2001 and 2065. */
static bool find_epoch(const struct search *search)
{
    struct time_columns *times = search->times;
    const struct layout *layout = times->layout;
    for (size_t column = 0; column < layout->width; column++) {
        const struct tally tally = tally_column(search, column);
        const double seconds = tally.first_number * (double)epoch_unit_of(tally.first_number) / 1e9;
        const bool is_likely = layout->header ? layout_is_time_name(layout->names[column])
                                              : column == 0 && !times->options->every &&
                                                    seconds >= 1e9 && seconds < 3e9;
        if (is_likely && is_most(tally.numbers, &tally) && tally.first_number >= SMALLEST_EPOCH) {
            take_epoch(times, column, &tally);
            return true;
        }
    }
    return false;
}

static void forget_columns(struct time_columns *times)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        times->columns[role] = TIME_NO_COLUMN;
}

static bool find_columns(const struct search *search)
{
    struct time_columns *times = search->times;
    find_date(search);
    if (has(times, TIME_DATE) || find_epoch(search))
        return true;
    if (find_part(times, TIME_YEAR) && find_part(times, TIME_MONTH) && find_part(times, TIME_DAY)) {
        find_time_of_day(search);
        return true;
    }
    forget_columns(times);
    return false;
}

static int find_named(const struct layout *layout, const char *name, size_t *column,
                      struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (*column = 0; *column < layout->width; ++*column) {
        if (name_equal(layout->names[*column], name))
            return 0;
        nearest_name_offer(&nearest, layout->names[*column]);
    }
    error_set(err, ERROR_BAD_REQUEST, "--time: there is no column \"%s\"", name);
    return nearest_name_suggest(&nearest, err);
}

/* Numbers whose name does not say what they are fill the parts in order: year, month, day, hour. */
static void take_named(const struct search *search, size_t column, bool is_alone)
{
    struct time_columns *times = search->times;
    const struct tally tally = tally_column(search, column);
    enum time_role role = part_named(times->layout->names[column]);
    /* A lone column that is nothing else is read as dates, which will say what is wrong. */
    const bool is_unknown = is_alone && tally.numbers == 0 && tally.clocks == 0;
    if (is_unknown || (!has_date(times) && is_most(tally.dates + tally.digit_dates, &tally))) {
        role = TIME_DATE;
    } else if (is_most(tally.clocks, &tally)) {
        role = TIME_CLOCK;
    } else if (is_alone && tally.numbers > 0) {
        take_epoch(times, column, &tally);
        return;
    } else if (role == TIME_ROLES) {
        role = has_date(times) ? TIME_HOUR : TIME_YEAR;
        while (role < TIME_SECOND && has(times, role))
            role++;
    }
    times->columns[role] = column;
}

static int take_list(const struct search *search, char *list, struct error *err)
{
    struct time_columns *times = search->times;
    size_t column;
    if (find_named(times->layout, list, &column, err) == 0) { /* A name may hold a comma. */
        take_named(search, column, true);
    } else {
        for (const char *name; (name = strsep(&list, ","));) {
            if (find_named(times->layout, name, &column, err) < 0)
                return -1;
            take_named(search, column, false);
        }
    }
    if (has(times, TIME_EPOCH) || has_date(times))
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "--time %s gives no date; name the columns of the date as well",
                     times->options->time_columns);
}

static int refuse_untimed(const struct search *search, struct error *err)
{
    const struct layout *layout = search->times->layout;
    for (size_t column = 0; search->count > 0 && column < layout->width; column++)
        if (layout_is_time_name(layout->names[column]))
            return line_error(err, search->rows[0]->line,
                              "\"%.80s\" under %s is no date or time since 1970; write times like "
                              "2026-01-31 12:00:00, name their columns with --time, or space the "
                              "rows evenly with --every",
                              search->rows[0]->fields[column].text, layout->names[column]);
    return error_set(err, ERROR_BAD_REQUEST,
                     "no column holds times; name one with --time, or space the rows evenly with "
                     "--every, as in --every 1h");
}

int time_columns_find(struct time_columns *times, const struct layout *layout,
                      const struct table_options *options, struct record *const *rows, size_t count,
                      struct error *err)
{
    *times =
        (struct time_columns){.layout = layout, .options = options, .order = options->date_order};
    forget_columns(times);
    const struct search search = {times, rows, count};
    if (options->time_columns) {
        char *list = strdup(options->time_columns);
        const int result = list ? take_list(&search, list, err) : error_no_memory(err);
        free(list);
        if (result < 0)
            return -1;
    } else if (!find_columns(&search)) {
        return options->every ? 0 : refuse_untimed(&search, err);
    }
    times->has_columns = true;

    struct stamp stamp = {0};
    if (count > 0 && !has(times, TIME_EPOCH) && time_columns_stamp(times, rows[0], &stamp, err) < 0)
        return -1;
    times->may_swap = stamp.may_swap;
    times->has_offsets = stamp.has_offset;
    return 0;
}
