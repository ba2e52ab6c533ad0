#include "publish/reading.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/times.h"

json_t *value_at(const json_t *object, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        char key[32];
        snprintf(key, sizeof key, "%.*s", (int)(dot - path), path);
        object = json_object_get(object, key);
    }
    return json_object_get(object, path);
}

const char *text_at(const json_t *object, const char *path)
{
    const json_t *value = value_at(object, path);
    return json_is_string(value) ? json_string_value(value) : "";
}

int64_t integer_at(const json_t *object, const char *path)
{
    return json_integer_value(value_at(object, path));
}

bool flag_at(const json_t *object, const char *path)
{
    const json_t *value = value_at(object, path);
    return json_is_true(value);
}

bool text_at_is(const json_t *object, const char *path, const char *text)
{
    return strcmp(text_at(object, path), text) == 0;
}

double number_at(const json_t *object, const char *path)
{
    const json_t *value = value_at(object, path);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

bool time_at(const json_t *object, const char *path, int64_t *time)
{
    struct error unused;
    return time_parse(text_at(object, path), time, &unused) == 0;
}

double age_at(const json_t *status, const json_t *object, const char *path)
{
    int64_t now, then;
    if (!time_at(status, "clock.time", &now) || !time_at(object, path, &then))
        return NAN;
    return (double)time_add(now, -then) / SECOND;
}

const json_t *deciding_comparison(const json_t *model, const char *target)
{
    const json_t *live = json_object_get(value_at(model, "live"), target);
    const json_t *better = value_at(live, "better");
    return json_is_boolean(better) ? live : json_object_get(value_at(model, "expected"), target);
}

const char *baseline_words(const json_t *comparison)
{
    return text_at_is(comparison, "baseline", "last_label") ? "repeating the last label"
           : text_at_is(comparison, "baseline", "majority") ? "always naming the commonest class"
                                                            : "always predicting the mean";
}
