/* What is known of the Sparkplug B edge nodes on one broker: their devices, and the metrics of
 * each, with the aliases and types that its birth gave. Pointers last until the whole is cleared.
 */
#ifndef SOURCES_SPARKPLUG_NODES_H
#define SOURCES_SPARKPLUG_NODES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/name_map.h"

struct sparkplug_metric {
    uint32_t type; /* 0 unless the present birth gave it. */
    char channel[];
};

/* A node's own metrics are those of a device with the node's name. */
struct sparkplug_device {
    bool is_born;
    struct name_map metrics; /* By channel. */
    struct name_map aliases; /* Of the same. */
};

struct sparkplug_node {
    struct name_map devices;
    bool has_session;
    double session;             /* The birth's bdSeq, which its death repeats. */
    int64_t clock_offset;       /* How far its clock is ahead of ours. */
    int64_t asked_at, patience; /* The last request for a rebirth, and the wait before the next. */
    char name[];                /* GROUP/NODE */
};

/* Start from {0}. */
struct sparkplug_nodes {
    struct name_map nodes;
    size_t count; /* Of nodes, devices and metrics together. */
};

void sparkplug_nodes_clear(struct sparkplug_nodes *nodes);

/* Each finds one or adds it. NULL for want of memory, or if there are too many. */
struct sparkplug_node *sparkplug_node(struct sparkplug_nodes *nodes, const char *name,
                                      struct error *err);
struct sparkplug_device *sparkplug_device(struct sparkplug_nodes *nodes,
                                          struct sparkplug_node *node, const char *name,
                                          struct error *err);
struct sparkplug_metric *sparkplug_metric(struct sparkplug_nodes *nodes,
                                          struct sparkplug_device *device, const char *channel,
                                          struct error *err);

/* Fails if another metric has that alias, which then stands for neither. */
int sparkplug_set_alias(struct sparkplug_device *device, uint64_t alias,
                        struct sparkplug_metric *metric, struct error *err);
struct sparkplug_metric *sparkplug_find_alias(const struct sparkplug_device *device,
                                              uint64_t alias);

/* These forget what births have said. The metrics stay, since a death must still end them. */
void sparkplug_forget_device(struct sparkplug_device *device);
void sparkplug_forget_node(struct sparkplug_node *node);

#endif
