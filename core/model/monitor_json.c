/* A monitor in a model file, as docs/model-file.md describes it. The members are its networks, and
 * the note has the rest. */
#include <float.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base64.h"
#include "features/monitor_table.h"
#include "model/monitor.h"

#define FORMAT 1
#define LARGEST 1e12

/* As base64. Written out in digits, they would take a third of a round to print and to read. */
static json_t *write_floats(const float *values, size_t count)
{
    return base64_to_json(values, count * sizeof *values);
}

/* Each value is given less the first of its column, so that a small change on a large offset
 * survives as a float. */
static json_t *write_anchor(const struct monitor *monitor)
{
    const size_t width = monitor->count, count = monitor->anchor.count * width;
    const double *values = monitor->anchor.values;
    float *changes = calloc(count + 1, sizeof *changes);
    json_t *origins = json_array();
    for (size_t i = 0; changes && i < width; i++) {
        size_t first = i;
        while (first < count && !isfinite(values[first]))
            first += width;
        const double origin = first < count ? values[first] : 0, scale = monitor->channels[i].scale;
        for (size_t at = i; at < count; at += width) {
            const double change = (values[at] - origin) / scale;
            changes[at] = fabs(change) < FLT_MAX ? (float)change : NAN;
        }
        json_array_append_new(origins, json_pack("[f f]", origin, scale));
    }
    json_t *anchor = json_pack("{so so}", "columns", origins, "rows",
                               changes ? write_floats(changes, count) : NULL);
    free(changes);
    return anchor;
}

static size_t term_count(const struct monitor *monitor, enum monitor_view view)
{
    return view == VIEW_DYNAMIC ? MONITOR_TERMS(monitor->width) : monitor->width + 1;
}

static json_t *write_view(const struct monitor_fit *fit, size_t terms)
{
    return json_pack("{so si sf sf sf sf sf sb}", "map", write_floats(fit->map, terms), "network",
                     fit->network, "low", fit->low, "high", fit->high, "noise", fit->noise, "limit",
                     fit->limit, "smooth_limit", fit->smooth_limit, "judges", fit->judges);
}

static json_t *write_channel(const struct monitor *monitor, const struct monitor_channel *channel)
{
    if (!channel->is_learned)
        return json_null();
    json_t *neighbours = json_array();
    for (size_t i = 0; i < monitor->width; i++)
        json_array_append_new(neighbours, json_integer((json_int_t)channel->neighbours[i]));
    json_t *views = json_array();
    for (enum monitor_view view = 0; view < VIEWS; view++)
        json_array_append_new(views, write_view(&channel->views[view], term_count(monitor, view)));
    return json_pack("{sf sf si so so}", "offset", channel->offset, "scale", channel->scale, "hold",
                     monitor->holds[channel - monitor->channels], "neighbours", neighbours, "views",
                     views);
}

char *monitor_to_json(const struct monitor *monitor, struct error *err)
{
    const struct monitor_anchor *anchor = &monitor->anchor;
    json_t *channels = json_array();
    for (size_t i = 0; i < monitor->count; i++)
        json_array_append_new(channels, write_channel(monitor, &monitor->channels[i]));
    json_t *root = json_pack("{si si so so sI sI}", "format", FORMAT, "width", (int)monitor->width,
                             "channels", channels, "anchor", write_anchor(monitor), "since",
                             (json_int_t)anchor->since, "mark", (json_int_t)anchor->mark);
    char *text = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    if (!text)
        error_no_memory(err);
    return text;
}

static bool read_floats(const json_t *text, float *values, size_t count)
{
    size_t size;
    float *read = base64_from_json(text, &size);
    bool is_valid = read && size == count * sizeof *read;
    for (size_t i = 0; is_valid && i < count; i++)
        is_valid = fabsf(values[i] = read[i]) < LARGEST;
    free(read);
    return is_valid;
}

/* Leaves the values NULL without memory. */
static void read_anchor(struct monitor *monitor, const json_t *object)
{
    struct monitor_anchor *anchor = &monitor->anchor;
    size_t size = 0;
    float *changes = base64_from_json(json_object_get(object, "rows"), &size);
    anchor->count = size / sizeof *changes / monitor->count;
    anchor->values =
        changes ? calloc(anchor->count * monitor->count + 1, sizeof *anchor->values) : NULL;
    for (size_t i = 0; anchor->values && i < monitor->count; i++) {
        const json_t *column = json_array_get(json_object_get(object, "columns"), i);
        const double origin = json_number_value(json_array_get(column, 0));
        const double scale = json_number_value(json_array_get(column, 1));
        for (size_t at = i; at < anchor->count * monitor->count; at += monitor->count)
            anchor->values[at] = origin + scale * changes[at];
    }
    free(changes);
}

