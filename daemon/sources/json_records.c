/* A value's channel is the topic and the path to it. A *record* is an object that may have a name,
 * a time, a quality and a value of its own: the message itself, an item of a list, or an inner
 * object with a name or a value. What it lacks, it takes from the record around it. With
 * name_field = id, value_field = v and time_field = ts,
 *
 *     {"ts": 1767225600, "tags": [{"id": "flow", "v": 3},
 *                                 {"id": "level", "v": 7, "ts": 1767225590}]}
 *
 * gives TOPIC.tags.flow and TOPIC.tags.level, each at its own time. A name takes the place of the
 * item's position. In a *batch*, whose items differ by their times alone, the position is left out.
 *
 * A message is walked twice. The first walk, the survey, takes nothing, so that a message that
 * cannot be named is refused whole. */
#include "sources/json_records.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/names.h"
#include "base/units.h"
#include "sources/json_clues.h"
#include "sources/json_fields.h"
#include "sources/json_values.h"

#define MOST_NESTING 32

enum role {
    ROLE_TIME,
    ROLE_QUALITY,
    ROLE_VALUE,
    ROLE_NAME, /* The first of several. */
    ROLES = ROLE_NAME + SETTINGS_MAX_NAME_FIELDS
};

/* The path of each role's field within a record, or NULL. */
struct paths {
    const char *of[ROLES];
};

/* Where a value is: the lengths of the walk's `name` and `path`, which may hold more. */
struct place {
    size_t name, path;
    int depth;
};

struct record {
    const struct record *parent;
    struct place start;    /* Before its name. */
    struct paths paths;    /* Of those fields that it has, */
    json_t *fields[ROLES]; /* and what is there. */
    bool has_name;         /* Of its own. */
    bool is_batched;       /* Only its time tells it from its neighbours. */
    bool is_beside_value;  /* What is being walked is not its value, and so no reading. */

    /* These are inherited. */
    bool has_time_field, is_timed, is_bad;
    int64_t time;
};

struct walk {
    struct json_reader *reader;
    struct mqtt_host *host;
    const struct mqtt_payload *payload;
    struct paths paths;
    struct json_clock clock;
    int64_t arrival;

    char name[NAME_SIZE]; /* The channel of the value at hand. */
    char path[NAME_SIZE]; /* The way to it in the message, with a dot before each step. */
    size_t topic_size;

    bool is_survey;
    bool seeks_ahead; /* The survey sets `ahead` to the most that any channel may be written. */
    int64_t ahead;
    size_t wanted, taken, untimed; /* Counts of values. */
    struct error err;
};

static int walk_value(struct walk *walk, json_t *value, const struct record *record,
                      struct place at);

static int append(struct walk *walk, char text[NAME_SIZE], size_t *size, const char *step)
{
    const size_t length = strlen(step);
    if (*size + 1 + length > NAME_MAX_BYTES)
        return error_set(&walk->err, ERROR_TOO_LARGE, "a channel's name may have at most %d bytes",
                         NAME_MAX_BYTES);
    text[*size] = '.';
    memcpy(text + *size + 1, step, length + 1);
    *size += 1 + length;
    return 0;
}

/* Moves *at one step further in. */
static int descend(struct walk *walk, struct place *at, const char *step, bool is_in_name)
{
    if (++at->depth > MOST_NESTING)
        return error_set(&walk->err, ERROR_TOO_LARGE, "JSON may nest at most %d deep",
                         MOST_NESTING);
    if (is_in_name && append(walk, walk->name, &at->name, step))
        return -1;
    return append(walk, walk->path, &at->path, step);
}

static const char *name_at(struct walk *walk, struct place at)
{
    walk->name[at.name] = '\0';
    return walk->name;
}

/* What follows the first `size` bytes and their dot. */
static const char *after(const char *text, size_t size)
{
    return text + size + (text[size] == '.');
}

static bool is_container(const json_t *value)
{
    return json_is_object(value) || json_is_array(value);
}

/* Whether the path that has just been entered leads to a field with a role. */
static bool has_role(const struct walk *walk, const struct record *record)
{
    for (; record; record = record->parent)
        for (enum role role = 0; role < ROLES; role++)
            if (record->fields[role] &&
                name_equal(after(walk->path, record->start.path), record->paths.of[role]))
                return true;
    return false;
}

