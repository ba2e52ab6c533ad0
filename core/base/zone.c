/* Reads the system's time zone files, in the TZif format of RFC 8536. A file has three parts:
 *
 * 1. A header and a block of data with 32-bit times, for old readers. It is passed over.
 * 2. The same with 64-bit times: the times of the zone's transitions, the local time type that each
 *    leads to, and the types. A type has TYPE_SIZE bytes, and starts with its offset from UTC.
 * 3. A footer with a POSIX TZ rule, such as "CET-1CEST,M3.5.0,M10.5.0/3", for all later years.
 *
 * The rule is expanded on loading, up to LAST_RULED_YEAR, where our times end. That leaves one
 * sorted list of transitions, and an offset is found by binary search. Leap seconds are ignored. */
#include "base/zone.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"

#define ZONE_FOLDER "/usr/share/zoneinfo"
#define LARGEST_FILE 65536
#define HEADER_SIZE 44
#define TYPE_SIZE 6
#define LAST_RULED_YEAR 2261

/* From `time` on, clocks are `offset` ahead of UTC. */
struct transition {
    int64_t time, offset;
};

struct zone {
    char *name;
    int64_t first_offset;
    struct transition *transitions; /* Oldest first. */
    size_t transition_count, transition_capacity;
};

/* A part of the closing rule, such as "M3.5.0/2": the last Sunday of March at 02:00. */
struct rule_date {
    long month, week, weekday;
    int64_t time_of_day;
};

struct tzif_counts {
    size_t ut_flags, standard_flags, leaps, transitions, types, letters;
};

/* Keeps only transitions that come after those already known. */
static bool add_transition(struct zone *zone, int64_t time, int64_t offset)
{
    if (zone->transition_count > 0 && time <= zone->transitions[zone->transition_count - 1].time)
        return true;
    struct transition *transitions = array_grow(zone->transitions, &zone->transition_capacity,
                                                zone->transition_count + 1, sizeof *transitions);
    if (!transitions)
        return false;
    zone->transitions = transitions;
    transitions[zone->transition_count++] = (struct transition){time, offset};
    return true;
}

static const char *skip_abbreviation(const char *text)
{
    if (*text == '<')
        return text + strcspn(text, ">") + (strchr(text, '>') != NULL);
    while (isalpha((unsigned char)*text))
        text++;
    return text;
}

/* Reads [-]h[:mm[:ss]]. */
static int64_t scan_clock(const char **text)
{
    const int sign = **text == '-' ? -1 : 1;
    int64_t total = 0;
    for (int64_t unit = HOUR; unit >= SECOND; unit /= 60) {
        char *end;
        total += labs(strtol(*text, &end, 10) % 1000) * unit;
        *text = end;
        if (**text != ':')
            break;
        ++*text;
    }
    return sign * total;
}

static bool scan_rule_date(const char **text, struct rule_date *date)
{
    if (strncmp(*text, ",M", 2) != 0)
        return false;
    char *end;
    date->month = strtol(*text + 2, &end, 10);
    date->week = *end == '.' ? strtol(end + 1, &end, 10) : 0;
    date->weekday = *end == '.' ? strtol(end + 1, &end, 10) : -1;
    *text = end + (*end == '/');
    date->time_of_day = *end == '/' ? scan_clock(text) : 2 * HOUR;
    return date->month >= 1 && date->month <= 12 && date->week >= 1 && date->week <= 5 &&
           date->weekday >= 0 && date->weekday <= 6;
}

static int64_t wall_time_in_year(const struct rule_date *date, int year)
{
    const int month = (int)date->month;
    const int64_t first = time_days_from_date(year, month, 1);
    const int64_t next_month = time_days_from_date(year + month / 12, month % 12 + 1, 1);
    const int thursday = 4; /* 1970-01-01 */
    int64_t day = first + time_phase(date->weekday - thursday - first, 7) + 7 * (date->week - 1);
    if (day >= next_month)
        day -= 7;
    return day * DAY + date->time_of_day;
}

/* Lists the transitions of a rule such as "CET-1CEST,M3.5.0,M10.5.0/3". Offsets count west. */
static bool expand_rule(struct zone *zone, const char *rule)
{
    rule = skip_abbreviation(rule);
    const int64_t standard = -scan_clock(&rule);
    if (!*rule)
        return true;
    rule = skip_abbreviation(rule);
    const int64_t summer = *rule == ',' ? standard + HOUR : -scan_clock(&rule);
    struct rule_date start;
    struct rule_date end;
    if (!scan_rule_date(&rule, &start) || !scan_rule_date(&rule, &end))
        return true; /* The other forms stand for summer time all year: no transitions. */

    for (int year = 1970; year <= LAST_RULED_YEAR; year++) {
        const struct transition pair[] = {{wall_time_in_year(&start, year) - standard, summer},
                                          {wall_time_in_year(&end, year) - summer, standard}};
        const bool southern = pair[1].time < pair[0].time;
        if (!add_transition(zone, pair[southern].time, pair[southern].offset) ||
            !add_transition(zone, pair[!southern].time, pair[!southern].offset))
            return false;
    }
    return true;
}

