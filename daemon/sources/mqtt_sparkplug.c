/* format = sparkplug: Sparkplug B, on the topics spBv1.0/GROUP/TYPE/NODE[/DEVICE].
 *
 * An edge node opens a session with a *birth* for itself and for each device, which lists every
 * metric with its type, its value and perhaps a number, the *alias*. Data messages then hold only
 * what has changed, often by alias alone. A *death* says that the values no longer hold. Whoever
 * has missed a birth may ask the node for a *rebirth*.
 *
 * A channel is GROUP/NODE[/DEVICE].METRIC. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/array.h"
#include "base/names.h"
#include "base/times.h"
#include "sources/mqtt_payload.h"
#include "sources/sparkplug_nodes.h"
#include "sources/sparkplug_value.h"

#define NAMESPACE "spBv1.0"
#define COMPRESSED "SPBV1.0_COMPRESSED" /* The uuid of such a payload. */
#define GZIP_OR_ZLIB 32                 /* Added to zlib's window bits. */
#define MOST_NESTING 8                  /* Of templates. */

/* A rebirth goes to every subscriber, so the wait between requests doubles while they fail. */
#define FIRST_PATIENCE (5 * SECOND)
#define LONGEST_PATIENCE HOUR

enum message_type {
    BIRTH,
    DATA,
    DEATH,
    COMMAND
};

/* The state of reading one message. */
struct message {
    struct sparkplug_nodes *nodes;
    struct mqtt_host *host;
    const struct mqtt_payload *payload;

    char levels[NAME_SIZE]; /* The topic, cut into these three and more. */
    const char *group, *node_id, *device_id;
    enum message_type type;
    char sender[NAME_SIZE]; /* GROUP/NODE[/DEVICE] */
    struct sparkplug_node *node;
    struct sparkplug_device *device;

    int64_t arrival;
    bool lacks_birth;
    struct error err;
};

/* What a metric takes from the payload or the template that holds it. */
struct parent {
    const char *name;
    uint64_t timestamp; /* Or 0. */
    bool is_historical, is_bad;
    int depth;
};

static void reject(struct message *message, const char *name)
{
    mqtt_reject(message->host->sink, name, &message->err);
}

static void ignore(const struct message *message, const char *name, const char *why)
{
    message->host->sink->ignore(message->host->sink, name, why);
}

/* The arrival by the node's clock. A gap that is dated so falls between the node's samples. */
static int64_t node_time(const struct message *message)
{
    return message->arrival + message->node->clock_offset;
}

/* Adds the remedy to the cause that is in `err`. */
static void reject_for_birth(struct message *message, const char *name)
{
    message->lacks_birth = true;
    text_append(message->err.message, sizeof message->err.message, "; %s",
                message->host->settings->rebirth == REBIRTH_ON
                    ? "tanhd asks the node for a rebirth. If this goes on, check that topics "
                      "covers its births, and that tanhd may publish its NCMD"
                    : "restart the node, or set rebirth = on");
    reject(message, name);
}

static int read_timestamp(struct message *message, uint64_t timestamp, int64_t ahead, int64_t *time)
{
    return sink_read_epoch(message->host->sink,
                           timestamp < INT64_MAX ? (int64_t)timestamp : INT64_MAX,
                           settings_time_unit(message->host->settings), ahead, time, &message->err);
}

/* Returns false if the metric is not to be used. A live value is fresh whatever the node's clock
 * says, but history or a forecast must not pass for the present. */
static bool find_time(struct message *message, const char *channel, const struct parent *own,
                      int64_t *time)
{
    struct sink *sink = message->host->sink;
    const bool is_old = message->payload->retained || own->is_historical;
    if (own->timestamp) {
        if (read_timestamp(message, own->timestamp, 0, time) == 0)
            return true;
        const int64_t ahead = sink->ahead(sink, channel);
        if (ahead > 0 && read_timestamp(message, own->timestamp, ahead, time) == 0)
            return true;
        const bool is_dropped = is_old || ahead > 0;
        error_prefix(&message->err,
                     is_dropped ? "not used" : "the time of arrival is used instead");
        reject(message, channel);
        if (is_dropped)
            return false;
    } else if (is_old) {
        ignore(message, channel, "it is retained or historical, and has no time of its own");
        return false;
    }
    *time = message->arrival;
    return true;
}

/* A birth may date a value by its last change, which was before the death that made the gap. Yet
 * the value holds again now, and may never be sent again. */