/* `fields` may give the path or the channel, either from the top or from within the record. */
static bool is_wanted(struct walk *walk, const struct record *record, struct place at)
{
    const struct mqtt_settings *settings = walk->host->settings;
    walk->path[at.path] = '\0';
    if (at.depth == 0 || mqtt_is_wanted(settings, after(walk->path, 0)))
        return true;
    return (record->parent || record->has_name) &&
           (mqtt_is_wanted(settings, after(walk->path, record->start.path)) ||
            mqtt_is_wanted(settings, after(walk->name, walk->topic_size)) ||
            mqtt_is_wanted(settings, after(walk->name, record->start.name)));
}

static void take_leaf(struct walk *walk, const json_t *value, const struct record *record)
{
    struct sink *sink = walk->host->sink;
    const char *text = json_string_value(value);
    struct sample sample = {record->is_timed ? record->time : walk->arrival, SAMPLE_NUMBER,
                            json_is_true(value) ? 1 : json_number_value(value), NULL};
    const bool is_reading =
        !text || json_value_read(walk->host, &walk->reader->units, walk->name, text, true, &sample);
    if (!is_reading && !(record->is_bad && value == record->fields[ROLE_VALUE])) {
        walk->host->ignore_text(sink, walk->name, sample.time);
        return;
    }
    if (record->is_bad || json_is_null(value))
        sample = (struct sample){sample.time, SAMPLE_GAP, 0, NULL};
    walk->taken++;
    if ((record->is_timed && sample.time > sink->latest &&
         sink_check_time(sink, sample.time, sink->ahead(sink, walk->name), &walk->err)) ||
        sink->take(sink, walk->name, &sample, &walk->err))
        mqtt_reject(sink, walk->name, &walk->err);
}

static void visit_leaf(struct walk *walk, const json_t *value, const struct record *record,
                       struct place at)
{
    struct sink *sink = walk->host->sink;
    name_at(walk, at);
    if ((walk->is_survey && !walk->seeks_ahead) || record->is_beside_value ||
        !is_wanted(walk, record, at))
        return;
    if (walk->is_survey) {
        const int64_t ahead = sink->ahead(sink, walk->name);
        if (ahead > walk->ahead)
            walk->ahead = ahead;
        return;
    }
    walk->wanted++;
    if (walk->payload->retained && !record->is_timed)
        walk->untimed++;
    else
        take_leaf(walk, value, record);
}

/* A list of times dates the other lists of its length, as in {"ts": [1, 2], "flow": [3.5, 3.6]}. */
static bool is_column(const json_t *value)
{
    return json_array_size(value) > 0 && !is_container(json_array_get(value, 0));
}

static bool suits(enum role role, const json_t *field, const json_t *holder)
{
    if (!field)
        return false;
    if (role >= ROLE_NAME)
        return json_is_number(field) || json_string_length(field) > 0;
    if (role == ROLE_QUALITY && json_is_null(field))
        return false;
    return !is_container(field) ||
           (json_is_object(holder) &&
            (role == ROLE_VALUE || (role == ROLE_TIME && is_column(field))));
}

/* The paths "device.id" and "id" may lead to one field, from the message and from its "device". */
static bool is_name_of(const struct record *record, const json_t *field)
{
    for (enum role role = ROLE_NAME; record && role < ROLES; role++)
        if (record->fields[role] == field)
            return true;
    return false;
}

/* Starts a record within `parent`, which may be NULL. */
static void find_fields(struct record *record, json_t *json, const struct paths *paths,
                        const struct record *parent)
{
    *record = (struct record){.parent = parent, .paths = *paths};
    if (parent) {
        record->has_time_field = parent->has_time_field;
        record->is_timed = parent->is_timed;
        record->is_bad = parent->is_bad;
        record->time = parent->time;
    }
    for (enum role role = 0; role < ROLES; role++) {
        json_t *field = json_field_find(json, paths->of[role]);
        if (!suits(role, field, json) || is_name_of(parent, field))
            continue;
        record->fields[role] = field;
        record->has_name |= role >= ROLE_NAME;
    }
}

