#include "rpc/schema.h"

#include <assert.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "loop/clock.h"
#include "protocol/limits.h"

int schema_parse_time(const json_t *value, int64_t now, int64_t *time, struct error *err)
{
    if (json_is_string(value))
        return time_parse_relative(json_string_value(value), now, time, err);
    if (json_is_number(value))
        return time_from_seconds(json_number_value(value), time, err);
    return error_set(err, ERROR_BAD_REQUEST, "expected a time");
}

int schema_read_time(const json_t *object, const char *key, int64_t *time, struct error *err)
{
    const json_t *value = json_object_get(object, key);
    return value && schema_parse_time(value, clock_wall(), time, err)
               ? error_prefix(err, "\"%s\"", key)
               : 0;
}

int schema_read_span(const json_t *object, int64_t *from, int64_t *to, struct error *err)
{
    if (schema_read_time(object, "from", from, err) || schema_read_time(object, "to", to, err))
        return -1;
    return *from <= *to ? 0 : error_set(err, ERROR_BAD_REQUEST, "\"from\" is later than \"to\"");
}

int schema_read_value(const json_t *value, struct sample *sample, struct error *err)
{
    if (json_is_object(value) || json_is_array(value))
        return error_set(err, ERROR_BAD_REQUEST, "expected a number, a word or null");
    if (json_is_string(value) && json_string_length(value) == 0)
        return error_set(err, ERROR_BAD_REQUEST, "the word is empty; null stands for a gap");
    if (json_string_length(value) > LIMIT_WORD_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a word may have at most %d bytes",
                         LIMIT_WORD_BYTES);
    sample->word = json_string_value(value);
    sample->number = json_is_true(value) ? 1 : json_number_value(value);
    sample->kind = sample->word ? SAMPLE_WORD : json_is_null(value) ? SAMPLE_GAP : SAMPLE_NUMBER;
    return 0;
}

static const char *const type_names[] = {
    [FIELD_TEXT] = "text",          [FIELD_INTEGER] = "a whole number",
    [FIELD_REAL] = "a number",      [FIELD_TIME] = "a time, as RFC 3339 text or seconds since 1970",
    [FIELD_FLAG] = "true or false", [FIELD_OBJECT] = "an object",
    [FIELD_LIST] = "a list",
};

static const struct field *find_field(const char *name, const struct field *fields,
                                      struct error *err)
{
    for (const struct field *field = fields; field->name; field++)
        if (strcmp(field->name, name) == 0)
            return field;
    struct nearest_name nearest = {.wanted = name};
    for (const struct field *field = fields; field->name; field++)
        nearest_name_offer(&nearest, field->name);
    error_set(err, ERROR_BAD_REQUEST, "unknown field \"%.100s\"", name);
    nearest_name_suggest(&nearest, err);
    return NULL;
}

int schema_check(json_t *object, const struct field *fields, struct error *err)
{
    const json_t *values[SCHEMA_MOST_FIELDS] = {0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const struct field *field = find_field(json_object_iter_key(at), fields, err);
        if (!field)
            return -1;
        values[field - fields] = json_object_iter_value(at);
    }
    for (size_t i = 0; fields[i].name; i++) {
        assert(i < SCHEMA_MOST_FIELDS);
        if (!values[i] && fields[i].required)
            return error_set(err, ERROR_BAD_REQUEST, "the field \"%s\" is missing", fields[i].name);
        if (values[i] && !(fields[i].type & 1 << json_typeof(values[i])))
            return error_set(err, ERROR_BAD_REQUEST, "\"%s\" must be %s", fields[i].name,
                             type_names[fields[i].type]);
    }
    return 0;
}
