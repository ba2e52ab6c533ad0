#include "publish/fleet_topics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fleet/neighbourhood.h"
#include "loop/clock.h"
#include "publish/fleet_publisher.h"

#define MOST_CARDS 128
#define FETCHES_AT_ONCE 8

/* Whatever peers do, files are fetched no faster than this, after a burst: a token bucket. */
#define FETCH_INTERVAL (5 * MINUTE)
#define FETCH_BURST 256

#define FILE_LEVEL "file/"

struct card {
    size_t ring;
    bool is_heard; /* On this connection. */
    enum {
        CARD_IDLE,
        CARD_FETCHING,
        CARD_OFFERED
    } stage;
    int64_t checksum;
    int64_t tried;      /* The checksum that its file was last fetched for. */
    int64_t fetched_at; /* Monotonic. */
    int64_t due;        /* The deadline of a fetch, or else when to try the same card again. */
    char name[];
};

struct fleet_topics {
    struct fleet_topics_setup setup;
    char base[FLEET_BASE_SIZE]; /* PREFIX/MODEL/ */
    char box[PEER_NAME_SIZE];
    unsigned cell;

    size_t rings;  /* That are subscribed to. */
    int awaited;   /* The id of the last one's subscription, until the broker has answered. */
    bool is_ready; /* Its own card has come by now, if the broker has one. */
    struct name_map cards;
    int64_t bucket; /* Monotonic: when the token bucket will be full. */

    struct fleet_publisher publisher;
    char trouble[SOURCE_TEXT_SIZE]; /* With a peer's file. */
    char refusal[SOURCE_TEXT_SIZE]; /* Of a subscription. */
    int64_t resubscribe_at;         /* Monotonic: after such a refusal. Otherwise INT64_MAX. */
};

static const char *model_name(const struct fleet_topics *topics)
{
    return topics->setup.model->settings->name;
}

static const char *file_topic(const struct fleet_topics *topics, const char *box,
                              char topic[FLEET_TOPIC_SIZE])
{
    snprintf(topic, FLEET_TOPIC_SIZE, "%s" FILE_LEVEL "%s", topics->base, box);
    return topic;
}

static const char *card_topic(const struct fleet_topics *topics, const char *box,
                              char topic[FLEET_TOPIC_SIZE])
{
    char cell[CELL_TEXT_SIZE];
    snprintf(topic, FLEET_TOPIC_SIZE, "%s%s/%s", topics->base, cell_format(cell_of(box), cell),
             box);
    return topic;
}

static const char *ring_filter(const struct fleet_topics *topics, size_t ring,
                               char topic[FLEET_TOPIC_SIZE])
{
    char levels[CELL_TEXT_SIZE];
    snprintf(topic, FLEET_TOPIC_SIZE, "%s%s", topics->base,
             ring_format(topics->cell, ring, levels));
    return topic;
}

struct fleet_topics *fleet_topics_open(const struct fleet_topics_setup *setup, struct error *err)
{
    struct fleet_topics *topics = calloc_or_error(1, sizeof *topics, err);
    if (!topics)
        return NULL;
    topics->setup = *setup;
    char key[NAME_SIZE];
    name_key(model_name(topics), key);
    memcpy(mqtt_add_level(stpcpy(topics->base, setup->prefix), key), "/", sizeof "/");
    snprintf(topics->box, sizeof topics->box, "%s", setup->box);
    topics->cell = cell_of(topics->box);
    struct fleet_publisher *publisher = &topics->publisher;
    publisher->mqtt = setup->mqtt;
    publisher->model = setup->model;
    file_topic(topics, topics->box, publisher->file_topic);
    card_topic(topics, topics->box, publisher->card_topic);
    fleet_publisher_init(publisher, topics->box);
    fleet_topics_connect(topics);
    return topics;
}

static void end_fetch(const struct fleet_topics *topics, struct card *card)
{
    char topic[FLEET_TOPIC_SIZE];
    if (card->stage != CARD_FETCHING)
        return;
    mqtt_unsubscribe(topics->setup.mqtt, file_topic(topics, card->name, topic));
    card->stage = CARD_IDLE;
    card->due = INT64_MAX;
}

