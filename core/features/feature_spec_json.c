/* The stored form of a feature spec, as docs/rows.md describes it. Model files carry it, so it may
 * gain optional fields but never change the meaning of one. A reader refuses fields that it does
 * not know: it could not make the rows that the model was trained on. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "features/feature_spec.h"

#define FORMAT 1

/* Each of the writers returns a new value, or NULL without memory. */

static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *write_words(const struct word_list *words)
{
    json_t *array = json_array();
    for (size_t i = 0; i < words->count; i++)
        array = append(array, json_string(words->items[i]));
    return array;
}

static json_t *write_numbers(const struct number_list *numbers)
{
    json_t *array = json_array();
    for (size_t i = 0; i < numbers->count; i++)
        array = append(array, json_real(numbers->items[i]));
    return array;
}

static json_t *write_lags(const struct lag_list *lags)
{
    json_t *array = json_array();
    for (size_t i = 0; i < lags->count; i++)
        array = append(array, json_integer(lags->items[i]));
    return array;
}

static json_t *write_flags(unsigned flags, const char *const *names, unsigned count)
{
    json_t *array = json_array();
    for (unsigned i = 0; i < count; i++)
        if (flags & 1U << i)
            array = append(array, json_string(names[i]));
    return array;
}

/* As text, because many JSON readers round integers as large as these. */
static json_t *write_duration(int64_t duration)
{
    char text[UNITS_TEXT_SIZE];
    return json_string(duration_format(duration, text));
}

static json_t *write_bound(double bound)
{
    return isfinite(bound) ? json_real(bound) : json_null();
}

static json_t *write_channels(const struct channel_spec *channels, size_t count);

static json_t *write_channel(const struct channel_spec *c)
{
    json_t *object =
        json_pack("{ss so so so so sf sf so ss so}", "name", c->name, "from", write_words(&c->from),
                  "missing", write_numbers(&c->missing), "min", write_bound(c->min), "max",
                  write_bound(c->max), "scale", c->scale, "offset", c->offset, "hold",
                  write_duration(c->hold), "stamp", c->stamped_at_start ? "start" : "end",
                  "categories", write_words(&c->categories));
    if (c->formula &&
        (json_object_set_new(object, "formula", json_string(c->text)) ||
         json_object_set_new(object, "channels", write_channels(c->operands, c->operand_count)))) {
        json_decref(object);
        return NULL;
    }
    return object;
}

static json_t *write_channels(const struct channel_spec *channels, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = append(array, write_channel(&channels[i]));
    return array;
}

static json_t *write_condition(const struct feature_spec *spec)
{
    return json_pack("{ss so so}", "formula", spec->when->text, "settle",
                     write_duration(spec->settle), "channels",
                     write_channels(spec->when->operands, spec->when->operand_count));
}

static json_t *write_window(const struct lag_window *window)
{
    return json_pack("[I I I]", (json_int_t)window->lag, (json_int_t)window->count,
                     (json_int_t)window->stride);
}

static json_t *write_choice(const struct feature_choice *choice)
{
    json_t *array = json_array();
    for (size_t i = 0; i < choice->derived_count; i++) {
        const struct derived_feature *each = &choice->derived[i];
        array = append(array,
                       json_pack("[I I o o]", (json_int_t)each->source, (json_int_t)each->category,
                                 write_window(&each->window), write_window(&each->less)));
    }
    return json_pack("{sb s[i i] so}", "present", choice->has_present, "harmonics",
                     (int)choice->harmonics[ROW_DAY], (int)choice->harmonics[ROW_WEEK], "derived",
                     array);
}

/* Each is left out unless it is used, so that earlier releases read every spec that they could. */
static int write_optional(json_t *root, const struct feature_spec *spec)
{
    if (spec->nearest_horizon > 0 &&
        json_object_set_new(root, "nearest_horizon", write_duration(spec->nearest_horizon)))
        return -1;
    if (spec->known_count > 0 &&
        json_object_set_new(root, "known", json_integer((json_int_t)spec->known_count)))
        return -1;
    if (spec->is_monitor &&
        json_object_set_new(root, "watched", json_integer((json_int_t)spec->watched_count)))
        return -1;
    if (spec->when && json_object_set_new(root, "when", write_condition(spec)))
        return -1;
    return spec->is_auto ? json_object_set_new(root, "auto", write_choice(&spec->choice)) : 0;
}

