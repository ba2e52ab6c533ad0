/* Dates are known by their form, but plain numbers are times only under a name that says so. Unless
 * --time names the columns, the first of these to be found wins:
 *
 * 1. A column of dates, with a time of day from another column if it has none of its own.
 * 2. A count since 1970, whose name or size gives its unit.
 * 3. Columns named year, month and day, and perhaps a time of day.
 * 4. With --start, a time of day alone.
 *
 * A column is of a kind if at least half of its filled fields are. So one broken field is reported
 * with its line, and does not hide the column. */
#include "tables/time_search.h"

#include <string.h>

#include "base/names.h"
#include "tables/stated_zone.h"
#include "tables/words.h"

/* A smaller count of seconds is more likely the time since a run began than a time since 1970. */
#define SMALLEST_EPOCH 1e8
/* A spreadsheet's days from 1970 to 2064. */
#define FIRST_SERIAL 25569
#define LAST_SERIAL 60000

struct search {
    struct time_columns *times;
    const struct layout *layout;
    const struct table_options *options;
    struct record *const *rows;
    size_t count;
};

/* How many fields of one column are of each form. A `clock` is a time of day. */
struct tally {
    size_t filled, dates, clocks, dated_clocks, zones;
    size_t numbers, digit_dates, short_dates;
    size_t longest;
    double first_number;
};

static const char *const part_names[TIME_ROLES] = {
    [TIME_YEAR] = "year yr yyyy jahr", [TIME_MONTH] = "month mo mon monat",
    [TIME_DAY] = "day dy dd",          [TIME_DAY_OF_YEAR] = "doy dayofyear jday julianday",
    [TIME_HOUR] = "hour hr hh stunde", [TIME_MINUTE] = "minute min mi",
    [TIME_SECOND] = "second sec ss",   [TIME_MILLISECOND] = "millitm",
};

static const char *text_at(const struct search *search, size_t row, size_t column)
{
    return row < search->count ? search->rows[row]->fields[column].text : "";
}

static bool is_zone(const char *text)
{
    struct zone_word word;
    return zone_word_scan(&text, &word) && !*text;
}

