#include "sources/mqtt_link.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mosquitto.h>

#include "base/times.h"
#include "loop/clock.h"
#include "sources/secret.h"
#include "sources/sink.h"

#define FIRST_RETRY (250 * MILLISECOND)
#define LONGEST_RETRY (8 * SECOND)
#define KEEPALIVE_SECONDS 30
#define LOOK_UP_EVERY_MS 500 /* From the socket, to see whether the mailbox has been closed. */
#define OWN_TOPICS 2
#define SUBSCRIPTION_REFUSED 0x80
#define SYSTEM_CERTIFICATES "/etc/ssl/certs"

/* One block: the texts follow the list of topics. */
struct link {
    struct mailbox *mailbox;
    struct mqtt_outlet *outlet;
    const char *will_topic; /* Or NULL. */
    const char *url, *host, *username, *password_file, *ca_file;
    int port;
    bool uses_tls;

    /* Of the attempt at hand. */
    bool has_subscribed;
    struct error refusal; /* The broker's. */
    char complaint[256];  /* The library's first, which names what is wrong with TLS. */

    size_t topic_count;
    char *topics[];
};

static void post(const struct link *link, enum mqtt_news news, const char *topic, const void *text,
                 size_t size, bool retained)
{
    const size_t kept = size > SINK_MAX_BYTES ? 0 : size;
    const size_t total = sizeof(struct mqtt_letter) + kept + strlen(topic) + 2;
    struct mqtt_letter *letter = calloc(1, total);
    if (!letter)
        return;
    *letter = (struct mqtt_letter){{.size = total},         news, clock_wall(), retained,
                                   letter->text + kept + 1, size};
    if (kept > 0)
        memcpy(letter->text, text, kept);
    memcpy(letter->text + kept + 1, topic, strlen(topic) + 1);
    mailbox_post(link->mailbox, &letter->letter);
}

static void on_message(struct mosquitto *client, void *link,
                       const struct mosquitto_message *message)
{
    (void)client;
    post(link, MQTT_MESSAGE, message->topic, message->payload, (size_t)message->payloadlen,
         message->retain);
}

static void on_connect(struct mosquitto *client, void *context, int answer)
{
    struct link *link = context;
    if (answer != 0) {
        error_set(&link->refusal, ERROR_FORBIDDEN, "%s Check username and password_file",
                  mosquitto_connack_string(answer));
        return;
    }
    const int cause = mosquitto_subscribe_multiple(client, NULL, (int)link->topic_count,
                                                   link->topics, MQTT_AT_LEAST_ONCE, 0, NULL);
    if (cause != MOSQ_ERR_SUCCESS)
        error_set(&link->refusal, ERROR_CONFIG, "subscribe: %s", mosquitto_strerror(cause));
}

/* The other topics go on if one is refused. */
static void on_subscribe(struct mosquitto *client, void *context, int id, int count,
                         const int *granted)
{
    (void)client;
    (void)id;
    struct link *link = context;
    link->has_subscribed = true;
    mqtt_outlet_plug(link->outlet, client);
    post(link, MQTT_SUBSCRIBED, "", "", 0, false);
    for (size_t i = 0; i < (size_t)count && i < link->topic_count; i++) {
        struct error err;
        error_set(&err, ERROR_FORBIDDEN, "%s does not allow the topic %s", link->url,
                  link->topics[i]);
        if (granted[i] >= SUBSCRIPTION_REFUSED)
            post(link, MQTT_FAILED, "", err.message, strlen(err.message), false);
    }
}

static void on_sent(struct mosquitto *client, void *link, int id)
{
    (void)client;
    (void)id;
    mqtt_outlet_note_sent(((struct link *)link)->outlet);
}

static void on_log(struct mosquitto *client, void *context, int level, const char *text)
{
    (void)client;
    struct link *link = context;
    if (level == MOSQ_LOG_ERR && !*link->complaint)
        snprintf(link->complaint, sizeof link->complaint, "%s", text);
}

static int set_account(struct mosquitto *client, const struct link *link, struct error *err)
{
    char *password = link->password_file ? secret_read(link->password_file, err) : NULL;
    if (link->password_file && !password)
        return -1;
    const int cause = link->username ? mosquitto_username_pw_set(client, link->username, password)
                                     : MOSQ_ERR_SUCCESS;
    free(password);
    return cause ? error_set(err, ERROR_CONFIG, "username: %s", mosquitto_strerror(cause)) : 0;
}

static int set_up(struct mosquitto *client, const struct link *link, struct error *err)
{
    mosquitto_connect_callback_set(client, on_connect);
    mosquitto_subscribe_callback_set(client, on_subscribe);
    mosquitto_message_callback_set(client, on_message);
    mosquitto_publish_callback_set(client, on_sent);
    if (link->will_topic && mosquitto_will_set(client, link->will_topic, (int)strlen(MQTT_OFFLINE),
                                               MQTT_OFFLINE, MQTT_AT_LEAST_ONCE, true))
        return error_set(err, ERROR_CONFIG, "%s is no topic to publish to", link->will_topic);
    if (link->uses_tls)
        mosquitto_log_callback_set(client, on_log);
    if (link->uses_tls &&
        mosquitto_tls_set(client, link->ca_file, link->ca_file ? NULL : SYSTEM_CERTIFICATES, NULL,
                          NULL, NULL))
        return error_set(err, ERROR_CONFIG, "read %s: %s",
                         link->ca_file ? link->ca_file : SYSTEM_CERTIFICATES, strerror(errno));
    return set_account(client, link, err);
}

