/* Dates are known by their look. Plain numbers are times only under a name that says so. */
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/names.h"
#include "base/units.h"
#include "tables/timing.h"

/* A smaller count is more likely the time since a run began than a time since 1970. */
#define SMALLEST_EPOCH 1e8

struct search {
    struct timing *timing;
    struct record *const *rows;
    size_t count;
};

/* Counts of the fields of one column. */
struct look {
    size_t filled, dates, clocks, dated_clocks, digit_dates, numbers;
    double first_number;
};

static const char *const part_names[TIME_ROLES][5] = {
    [TIME_YEAR] = {"year", "yr", "yyyy"},    [TIME_MONTH] = {"month", "mo", "mon"},
    [TIME_DAY] = {"day", "dy", "dd"},        [TIME_HOUR] = {"hour", "hr", "hh"},
    [TIME_MINUTE] = {"minute", "min", "mi"}, [TIME_SECOND] = {"second", "sec", "ss"},
};

static void look_at_field(struct look *look, const char *text)
{
    double number;
    struct stamp alone = {0};
    struct stamp after_date = {.has_date = true};
    look->filled += *text != '\0';
    if (field_to_number(text, '.', &number) || field_to_number(text, ',', &number)) {
        look->first_number = look->numbers++ ? look->first_number : number;
        look->digit_dates += stamp_scan_digits(text, &alone);
    } else {
        look->dates += stamp_scan(text, &alone) && alone.has_date;
        look->clocks += stamp_scan(text, &after_date);
    }
    look->dated_clocks += alone.has_date && alone.has_clock;
}

static struct look look_at(const struct search *search, size_t column)
{
    struct look look = {0};
    for (size_t i = 0; i < search->count; i++)
        look_at_field(&look, search->rows[i]->fields[column].text);
    return look;
}

static bool is_most(size_t count, const struct look *look)
{
    return count > 0 && 2 * count >= look->filled;
}

static enum time_role part_named(const char *name)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        for (const char *const *word = part_names[role]; *word; word++)
            if (name_equal(name, *word))
                return role;
    return TIME_ROLES;
}

static bool has(const struct timing *timing, enum time_role role)
{
    return timing->columns[role] != TIME_NO_COLUMN;
}

static bool has_date(const struct timing *timing)
{
    return has(timing, TIME_DATE) ||
           (has(timing, TIME_YEAR) && has(timing, TIME_MONTH) && has(timing, TIME_DAY));
}

static void take_epoch(struct timing *timing, size_t column, const struct look *look)
{
    timing->columns[TIME_EPOCH] = column;
    timing->epoch_unit = timing_unit_of(look->first_number);
}

static bool find_part(struct timing *timing, enum time_role role)
{
    for (size_t column = 0; column < timing->layout->width && !has(timing, role); column++)
        if (part_named(timing->layout->names[column]) == role)
            timing->columns[role] = column;
    return has(timing, role);
}

static void find_time_of_day(const struct search *search)
{
    struct timing *timing = search->timing;
    for (size_t column = 0; column < timing->layout->width; column++) {
        const struct look look = look_at(search, column);
        if (!timing_uses(timing, column) && is_most(look.clocks, &look)) {
            timing->columns[TIME_CLOCK] = column;
            return;
        }
    }
    if (find_part(timing, TIME_HOUR) && find_part(timing, TIME_MINUTE))
        find_part(timing, TIME_SECOND);
}

/* Of several columns of dates, the first that is named as a time wins, or else the first. */
static void find_date(const struct search *search)
{
    struct timing *timing = search->timing;
    bool has_clock = false;
    for (size_t column = 0; column < timing->layout->width; column++) {
        const bool is_named = layout_is_time_name(timing->layout->names[column]);
        const struct look look = look_at(search, column);
        const bool is_date = is_most(look.dates, &look) ||
                             (is_named && look.filled > 0 && look.digit_dates == look.filled);
        if (!is_date || (has(timing, TIME_DATE) && (!is_named || look.clocks == look.dates)))
            continue;
        timing->columns[TIME_DATE] = column;
        has_clock = look.dated_clocks > 0;
        if (is_named)
            break;
    }
    if (has(timing, TIME_DATE) && !has_clock)
        find_time_of_day(search);
}