static struct tally tally_column(const struct search *search, size_t column)
{
    struct tally tally = {0};
    for (size_t i = 0; i < search->count; i++) {
        const char *text = text_at(search, i, column);
        double number;
        struct stamp alone = {0};
        struct stamp after_date = {.has_date = true};
        tally.filled += *text != '\0';
        tally.zones += is_zone(text);
        if (strspn(text, "0123456789") > tally.longest)
            tally.longest = strspn(text, "0123456789");
        if (time_columns_scan_number(text, &number)) {
            if (tally.numbers++ == 0)
                tally.first_number = number;
            tally.digit_dates += stamp_scan_digits(text, &alone);
            tally.short_dates += stamp_scan_short_digits(text, &after_date);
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

static bool is_all(size_t count, const struct tally *tally)
{
    return count > 0 && count == tally->filled;
}

static enum time_role part_named(const char *name)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        if (part_names[role] && word_is_among(name, part_names[role]))
            return role;
    return TIME_ROLES;
}

static bool find_part(struct time_columns *times, enum time_role role)
{
    for (size_t column = 0; column < times->layout->width && !time_columns_has(times, role);
         column++)
        if (word_is_among(times->layout->names[column], part_names[role]))
            times->columns[role] = column;
    return time_columns_has(times, role);
}

/* Plain numbers as times. */

enum digits {
    DIGITS_COUNT,
    DIGITS_DATE,
    DIGITS_SHORT_DATE,
    DIGITS_SPREADSHEET,
    DIGITS_UNCLEAR,
};

static bool is_future(const struct search *search, double time)
{
    return search->options->now && time > (double)search->options->now + (double)DAY;
}

static bool is_future_date(const struct search *search, size_t column, bool is_short)
{
    struct stamp stamp = {0};
    int64_t time;
    const char *text = text_at(search, 0, column);
    return (is_short ? stamp_scan_short_digits(text, &stamp) : stamp_scan_digits(text, &stamp)) &&
           time_from_civil(&stamp.civil, &time) && is_future(search, (double)time);
}

/* 2021022722 is an hour in 2021, or a second in 2034. It is whichever of the two is valid in every
 * row and not in the future. A count is valid from the year 2000 on. */
static enum digits judge_digits(const struct search *search, size_t column,
                                const struct tally *tally)
{
    const enum time_digits given = search->options->time_digits;
    const bool is_short = !is_all(tally->digit_dates, tally) && is_all(tally->short_dates, tally);
    const enum digits date = is_short ? DIGITS_SHORT_DATE : DIGITS_DATE;
    if (given == TIME_DIGITS_DATE)
        return date;
    if (given == TIME_DIGITS_SPREADSHEET)
        return DIGITS_SPREADSHEET;
    if (given == TIME_DIGITS_COUNT)
        return DIGITS_COUNT;

    const int64_t unit = time_likely_unit(tally->first_number);
    const int64_t named = header_time_unit(search->layout->names[column]);
    if (named && (named == unit || is_short))
        return DIGITS_COUNT;
    if (is_short && tally->longest == 6) /* Its year may come first or last. */
        return DIGITS_UNCLEAR;
    if (!is_short && !(unit ? is_all : is_most)(tally->digit_dates, tally))
        return DIGITS_COUNT;
    if (!unit)
        return is_short && is_future_date(search, column, true) ? DIGITS_COUNT : date;
    const bool is_count_future = is_future(search, tally->first_number * (double)unit);
    if (is_count_future == is_future_date(search, column, is_short))
        return DIGITS_UNCLEAR;
    return is_count_future ? date : DIGITS_COUNT;
}

static void take_date(struct time_columns *times, size_t column, enum digits digits)
{
    times->columns[TIME_DATE] = column;
    times->date_form = DATE_WRITTEN;
    if (digits == DIGITS_SHORT_DATE)
        times->date_form = DATE_SHORT_DIGITS;
    if (digits == DIGITS_SPREADSHEET)
        times->date_form = DATE_SPREADSHEET;
}

static int refuse_digits(const struct search *search, size_t column, const char *choice,
                         struct error *err)
{
    return line_error(err, search->rows[0]->line,
                      "\"%.80s\" under %s could be a date or a count; settle it with --time-unit "
                      "%s, or --time-unit s, ms, us or ns",
                      text_at(search, 0, column), search->layout->names[column], choice);
}

/* The unit may also stand in a row of units, under the name. */
static int64_t stated_unit(const struct search *search, size_t column)
{
    const struct layout *layout = search->layout;
    int64_t unit = search->options->time_unit;
    if (!unit)
        unit = header_time_unit(layout->names[column]);
    for (size_t i = 0; !unit && layout->header && i < layout->above_count; i++)
        if (layout->above[i]->line > layout->header->line)
            unit = header_time_unit(record_text(layout->above[i], column));
    return unit;
}

/* A name whose unit would put the count beyond 2261 is wrong. */
static int64_t unit_of_count(const struct search *search, size_t column, double count)
{
    const int64_t unit = stated_unit(search, column);
    if (unit && (search->options->time_unit || count * (double)unit < 9e18))
        return unit;
    return time_columns_unit_by_size(count);
}

static bool is_elapsed(const struct search *search, size_t column, double count)
{
    return count * (double)unit_of_count(search, column, count) < SMALLEST_EPOCH * SECOND;
}

static void take_count(const struct search *search, size_t column, const struct tally *tally)
{
    struct time_columns *times = search->times;
    times->columns[TIME_EPOCH] = column;
    times->epoch_unit = unit_of_count(search, column, tally->first_number);
    times->is_elapsed = is_elapsed(search, column, tally->first_number);
}

/* Times of day. */

static bool take_clock_digits(const struct search *search, size_t column, const struct tally *tally)
{
    const size_t digits = tally->longest > 4 ? 6 : 4;
    size_t valid = 0;
    for (size_t i = 0; i < search->count; i++)
        valid += stamp_scan_clock_digits(text_at(search, i, column), digits, &(struct stamp){0});
    if (tally->longest < 3 || !is_all(valid, tally))
        return false;
    search->times->columns[TIME_CLOCK] = column;
    search->times->clock_digits = digits;
    return true;
}

/* Beside a date for each row, a number called "time" may be how long something took. */
static bool has_rows_of_one_day(const struct search *search)
{
    const size_t *columns = search->times->columns;
    size_t column = columns[TIME_DATE];
    if (column == TIME_NO_COLUMN)
        column =
            columns[TIME_DAY] != TIME_NO_COLUMN ? columns[TIME_DAY] : columns[TIME_DAY_OF_YEAR];
    for (size_t i = 1; i < search->count; i++)
        if (strcmp(text_at(search, i - 1, column), text_at(search, i, column)) == 0)
            return true;
    return false;
}

static bool find_clock(const struct search *search)
{
    struct time_columns *times = search->times;
    for (size_t column = 0; column < search->layout->width; column++) {
        const struct tally tally = tally_column(search, column);
        if (!time_columns_include(times, column) && is_most(tally.clocks, &tally)) {
            times->columns[TIME_CLOCK] = column;
            return true;
        }
    }
    return false;
}

static void find_time_of_day(const struct search *search)
{
    struct time_columns *times = search->times;
    if (find_clock(search))
        return;
    for (size_t column = 0; column < search->layout->width; column++) {
        const char *name = search->layout->names[column];
        if (time_columns_include(times, column) ||
            !word_is_among(name, "time hhmm hhmmss hrmn hourminute timeutc utc zeit uhrzeit hour"))
            continue;
        const struct tally tally = tally_column(search, column);
        if (has_rows_of_one_day(search) && take_clock_digits(search, column, &tally))
            return;
    }
    if (find_part(times, TIME_HOUR) && find_part(times, TIME_MINUTE))
        find_part(times, TIME_SECOND);
}

/* The search without --time. */

/* Of several columns of dates, the first that is named as a time wins, or else the first. */
static void find_date(const struct search *search)
{
    struct time_columns *times = search->times;
    bool has_clock = false;
    for (size_t column = 0; column < search->layout->width; column++) {
        const bool is_named = header_is_time(search->layout->names[column]);
        const struct tally tally = tally_column(search, column);
        const enum digits digits = is_named && is_all(tally.numbers, &tally)
                                       ? judge_digits(search, column, &tally)
                                       : DIGITS_COUNT;
        const bool is_digits = digits != DIGITS_COUNT && digits != DIGITS_UNCLEAR;
        if (!is_most(tally.dates, &tally) && !is_digits)
            continue;
        if (time_columns_has(times, TIME_DATE) && (!is_named || tally.clocks == tally.dates))
            continue;
        take_date(times, column, digits);
        has_clock = tally.dated_clocks > 0 || (digits == DIGITS_SHORT_DATE && tally.longest > 6);
        if (is_named)
            break;
    }
    if (time_columns_has(times, TIME_DATE) && !has_clock)
        find_time_of_day(search);
}

/* With no header to go by, a first column must lie between 2001 and 2065. Returns 1, 0 or -1. */
static int find_count(const struct search *search, struct error *err)
{
    const struct layout *layout = search->layout;
    const struct table_options *options = search->options;
    const bool takes_elapsed = !options->every && (options->time_unit || options->has_start);
    for (size_t column = 0; column < layout->width; column++) {
        const struct tally tally = tally_column(search, column);
        const double count = tally.first_number;
        const double seconds = count * (double)time_columns_unit_by_size(count) / 1e9;
        const bool is_likely = layout_has_names(layout) ? header_is_time(layout->names[column])
                                                        : column == 0 && !options->every &&
                                                              seconds >= 1e9 && seconds < 3e9;
        if (!is_likely || !is_most(tally.numbers, &tally) ||
            (is_elapsed(search, column, count) && !takes_elapsed))
            continue;
        const enum digits digits = judge_digits(search, column, &tally);
        if (digits == DIGITS_UNCLEAR)
            return refuse_digits(search, column, "date", err);
        if (digits == DIGITS_COUNT)
            take_count(search, column, &tally);
        else
            take_date(search->times, column, digits);
        return 1;
    }
    return 0;
}

static void forget_columns(struct time_columns *times)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        times->columns[role] = TIME_NO_COLUMN;
}

static bool find_parts(const struct search *search)
{
    struct time_columns *times = search->times;
    if (find_part(times, TIME_YEAR) && find_part(times, TIME_MONTH) && find_part(times, TIME_DAY))
        return true;
    forget_columns(times);
    if (!search->options->every && find_part(times, TIME_YEAR) &&
        find_part(times, TIME_DAY_OF_YEAR))
        return true;
    forget_columns(times);
    return false;
}

/* Historians also export a column of times before each column of values. */
static int check_no_pairs(const struct search *search, struct error *err)
{
    const struct layout *layout = search->layout;
    size_t other = 0; /* A column of values whose times are not the table's. */
    for (size_t column = 0; column < layout->width; column++) {
        const struct tally times = tally_column(search, column);
        if (times.filled == 0)
            continue;
        if (!is_most(times.dated_clocks, &times) || ++column == layout->width)
            return 0;
        const struct tally values = tally_column(search, column);
        if (!is_most(values.numbers, &values))
            return 0;
        for (size_t i = 0; !other && i < search->count; i++)
            if (strcmp(text_at(search, i, search->times->columns[TIME_DATE]),
                       text_at(search, i, column - 1)) != 0)
                other = column;
    }
    if (!other)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "each column of values has its own column of times; read one pair at a time, "
                     "as with --time \"%s\" --value \"%s\"",
                     layout->names[other - 1], layout->names[other]);
}

