/* Keeps one model's serving version on a broker, for the fleet: first its file, and then its card.
 * Each is read back, since MQTT 3.1.1 drops what its access rules forbid without a word. For the
 * loop's thread. */
#ifndef PUBLISH_FLEET_PUBLISHER_H
#define PUBLISH_FLEET_PUBLISHER_H

#include "fleet/neighbourhood.h"
#include "models/registry.h"
#include "sources/mqtt.h"
#include "sources/source.h"

#define FLEET_BASE_SIZE (4 * NAME_SIZE)
#define FLEET_TOPIC_SIZE (FLEET_BASE_SIZE + CELL_TEXT_SIZE + PEER_NAME_SIZE)

#define FLEET_PATIENCE (30 * SECOND) /* For a message that the broker should send. */
#define FLEET_RETRY_AFTER (10 * MINUTE)

#define NO_CHECKSUM INT64_C(-1)

/* Start from {0}, set the first four, and call fleet_publisher_init() and
 * fleet_publisher_connect(). */
struct fleet_publisher {
    struct mqtt *mqtt;
    const struct model *model;
    char file_topic[FLEET_TOPIC_SIZE], card_topic[FLEET_TOPIC_SIZE];

    enum {
        PUBLISHER_IDLE,
        PUBLISHER_AWAITS_FILE,
        PUBLISHER_AWAITS_CARD
    } stage;
    int64_t retained, sent; /* The checksums on its card at the broker, and of its last file. */
    int64_t sent_rows;
    bool has_news; /* The serving version may not be the one that the broker has. */
    int64_t due;   /* The deadline of the stage, or else the end of the pause. */
    int64_t pause;
    int64_t namesake; /* The checksum on the last card of another box with this name, if any. */
    char trouble[SOURCE_TEXT_SIZE], namesake_trouble[SOURCE_TEXT_SIZE];
};

/* The checksum on any box's card, or NO_CHECKSUM if the message is no card. */
int64_t fleet_card_read(const struct mqtt_event *message);

void fleet_publisher_init(struct fleet_publisher *publisher, const char *box);
void fleet_publisher_connect(struct fleet_publisher *publisher); /* The connection is a new one. */
void fleet_publisher_leave(struct fleet_publisher *publisher);   /* Takes its messages back. */

/* For the messages under this box's name. The caller subscribes to the card. */
void fleet_publisher_receive_file(struct fleet_publisher *publisher,
                                  const struct mqtt_event *message);
void fleet_publisher_receive_card(struct fleet_publisher *publisher,
                                  const struct mqtt_event *message);

void fleet_publisher_note_model(struct fleet_publisher *publisher, const struct model_event *event);

/* Does what is due. Call it only once the broker has had the time to send the card that it retains.
 * Returns the monotonic time at which to call it again, or INT64_MAX. */
int64_t fleet_publisher_advance(struct fleet_publisher *publisher, int64_t now);

/* What the user should mend, or "". */
const char *fleet_publisher_trouble(const struct fleet_publisher *publisher);

#endif
