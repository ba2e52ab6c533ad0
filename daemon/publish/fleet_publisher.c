#include "publish/fleet_publisher.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codec/bytes.h"
#include "fleet/peer_model.h"
#include "loop/clock.h"

#define MOST_CARD_BYTES 1024

/* The pause between two publications doubles up to this. A version that the operator has asked for,
 * or that has learned twice the rows, goes out at once. */
#define LONGEST_PAUSE (6 * HOUR)

int64_t fleet_card_read(const struct mqtt_event *message)
{
    json_t *card = message->size <= MOST_CARD_BYTES ? json_loads(message->text, 0, NULL) : NULL;
    const json_t *checksum = json_object_get(card, "crc32");
    const int64_t found = json_is_integer(checksum) ? json_integer_value(checksum) : NO_CHECKSUM;
    json_decref(card);
    return found < 0 ? NO_CHECKSUM : found;
}

void fleet_publisher_init(struct fleet_publisher *publisher, const char *box)
{
    publisher->sent = publisher->namesake = NO_CHECKSUM;
    snprintf(publisher->namesake_trouble, sizeof publisher->namesake_trouble,
             "another box of the fleet is named %s too; give each its own [daemon] name", box);
}

void fleet_publisher_connect(struct fleet_publisher *publisher)
{
    publisher->has_news = true;
    publisher->stage = PUBLISHER_IDLE;
    publisher->retained = NO_CHECKSUM;
}

void fleet_publisher_leave(struct fleet_publisher *publisher)
{
    mqtt_unsubscribe(publisher->mqtt, publisher->file_topic);
    mqtt_send(publisher->mqtt, publisher->card_topic, "", true);
    mqtt_send(publisher->mqtt, publisher->file_topic, "", true);
}

/* A retained card may be this box's own from before a restart, so only a live one shows a namesake.
 * The box answers each new one by publishing again, and the namesake then sees a live one too. */
void fleet_publisher_receive_card(struct fleet_publisher *publisher,
                                  const struct mqtt_event *message)
{
    const int64_t checksum = publisher->retained = fleet_card_read(message);
    if (publisher->stage == PUBLISHER_AWAITS_CARD && checksum == publisher->sent) {
        publisher->stage = PUBLISHER_IDLE;
        publisher->pause = time_earlier(2 * publisher->pause + SECOND, LONGEST_PAUSE);
        publisher->due = publisher->has_news ? 0 : clock_monotonic() + publisher->pause;
        *publisher->trouble = '\0';
    } else if (message->size == 0) {
        publisher->has_news = true;
        publisher->namesake = NO_CHECKSUM;
    } else if (!message->retained && checksum != publisher->sent &&
               checksum != publisher->namesake) {
        publisher->namesake = checksum;
        publisher->has_news = true;
        if (publisher->stage == PUBLISHER_IDLE)
            publisher->due = 0;
    }
}

void fleet_publisher_receive_file(struct fleet_publisher *publisher,
                                  const struct mqtt_event *message)
{
    if (publisher->stage != PUBLISHER_AWAITS_FILE || message->size > PEER_MOST_BYTES ||
        checksum_add(0, message->text, message->size) != publisher->sent)
        return;
    char card[64];
    snprintf(card, sizeof card, "{\"crc32\":%" PRId64 ",\"bytes\":%zu}", publisher->sent,
             message->size);
    mqtt_unsubscribe(publisher->mqtt, publisher->file_topic);
    mqtt_send(publisher->mqtt, publisher->card_topic, card, true);
    publisher->stage = PUBLISHER_AWAITS_CARD;
    publisher->due = clock_monotonic() + FLEET_PATIENCE;
}

static void send_file(struct fleet_publisher *publisher, int64_t now)
{
    const struct model_version *serving = publisher->model->serving;
    struct error err;
    size_t size;
    void *file = model_version_file(serving, &size);
    publisher->has_news = false;
    if (!file)
        return;
    const int64_t checksum = (int64_t)checksum_add(0, file, size);
    if (peer_check_size(size, &err)) {
        snprintf(publisher->trouble, sizeof publisher->trouble,
                 "model %.100s is not given to the fleet: %.200s; choose smaller layers",
                 publisher->model->settings->name, err.message);
    } else if (checksum == publisher->retained) {
        *publisher->trouble = '\0';
    } else {
        if (checksum != publisher->sent) /* A namesake that is still there will answer. */
            publisher->namesake = NO_CHECKSUM;
        publisher->sent = checksum;
        publisher->sent_rows = serving->bundle->stats->rows;
        mqtt_send_bytes(publisher->mqtt, publisher->file_topic, file, size, true);
        mqtt_subscribe(publisher->mqtt, publisher->file_topic);
        publisher->stage = PUBLISHER_AWAITS_FILE;
        publisher->due = now + FLEET_PATIENCE;
    }
    free(file);
}

int64_t fleet_publisher_advance(struct fleet_publisher *publisher, int64_t now)
{
    if (publisher->stage != PUBLISHER_IDLE && now >= publisher->due) {
        mqtt_unsubscribe(publisher->mqtt, publisher->file_topic);
        snprintf(publisher->trouble, sizeof publisher->trouble,
                 "the broker has not kept %.400s; check its access rules and its limit on the size "
                 "of messages",
                 publisher->stage == PUBLISHER_AWAITS_CARD ? publisher->card_topic
                                                           : publisher->file_topic);
        publisher->stage = PUBLISHER_IDLE;
        publisher->has_news = true;
        publisher->due = now + FLEET_RETRY_AFTER;
    }
    const bool can_send = publisher->has_news && publisher->model->serving;
    /* A broker that has lost its messages gets them again at once. */
    const bool is_lost = publisher->retained == NO_CHECKSUM && !*publisher->trouble;
    if (publisher->stage == PUBLISHER_IDLE && can_send && (now >= publisher->due || is_lost))
        send_file(publisher, now);
    const bool waits = publisher->stage != PUBLISHER_IDLE || (can_send && publisher->has_news);
    return waits ? publisher->due : INT64_MAX;
}

void fleet_publisher_note_model(struct fleet_publisher *publisher, const struct model_event *event)
{
    publisher->has_news |= event->has_new_version;
    const bool is_routine = event->has_new_version && event->action == DEPLOY_ROUND &&
                            event->report && strcmp(event->report->cause, "asked") != 0 &&
                            event->model->serving->bundle->stats->rows < 2 * publisher->sent_rows;
    const bool hurries = event->has_new_version ? !is_routine : event->kind == MODEL_RECONFIGURED;
    if (hurries && publisher->stage == PUBLISHER_IDLE)
        publisher->due = 0;
}

const char *fleet_publisher_trouble(const struct fleet_publisher *publisher)
{
    return publisher->namesake != NO_CHECKSUM ? publisher->namesake_trouble : publisher->trouble;
}
