#include "commands/values.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/remote.h"
#include "protocol/message.h"

/* NULL for a word that is not UTF-8. */
static json_t *parse_value(const char *text)
{
    static const char *const gaps[] = {"null", "NaN", "NA"};
    double number;
    if (number_parse(text, &number))
        return json_real(number);
    for (size_t i = 0; i < ARRAY_LENGTH(gaps); i++) {
        if (strcasecmp(text, gaps[i]) == 0)
            return json_null();
    }
    return json_string(text);
}

static int add_value(json_t *values, const char *argument, struct error *err)
{
    const char *equals = strrchr(argument, '='); /* A name may hold one too. */
    if (!equals || equals[1] == '\0')
        return error_set(err, ERROR_BAD_REQUEST, "expected NAME=VALUE, or NAME=null for a gap");
    char *name = strndup(argument, (size_t)(equals - argument));
    if (!name)
        return error_no_memory(err);
    int result = name_check(name, err);
    if (result == 0 && json_object_get(values, name))
        result = error_set(err, ERROR_BAD_REQUEST, "the channel is given twice");
    if (result == 0 && json_object_set_new(values, name, parse_value(equals + 1)) != 0)
        result = error_set(err, ERROR_BAD_REQUEST, "the value is not UTF-8");
    free(name);
    return result;
}

json_t *values_parse(char *const *arguments, int count, struct error *err)
{
    json_t *values = json_object();
    for (int i = 0; i < count; i++) {
        if (add_value(values, arguments[i], err)) {
            error_prefix(err, "\"%.600s\"", arguments[i]);
            json_decref(values);
            return NULL;
        }
    }
    return values;
}

int values_read_time(const char *option, const char *text, int64_t *time, struct error *err)
{
    double seconds;
    if (number_parse(text, &seconds) ? time_from_seconds(seconds, time, err)
                                     : time_parse(text, time, err))
        return error_prefix(err, "--%s", option);
    return 0;
}

json_t *values_ask_about(struct client *client, const char *channel, struct error *err)
{
    json_t *reply = client_call(
        client, json_pack("{s:s, s:o}", "op", "channels", "channel", message_text(channel)), err);
    json_t *found = json_incref(json_array_get(json_object_get(reply, "channels"), 0));
    json_decref(reply);
    return found;
}

json_t *values_stored_names(struct client *client, const char *channel, struct error *err)
{
    json_t *own = values_ask_about(client, channel, err);
    json_t *names = own ? json_array() : NULL;
    const json_t *others = json_object_get(own, "from");
    if (field_integer(own, "count") > 0)
        json_array_append(names, json_object_get(own, "name"));
    for (size_t i = 0; names && i < json_array_size(others); i++) {
        json_t *other = values_ask_about(client, json_string_value(json_array_get(others, i)), err);
        if (field_integer(other, "count") > 0)
            json_array_append(names, json_object_get(other, "name"));
        if (!other) {
            json_decref(names);
            names = NULL;
        }
        json_decref(other);
    }
    if (json_array_size(names) == 0)
        json_array_append(names, json_object_get(own, "name"));
    json_decref(own);
    return names;
}

int values_has_categories(struct client *client, const char *channel, struct error *err)
{
    json_t *found = values_ask_about(client, channel, err);
    const int result = found ? json_object_get(found, "categories") != NULL : -1;
    json_decref(found);
    return result;
}

int values_find_step(struct client *client, const char *channel, int64_t *step, struct error *err)
{
    json_t *found = values_ask_about(client, channel, err);
    if (!found)
        return -1;
    const int result =
        json_object_get(found, "step")
            ? duration_parse(field_text(found, "step"), step, err)
            : error_set(err, ERROR_BAD_REQUEST,
                        "no model uses %s, so --until has no step to repeat it at", channel);
    json_decref(found);
    return result;
}

static void show_number(const char *prefix, const char *target, const json_t *output)
{
    char corrected[64] = "";
    if (field_number(output, "correction") != 0)
        snprintf(corrected, sizeof corrected, "; corrected by %+.4g",
                 field_number(output, "correction"));
    ctl_say("%s%s = %.7g (%.7g to %.7g%s)", prefix, target, field_number(output, "value"),
            field_number(output, "low"), field_number(output, "high"), corrected);
}

static void show_output(const char *prefix, const char *target, const json_t *output)
{
    const json_t *probabilities = json_object_get(output, "probabilities");
    const char *class = field_text(output, "value");
    if (probabilities)
        ctl_say("%s%s = %s (%.1f%% likely)", prefix, target, class,
                100 * field_number(probabilities, class));
    else
        show_number(prefix, target, output);
}

void values_show_prediction(const char *prefix, json_t *prediction)
{
    json_t *outputs = json_object_get(prediction, "outputs");
    for (void *at = json_object_iter(outputs); at; at = json_object_iter_next(outputs, at))
        show_output(prefix, json_object_iter_key(at), json_object_iter_value(at));

    const json_t *beyond = json_object_get(prediction, "out_of_range");
    const size_t count = json_array_size(beyond);
    const char *first = json_string_value(json_array_get(beyond, 0));
    if (count == 1)
        ctl_remark("%swarning: %s is outside the range that was learned", prefix, first);
    else if (count > 1)
        ctl_remark("%swarning: %s and %zu more are outside the range that was learned", prefix,
                   first, count - 1);
}
