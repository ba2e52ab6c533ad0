#include "sources/json_fields.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/array.h"
#include "base/names.h"
#include "base/times.h"
#include "base/units.h"

#define RESPELT_SIZE 80

static json_t *find_in_array(json_t *array, const char *path)
{
    char *rest;
    if (!isdigit((unsigned char)*path))
        return NULL;
    json_t *item = json_array_get(array, strtoul(path, &rest, 10));
    if (!*rest)
        return item;
    return *rest == '.' ? json_field_find(item, rest + 1) : NULL;
}

/* A key may itself hold dots, so the path is not split beforehand. */
json_t *json_field_find(json_t *json, const char *path)
{
    if (!path)
        return NULL;
    if (json_is_array(json))
        return find_in_array(json, path);
    const bool is_nested = strchr(path, '.') != NULL;
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        if (name_equal(key, path))
            return value;
        const size_t length = is_nested ? strlen(key) : 0;
        if (!is_nested || strncasecmp(key, path, length) != 0 || path[length] != '.')
            continue;
        json_t *found = json_field_find(value, path + length + 1);
        if (found)
            return found;
    }
    return NULL;
}

static int read_count(const struct json_clock *clock, const json_t *value, double count,
                      int64_t ahead, int64_t *time, struct error *err)
{
    if (!(count > -9e18 && count < 9e18))
        return error_set(err, ERROR_BAD_REQUEST, "the timestamp %g is out of range", count);
    const int64_t whole = json_is_integer(value) ? json_integer_value(value) : (int64_t)count;
    if (sink_read_epoch(clock->sink, whole, clock->unit, ahead, time, err))
        return -1;
    if (json_is_integer(value) || count == (double)whole)
        return 0;
    return time_from_seconds(count * (double)sink_unit_of(whole, clock->unit) / SECOND, time, err);
}

static uint64_t distance(int64_t a, int64_t b)
{
    return (uint64_t)time_later(a, b) - (uint64_t)time_earlier(a, b);
}

/* Rewrites a date such as 2026/01/31 or 31.01.2026 as time_parse() reads it. 01/02/2026 is left to
 * be refused, as it has two meanings. */
static const char *respell_date(const char *text, char buffer[RESPELT_SIZE])
{
    static const char *const forms[] = {"%Y/%m/%d", "%d.%m.%Y", "%Y.%m.%d"};
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
        struct tm date = {0};
        const char *rest = strptime(text, forms[i], &date);
        if (!rest || date.tm_year < 0 || strlen(rest) >= TIME_TEXT_SIZE)
            continue;
        snprintf(buffer, RESPELT_SIZE, "%d-%02d-%02d%.39s", date.tm_year + 1900, date.tm_mon + 1,
                 date.tm_mday, rest);
        return buffer;
    }
    return text;
}

static int read_text(const struct json_clock *clock, const char *text, int64_t *time,
                     struct error *err)
{
    char buffer[RESPELT_SIZE];
    if (time_parse(respell_date(text, buffer), time, err))
        return -1;
    const char *of_day = strchr(text, ':');
    if (of_day && strpbrk(of_day, "Zz+-UuGg"))
        return 0;
    if (!clock->zone)
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"%s\" has no zone; give the sender's as [mqtt] zone", text);
    int64_t times[2];
    const int count = zone_times_of_wall(clock->zone, *time, times);
    if (count == 0)
        return error_set(err, ERROR_BAD_REQUEST, "the clocks in %s skip \"%s\"; check zone",
                         zone_name(clock->zone), text);
    *time = times[count == 2 &&
                  distance(times[1], clock->previous) <= distance(times[0], clock->previous)];
    return 0;
}

int json_field_time(struct json_clock *clock, const json_t *value, int64_t ahead, int64_t *time,
                    struct error *err)
{
    const char *text = json_string_value(value);
    double count = json_number_value(value);
    if (json_is_number(value) || (text && number_parse(text, &count)))
        return read_count(clock, value, count, ahead, time, err);
    if (!text)
        return error_set(err, ERROR_BAD_REQUEST, "it is no time");
    if (read_text(clock, text, time, err) || sink_check_time(clock->sink, *time, ahead, err))
        return -1;
    clock->previous = *time;
    return 0;
}

static bool matches_any(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (name_matches(patterns[i], text))
            return true;
    return false;
}

/* The makers do not agree on numbers. 0 is bad in OPC DA and good in OPC UA, whose field has a name
 * of its own. */
bool json_field_is_good(struct mqtt_host *host, const char *topic, const json_t *quality)
{
    static const char *const good[] = {"good*", "true", "ok", "valid", "yes", "192"};
    static const char *const bad[] = {"bad*",   "false", "uncertain*", "invalid", "stale",
                                      "error*", "fail*", "fault*",     "no"};
    const struct mqtt_settings *settings = host->settings;
    char number[UNITS_TEXT_SIZE];
    const char *text = json_string_value(quality);
    if (json_is_number(quality))
        text = number_format(json_number_value(quality), number);
    else if (!text)
        text = json_is_true(quality) ? "true" : "false";

    if (settings->good_quality.count > 0)
        return matches_any(text, (const char *const *)settings->good_quality.items,
                           settings->good_quality.count);
    if (json_is_number(quality) && name_matches("*status*code*", settings->quality_field))
        return json_number_value(quality) == 0;
    if (matches_any(text, good, ARRAY_LENGTH(good)))
        return true;
    if (!matches_any(text, bad, ARRAY_LENGTH(bad)))
        mqtt_warn(host, MQTT_UNKNOWN_QUALITY,
                  "the quality \"%.*s\" on %s is taken for bad, so its reading is a gap. Makers "
                  "differ: list the good ones as good_quality, such as 192, 0 or 1",
                  (int)text_cut(text, strlen(text), 40), text, topic);
    return false;
}