char *feature_spec_to_json(const struct feature_spec *spec, struct error *err)
{
    json_t *root =
        json_pack("{si so so so so so so so so ss so*}", "format", FORMAT, "step",
                  write_duration(spec->step), "horizon", write_duration(spec->horizon), "inputs",
                  write_channels(spec->inputs, spec->input_count), "targets",
                  write_channels(spec->targets, spec->target_count), "lags",
                  write_lags(&spec->lags), "target_lags", write_lags(&spec->target_lags), "summary",
                  write_flags(spec->summaries, row_summary_names, ROW_SUMMARIES), "calendar",
                  write_flags(spec->calendar, row_cycle_names, ROW_CYCLES), "zone",
                  zone_name(spec->zone), "dynamic", spec->is_dynamic ? json_true() : NULL);
    char *text = write_optional(root, spec) ? NULL : json_dumps(root, JSON_COMPACT);
    json_decref(root);
    if (!text)
        error_no_memory(err);
    return text;
}

static int malformed(const char *field, struct error *err)
{
    return error_set(err, ERROR_BAD_REQUEST, "\"%s\" is malformed", field);
}

/* Returns zeroed room for the items of `array`, or NULL. */
static void *make_room(const json_t *array, size_t size, const char *field, struct error *err)
{
    if (!json_is_array(array)) {
        malformed(field, err);
        return NULL;
    }
    void *items = calloc(json_array_size(array) + 1, size);
    if (!items)
        error_no_memory(err);
    return items;
}

static int read_words(const json_t *array, const char *field, struct word_list *words,
                      struct error *err)
{
    words->items = make_room(array, sizeof *words->items, field, err);
    if (!words->items)
        return -1;
    for (; words->count < json_array_size(array); words->count++) {
        const char *word = json_string_value(json_array_get(array, words->count));
        if (!word)
            return malformed(field, err);
        words->items[words->count] = strdup(word);
        if (!words->items[words->count])
            return error_no_memory(err);
    }
    return 0;
}

static int read_missing(const json_t *array, struct number_list *numbers, struct error *err)
{
    numbers->items = make_room(array, sizeof *numbers->items, "missing", err);
    if (!numbers->items)
        return -1;
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (!json_is_number(json_array_get(array, i)))
            return malformed("missing", err);
        numbers->items[numbers->count++] = json_number_value(json_array_get(array, i));
    }
    return 0;
}

static int read_lags(const json_t *array, const char *field, struct lag_list *lags,
                     struct error *err)
{
    lags->items = make_room(array, sizeof *lags->items, field, err);
    if (!lags->items)
        return -1;
    while (lags->count < json_array_size(array)) {
        const json_t *item = json_array_get(array, lags->count);
        const json_int_t lag = json_is_integer(item) ? json_integer_value(item) : -1;
        if (lag < 0 || lag > UINT32_MAX)
            return malformed(field, err);
        lags->items[lags->count++] = lag;
    }
    return 0;
}

/* Only what the writer writes is taken, since the order of the names is that of the features. */
static int read_flags(const json_t *array, const char *field, const char *const *names,
                      unsigned count, unsigned *flags, struct error *err)
{
    size_t taken = 0;
    for (unsigned i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(array, taken));
        if (name && strcmp(name, names[i]) == 0) {
            *flags |= 1U << i;
            taken++;
        }
    }
    return json_is_array(array) && taken == json_array_size(array) ? 0 : malformed(field, err);
}

static int read_bound(const json_t *value, const char *field, double absent, double *bound,
                      struct error *err)
{
    *bound = json_is_number(value) ? json_number_value(value) : absent;
    return json_is_number(value) || json_is_null(value) ? 0 : malformed(field, err);
}

