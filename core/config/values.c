/* Values that are one item. */
#include "config/values.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "config/outline.h"
#include "features/dataset.h"

int value_text(const struct value *value, void *field, struct error *err)
{
    const char *text = outline_unquote(value->text);
    if (!*text)
        return error_set(err, ERROR_CONFIG, "give it a value, or remove the line");
    *(const char **)field = text;
    return 0;
}

int value_path(const struct value *value, void *field, struct error *err)
{
    const char **path = field;
    if (value_text(value, path, err) < 0)
        return -1;
    if (**path == '~')
        return error_set(err, ERROR_CONFIG, "~ is not expanded here; write the whole path");
    if (**path != '/')
        *path = pool_printf(value->pool, err, "%s/%s", value->folder, *path);
    return *path ? 0 : -1;
}

int value_zone(const struct value *value, void *field, struct error *err)
{
    if (value_text(value, field, err) < 0)
        return -1;
    struct zone *zone = zone_load(*(const char **)field, err);
    if (!zone)
        return -1;
    zone_free(zone);
    return 0;
}

static bool is_in_range(const struct key *key, double number)
{
    return key->max == 0 || (number >= key->min && number <= key->max);
}

int value_count(const struct value *value, void *field, struct error *err)
{
    double number;
    if (!number_parse(outline_unquote(value->text), &number) || number != floor(number) ||
        !is_in_range(value->key, number))
        return error_set(err, ERROR_CONFIG, "expected a whole number from %.0f to %.0f",
                         value->key->min, value->key->max);
    *(uint32_t *)field = (uint32_t)number;
    return 0;
}

int value_batch(const struct value *value, void *field, struct error *err)
{
    if (!name_equal(outline_unquote(value->text), "all"))
        return value_count(value, field, err);
    *(uint32_t *)field = UINT32_MAX;
    return 0;
}

int value_seed(const struct value *value, void *field, struct error *err)
{
    const char *text = outline_unquote(value->text);
    errno = 0;
    *(uint64_t *)field = strtoull(text, NULL, 10);
    if (errno || !*text || text[strspn(text, "0123456789")])
        return error_set(err, ERROR_CONFIG, "expected a whole number of 0 or more, within 64 bits");
    return 0;
}

int value_number(const struct value *value, void *field, struct error *err)
{
    double *number = field;
    if (!number_parse(outline_unquote(value->text), number))
        return error_set(err, ERROR_CONFIG, "expected a number such as 0.5 or 1e-3");
    if (!is_in_range(value->key, *number))
        return error_set(err, ERROR_CONFIG, "expected %g to %g", value->key->min, value->key->max);
    return 0;
}

int value_share(const struct value *value, void *field, struct error *err)
{
    char *text = outline_unquote(value->text);
    const size_t length = strlen(text);
    const bool is_percent = length > 0 && text[length - 1] == '%';
    if (is_percent)
        text[length - 1] = '\0';
    double number = 0;
    const bool is_number = number_parse(outline_trim(text), &number);
    if (!is_number || !is_in_range(value->key, is_percent ? number : number * 100))
        return error_set(err, ERROR_CONFIG, "expected %g%% to %g%%", value->key->min,
                         value->key->max);
    *(double *)field = is_percent ? number / 100 : number;
    return 0;
}

int value_duration(const struct value *value, void *field, struct error *err)
{
    int64_t *duration = field;
    if (duration_parse(outline_unquote(value->text), duration, err) < 0)
        return error_set(err, ERROR_CONFIG,
                         "expected a duration with a unit, such as 250ms, 90s, 15m, 1h or 30d, "
                         "of at most 100 years");
    if ((double)*duration >= value->key->min && is_in_range(value->key, (double)*duration))
        return 0;
    char min[UNITS_TEXT_SIZE];
    char max[UNITS_TEXT_SIZE];
    duration_format((int64_t)value->key->min, min);
    if (value->key->max == 0)
        return error_set(err, ERROR_CONFIG, "expected at least %s", min);
    return error_set(err, ERROR_CONFIG, "expected %s to %s", min,
                     duration_format((int64_t)value->key->max, max));
}

/* A unit may go without its number, as in "h". */
int value_time_unit(const struct value *value, void *field, struct error *err)
{
    struct value whole = *value;
    if (isalpha((unsigned char)*value->text))
        whole.text = pool_printf(value->pool, err, "1%s", value->text);
    return whole.text ? value_duration(&whole, field, err) : -1;
}

int value_size(const struct value *value, void *field, struct error *err)
{
    int64_t *bytes = field;
    char min[UNITS_TEXT_SIZE];
    if (size_parse(outline_unquote(value->text), bytes, err) < 0 ||
        (double)*bytes < value->key->min)
        return error_set(err, ERROR_CONFIG,
                         "expected a size with a unit, such as 500MB or 2GiB, of at least %s",
                         size_format((int64_t)value->key->min, min));
    return 0;
}

int value_window(const struct value *value, void *field, struct error *err)
{
    struct window_size *size = field;
    *size = (struct window_size){.bytes = DATASET_MAX_BYTES};
    uint32_t rows = 0;
    if (value_count(value, &rows, err) == 0)
        size->rows = rows;
    else if (duration_parse(value->text, &size->span, err) < 0 || size->span == 0)
        return error_set(err, ERROR_CONFIG,
                         "expected a count of rows such as 20000, or a duration such as 30d");
    return 0;
}

int value_find_choice(const struct key *key, const char *word, struct error *err)
{
    char list[128] = "";
    for (size_t i = 0, length = 0; i < key->choice_count; i++) {
        if (name_equal(word, key->choices[i]))
            return (int)i;
        const char *joint = i + 1 == key->choice_count ? " or " : ", ";
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? joint : "",
                                   key->choices[i]);
    }
    return error_set(err, ERROR_CONFIG, "expected %s", list);
}

int value_choice(const struct value *value, void *field, struct error *err)
{
    const int choice = value_find_choice(value->key, outline_unquote(value->text), err);
    if (choice < 0)
        return -1;
    memcpy(field, &choice, sizeof choice);
    return 0;
}