static int add_names(struct walk *walk, const struct record *record, struct place *at)
{
    for (enum role role = ROLE_NAME; role < ROLES; role++) {
        const json_t *name = record->fields[role];
        char number[UNITS_TEXT_SIZE];
        if (json_is_integer(name))
            snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(name));
        else if (json_is_real(name))
            number_format(json_real_value(name), number);
        if (name && append(walk, walk->name, &at->name,
                           json_is_string(name) ? json_string_value(name) : number))
            return -1;
    }
    return 0;
}

static int walk_members(struct walk *walk, json_t *object, const struct record *record,
                        struct place at)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        struct place inner = at;
        if (descend(walk, &inner, key, true) ||
            (!has_role(walk, record) && walk_value(walk, value, record, inner)))
            return -1;
    }
    return 0;
}

static int walk_list(struct walk *walk, json_t *list, const struct record *record, struct place at);

/* Beside a value there are its unit and the like, but there may be further records too. */
static int walk_contents(struct walk *walk, json_t *json, struct record *record, struct place at)
{
    json_t *value = record->fields[ROLE_VALUE];
    const char *path = value ? record->paths.of[ROLE_VALUE] : NULL;
    struct place inner = at;
    record->is_beside_value = false;
    if (path && (descend(walk, &inner, path, false) || walk_value(walk, value, record, inner)))
        return -1;
    record->is_beside_value = value != NULL;
    if (json_is_object(json))
        return walk_members(walk, json, record, at);
    if (json_is_array(json))
        return walk_list(walk, json, record, at);
    visit_leaf(walk, json, record, at);
    return 0;
}

/* A live record is fresh whatever its sender's clock says, so a bad time costs only itself. But
 * history and forecasts must not pass for the present. Returns false if the record is not used. */
static bool date_record(struct walk *walk, json_t *json, struct record *record, struct place at)
{
    const json_t *field = record->fields[ROLE_TIME];
    int64_t time;
    int result = json_field_time(&walk->clock, field, 0, &time, &walk->err);
    walk->ahead = 0;
    if (result) {
        walk->is_survey = walk->seeks_ahead = true;
        walk_contents(walk, json, record, at);
        walk->is_survey = walk->seeks_ahead = false;
        result = json_field_time(&walk->clock, field, walk->ahead, &time, &walk->err);
    }
    if (result == 0) {
        record->is_timed = true;
        record->time = time;
        return true;
    }
    const bool is_dropped = record->is_batched || walk->ahead > 0;
    if (is_dropped || (walk->payload->retained && !record->is_timed))
        error_prefix(&walk->err, "not used");
    else
        error_prefix(&walk->err, "%s is used instead",
                     record->is_timed ? "the message's time" : "the time of arrival");
    char name[NAME_SIZE];
    memcpy(name, name_at(walk, at), at.name + 1);
    text_append(name, sizeof name, ".%s", record->paths.of[ROLE_TIME]);
    mqtt_reject(walk->host->sink, name, &walk->err);
    walk->wanted += is_dropped;
    return !is_dropped;
}

static void check_sharing(struct walk *walk, json_t *json, const struct record *record,
                          struct place at)
{
    char path[NAME_SIZE];
    if (!(walk->host->warned & 1U << MQTT_SHARED_TOPIC) &&
        clue_of_sharing(&walk->reader->identities, name_at(walk, at), json, path))
        mqtt_warn(walk->host, MQTT_SHARED_TOPIC,
                  "the messages on %s differ in \"%s\", so several devices may be mixed in its "
                  "channels. To tell them apart, %s %s",
                  walk->name, path,
                  record->has_name ? "extend name_field with" : "set name_field =", path);
}

static void check_quality(struct walk *walk, json_t *json)
{
    const char *key = clue_bad_quality_key(json);
    if (key)
        mqtt_warn(walk->host, MQTT_UNKNOWN_QUALITY,
                  "%s has readings of bad quality, which are stored like any others. Set "
                  "quality_field = %s",
                  walk->payload->topic, key);
}