static bool read_view(json_t *object, const struct monitor *monitor, enum monitor_view view,
                      struct monitor_fit *fit)
{
    json_t *map;
    int judges;
    if (json_unpack(object, "{so si sF sF sF sF sF sb}", "map", &map, "network", &fit->network,
                    "low", &fit->low, "high", &fit->high, "noise", &fit->noise, "limit",
                    &fit->limit, "smooth_limit", &fit->smooth_limit, "judges", &judges) != 0)
        return false;
    fit->judges = judges;
    return fit->low > -LARGEST && fit->low <= fit->high && fit->high < LARGEST &&
           fit->network < (int)monitor->networks &&
           (!judges || fmin(fit->noise, fmin(fit->limit, fit->smooth_limit)) > 1 / LARGEST) &&
           read_floats(map, fit->map, term_count(monitor, view));
}

static bool read_channel(json_t *object, const struct monitor *monitor,
                         struct monitor_channel *channel)
{
    if (json_is_null(object))
        return true;
    json_t *neighbours, *views;
    int *hold = &monitor->holds[channel - monitor->channels];
    if (json_unpack(object, "{sF sF si so so}", "offset", &channel->offset, "scale",
                    &channel->scale, "hold", hold, "neighbours", &neighbours, "views", &views) != 0)
        return false;
    channel->is_learned = true;
    bool is_valid = channel->scale > 0 && *hold >= MONITOR_ANY_HOLD && *hold < HISTORY_AGES &&
                    json_array_size(neighbours) == monitor->width;
    for (enum monitor_view view = 0; is_valid && view < VIEWS; view++)
        is_valid = read_view(json_array_get(views, view), monitor, view, &channel->views[view]);
    for (size_t i = 0; is_valid && i < monitor->width; i++) {
        channel->neighbours[i] = (size_t)json_integer_value(json_array_get(neighbours, i));
        is_valid = channel->neighbours[i] < monitor->count;
    }
    return is_valid;
}

static int read_monitor(struct monitor *monitor, json_t *root, const struct tanhd_model *model,
                        struct error *err)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    int format, width;
    json_int_t since, mark;
    json_t *channels, *values;
    bool is_valid =
        json_unpack(root, "{si si so so sI sI}", "format", &format, "width", &width, "channels",
                    &channels, "anchor", &values, "since", &since, "mark", &mark) == 0 &&
        format == FORMAT && json_is_string(json_object_get(values, "rows")) && width >= 0 &&
        width <= MONITOR_NEIGHBOURS && monitor->count > 0 &&
        json_array_size(channels) == monitor->count;
    monitor->width = is_valid ? (size_t)width : 0;
    monitor->networks = parts->members;
    is_valid = is_valid && tanhd_graph_parameters(parts->graph) == monitor_network_size(monitor);
    for (size_t i = 0; is_valid && i < monitor->count; i++)
        is_valid = read_channel(json_array_get(channels, i), monitor, &monitor->channels[i]);
    if (!is_valid)
        return error_set(err, ERROR_BAD_REQUEST,
                         "it has no valid \"" MONITOR_NOTE "\" in its metadata");

    monitor->anchor = (struct monitor_anchor){.since = since, .mark = mark};
    read_anchor(monitor, values);
    monitor->parameters = array_copy(parts->parameters, parts->members,
                                     monitor_network_size(monitor) * sizeof(float));
    return monitor->parameters && monitor->anchor.values ? 0 : error_no_memory(err);
}

struct monitor *monitor_open(const struct tanhd_model *model, const struct feature_spec *spec,
                             struct error *err)
{
    const char *text = tanhd_model_note(model, MONITOR_NOTE);
    json_t *root = text ? json_loads(text, 0, NULL) : NULL;
    struct monitor *monitor = monitor_create(spec, err);
    if (monitor && read_monitor(monitor, root, model, err)) {
        monitor_free(monitor);
        monitor = NULL;
    }
    json_decref(root);
    return monitor;
}
