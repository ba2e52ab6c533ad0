#include "protocol/message.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "protocol/limits.h"

static bool nests_deeper(json_t *value, int levels)
{
    if (!json_is_object(value) && !json_is_array(value))
        return false;
    if (levels == 0)
        return true;
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (nests_deeper(json_array_get(value, i), levels - 1))
            return true;
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        if (nests_deeper(json_object_iter_value(at), levels - 1))
            return true;
    }
    return false;
}

int message_check_cost(const char *text, size_t size, struct error *err)
{
    /* About what Jansson takes for each. */
    static const uint8_t costs[256] = {['{'] = 224, ['['] = 128, [':'] = 80, [','] = 40};
    if (size <= LIMIT_JSON_BYTES / costs['{'])
        return 0;
    size_t cost = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < size; i++) {
        is_in_string ^= text[i] == '"';
        if (is_in_string)
            i += text[i] == '\\';
        else
            cost += costs[(unsigned char)text[i]];
    }
    if (cost <= LIMIT_JSON_BYTES)
        return 0;
    return error_set(err, ERROR_TOO_LARGE,
                     "a request may take at most %zu MiB once it is parsed; split it up",
                     LIMIT_JSON_BYTES / MIB);
}

const char *message_find_list(const char *text, size_t size, const char *key, size_t *list_size)
{
    static const bool matters[256] = {
        ['"'] = true, ['['] = true, [']'] = true, ['{'] = true, ['}'] = true};
    const char *end = text + size, *list = NULL;
    bool is_after_key = false;
    int depth = 0;
    for (const char *at = text; at < end; at++) {
        if (!matters[(unsigned char)*at])
            continue;
        if (*at == '"') {
            const char *start = ++at;
            while (at < end - 1 && *at != '"')
                at += *at == '\\' ? 2 : 1;
            if (at >= end)
                return NULL;
            is_after_key = depth == 1 && (size_t)(at - start) == strlen(key) &&
                           memcmp(start, key, strlen(key)) == 0;
            continue;
        }
        if (*at == '[' && is_after_key)
            list = at;
        is_after_key = false;
        depth += *at == '[' || *at == '{' ? 1 : -1;
        if (list && depth == 1) {
            *list_size = (size_t)(at + 1 - list);
            return *at == ']' ? list : NULL;
        }
    }
    return NULL;
}

json_t *message_parse(const char *text, size_t size, struct error *err)
{
    json_error_t cause;
    json_t *message = json_loadb(text, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &cause);
    if (message ? nests_deeper(message, LIMIT_NESTING)
                : json_error_code(&cause) == json_error_stack_overflow)
        error_set(err, ERROR_TOO_LARGE, "JSON may nest at most %d levels deep", LIMIT_NESTING);
    else if (!message)
        error_set(err, ERROR_BAD_REQUEST, "bad JSON at byte %d: %s", cause.position, cause.text);
    else if (!json_is_object(message))
        error_set(err, ERROR_BAD_REQUEST, "expected a JSON object, such as {\"op\":\"status\"}");
    else
        return message;
    json_decref(message);
    return NULL;
}

static bool reads_back(double number, int digits)
{
    /* Most readings have few digits, which arithmetic shows far sooner than printing does. */
    if (fabs(number) < 1e9 && rint(number * 1e6) / 1e6 == number)
        return true;
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, number);
    return strtod(text, NULL) == number;
}

/* The precision that `value` needs, if that is more than `digits`. */
static int digits_needed(json_t *value, int digits)
{
    if (json_is_real(value)) {
        while (digits < DBL_DECIMAL_DIG && !reads_back(json_real_value(value), digits))
            digits++;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        digits = digits_needed(json_array_get(value, i), digits);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        digits = digits_needed(json_object_iter_value(at), digits);
    return digits;
}

char *message_format(json_t *message, size_t *size)
{
    const size_t digits = (size_t)digits_needed(message, DBL_DIG);
    char *text = json_dumps(message, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
    if (!text)
        return NULL;
    *size = strlen(text) + 1;
    char *line = realloc(text, *size + 1);
    if (!line) {
        free(text);
        return NULL;
    }
    memcpy(line + *size - 1, "\n", 2);
    return line;
}

json_t *message_text(const char *text)
{
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);
    if (!ascii)
        return string;
    for (char *c = ascii; *c; c++) {
        if ((unsigned char)*c > 0x7f)
            *c = '?';
    }
    string = json_string(ascii);
    free(ascii);
    return string;
}

json_t *message_time(int64_t time)
{
    char text[TIME_TEXT_SIZE];
    return json_string_nocheck(time_format(time, text));
}

json_t *message_number(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *message_value(const struct sample *sample)
{
    if (sample->kind == SAMPLE_GAP)
        return json_null();
    return sample->kind == SAMPLE_WORD ? message_text(sample->word) : json_real(sample->number);
}

json_t *message_error(const struct error *err)
{
    return json_pack("{s:s, s:o}", "code", error_code_name(err->code), "message",
                     message_text(err->message));
}

json_t *message_failure(const struct error *err)
{
    return json_pack("{s:b, s:o}", "ok", false, "error", message_error(err));
}

int message_check(const json_t *reply, struct error *err)
{
    if (json_is_true(json_object_get(reply, "ok")))
        return 0;
    const json_t *error = json_object_get(reply, "error");
    const char *name = json_string_value(json_object_get(error, "code"));
    const char *text = json_string_value(json_object_get(error, "message"));
    enum error_code code = ERROR_BAD_REQUEST;
    while (code < ERROR_SYSTEM && !(name && strcmp(name, error_code_name(code)) == 0))
        code++;
    return error_set(err, code, "%s", text ? text : "the reply gives no result and no error");
}