void fleet_topics_close(struct fleet_topics *topics, bool leaves)
{
    char topic[FLEET_TOPIC_SIZE];
    struct mqtt *mqtt = topics->setup.mqtt;
    if (leaves) {
        size_t cursor = 0;
        for (struct card *card; (card = name_map_next(&topics->cards, &cursor));)
            end_fetch(topics, card);
        while (topics->rings > 0)
            mqtt_unsubscribe(mqtt, ring_filter(topics, --topics->rings, topic));
        fleet_publisher_leave(&topics->publisher);
    }
    name_map_clear(&topics->cards, free);
    free(topics);
}

/* What has been tried is remembered, so that a link that comes and goes fetches nothing twice. */
void fleet_topics_connect(struct fleet_topics *topics)
{
    size_t cursor = 0;
    for (struct card *card; (card = name_map_next(&topics->cards, &cursor));) {
        card->is_heard = false;
        if (card->stage == CARD_FETCHING) {
            card->stage = CARD_IDLE;
            card->tried = NO_CHECKSUM;
        }
    }
    topics->is_ready = false;
    topics->rings = 0;
    topics->awaited = 0;
    topics->resubscribe_at = INT64_MAX;
    fleet_publisher_connect(&topics->publisher);
}

void fleet_topics_acknowledge(struct fleet_topics *topics, const struct mqtt_event *event)
{
    if (event->id != topics->awaited)
        return;
    topics->awaited = 0;
    /* What is retained comes after the answer to its subscription, and before the next. */
    topics->is_ready = topics->rings > 1;
    if (!event->is_refused) {
        if (topics->resubscribe_at == INT64_MAX)
            *topics->refusal = '\0';
        return;
    }
    topics->resubscribe_at = clock_monotonic() + FLEET_RETRY_AFTER;
    snprintf(topics->refusal, sizeof topics->refusal,
             "the broker does not let this box read %.400s#; check its access rules", topics->base);
}

static size_t count_cards(const struct fleet_topics *topics, size_t rings)
{
    size_t count = 0, cursor = 0;
    for (const struct card *card; (card = name_map_next(&topics->cards, &cursor));)
        count += card->is_heard && card->ring < rings;
    return count;
}

static void forget_card(struct fleet_topics *topics, struct card *card)
{
    end_fetch(topics, card);
    name_map_remove(&topics->cards, card->name);
    free(card);
}

/* One ring at a time, so that a box in a large fleet never asks for more than it needs. */
static void adjust_rings(struct fleet_topics *topics)
{
    char topic[FLEET_TOPIC_SIZE];
    if (topics->awaited)
        return;
    while (topics->rings > 2 && count_cards(topics, topics->rings - 1) >= NEIGHBOURS)
        mqtt_unsubscribe(topics->setup.mqtt, ring_filter(topics, --topics->rings, topic));
    if (topics->rings < 2 ||
        (topics->rings < RINGS && count_cards(topics, topics->rings) < NEIGHBOURS)) {
        const int id =
            mqtt_subscribe(topics->setup.mqtt, ring_filter(topics, topics->rings, topic));
        topics->awaited = id;
        topics->rings += id != 0;
    }
}

/* A card that is no longer heard gives way to a new one. One whose file waits to be judged stays,
 * so that it counts towards FETCHES_AT_ONCE. */
static struct card *find_card(struct fleet_topics *topics, const char *box)
{
    struct card *card = name_map_get(&topics->cards, box);
    if (card)
        return card;
    for (size_t cursor = 0; topics->cards.count == MOST_CARDS;) {
        card = name_map_next(&topics->cards, &cursor);
        if (!card)
            return NULL;
        if (card->stage != CARD_OFFERED && (!card->is_heard || card->ring >= topics->rings))
            forget_card(topics, card);
    }
    struct error unused;
    card = calloc(1, sizeof *card + strlen(box) + 1);
    if (!card || name_map_put(&topics->cards, box, card, &unused)) {
        free(card);
        return NULL;
    }
    *card =
        (struct card){ring_of(topics->cell, cell_of(box)), .tried = NO_CHECKSUM, .due = INT64_MAX};
    memcpy(card->name, box, strlen(box) + 1);
    return card;
}