static void explain(const struct link *link, int cause, int system_cause, struct error *err)
{
    if (link->refusal.code != ERROR_NONE)
        *err = link->refusal;
    else if (*link->complaint)
        error_set(err, ERROR_SYSTEM,
                  "TLS failed (%s); check ca_file, the host's name and the clock", link->complaint);
    else
        error_set(err, ERROR_SYSTEM, "%s",
                  cause == MOSQ_ERR_ERRNO ? strerror(system_cause)
                  : cause == MOSQ_ERR_EAI ? gai_strerror(system_cause)
                                          : mosquitto_strerror(cause));
}

/* Returns when the connection has failed, or the mailbox is closed. */
static void converse(struct mosquitto *client, struct link *link, struct error *err)
{
    int cause = mosquitto_connect(client, link->host, link->port, KEEPALIVE_SECONDS);
    mosquitto_threaded_set(client, true); /* The loop publishes. */
    while (cause == MOSQ_ERR_SUCCESS && link->refusal.code == ERROR_NONE &&
           mailbox_sleep(link->mailbox, 0))
        cause = mosquitto_loop(client, LOOK_UP_EVERY_MS, 1);
    explain(link, cause, errno, err);
    mqtt_outlet_plug(link->outlet, NULL);
    mosquitto_threaded_set(client, false);
    /* Hanging up without a goodbye is what makes the broker publish the will. */
    if (cause == MOSQ_ERR_SUCCESS && !link->will_topic)
        mosquitto_disconnect(client);
}

/* Each attempt starts from nothing, and so reads the password and the certificates anew. */
static void attempt(struct link *link)
{
    link->has_subscribed = false;
    link->refusal.code = ERROR_NONE;
    link->complaint[0] = '\0';
    struct error err;
    error_no_memory(&err);
    struct mosquitto *client = mosquitto_new(NULL, true, link);
    if (client && set_up(client, link, &err) == 0)
        converse(client, link, &err);
    mosquitto_destroy(client);
    error_prefix(&err, "%s %s", link->has_subscribed ? "lost" : "cannot connect to", link->url);
    post(link, MQTT_FAILED, "", err.message, strlen(err.message), false);
}

static void keep_connected(struct mailbox *mailbox, void *context)
{
    struct link *link = context;
    int64_t delay = 0;
    do {
        attempt(link);
        delay = link->has_subscribed || delay == 0 ? FIRST_RETRY
                : delay < LONGEST_RETRY            ? 2 * delay
                                                   : delay;
    } while (mailbox_sleep(mailbox, delay));
    mqtt_outlet_release(link->outlet);
}

static size_t size_of(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static char *copy_to(char **room, const char *text)
{
    char *copy = text ? memcpy(*room, text, size_of(text)) : NULL;
    *room += size_of(text);
    return copy;
}

static struct link *copy_settings(const struct mqtt_settings *settings,
                                  const struct mqtt_own_topics *own)
{
    const struct word_list *topics = &settings->topics;
    size_t size = size_of(settings->url.text) + size_of(settings->url.host) +
                  size_of(settings->username) + size_of(settings->password_file) +
                  size_of(settings->ca_file) + (own ? sizeof *own : 0) +
                  OWN_TOPICS * sizeof(char *);
    for (size_t i = 0; i < topics->count; i++)
        size += sizeof(char *) + size_of(topics->items[i]);
    struct link *link = calloc(1, sizeof *link + size);
    if (!link)
        return NULL;
    char *room = (char *)(link->topics + topics->count + OWN_TOPICS);
    link->url = copy_to(&room, settings->url.text);
    link->host = copy_to(&room, settings->url.host);
    link->username = copy_to(&room, settings->username);
    link->password_file = copy_to(&room, settings->password_file);
    link->ca_file = copy_to(&room, settings->ca_file);
    link->port = settings->url.port;
    link->uses_tls = settings->url.uses_tls;
    for (link->topic_count = 0; link->topic_count < topics->count; link->topic_count++)
        link->topics[link->topic_count] = copy_to(&room, topics->items[link->topic_count]);
    if (own) {
        link->will_topic = link->topics[link->topic_count++] = copy_to(&room, own->status);
        link->topics[link->topic_count++] = copy_to(&room, own->discovery);
    }
    return link;
}

static void start_library(void)
{
    mosquitto_lib_init();
}

struct mqtt_outlet *mqtt_link_start(struct mailbox *mailbox, const struct mqtt_settings *settings,
                                    const struct mqtt_own_topics *own, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    struct mqtt_outlet *outlet = mqtt_outlet_create(err);
    if (!outlet)
        return NULL;
    struct link *link = copy_settings(settings, own);
    if (link) {
        link->mailbox = mailbox;
        link->outlet = outlet;
    }
    if (mailbox_spawn(mailbox, keep_connected, link, err) == 0)
        return outlet;
    mqtt_outlet_release(outlet);
    mqtt_outlet_release(outlet);
    return NULL;
}