/* With no header to go by, a first column must lie between 2001 and 2065. */
static bool find_epoch(const struct search *search)
{
    struct timing *timing = search->timing;
    const struct layout *layout = timing->layout;
    for (size_t column = 0; column < layout->width; column++) {
        const struct look look = look_at(search, column);
        const double seconds = look.first_number * (double)timing_unit_of(look.first_number) / 1e9;
        const bool is_likely = layout->header ? layout_is_time_name(layout->names[column])
                                              : column == 0 && !timing->options->every &&
                                                    seconds >= 1e9 && seconds < 3e9;
        if (is_likely && is_most(look.numbers, &look) && look.first_number >= SMALLEST_EPOCH) {
            take_epoch(timing, column, &look);
            return true;
        }
    }
    return false;
}

static void forget_columns(struct timing *timing)
{
    for (enum time_role role = 0; role < TIME_ROLES; role++)
        timing->columns[role] = TIME_NO_COLUMN;
}

static bool find_columns(const struct search *search)
{
    struct timing *timing = search->timing;
    find_date(search);
    if (has(timing, TIME_DATE) || find_epoch(search))
        return true;
    if (find_part(timing, TIME_YEAR) && find_part(timing, TIME_MONTH) &&
        find_part(timing, TIME_DAY)) {
        find_time_of_day(search);
        return true;
    }
    forget_columns(timing);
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
    struct timing *timing = search->timing;
    const struct look look = look_at(search, column);
    enum time_role role = part_named(timing->layout->names[column]);
    /* A lone column that is nothing else is read as dates, which will say what is wrong. */
    const bool is_unknown = is_alone && look.numbers == 0 && look.clocks == 0;
    if (is_unknown || (!has_date(timing) && is_most(look.dates + look.digit_dates, &look))) {
        role = TIME_DATE;
    } else if (is_most(look.clocks, &look)) {
        role = TIME_CLOCK;
    } else if (is_alone && look.numbers > 0) {
        take_epoch(timing, column, &look);
        return;
    } else if (role == TIME_ROLES) {
        role = has_date(timing) ? TIME_HOUR : TIME_YEAR;
        while (role < TIME_SECOND && has(timing, role))
            role++;
    }
    timing->columns[role] = column;
}

static int take_list(const struct search *search, char *list, struct error *err)
{
    struct timing *timing = search->timing;
    size_t column;
    if (find_named(timing->layout, list, &column, err) == 0) { /* A name may hold a comma. */
        take_named(search, column, true);
    } else {
        for (const char *name; (name = strsep(&list, ","));) {
            if (find_named(timing->layout, name, &column, err) < 0)
                return -1;
            take_named(search, column, false);
        }
    }
    if (has(timing, TIME_EPOCH) || has_date(timing))
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "--time %s gives no date; name the columns of the date as well",
                     timing->options->time_columns);
}

static int refuse_untimed(const struct search *search, struct error *err)
{
    const struct layout *layout = search->timing->layout;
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

int timing_find(struct timing *timing, const struct layout *layout,
                const struct table_options *options, struct record *const *rows, size_t count,
                struct error *err)
{
    *timing = (struct timing){.layout = layout, .options = options, .order = options->date_order};
    forget_columns(timing);
    const struct search search = {timing, rows, count};
    if (options->time_columns) {
        char *list = strdup(options->time_columns);
        const int result = list ? take_list(&search, list, err) : error_no_memory(err);
        free(list);
        if (result < 0)
            return -1;
    } else if (!find_columns(&search)) {
        return options->every ? 0 : refuse_untimed(&search, err);
    }
    timing->has_columns = true;

    struct stamp stamp = {0};
    if (count > 0 && !has(timing, TIME_EPOCH) && timing_stamp(timing, rows[0], &stamp, err) < 0)
        return -1;
    timing->may_swap = stamp.may_swap;
    timing->has_offsets = stamp.has_offset;
    return 0;
}