static int submit(const struct fleet_topics *topics, const char *peer, void *file, size_t size,
                  struct error *err)
{
    struct peer_change change = topics->setup.change;
    change.file = file;
    change.size = size;
    change.is_from_broker = true;
    return fleet_scheduler_submit(topics->setup.fleets, topics->setup.model, peer, &change, err);
}

/* An empty message says that the box has left. Anything else that is no card is passed over. */
static void receive_card(struct fleet_topics *topics, const char *box,
                         const struct mqtt_event *message)
{
    const int64_t checksum = fleet_card_read(message);
    struct card *card =
        checksum == NO_CHECKSUM ? name_map_get(&topics->cards, box) : find_card(topics, box);
    struct error unused;
    if (card && message->size == 0) {
        if (card->is_heard &&
            (card->stage == CARD_OFFERED || fleet_find(topics->setup.model->fleet, box)))
            submit(topics, box, NULL, 0, &unused);
        forget_card(topics, card);
    } else if (card && checksum != NO_CHECKSUM) {
        card->checksum = checksum;
        card->is_heard = true;
    }
}

static void note_refusal(struct fleet_topics *topics, const char *box, const char *why)
{
    char text[SOURCE_TEXT_SIZE];
    snprintf(text, sizeof text, "model %.100s cannot use the file of %s: %.*s", model_name(topics),
             box, (int)text_cut(why, strlen(why), 400), why);
    mqtt_ignore(topics->setup.mqtt, text);
    if (!topics->setup.model->fleet)
        memcpy(topics->trouble, text, sizeof text);
}

static void receive_file(struct fleet_topics *topics, const char *box,
                         const struct mqtt_event *message)
{
    struct card *card = name_map_get(&topics->cards, box);
    if (!card || card->stage != CARD_FETCHING)
        return;
    end_fetch(topics, card);
    struct error err;
    error_no_memory(&err);
    void *file = peer_check_size(message->size, &err) ? NULL : malloc(message->size + 1);
    if (file &&
        submit(topics, box, memcpy(file, message->text, message->size), message->size, &err) == 0)
        card->stage = CARD_OFFERED;
    else
        note_refusal(topics, box, err.message);
}

void fleet_topics_note_change(struct fleet_topics *topics, const struct peer_change *change,
                              const struct error *failure)
{
    struct card *card = name_map_get(&topics->cards, change->peer);
    if (!change->file || !card || card->stage != CARD_OFFERED)
        return;
    card->stage = CARD_IDLE;
    if (!failure)
        *topics->trouble = '\0';
    else
        note_refusal(topics, change->peer, failure->message);
    if (failure && failure->code != ERROR_BAD_REQUEST && failure->code != ERROR_TOO_LARGE)
        card->due = clock_monotonic() + FLEET_RETRY_AFTER;
}

/* A model that has all the peers that it can keep fetches others only if it can judge them. */
static bool is_wanted(const struct fleet_topics *topics, const struct card *card, size_t under_way)
{
    const struct fleet *fleet = topics->setup.model->fleet;
    const struct peer *held = fleet_find(fleet, card->name);
    if (!card->is_heard || card->ring >= topics->rings || card->stage != CARD_IDLE ||
        card->tried == card->checksum)
        return false;
    if (held)
        return held->checksum != card->checksum;
    return !fleet || fleet->count + under_way < MOST_PEERS ||
           fleet->ranking.rows >= RANKING_FEWEST_ROWS;
}