static void date_after_gap(const struct message *message, const char *channel,
                           struct sample *sample)
{
    struct mqtt_host *host = message->host;
    int64_t gap;
    if (host->ends_in_gap(host->sink, channel, &gap) && sample->time <= gap &&
        gap < host->sink->latest)
        sample->time = time_later(gap + 1, node_time(message));
}

static void take(struct message *message, const char *channel, const struct parent *own,
                 struct sample sample)
{
    struct sink *sink = message->host->sink;
    if (own->is_bad || (sample.kind == SAMPLE_NUMBER && !isfinite(sample.number)))
        sample = (struct sample){.kind = SAMPLE_GAP};
    if (!find_time(message, channel, own, &sample.time))
        return;
    if (message->type == BIRTH && sample.kind != SAMPLE_GAP && !own->is_historical &&
        !message->payload->retained)
        date_after_gap(message, channel, &sample);
    if (sink->take(sink, channel, &sample, &message->err))
        reject(message, channel);
}

static struct sparkplug_metric *find_by_name(struct message *message, const char *parent,
                                             const char *name)
{
    char channel[NAME_SIZE];
    if (name_check(name, &message->err))
        return NULL;
    if (snprintf(channel, sizeof channel, "%s.%s", parent, name) >= NAME_SIZE) {
        error_set(&message->err, ERROR_TOO_LARGE, "a channel's name may have at most %d bytes",
                  NAME_MAX_BYTES);
        return NULL;
    }
    struct sparkplug_metric *known =
        sparkplug_metric(message->nodes, message->device, channel, &message->err);
    if (known && known->type && strcmp(known->channel, channel) != 0) {
        error_set(&message->err, ERROR_BAD_REQUEST,
                  "the metric \"%s\" would share the channel %s, as case and spaces do not count; "
                  "rename one",
                  name, known->channel);
        return NULL;
    }
    if (known && strlen(known->channel) == strlen(channel))
        memcpy(known->channel, channel, strlen(channel));
    return known;
}

/* Returns NULL after a reject. */
static struct sparkplug_metric *identify(struct message *message, const Sparkplug__Metric *metric,
                                         const char *parent)
{
    struct sparkplug_metric *known;
    if (!metric->name || !*metric->name) {
        known = metric->has_alias ? sparkplug_find_alias(message->device, metric->alias) : NULL;
        if (known)
            return known;
        if (metric->has_alias) {
            error_set(&message->err, ERROR_BAD_REQUEST, "no birth has named the alias %" PRIu64,
                      metric->alias);
            reject_for_birth(message, parent);
            return NULL;
        }
        error_set(&message->err, ERROR_BAD_REQUEST, "a metric has neither a name nor an alias");
    } else if ((known = find_by_name(message, parent, metric->name))) {
        if (message->type != BIRTH)
            return known;
        known->type = metric->datatype;
        if (metric->has_alias &&
            sparkplug_set_alias(message->device, metric->alias, known, &message->err))
            reject(message, known->channel);
        return known;
    }
    reject(message, parent);
    return NULL;
}

/* Each item has a channel, as in JSON. Those that are known are ended by a bad or null array. */
static void read_array(struct message *message, const Sparkplug__Metric *metric, uint32_t type,
                       const struct parent *own)
{
    size_t length;
    if (type == 0) {
        error_set(&message->err, ERROR_BAD_REQUEST, "no birth has given its type");
        reject_for_birth(message, own->name);
        return;
    }
    if (!sparkplug_array_length(metric, type, &length)) {
        ignore(message, own->name, "it is bytes, or no whole array of numbers");
        return;
    }
    for (size_t i = 0; i < length; i++) {
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        const struct sparkplug_metric *item = find_by_name(message, own->name, index);
        if (!item) {
            reject(message, own->name);
            return;
        }
        take(message, item->channel, own,
             (struct sample){.number = sparkplug_array_item(metric, type, i)});
    }
}

/* An array or a template has no channel of its own, so its parts get the gap. */
static void read_null(struct message *message, uint32_t type, const struct parent *own)
{
    if (!sparkplug_has_parts(type)) {
        take(message, own->name, own, (struct sample){.kind = SAMPLE_GAP});
        return;
    }
    const size_t size = strlen(own->name);
    size_t cursor = 0;
    for (struct sparkplug_metric *part; (part = name_map_next(&message->device->metrics, &cursor));)
        if (!own->is_historical && strncmp(part->channel, own->name, size) == 0 &&
            part->channel[size] == '.')
            message->host->end_channel(message->host->sink, part->channel, node_time(message));
}