static int refuse_untimed(const struct search *search, struct error *err)
{
    const struct layout *layout = search->layout;
    if (find_clock(search))
        return error_set(err, ERROR_BAD_REQUEST,
                         "its times have no date; give the first day, as in --start 2026-01-31, or "
                         "space the rows evenly with --every");
    for (size_t column = 0; search->count > 0 && column < layout->width; column++)
        if (header_is_time(layout->names[column]))
            return line_error(
                err, search->rows[0]->line,
                "\"%.80s\" under %s is no date or time since 1970; write times like "
                "2026-01-31 12:00:00, name their columns with --time, say what a "
                "number means with --time-unit, or space the rows evenly with --every",
                text_at(search, 0, column), layout->names[column]);
    return error_set(err, ERROR_BAD_REQUEST,
                     "no column holds times; name one with --time, or space the rows evenly with "
                     "--every, as in --every 1h");
}

/* Returns 1, or 0 if the rows are to be spaced evenly, or -1. */
static int find_columns(const struct search *search, struct error *err)
{
    struct time_columns *times = search->times;
    find_date(search);
    if (time_columns_has(times, TIME_DATE)) {
        find_part(times, TIME_MILLISECOND);
        return check_no_pairs(search, err) < 0 ? -1 : 1;
    }
    const int found = find_count(search, err);
    if (found != 0)
        return found;
    if (find_parts(search)) {
        find_time_of_day(search);
        return 1;
    }
    if (search->options->every)
        return 0;
    return search->options->has_start && find_clock(search) ? 1 : refuse_untimed(search, err);
}

