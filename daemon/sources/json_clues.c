#include "sources/json_clues.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <zlib.h>

#include "base/fields.h"
#include "base/times.h"
#include "base/units.h"

#define KEY_SIZE 24
#define MOST_PLACES 10000
#define REMEMBERED 16 /* Identities at each place. */

/* Each list is in lower case, without punctuation, and has a space around each word. */
static const char identity_keys[] =
    " id name tag tagid tagname mac serial sn address addr device deviceid devicename devid deveui"
    " sensor sensorid sensorname node nodeid meter meterid station stationid machine machineid"
    " asset assetid gatewayid gatewayids ";
static const char header_keys[] =
    " device deviceinfo enddeviceids sensor node meta metadata header tags ";
static const char remark_keys[] = " unit units u uom q quality status state mode ";
static const char value_keys[] = " v value val reading ";
static const char time_keys[] = " t ts time timestamp date datetime dt epoch at ";

static bool is_among(const char *key, const char *words)
{
    char word[KEY_SIZE] = " ";
    size_t length = 1;
    for (; *key && length < KEY_SIZE - 2; key++)
        if (*key != '_' && *key != '-' && *key != ' ')
            word[length++] = (char)tolower((unsigned char)*key);
    word[length] = ' ';
    return strstr(words, word) != NULL;
}

static bool is_identity(const char *key, const json_t *value)
{
    return (json_is_string(value) || json_is_integer(value)) && is_among(key, identity_keys);
}

const char *clue_identity_key(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (is_among(key, identity_keys) && !json_is_real(value))
            return key;
    return NULL;
}

static bool is_word(const json_t *value)
{
    const char *text = json_string_value(value);
    unsigned marks;
    return text && !isdigit((unsigned char)*text) && field_classify(text, &marks) == FIELD_WORD;
}

bool clue_has_bare_value(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (is_among(key, value_keys))
            return true;
    return false;
}

const char *clue_bad_quality_key(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const bool is_bad =
            json_is_false(value) ||
            (json_is_string(value) && strncasecmp(json_string_value(value), "bad", 3) == 0);
        if (is_bad && is_among(key, " q quality "))
            return key;
    }
    return NULL;
}

/* Any word may be a name, if the value has none or the item before has another. */
const char *clue_name_key(json_t *item, const json_t *before, size_t index)
{
    if (json_is_array(item))
        return is_word(json_array_get(item, 0)) ? "0" : NULL;
    const char *key;
    json_t *value;
    json_object_foreach (item, key, value) {
        const bool is_position =
            json_is_integer(value) && json_integer_value(value) == (json_int_t)index;
        if (is_identity(key, value))
            return is_position ? NULL : key;
    }
    const bool has_bare_value = clue_has_bare_value(item);
    json_object_foreach (item, key, value) {
        const json_t *other = json_object_get(before, key);
        if (is_word(value) && !is_among(key, remark_keys) &&
            (has_bare_value || (other && !json_equal(value, other))))
            return key;
    }
    return NULL;
}

bool clue_is_time(const json_t *value)
{
    const char *text = json_string_value(value);
    double count = json_number_value(value);
    if (text && !number_parse(text, &count))
        return isdigit((unsigned char)*text) && strchr(text, ':');
    return time_likely_unit(count) != 0;
}

static bool is_other_time(const json_t *value, const json_t *before)
{
    return clue_is_time(value) && clue_is_time(before) && !json_equal(value, before);
}

const char *clue_time_key(json_t *item, const json_t *before)
{
    if (json_array_size(item) == 2 &&
        is_other_time(json_array_get(item, 0), json_array_get(before, 0)))
        return "0";
    const char *key;
    json_t *value;
    json_object_foreach (item, key, value)
        if (is_among(key, time_keys) && is_other_time(value, json_object_get(before, key)))
            return key;
    return NULL;
}

/* The checksums of the last values under one key, the newest first. */
struct identities {
    size_t count;
    uint64_t values[REMEMBERED];
};

static uint64_t checksum(const json_t *value)
{
    if (json_is_integer(value))
        return (uint64_t)json_integer_value(value);
    return crc32_z(0, (const Bytef *)json_string_value(value), json_string_length(value));
}

static struct identities *find_identities(struct name_map *seen, const char *place, const char *key)
{
    char name[NAME_SIZE];
    struct error unused;
    if (snprintf(name, sizeof name, "%s.%s", place, key) >= NAME_SIZE)
        return NULL;
    struct identities *known = name_map_get(seen, name);
    if (known || seen->count == MOST_PLACES)
        return known;
    known = calloc(1, sizeof *known);
    if (known && name_map_put(seen, name, known, &unused) == 0)
        return known;
    free(known);
    return NULL;
}

/* With `must_return`, only a value that comes back after another counts as a change. */
static bool has_changed(struct identities *known, const json_t *value, bool must_return)
{
    const uint64_t identity = checksum(value);
    if (!known || (known->count > 0 && known->values[0] == identity))
        return false;
    for (size_t i = 0; i < known->count; i++)
        if (!must_return || known->values[i] == identity)
            return true;
    memmove(known->values + 1, known->values, sizeof known->values - sizeof *known->values);
    known->values[0] = identity;
    known->count += known->count < REMEMBERED;
    return false;
}

/* `header` is the key of the object within the message, or NULL for the message itself. A bare "id"
 * may be the message's own, which never comes back, unless it goes with a model as in rtl_433. A
 * number under a key such as "sensor" may be a reading. All of Telegraf's "tags" are identities. */
static bool find_change(struct name_map *seen, const char *place, const char *header,
                        json_t *object, char path[NAME_SIZE])
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (!header && json_is_object(value) && is_among(key, header_keys) &&
            find_change(seen, place, key, value, path))
            return true;
        const bool is_tag = header && strcmp(header, "tags") == 0 && is_word(value);
        if (!(is_tag || is_identity(key, value)) ||
            (json_is_integer(value) && is_among(key, " sensor meter ")))
            continue;
        snprintf(path, NAME_SIZE, "%s%s%s", header ? header : "", header ? "." : "", key);
        const bool must_return = name_equal(key, "id") && !json_object_get(object, "model");
        if (has_changed(find_identities(seen, place, path), value, must_return))
            return true;
    }
    return false;
}

bool clue_of_sharing(struct name_map *seen, const char *place, json_t *object, char path[NAME_SIZE])
{
    return find_change(seen, place, NULL, object, path);
}