static void read_value(struct message *message, const Sparkplug__Metric *metric, uint32_t type,
                       const struct parent *own)
{
    struct sample sample = {0};
    if (type == SPARKPLUG_DATE_TIME) {
        ignore(message, own->name, "it is a time");
    } else if (metric->is_null || metric->value_case == SPARKPLUG__METRIC__VALUE__NOT_SET) {
        /* With no value and no fault, the message only changes the metric's properties. */
        if (metric->is_null || own->is_bad)
            read_null(message, type, own);
    } else if (metric->value_case == SPARKPLUG__METRIC__VALUE_DATASET_VALUE) {
        ignore(message, own->name, "it is a DataSet");
    } else if (metric->value_case == SPARKPLUG__METRIC__VALUE_BYTES_VALUE) {
        read_array(message, metric, type, own);
    } else if (metric->value_case == SPARKPLUG__METRIC__VALUE_STRING_VALUE) {
        if (mqtt_read_text(message->host->sink, own->name, metric->string_value, true, &sample))
            take(message, own->name, own, sample);
        else if (own->is_historical || message->payload->retained)
            ignore(message, own->name, SINK_TEXT_REASON);
        else
            message->host->ignore_text(message->host->sink, own->name, node_time(message));
    } else if (sparkplug_number(metric, type, &sample.number) || own->is_bad) {
        take(message, own->name, own, sample);
    } else {
        error_set(&message->err, ERROR_BAD_REQUEST,
                  "no birth has given its type, so %.0f may be a negative number", sample.number);
        reject_for_birth(message, own->name);
    }
}

static void read_metrics(struct message *message, Sparkplug__Metric *const *metrics, size_t count,
                         const struct parent *parent);

/* A definition holds only the defaults for its instances. */
static void read_template(struct message *message, const ProtobufCBinaryData *bytes,
                          const struct parent *own)
{
    Sparkplug__Template *template = own->depth <= MOST_NESTING
                                        ? sparkplug__template__unpack(NULL, bytes->len, bytes->data)
                                        : NULL;
    if (!template) {
        error_set(&message->err, ERROR_BAD_REQUEST,
                  "the template is damaged, or nested more than %d deep", MOST_NESTING);
        reject(message, own->name);
        return;
    }
    if (!template->is_definition)
        read_metrics(message, template->metrics, template->n_metrics, own);
    sparkplug__template__free_unpacked(template, NULL);
}

/* The protocol's own metrics are no readings. */
static bool is_wanted(const struct message *message, const char *channel)
{
    const char *name = channel + strnlen(channel, strlen(message->sender) + 1);
    return strcmp(name, "bdSeq") != 0 && strncmp(name, "Node Control/", 13) != 0 &&
           strncmp(name, "Device Control/", 15) != 0 &&
           mqtt_is_wanted(message->host->settings, name);
}

static void read_metrics(struct message *message, Sparkplug__Metric *const *metrics, size_t count,
                         const struct parent *parent)
{
    for (size_t i = 0; i < count; i++) {
        const Sparkplug__Metric *metric = metrics[i];
        const struct sparkplug_metric *known = identify(message, metric, parent->name);
        if (!known)
            continue;
        const struct parent own = {
            .name = known->channel,
            .timestamp = metric->timestamp ? metric->timestamp : parent->timestamp,
            .is_historical = parent->is_historical || metric->is_historical,
            .is_bad = parent->is_bad || sparkplug_is_bad(metric),
            .depth = parent->depth + 1,
        };
        if (metric->value_case == SPARKPLUG__METRIC__VALUE_TEMPLATE_VALUE && !metric->is_null)
            read_template(message, &metric->template_value, &own);
        else if (!is_wanted(message, own.name))
            continue;
        else if (metric->is_transient)
            ignore(message, own.name, "it is marked as transient, and so not to be stored");
        else
            read_value(message, metric, metric->datatype ? metric->datatype : known->type, &own);
    }
}