static uint64_t big_endian(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

/* Returns the size of the block that starts with this header, or 0 if there is no whole one. */
static size_t read_header(const unsigned char *block, size_t available, size_t time_size,
                          struct tzif_counts *counts)
{
    if (available < HEADER_SIZE || memcmp(block, "TZif", 4) != 0)
        return 0;
    *counts = (struct tzif_counts){big_endian(block + 20, 4), big_endian(block + 24, 4),
                                   big_endian(block + 28, 4), big_endian(block + 32, 4),
                                   big_endian(block + 36, 4), big_endian(block + 40, 4)};
    const size_t size = HEADER_SIZE + counts->transitions * (time_size + 1) +
                        counts->types * TYPE_SIZE + counts->letters +
                        counts->leaps * (time_size + 4) + counts->standard_flags + counts->ut_flags;
    return size <= available && counts->types > 0 ? size : 0;
}

static int64_t offset_of_type(const unsigned char *types, size_t type)
{
    return (int32_t)big_endian(types + type * TYPE_SIZE, 4) * SECOND;
}

/* `file` has a zero byte after its end. Its first block, with 32-bit times, is passed over. */
static bool read_transitions(struct zone *zone, unsigned char *file, size_t size)
{
    struct tzif_counts counts;
    const size_t old_size = read_header(file, size, 4, &counts);
    const size_t new_size = read_header(file + old_size, size - old_size, 8, &counts);
    if (old_size == 0 || new_size == 0)
        return false;

    const unsigned char *times = file + old_size + HEADER_SIZE;
    const unsigned char *type_of = times + counts.transitions * 8;
    const unsigned char *types = type_of + counts.transitions;
    zone->first_offset = offset_of_type(types, 0);
    for (size_t i = 0; i < counts.transitions; i++) {
        int64_t time;
        if (__builtin_mul_overflow((int64_t)big_endian(times + i * 8, 8), SECOND, &time))
            continue;
        if (type_of[i] >= counts.types ||
            !add_transition(zone, time, offset_of_type(types, type_of[i])))
            return false;
    }
    char *rule = (char *)file + old_size + new_size;
    rule += *rule == '\n';
    rule[strcspn(rule, "\n")] = '\0';
    return expand_rule(zone, rule);
}

static bool load_file(struct zone *zone)
{
    /* A name may come from a model file, so it must not lead out of the folder. */
    char path[256];
    if (strchr(zone->name, '.') ||
        snprintf(path, sizeof path, ZONE_FOLDER "/%s", zone->name) >= (int)sizeof path)
        return false;
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return false;
    unsigned char *file = calloc(LARGEST_FILE + 1, 1);
    const bool loaded = file && read_transitions(zone, file, fread(file, 1, LARGEST_FILE, stream));
    free(file);
    fclose(stream);
    return loaded;
}

struct zone *zone_load(const char *name, struct error *err)
{
    struct zone *zone = calloc(1, sizeof *zone);
    if (!zone || !(zone->name = strdup(name))) {
        free(zone);
        error_no_memory(err);
        return NULL;
    }
    const char *rest = name;
    if ((time_scan_offset(&rest, &zone->first_offset) && !*rest) || load_file(zone))
        return zone;
    zone_free(zone);
    error_set(err, ERROR_BAD_REQUEST,
              "no time zone \"%s\" in " ZONE_FOLDER
              "; give one such as Europe/Madrid, UTC or +02:00, or install the package tzdata, and "
              "for an old name such as US/Eastern, tzdata-legacy",
              name);
    return NULL;
}

void zone_free(struct zone *zone)
{
    if (!zone)
        return;
    free(zone->name);
    free(zone->transitions);
    free(zone);
}

const char *zone_name(const struct zone *zone)
{
    return zone ? zone->name : "UTC";
}

int64_t zone_offset(const struct zone *zone, int64_t time)
{
    if (!zone)
        return 0;
    size_t passed = 0;
    for (size_t end = zone->transition_count; passed < end;) {
        const size_t middle = (passed + end) / 2;
        if (zone->transitions[middle].time <= time)
            passed = middle + 1;
        else
            end = middle;
    }
    return passed ? zone->transitions[passed - 1].offset : zone->first_offset;
}

int zone_times_of_wall(const struct zone *zone, int64_t wall, int64_t times[2])
{
    /* No zone changes twice within two days, so only the offsets on either side can apply. */
    const int64_t offsets[] = {zone_offset(zone, time_add(wall, -DAY)),
                               zone_offset(zone, time_add(wall, DAY))};
    int count = 0;
    for (int i = 0; i < (offsets[0] == offsets[1] ? 1 : 2); i++) {
        const int64_t time = time_add(wall, -offsets[i]);
        if (zone_offset(zone, time) == offsets[i])
            times[count++] = time;
    }
    return count;
}