/* The channels that a formula names, and how many formulas they lie within. */
struct scope {
    const json_t *channels;
    int64_t step;
    int depth;
};

static int read_channel(json_t *object, struct scope scope, struct channel_spec *channel,
                        struct error *err);

static int read_operand(void *context, const char *name, struct channel_spec *operand,
                        struct error *err)
{
    const struct scope *scope = context;
    for (size_t i = 0; i < json_array_size(scope->channels); i++) {
        json_t *object = json_array_get(scope->channels, i);
        const char *listed = json_string_value(json_object_get(object, "name"));
        if (listed && name_equal(listed, name))
            return read_channel(object, *scope, operand, err);
    }
    return malformed("channels", err);
}

static int read_formula(const char *text, struct scope scope, struct channel_spec *channel,
                        struct error *err)
{
    if (++scope.depth > CHANNEL_DEEPEST || scope.step <= 0 || channel->from.count > 0 ||
        channel->stamped_at_start)
        return malformed("formula", err);
    const struct formula_request request = {text, scope.step, NULL, read_operand, &scope};
    return channel_spec_set_formula(channel, &request, err);
}

static int read_condition(json_t *object, struct feature_spec *spec, struct error *err)
{
    const char *text, *settle;
    struct scope scope = {.step = spec->step};
    if (spec->step <= 0 || json_unpack(object, "{ss ss so!}", "formula", &text, "settle", &settle,
                                       "channels", &scope.channels) < 0)
        return malformed("when", err);
    if (duration_parse(settle, &spec->settle, err))
        return -1;
    const struct formula_request request = {text, spec->step, &spec->settle, read_operand, &scope};
    return channel_spec_make_condition(&spec->when, &request, err);
}