static void ask_for_rebirth(struct mqtt_host *host, struct sparkplug_node *node, int64_t now)
{
    const int64_t waited = now - node->asked_at;
    if (host->settings->rebirth != REBIRTH_ON || (waited >= 0 && waited < node->patience))
        return;
    const bool is_new_trouble = node->patience == 0 || waited > 2 * LONGEST_PATIENCE;
    node->patience =
        is_new_trouble ? FIRST_PATIENCE : time_earlier(2 * node->patience, LONGEST_PATIENCE);
    node->asked_at = now;

    Sparkplug__Metric metric = SPARKPLUG__METRIC__INIT;
    Sparkplug__Payload command = SPARKPLUG__PAYLOAD__INIT;
    command.has_timestamp = metric.has_timestamp = metric.has_datatype = true;
    command.timestamp = metric.timestamp = (uint64_t)(now / MILLISECOND);
    metric.name = "Node Control/Rebirth";
    metric.datatype = SPARKPLUG_BOOLEAN;
    metric.value_case = SPARKPLUG__METRIC__VALUE_BOOLEAN_VALUE;
    metric.boolean_value = true;
    command.metrics = (Sparkplug__Metric *[]){&metric};
    command.n_metrics = 1;

    uint8_t bytes[128];
    char topic[NAME_SIZE];
    const char *id = strchr(node->name, '/');
    snprintf(topic, sizeof topic, NAMESPACE "/%.*s/NCMD%s", (int)(id - node->name), node->name, id);
    host->publish(host->sink, topic, bytes, sparkplug__payload__pack(&command, bytes));
}

static bool find_session(const Sparkplug__Payload *payload, double *session)
{
    for (size_t i = 0; i < payload->n_metrics; i++) {
        const Sparkplug__Metric *metric = payload->metrics[i];
        if (metric->name && strcmp(metric->name, "bdSeq") == 0 &&
            (metric->value_case == SPARKPLUG__METRIC__VALUE_LONG_VALUE ||
             metric->value_case == SPARKPLUG__METRIC__VALUE_INT_VALUE))
            return sparkplug_number(metric, metric->datatype, session);
    }
    return false;
}

static void end_device(const struct message *message, struct sparkplug_device *device)
{
    size_t cursor = 0;
    for (struct sparkplug_metric *metric; (metric = name_map_next(&device->metrics, &cursor));)
        message->host->end_channel(message->host->sink, metric->channel, node_time(message));
    sparkplug_forget_device(device);
}

/* A node's death is its last will, which the broker may send only after the node is back. */
static void read_death(const struct message *message, const Sparkplug__Payload *payload)
{
    struct sparkplug_node *node = message->node;
    double session;
    if (message->payload->retained) {
        ignore(message, message->payload->topic, MQTT_RETAINED_REASON);
    } else if (message->device_id) {
        end_device(message, message->device);
    } else if (node->has_session && find_session(payload, &session) && session != node->session) {
        ignore(message, message->payload->topic, "it is the death of an earlier session");
    } else {
        size_t cursor = 0;
        for (struct sparkplug_device *device; (device = name_map_next(&node->devices, &cursor));)
            end_device(message, device);
    }
}

static void read_unpacked(struct message *message, const Sparkplug__Payload *payload)
{
    struct sparkplug_node *node = message->node;
    const bool is_will = message->type == DEATH && !message->device_id; /* Dated on connecting. */
    int64_t sent;
    if (payload->timestamp && !is_will && !message->payload->retained)
        node->clock_offset =
            read_timestamp(message, payload->timestamp, 0, &sent) ? 0 : sent - message->arrival;
    if (message->type == DEATH) {
        read_death(message, payload);
        return;
    }
    if (message->type == BIRTH && !message->device_id)
        node->has_session = find_session(payload, &node->session);
    message->device->is_born |= message->type == BIRTH;
    read_metrics(message, payload->metrics, payload->n_metrics,
                 &(struct parent){.name = message->sender, .timestamp = payload->timestamp});
    /* Even where all was understood, only a birth has the metrics that never change. */
    if (message->type == DATA && (message->lacks_birth || !message->device->is_born))
        ask_for_rebirth(message->host, node, message->arrival);
}

static Sparkplug__Payload *unpack(const void *bytes, size_t size, struct error *err)
{
    Sparkplug__Payload *payload = sparkplug__payload__unpack(NULL, size, bytes);
    if (!payload)
        error_set(err, ERROR_BAD_REQUEST, "the payload is not valid Sparkplug B");
    return payload;
}

static Sparkplug__Payload *unpack_compressed(const ProtobufCBinaryData *body, struct error *err)
{
    uint8_t *bytes = malloc(SINK_MAX_BYTES);
    z_stream stream = {.next_in = body->data,
                       .avail_in = (uInt)body->len,
                       .next_out = bytes,
                       .avail_out = SINK_MAX_BYTES};
    Sparkplug__Payload *payload = NULL;
    if (!bytes || inflateInit2(&stream, GZIP_OR_ZLIB + MAX_WBITS) != Z_OK)
        error_no_memory(err);
    else if (inflate(&stream, Z_FINISH) == Z_STREAM_END)
        payload = unpack(bytes, stream.total_out, err);
    else
        error_set(err, ERROR_BAD_REQUEST,
                  "the compressed payload is damaged, or has more than %d MiB once inflated",
                  SINK_MAX_BYTES >> 20);
    inflateEnd(&stream);
    free(bytes);
    return payload;
}