/* For a record whose fields have been found. */
static int walk_record(struct walk *walk, json_t *json, struct record *record, struct place at)
{
    const json_t *time = record->fields[ROLE_TIME], *quality = record->fields[ROLE_QUALITY];
    record->start = at;
    record->has_time_field |= time != NULL;
    if (add_names(walk, record, &at))
        return -1;
    if (walk->is_survey)
        return walk_contents(walk, json, record, at);

    if (quality && !json_field_is_good(walk->host, walk->payload->topic, quality))
        record->is_bad = true;
    else if (record->fields[ROLE_VALUE] && !walk->paths.of[ROLE_QUALITY])
        check_quality(walk, json);
    /* A bad reading in a list may come with no value at all. */
    if (quality && record->is_bad && record->parent && record->has_name &&
        record->paths.of[ROLE_VALUE] && !record->fields[ROLE_VALUE])
        record->fields[ROLE_VALUE] = json_null();
    if (time && !json_is_array(time) && !date_record(walk, json, record, at))
        return 0;
    const size_t taken = walk->taken;
    if (walk_contents(walk, json, record, at))
        return -1;
    if (walk->taken > taken && (!record->parent || record->is_batched))
        check_sharing(walk, json, record, at);
    return 0;
}

/* A field of the items of a list may be given with the list's key, as "tags.id" or "tags.*.id". */
static const char *within_list(const char *path, const char *list_key)
{
    const size_t length = strlen(list_key);
    for (const char *step = path; step;) {
        if (strncasecmp(step, list_key, length) == 0 && step[length] == '.')
            return step + length + 1 + (strncmp(step + length, ".*.", 3) == 0 ? 2 : 0);
        const char *dot = strchr(step, '.');
        step = dot ? dot + 1 : NULL;
    }
    return path;
}

/* Items with times may also be different things, such as the gateways that heard a message. */
static bool is_batch(json_t *list, const char *time_path, const struct record *record)
{
    const json_t *last_time = NULL, *last_identity = NULL;
    for (size_t i = 0; time_path && i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        const json_t *time = json_field_find(item, time_path);
        if (!time)
            continue;
        const char *key = clue_identity_key(item);
        const json_t *identity = key ? json_object_get(item, key) : NULL;
        if (is_container(identity))
            return false;
        const bool is_same_time = json_equal(time, last_time);
        if (record->has_time_field &&
            (identity || is_same_time || (!last_time && !clue_is_time(time))))
            return false;
        if (identity && last_identity && !json_equal(identity, last_identity) &&
            (is_same_time || !json_is_number(identity)))
            return false;
        last_time = time;
        last_identity = identity;
    }
    return last_time != NULL;
}

/* What the items of one list share. */
struct list {
    json_t *items;
    const struct record *parent;
    struct place at;
    struct paths paths;
    bool is_batch;
};

/* For an item with no name that has given readings. In a batch it may be the one tag that has
 * changed. */
static void check_item(struct walk *walk, const struct list *list, size_t index,
                       const struct record *record)
{
    json_t *item = json_array_get(list->items, index);
    const json_t *before = index > 0 ? json_array_get(list->items, index - 1) : NULL;
    const bool has_identity = clue_identity_key(item) != NULL;
    if (record->is_batched &&
        !(has_identity && clue_has_bare_value(item) && json_array_size(list->items) == 1))
        return;
    const char *name = clue_name_key(item, before, index);
    const char *time = record->has_time_field ? NULL : clue_time_key(item, before);
    if (time)
        mqtt_warn(walk->host, MQTT_UNTIMED_BATCH,
                  "%s is a list of readings with times, but they are dated by their arrival. Set "
                  "time_field = %s",
                  name_at(walk, list->at), time);
    if (name && (!time || has_identity))
        mqtt_warn(walk->host, MQTT_UNNAMED_LIST,
                  "%s is a list of named values, which may be mixed in its channels. Set "
                  "name_field = %s, or leave the list out with fields",
                  name_at(walk, list->at), name);
}

static int walk_item(struct walk *walk, const struct list *list, size_t index)
{
    json_t *item = json_array_get(list->items, index);
    const struct record *parent = list->parent;
    char position[24];
    snprintf(position, sizeof position, "%zu", index);
    struct record record;
    find_fields(&record, item, &list->paths, parent);
    record.is_batched = list->is_batch && record.fields[ROLE_TIME] && !record.has_name;
    const bool is_by_position = !record.has_name && !record.is_batched;
    if (is_by_position && parent->has_time_field)
        record.fields[ROLE_TIME] = NULL;

    struct place at = list->at;
    if (descend(walk, &at, position, is_by_position))
        return -1;
    if (has_role(walk, parent))
        return 0;
    const size_t taken = walk->taken;
    const bool is_record = !is_by_position || record.fields[ROLE_TIME] ||
                           record.fields[ROLE_QUALITY] || record.fields[ROLE_VALUE];
    if (is_record ? walk_record(walk, item, &record, at) : walk_value(walk, item, parent, at))
        return -1;
    if (!record.has_name && is_container(item) && walk->taken > taken)
        check_item(walk, list, index, &record);
    return 0;
}