/* The columns that --time names. */

static int take_lone_number(const struct search *search, size_t column, const struct tally *tally,
                            struct error *err)
{
    const enum digits digits = judge_digits(search, column, tally);
    if (digits == DIGITS_UNCLEAR)
        return refuse_digits(search, column, "date", err);
    if (digits != DIGITS_COUNT) {
        take_date(search->times, column, digits);
        return 0;
    }
    if (tally->first_number >= FIRST_SERIAL && tally->first_number < LAST_SERIAL &&
        !stated_unit(search, column) &&
        !word_starts_with(search->layout->names[column], "elapsed uptime"))
        return refuse_digits(search, column, "spreadsheet", err);
    take_count(search, column, tally);
    return 0;
}

/* Numbers whose name does not say what they are fill the parts in order: year, month, day, hour. */
static void take_part(const struct search *search, size_t column, const struct tally *tally)
{
    struct time_columns *times = search->times;
    const bool has_date = time_columns_have_date(times);
    const bool has_clock = time_columns_has(times, TIME_CLOCK);
    const enum digits digits = tally->numbers > 0 && !time_columns_has(times, TIME_YEAR)
                                   ? judge_digits(search, column, tally)
                                   : DIGITS_COUNT;
    enum time_role role = part_named(search->layout->names[column]);
    if (!has_date &&
        (is_most(tally->dates, tally) || (digits != DIGITS_COUNT && digits != DIGITS_UNCLEAR))) {
        take_date(times, column, digits);
        return;
    }
    if (is_most(tally->clocks, tally)) {
        role = TIME_CLOCK;
    } else if (tally->numbers == 0 && is_most(tally->zones, tally)) {
        role = TIME_ZONE;
    } else if (has_date && !has_clock && !time_columns_has(times, TIME_HOUR) &&
               take_clock_digits(search, column, tally)) {
        return;
    } else if (role == TIME_ROLES && has_clock && has_date) {
        role = TIME_MILLISECOND;
    } else if (role == TIME_ROLES) {
        role = has_date ? TIME_HOUR : TIME_YEAR;
        while (role < TIME_MILLISECOND && time_columns_has(times, role))
            role++;
    }
    times->columns[role] = column;
}