static int read_channel(json_t *object, struct scope scope, struct channel_spec *channel,
                        struct error *err)
{
    const char *name, *hold, *stamp, *formula = NULL;
    scope.channels = NULL;
    json_t *from, *missing, *min, *max, *categories;
    json_error_t cause;
    if (json_unpack_ex(object, &cause, JSON_STRICT, "{ss so so so so sF sF ss ss so s?s s?o}",
                       "name", &name, "from", &from, "missing", &missing, "min", &min, "max", &max,
                       "scale", &channel->scale, "offset", &channel->offset, "hold", &hold, "stamp",
                       &stamp, "categories", &categories, "formula", &formula, "channels",
                       &scope.channels) < 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s", cause.text);
    channel->name = strdup(name);
    if (!channel->name)
        return error_no_memory(err);
    channel->stamped_at_start = strcmp(stamp, "start") == 0;
    if (!channel->stamped_at_start && strcmp(stamp, "end") != 0)
        return malformed("stamp", err);
    if (read_words(from, "from", &channel->from, err) < 0 ||
        read_missing(missing, &channel->missing, err) < 0 ||
        read_bound(min, "min", -INFINITY, &channel->min, err) < 0 ||
        read_bound(max, "max", INFINITY, &channel->max, err) < 0 ||
        duration_parse(hold, &channel->hold, err) < 0 ||
        read_words(categories, "categories", &channel->categories, err) < 0)
        return -1;
    return formula ? read_formula(formula, scope, channel, err) : 0;
}

static int read_channels(const json_t *array, const char *field, int64_t step,
                         struct channel_spec **channels, size_t *count, struct error *err)
{
    *channels = make_room(array, sizeof **channels, field, err);
    if (!*channels)
        return -1;
    *count = json_array_size(array);
    for (size_t i = 0; i < *count; i++)
        if (read_channel(json_array_get(array, i), (struct scope){.step = step}, &(*channels)[i],
                         err) < 0)
            return error_prefix(err, "%s", field);
    return 0;
}

static int read_derived(json_t *array, struct derived_feature *derived, struct error *err)
{
    json_int_t n[8];
    if (json_unpack(array, "[I I [I I I!] [I I I!]!]", &n[0], &n[1], &n[2], &n[3], &n[4], &n[5],
                    &n[6], &n[7]) < 0)
        return malformed("derived", err);
    *derived = (struct derived_feature){
        (size_t)n[0], (size_t)n[1], {n[2], n[3], n[4]}, {n[5], n[6], n[7]}};
    return 0;
}

static int read_choice(json_t *object, struct feature_choice *choice, struct error *err)
{
    int has_present, day, week;
    json_t *derived;
    if (json_unpack(object, "{sb s[i i!] so!}", "present", &has_present, "harmonics", &day, &week,
                    "derived", &derived) < 0)
        return malformed("auto", err);
    *choice = (struct feature_choice){
        has_present,
        {(uint32_t)day, (uint32_t)week},
        .derived = make_room(derived, sizeof *choice->derived, "derived", err)};
    for (; choice->derived && choice->derived_count < json_array_size(derived);
         choice->derived_count++)
        if (read_derived(json_array_get(derived, choice->derived_count),
                         &choice->derived[choice->derived_count], err))
            return -1;
    return choice->derived ? 0 : -1;
}

static int read_spec(json_t *root, struct feature_spec *spec, struct error *err)
{
    if (json_integer_value(json_object_get(root, "format")) > FORMAT)
        return error_set(err, ERROR_BAD_REQUEST, "it needs a later release of tanhd");
    int format, is_dynamic = 0, known = 0, watched = -1;
    const char *step, *horizon, *nearest_horizon = "0s", *zone;
    json_t *choice = NULL, *when = NULL, *inputs, *targets, *lags, *target_lags, *summary,
           *calendar;
    json_error_t cause;
    if (json_unpack_ex(
            root, &cause, JSON_STRICT, "{si ss ss so so so so so so ss s?b s?s s?i s?o s?o s?i}",
            "format", &format, "step", &step, "horizon", &horizon, "inputs", &inputs, "targets",
            &targets, "lags", &lags, "target_lags", &target_lags, "summary", &summary, "calendar",
            &calendar, "zone", &zone, "dynamic", &is_dynamic, "nearest_horizon", &nearest_horizon,
            "known", &known, "auto", &choice, "when", &when, "watched", &watched) < 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s", cause.text);
    if (known < 0 || (size_t)known > json_array_size(inputs))
        return malformed("known", err);
    if (watched >= 0 && (size_t)watched > json_array_size(inputs))
        return malformed("watched", err);
    spec->known_count = (size_t)known;
    spec->is_monitor = watched >= 0;
    spec->watched_count = spec->is_monitor ? (size_t)watched : 0;
    spec->is_dynamic = is_dynamic;
    spec->is_auto = choice != NULL;
    if (choice && read_choice(choice, &spec->choice, err))
        return -1;
    if (duration_parse(step, &spec->step, err) < 0 ||
        duration_parse(horizon, &spec->horizon, err) < 0 ||
        duration_parse(nearest_horizon, &spec->nearest_horizon, err) < 0 ||
        read_channels(inputs, "inputs", spec->step, &spec->inputs, &spec->input_count, err) < 0 ||
        read_channels(targets, "targets", spec->step, &spec->targets, &spec->target_count, err) <
            0 ||
        read_lags(lags, "lags", &spec->lags, err) < 0 ||
        read_lags(target_lags, "target_lags", &spec->target_lags, err) < 0 ||
        read_flags(summary, "summary", row_summary_names, ROW_SUMMARIES, &spec->summaries, err) <
            0 ||
        read_flags(calendar, "calendar", row_cycle_names, ROW_CYCLES, &spec->calendar, err) < 0)
        return -1;
    if (when && read_condition(when, spec, err))
        return -1;
    spec->zone = zone_load(zone, err);
    return spec->zone ? feature_spec_complete(spec, err) : -1;
}

static bool has_categories(const json_t *names, const struct word_list *categories)
{
    bool same = json_array_size(names) == categories->count;
    for (size_t i = 0; same && i < categories->count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        same = name && name_equal(name, categories->items[i]);
    }
    return same;
}

/* Replaces the items of `array` from `first` on with those of `channels` that have their names. */
static int use_own_channels(json_t *array, size_t first, const struct channel_spec *channels,
                            size_t count, const char *role, struct error *err)
{
    for (size_t i = first; i < json_array_size(array); i++) {
        const json_t *given = json_array_get(array, i);
        const char *name = json_string_value(json_object_get(given, "name"));
        if (!name)
            return malformed("name", err);
        size_t k = 0;
        while (k < count && !name_equal(channels[k].name, name))
            k++;
        if (k == count)
            return error_set(err, ERROR_BAD_REQUEST, "%.*s is not among this model's %s",
                             (int)text_cut(name, strlen(name), NAME_MAX_BYTES), name, role);
        if (!has_categories(json_object_get(given, "categories"), &channels[k].categories))
            return error_set(err, ERROR_BAD_REQUEST, "its %s has another list of categories",
                             channels[k].name);
        if (i - first >= count)
            return error_set(err, ERROR_BAD_REQUEST, "it repeats one of its %s", role);
        if (json_array_set_new(array, i, write_channel(&channels[k])))
            return error_no_memory(err);
    }
    return 0;
}

static int use_own_rules(json_t *root, const struct feature_spec *own, struct error *err)
{
    json_t *inputs = json_object_get(root, "inputs");
    const size_t known = (size_t)json_integer_value(json_object_get(root, "known"));
    if (!json_is_object(root) || known > json_array_size(inputs))
        return malformed("known", err);
    if (json_object_get(root, "watched"))
        return error_set(err, ERROR_BAD_REQUEST, "it is a monitor");
    if (use_own_channels(json_object_get(root, "targets"), 0, own->targets, own->target_count,
                         "targets", err) ||
        use_own_channels(inputs, 0, own->inputs, own->input_count, "inputs", err) ||
        use_own_channels(inputs, json_array_size(inputs) - known,
                         own->inputs + own->input_count - own->known_count, own->known_count,
                         "known inputs", err))
        return -1;
    json_object_del(root, "when");
    if (json_object_set_new(root, "zone", json_string(zone_name(own->zone))) ||
        (own->when && json_object_set_new(root, "when", write_condition(own))))
        return error_no_memory(err);
    return 0;
}

static int read_text(const char *text, const struct feature_spec *own, struct feature_spec *spec,
                     struct error *err)
{
    if (!text)
        return error_set(err, ERROR_BAD_REQUEST, "there is none");
    json_error_t cause;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &cause);
    if (!root)
        return error_set(err, ERROR_BAD_REQUEST, "%s", cause.text);
    const int result = own && use_own_rules(root, own, err) ? -1 : read_spec(root, spec, err);
    json_decref(root);
    return result;
}

struct feature_spec *feature_spec_from_json(const char *text, struct error *err)
{
    return feature_spec_from_peer(text, NULL, err);
}

struct feature_spec *feature_spec_from_peer(const char *text, const struct feature_spec *own,
                                            struct error *err)
{
    struct feature_spec *spec = calloc(1, sizeof *spec);
    if (!spec) {
        error_no_memory(err);
        return NULL;
    }
    if (read_text(text, own, spec, err) == 0)
        return spec;
    feature_spec_free(spec);
    if (err->code == ERROR_CONFIG)
        err->code = ERROR_BAD_REQUEST;
    if (!own)
        error_prefix(err, "the model's row definition");
    return NULL;
}

struct feature_spec *feature_spec_copy(const struct feature_spec *spec, struct error *err)
{
    char *text = feature_spec_to_json(spec, err);
    struct feature_spec *copy = text ? feature_spec_from_json(text, err) : NULL;
    free(text);
    return copy;
}

struct feature_spec *feature_spec_with_choice(const struct feature_spec *spec,
                                              const struct feature_choice *choice,
                                              struct error *err)
{
    struct feature_spec described = *spec;
    described.choice = *choice;
    return feature_spec_copy(&described, err);
}