static void walk_column(struct walk *walk, json_t *column, const struct record *record,
                        struct place at)
{
    struct record row = *record;
    row.is_batched = true;
    row.fields[ROLE_VALUE] = NULL;
    walk->clock.previous = walk->arrival;
    name_at(walk, at);
    if (walk->is_survey || record->is_beside_value || !is_wanted(walk, record, at))
        return;
    for (size_t i = 0; i < json_array_size(column); i++) {
        json_t *value = json_array_get(column, i);
        row.fields[ROLE_TIME] = json_array_get(record->fields[ROLE_TIME], i);
        if (date_record(walk, value, &row, at))
            visit_leaf(walk, value, &row, at);
    }
}

static bool holds_containers(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (is_container(json_array_get(list, i)))
            return true;
    return false;
}

static int walk_list(struct walk *walk, json_t *list, const struct record *record, struct place at)
{
    const size_t count = json_array_size(list);
    if (count > 0 && count == json_array_size(record->fields[ROLE_TIME]) &&
        !holds_containers(list)) {
        walk_column(walk, list, record, at);
        return 0;
    }
    struct list items = {list, record, at, walk->paths, false};
    walk->path[at.path] = '\0';
    for (enum role role = 0; at.path > 0 && role < ROLES; role++)
        items.paths.of[role] = within_list(items.paths.of[role], strrchr(walk->path, '.') + 1);
    items.is_batch = is_batch(list, items.paths.of[ROLE_TIME], record);
    for (size_t i = 0; i < count; i++)
        if (walk_item(walk, &items, i))
            return -1;
    return 0;
}

static int walk_value(struct walk *walk, json_t *value, const struct record *record,
                      struct place at)
{
    if (json_is_array(value))
        return walk_list(walk, value, record, at);
    if (!json_is_object(value)) {
        visit_leaf(walk, value, record, at);
        return 0;
    }
    if (walk->paths.of[ROLE_NAME] || walk->paths.of[ROLE_VALUE]) {
        struct record inner;
        find_fields(&inner, value, &walk->paths, record);
        if (inner.has_name || inner.fields[ROLE_VALUE])
            return walk_record(walk, value, &inner, at);
    }
    return walk_members(walk, value, record, at);
}

static int walk_message(struct walk *walk, json_t *json)
{
    struct record record;
    find_fields(&record, json, &walk->paths, NULL);
    return walk_record(walk, json, &record, (struct place){.name = walk->topic_size});
}

void json_records_read(struct json_reader *reader, struct mqtt_host *host,
                       const struct mqtt_payload *payload, json_t *json)
{
    const struct mqtt_settings *settings = host->settings;
    struct sink *sink = host->sink;
    struct walk walk = {
        .reader = reader,
        .host = host,
        .payload = payload,
        .paths = {{settings->time_field, settings->quality_field, settings->value_field}},
        .clock = {sink, settings_time_unit(settings), reader->zone, sink->now},
        .arrival = sink->now++,
        .topic_size = strlen(payload->topic),
        .is_survey = true,
    };
    for (size_t i = 0; i < settings->name_fields.count; i++)
        walk.paths.of[ROLE_NAME + i] = settings->name_fields.items[i];
    memcpy(walk.name, payload->topic, walk.topic_size + 1);

    int result = walk_message(&walk, json);
    walk.is_survey = false;
    if (result == 0)
        result = walk_message(&walk, json);
    if (result)
        mqtt_reject(sink, payload->topic, &walk.err);
    else if (walk.untimed > 0)
        sink->ignore(sink, payload->topic, MQTT_RETAINED_REASON);
    else if (walk.wanted == 0)
        sink->ignore(sink, payload->topic, MQTT_UNWANTED_REASON);
}
