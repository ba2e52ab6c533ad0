#include "sources/sparkplug_nodes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_ENTRIES 200000
#define ALIAS_SIZE 24

/* In a device's aliases, stands for one that its birth gave to two metrics. */
static char ambiguous;

static void free_device(void *item)
{
    struct sparkplug_device *device = item;
    name_map_clear(&device->aliases, NULL);
    name_map_clear(&device->metrics, free);
    free(device);
}

static void free_node(void *item)
{
    struct sparkplug_node *node = item;
    name_map_clear(&node->devices, free_device);
    free(node);
}

void sparkplug_nodes_clear(struct sparkplug_nodes *nodes)
{
    name_map_clear(&nodes->nodes, free_node);
    nodes->count = 0;
}

/* A new one is `size` bytes of zero. */
static void *find_or_add(struct sparkplug_nodes *nodes, struct name_map *map, const char *name,
                         size_t size, struct error *err)
{
    void *item = name_map_get(map, name);
    if (item)
        return item;
    if (nodes->count == MOST_ENTRIES) {
        error_set(
            err, ERROR_TOO_LARGE,
            "a broker may have at most %d nodes, devices and metrics; subscribe to fewer topics",
            MOST_ENTRIES);
        return NULL;
    }
    item = calloc_or_error(1, size, err);
    if (!item || name_map_put(map, name, item, err)) {
        free(item);
        return NULL;
    }
    nodes->count++;
    return item;
}

struct sparkplug_node *sparkplug_node(struct sparkplug_nodes *nodes, const char *name,
                                      struct error *err)
{
    const size_t size = strlen(name) + 1;
    struct sparkplug_node *node = find_or_add(nodes, &nodes->nodes, name, sizeof *node + size, err);
    if (node && !*node->name)
        memcpy(node->name, name, size);
    return node;
}

struct sparkplug_device *sparkplug_device(struct sparkplug_nodes *nodes,
                                          struct sparkplug_node *node, const char *name,
                                          struct error *err)
{
    return find_or_add(nodes, &node->devices, name, sizeof(struct sparkplug_device), err);
}

struct sparkplug_metric *sparkplug_metric(struct sparkplug_nodes *nodes,
                                          struct sparkplug_device *device, const char *channel,
                                          struct error *err)
{
    const size_t size = strlen(channel) + 1;
    struct sparkplug_metric *metric =
        find_or_add(nodes, &device->metrics, channel, sizeof *metric + size, err);
    if (metric && !*metric->channel)
        memcpy(metric->channel, channel, size);
    return metric;
}

static const char *alias_key(uint64_t alias, char key[ALIAS_SIZE])
{
    snprintf(key, ALIAS_SIZE, "%" PRIu64, alias);
    return key;
}

int sparkplug_set_alias(struct sparkplug_device *device, uint64_t alias,
                        struct sparkplug_metric *metric, struct error *err)
{
    char key[ALIAS_SIZE];
    const void *holder = name_map_get(&device->aliases, alias_key(alias, key));
    if (!holder || holder == metric)
        return name_map_put(&device->aliases, key, metric, err);
    if (name_map_put(&device->aliases, key, &ambiguous, err))
        return -1;
    return error_set(err, ERROR_BAD_REQUEST, "the birth gives the alias %s to another metric too",
                     key);
}

struct sparkplug_metric *sparkplug_find_alias(const struct sparkplug_device *device, uint64_t alias)
{
    char key[ALIAS_SIZE];
    void *holder = name_map_get(&device->aliases, alias_key(alias, key));
    return holder == &ambiguous ? NULL : holder;
}

void sparkplug_forget_device(struct sparkplug_device *device)
{
    device->is_born = false;
    name_map_clear(&device->aliases, NULL);
    size_t cursor = 0;
    for (struct sparkplug_metric *metric; (metric = name_map_next(&device->metrics, &cursor));)
        metric->type = 0;
}

void sparkplug_forget_node(struct sparkplug_node *node)
{
    node->has_session = false;
    size_t cursor = 0;
    for (struct sparkplug_device *device; (device = name_map_next(&node->devices, &cursor));)
        sparkplug_forget_device(device);
}