static int take_named(const struct search *search, struct error *err)
{
    struct time_columns *times = search->times;
    const struct table_options *options = search->options;
    size_t columns[TIME_ROLES], count;
    if (layout_find_columns(search->layout, "--time", options->time_columns, columns, TIME_ROLES,
                            &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        const struct tally tally = tally_column(search, columns[i]);
        if (count == 1 && tally.numbers > 0 && !is_most(tally.dates + tally.clocks, &tally))
            return take_lone_number(search, columns[i], &tally, err);
        /* A lone column that is nothing else is read as dates, which will say what is wrong. */
        if (count == 1 && tally.clocks == 0)
            times->columns[TIME_DATE] = columns[i];
        else
            take_part(search, columns[i], &tally);
    }
    if (time_columns_have_date(times) ||
        (options->has_start && count == 1 && time_columns_has(times, TIME_CLOCK)))
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "--time %s gives no date; name the columns of the date as well, or give the "
                     "first day with --start",
                     options->time_columns);
}

/* The zone. */

/* "-5" is a zone only under a header that says so. */
static bool is_surely_zone(const char *text)
{
    struct zone_word word;
    const bool is_offset =
        (*text == '+' || strncmp(text, "-0", 2) == 0) && strlen(text) == strlen("+0200");
    return is_offset || zone_word_find(text, &word);
}

/* A column of zones has such a name or, where spaces part the columns, follows the time of day. */
static void find_zone_column(const struct search *search)
{
    struct time_columns *times = search->times;
    for (size_t column = 0; column < search->layout->width; column++) {
        const bool follows_clock = column > 0 && times->columns[TIME_CLOCK] == column - 1 &&
                                   search->layout->delimiter == RECORDS_ALIGNED &&
                                   is_surely_zone(text_at(search, 0, column));
        if (!header_is_zone(search->layout->names[column]) && !follows_clock)
            continue;
        const struct tally tally = tally_column(search, column);
        if (is_all(tally.zones, &tally) && tally.filled == search->count &&
            !time_columns_include(times, column))
            times->columns[TIME_ZONE] = column;
    }
}

/* Learns from the first row how the dates are written. */
static int study_dates(const struct search *search, struct error *err)
{
    struct time_columns *times = search->times;
    struct stamp stamp;
    if (search->count == 0 || time_columns_has(times, TIME_EPOCH))
        return 0;
    find_zone_column(search);
    if (time_columns_stamp(times, search->rows[0], &stamp, err) < 0)
        return -1;
    times->may_swap = stamp.may_swap;
    times->has_offsets = stamp.zone.kind == ZONE_WORD_OFFSET;
    if (stamp.zone.kind == ZONE_WORD_NAME) {
        times->zone = zone_word_load(&stamp.zone, err);
        return times->zone ? 0 : -1;
    }
    return times->has_offsets ? 0 : stated_zone_find(times, err);
}

int time_search(struct time_columns *times, const struct layout *layout,
                const struct table_options *options, struct record *const *rows, size_t count,
                struct error *err)
{
    *times =
        (struct time_columns){.layout = layout, .options = options, .order = options->date_order};
    forget_columns(times);
    const struct search search = {times, layout, options, rows, count};
    if (options->time_columns) {
        if (take_named(&search, err) < 0)
            return -1;
    } else {
        const int found = find_columns(&search, err);
        if (found <= 0)
            return found;
    }
    times->has_columns = true;
    if (options->has_start && !options->every && !time_columns_use_start(times))
        return error_set(err, ERROR_CONFIG,
                         "--start goes with --every, or with times that have no date");
    return study_dates(&search, err);
}
