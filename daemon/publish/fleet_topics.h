/* One model's side of a fleet, on one broker: it listens to the cards of the nearest boxes, and
 * fetches their files. Its fleet_publisher.h sends the box's own. For the loop's thread.
 *
 * Each box retains two messages, under PREFIX/MODEL:
 *
 *     file/NAME           its model file
 *     2/0/3/1/1/0/NAME    its *card*, which has that file's checksum; the digits are its cell
 *
 * Only cards are subscribed to for good. A file is fetched by subscribing to it until it has come,
 * and only when its card has changed. So a reconnection costs some kilobytes, and it is the
 * receiver that sets the pace. */
#ifndef PUBLISH_FLEET_TOPICS_H
#define PUBLISH_FLEET_TOPICS_H

#include "models/fleet_scheduler.h"
#include "sources/mqtt.h"

struct fleet_topics;

/* All that it points to must outlast it, but for the texts, which are copied. */
struct fleet_topics_setup {
    struct mqtt *mqtt;
    struct fleet_scheduler *fleets;
    const struct model *model;
    const char *prefix, *box;
    struct peer_change change; /* Only `done` and `context`, for those that it submits. */
};

struct fleet_topics *fleet_topics_open(const struct fleet_topics_setup *setup, struct error *err);
/* If it `leaves` the fleet, it unsubscribes, and takes its own messages off the broker. */
void fleet_topics_close(struct fleet_topics *topics, bool leaves);

/* Call fleet_topics_advance() after each of these. */
void fleet_topics_connect(struct fleet_topics *topics); /* The connection is a new one. */
void fleet_topics_acknowledge(struct fleet_topics *topics, const struct mqtt_event *event);
void fleet_topics_receive(struct fleet_topics *topics, const struct mqtt_event *message);
void fleet_topics_note_model(struct fleet_topics *topics, const struct model_event *event);
/* The outcome of a change that it has submitted. */
void fleet_topics_note_change(struct fleet_topics *topics, const struct peer_change *change,
                              const struct error *failure);

/* Does what is due. Returns the monotonic time at which to call it again, or INT64_MAX. */
int64_t fleet_topics_advance(struct fleet_topics *topics);

/* What the user should mend, or "". */
const char *fleet_topics_trouble(const struct fleet_topics *topics);

#endif