/* Returns how many fetches are under way, and lowers *next to the first time that is to come. */
static size_t expire_cards(struct fleet_topics *topics, int64_t now, int64_t *next)
{
    size_t under_way = 0, cursor = 0;
    for (struct card *card; (card = name_map_next(&topics->cards, &cursor));) {
        if (card->due <= now && card->stage == CARD_FETCHING) {
            end_fetch(topics, card);
            note_refusal(topics, card->name, "the broker has its card, but has not sent the file");
            card->due = now + FLEET_RETRY_AFTER;
        } else if (card->due <= now) {
            card->tried = NO_CHECKSUM;
            card->due = INT64_MAX;
        }
        under_way += card->stage != CARD_IDLE;
        *next = time_earlier(card->due, *next);
    }
    return under_way;
}

/* The one that has waited longest goes first, so a box that publishes without end starves none. */
static int64_t fetch_files(struct fleet_topics *topics, int64_t now)
{
    int64_t next = INT64_MAX;
    for (size_t under_way = expire_cards(topics, now, &next); under_way < FETCHES_AT_ONCE;
         under_way++) {
        struct card *first = NULL;
        size_t cursor = 0;
        for (struct card *card; (card = name_map_next(&topics->cards, &cursor));)
            if (is_wanted(topics, card, under_way) &&
                (!first || card->fetched_at < first->fetched_at))
                first = card;
        const int64_t token_at = topics->bucket - (FETCH_BURST - 1) * FETCH_INTERVAL;
        if (first && token_at > now)
            return time_earlier(token_at, next);
        char topic[FLEET_TOPIC_SIZE];
        if (!first || !mqtt_subscribe(topics->setup.mqtt, file_topic(topics, first->name, topic)))
            break;
        topics->bucket = time_later(topics->bucket, now) + FETCH_INTERVAL;
        first->stage = CARD_FETCHING;
        first->tried = first->checksum;
        first->fetched_at = now;
        first->due = now + FLEET_PATIENCE;
        next = time_earlier(first->due, next);
    }
    return next;
}

/* A message on any other topic than that of the box that it names is passed over. */
void fleet_topics_receive(struct fleet_topics *topics, const struct mqtt_event *message)
{
    const char *last_slash = strrchr(message->topic, '/');
    const char *box = last_slash ? last_slash + 1 : "";
    struct error unused;
    char topic[FLEET_TOPIC_SIZE];
    if (peer_check_name(box, &unused))
        return;
    const bool is_own = name_equal(box, topics->box);
    if (strcmp(message->topic, file_topic(topics, box, topic)) == 0) {
        if (is_own)
            fleet_publisher_receive_file(&topics->publisher, message);
        else
            receive_file(topics, box, message);
    } else if (strcmp(message->topic, card_topic(topics, box, topic)) == 0) {
        if (is_own)
            fleet_publisher_receive_card(&topics->publisher, message);
        else
            receive_card(topics, box, message);
    }
}

void fleet_topics_note_model(struct fleet_topics *topics, const struct model_event *event)
{
    size_t cursor = 0;
    for (struct card *card;
         event->kind == MODEL_RECONFIGURED && (card = name_map_next(&topics->cards, &cursor));)
        card->tried = NO_CHECKSUM; /* What was refused may suit now. */
    fleet_publisher_note_model(&topics->publisher, event);
}

int64_t fleet_topics_advance(struct fleet_topics *topics)
{
    if (!mqtt_is_connected(topics->setup.mqtt))
        return INT64_MAX;
    const int64_t now = clock_monotonic();
    if (now >= topics->resubscribe_at)
        fleet_topics_connect(topics);
    adjust_rings(topics);
    const int64_t own =
        topics->is_ready ? fleet_publisher_advance(&topics->publisher, now) : INT64_MAX;
    return time_earlier(time_earlier(own, fetch_files(topics, now)), topics->resubscribe_at);
}

const char *fleet_topics_trouble(const struct fleet_topics *topics)
{
    if (*topics->refusal)
        return topics->refusal;
    const char *own = fleet_publisher_trouble(&topics->publisher);
    return *own ? own : topics->trouble;
}