static Sparkplug__Payload *decode(const struct mqtt_payload *raw, struct error *err)
{
    Sparkplug__Payload *outer =
        mqtt_check_size(raw, err) ? NULL : unpack(raw->text, raw->size, err);
    if (!outer || !outer->uuid || strcmp(outer->uuid, COMPRESSED) != 0)
        return outer;
    Sparkplug__Payload *inner = unpack_compressed(&outer->body, err);
    sparkplug__payload__free_unpacked(outer, NULL);
    return inner;
}

/* False if it is not a topic of Sparkplug B's nodes and devices. */
static bool read_topic(struct message *message)
{
    static const char *const types[] = {
        [BIRTH] = "BIRTH", [DATA] = "DATA", [DEATH] = "DEATH", [COMMAND] = "CMD"};
    snprintf(message->levels, sizeof message->levels, "%s", message->payload->topic);
    char *rest = message->levels;
    const char *namespace = strsep(&rest, "/");
    message->group = strsep(&rest, "/");
    const char *type = strsep(&rest, "/");
    message->node_id = strsep(&rest, "/");
    message->device_id = rest;
    if (strcmp(namespace, NAMESPACE) != 0 || !message->node_id || *type != (rest ? 'D' : 'N'))
        return false;
    for (message->type = BIRTH; message->type <= COMMAND; message->type++)
        if (strcmp(type + 1, types[message->type]) == 0)
            return true;
    return false;
}

static int find_sender(struct message *message)
{
    snprintf(message->sender, NAME_SIZE, "%s/%s", message->group, message->node_id);
    message->node = sparkplug_node(message->nodes, message->sender, &message->err);
    if (!message->node)
        return -1;
    if (message->device_id)
        text_append(message->sender, NAME_SIZE, "/%s", message->device_id);
    message->device =
        sparkplug_device(message->nodes, message->node, message->sender, &message->err);
    return message->device ? 0 : -1;
}

static void read_payload(void *nodes, struct mqtt_host *host, const struct mqtt_payload *raw)
{
    struct message message = {.nodes = nodes, .host = host, .payload = raw};
    if (!read_topic(&message)) {
        if (!name_matches(NAMESPACE "/STATE/*", raw->topic)) /* Of a host application. */
            ignore(
                &message, raw->topic,
                "it is no topic of Sparkplug B; another format needs an [mqtt] section of its own");
        return;
    }
    if (message.type == COMMAND)
        return;
    if (find_sender(&message)) {
        reject(&message, raw->topic);
        return;
    }
    /* Even a birth that cannot be read may have given the aliases new meanings. */
    if (message.type == BIRTH && message.device_id)
        sparkplug_forget_device(message.device);
    else if (message.type == BIRTH)
        sparkplug_forget_node(message.node);

    message.arrival = host->sink->now++;
    Sparkplug__Payload *payload = decode(raw, &message.err);
    if (payload) {
        read_unpacked(&message, payload);
        sparkplug__payload__free_unpacked(payload, NULL);
        return;
    }
    reject(&message, raw->topic);
    if (message.type == DEATH) /* Its topic says enough. */
        read_death(&message, &(Sparkplug__Payload)SPARKPLUG__PAYLOAD__INIT);
}

static void *open_reader(const struct mqtt_settings *settings, struct error *err)
{
    (void)settings;
    return calloc_or_error(1, sizeof(struct sparkplug_nodes), err);
}

static void close_reader(void *nodes)
{
    sparkplug_nodes_clear(nodes);
    free(nodes);
}

/* Changes may have been missed, and births that gave the aliases new meanings. */
static void reconnect(void *state, struct mqtt_host *host)
{
    const struct sparkplug_nodes *nodes = state;
    size_t cursor = 0;
    for (struct sparkplug_node *node; (node = name_map_next(&nodes->nodes, &cursor));) {
        sparkplug_forget_node(node);
        ask_for_rebirth(host, node, host->sink->now);
    }
}

const struct mqtt_format mqtt_sparkplug_format = {open_reader, close_reader, read_payload,
                                                  reconnect};
