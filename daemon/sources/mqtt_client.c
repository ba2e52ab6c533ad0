/* Reconnection is by exponential backoff. After a failure the thread waits FIRST_RETRY, and twice
 * as long after each further one, up to LONGEST_RETRY, less the time that the attempt took. A
 * connection that got as far as subscribing starts the series again. So a broker that restarts is
 * found at once, and one that is down costs little. Each attempt is a clean session: what was
 * published in between is not delivered, except what the broker retains.
 *
 * Back-pressure needs no code here. While the loop takes nothing from the mailbox, posting blocks
 * this thread, the socket is not read, and the broker queues or drops by its own rules. */
#include "sources/mqtt_client.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mosquitto.h>

#include "base/times.h"
#include "ingest/sink.h"
#include "loop/clock.h"
#include "loop/interrupter.h"
#include "sources/secret.h"

#define FIRST_RETRY (250 * MILLISECOND)
#define LONGEST_RETRY (8 * SECOND)
#define CONNECT_SECONDS 4 /* For each of the host's addresses. It allows for two lost SYNs. */
#define KEEPALIVE_SECONDS 30
#define POLL_TIMEOUT_MS 500 /* How soon the thread sees that the mailbox has been closed. */
#define MOST_UNSENT 8192    /* Messages queued for the broker. Further ones are dropped. */
/* For sending: each connection and each step publish their state anew. */
#define MOST_UNSENT_BYTES                                                                          \
    ((size_t)64 << 20) /* Were they all as long as the next, such as a curve. */
#define QOS_AT_MOST_ONCE 0
#define QOS_AT_LEAST_ONCE 1
#define SUBSCRIPTION_REFUSED 0x80
#define SYSTEM_CERTIFICATES "/etc/ssl/certs"

/* One block: the texts follow the list of topics. */
struct mqtt_client {
    struct mailbox *mailbox;
    const char *will_topic, *will_text; /* Or NULL. */
    const char *url, *host, *username, *password_file, *ca_file;
    int port;
    bool uses_tls;

    /* The loop's thread sends through these. */
    pthread_mutex_t lock;        /* Of `connected`. */
    struct mosquitto *connected; /* NULL unless it has subscribed. */
    atomic_int unsent;

    /* Of the attempt at hand. */
    bool has_subscribed;
    struct error refusal; /* The broker's. */
    char tls_error[256];  /* The library's first, which names what is wrong with TLS. */

    size_t topic_count;
    char *topics[];
};

bool mqtt_client_send(struct mqtt_client *client, const char *topic, const void *bytes, size_t size,
                      bool retain)
{
    pthread_mutex_lock(&client->lock);
    const bool is_queued = client->connected && client->unsent < MOST_UNSENT &&
                           client->unsent * size < MOST_UNSENT_BYTES &&
                           mosquitto_publish(client->connected, NULL, topic, (int)size, bytes,
                                             QOS_AT_MOST_ONCE, retain) == MOSQ_ERR_SUCCESS;
    client->unsent += is_queued;
    pthread_mutex_unlock(&client->lock);
    return is_queued;
}

int mqtt_client_subscribe(struct mqtt_client *client, const char *filter)
{
    int id = 0;
    pthread_mutex_lock(&client->lock);
    if (client->connected && mosquitto_subscribe(client->connected, &id, filter, QOS_AT_MOST_ONCE))
        id = 0;
    pthread_mutex_unlock(&client->lock);
    return id;
}

void mqtt_client_unsubscribe(struct mqtt_client *client, const char *filter)
{
    pthread_mutex_lock(&client->lock);
    if (client->connected)
        mosquitto_unsubscribe(client->connected, NULL, filter);
    pthread_mutex_unlock(&client->lock);
}

/* `mosq` must last until NULL has taken its place. */
static void set_connected(struct mqtt_client *client, struct mosquitto *mosq)
{
    pthread_mutex_lock(&client->lock);
    client->connected = mosq;
    client->unsent = 0;
    pthread_mutex_unlock(&client->lock);
}

static void post(const struct mqtt_client *client, enum mqtt_event_kind kind, const char *topic,
                 const void *text, size_t size, bool retained)
{
    const size_t kept = size > SINK_MAX_BYTES ? 0 : size;
    const size_t total = sizeof(struct mqtt_event) + kept + strlen(topic) + 2;
    struct mqtt_event *event = calloc(1, total);
    if (!event)
        return;
    *event = (struct mqtt_event){{.size = total},        kind,        clock_wall(), retained,
                                 event->text + kept + 1, .size = size};
    if (kept > 0)
        memcpy(event->text, text, kept);
    memcpy(event->text + kept + 1, topic, strlen(topic) + 1);
    mailbox_post(client->mailbox, &event->header);
}

static void on_message(struct mosquitto *mosq, void *client,
                       const struct mosquitto_message *message)
{
    (void)mosq;
    post(client, MQTT_MESSAGE, message->topic, message->payload, (size_t)message->payloadlen,
         message->retain);
}

static void post_answer(const struct mqtt_client *client, int id, bool is_refused)
{
    struct mqtt_event *event = calloc(1, sizeof *event + 1);
    if (!event)
        return;
    *event = (struct mqtt_event){{.size = sizeof *event + 1},
                                 MQTT_ACKNOWLEDGED,
                                 .topic = event->text,
                                 .id = id,
                                 .is_refused = is_refused};
    mailbox_post(client->mailbox, &event->header);
}

static void begin_session(struct mosquitto *mosq, struct mqtt_client *client)
{
    client->has_subscribed = true;
    set_connected(client, mosq);
    post(client, MQTT_SUBSCRIBED, "", "", 0, false);
}

static void on_connect(struct mosquitto *mosq, void *context, int answer)
{
    struct mqtt_client *client = context;
    if (answer != 0) {
        error_set(&client->refusal, ERROR_FORBIDDEN, "%s Check username and password_file",
                  mosquitto_connack_string(answer));
        return;
    }
    if (client->topic_count == 0) {
        begin_session(mosq, client);
        return;
    }
    const int cause = mosquitto_subscribe_multiple(mosq, NULL, (int)client->topic_count,
                                                   client->topics, QOS_AT_LEAST_ONCE, 0, NULL);
    if (cause != MOSQ_ERR_SUCCESS)
        error_set(&client->refusal, ERROR_CONFIG, "subscribe: %s", mosquitto_strerror(cause));
}

/* The other topics go on if one is refused. */
static void on_subscribe(struct mosquitto *mosq, void *context, int id, int count,
                         const int *granted)
{
    struct mqtt_client *client = context;
    if (client->has_subscribed) {
        post_answer(client, id, count < 1 || granted[0] >= SUBSCRIPTION_REFUSED);
        return;
    }
    begin_session(mosq, client);
    for (size_t i = 0; i < (size_t)count && i < client->topic_count; i++) {
        struct error err;
        error_set(&err, ERROR_FORBIDDEN, "%s does not allow the topic %s", client->url,
                  client->topics[i]);
        if (granted[i] >= SUBSCRIPTION_REFUSED)
            post(client, MQTT_TOPIC_REFUSED, "", err.message, strlen(err.message), false);
    }
}

static void on_sent(struct mosquitto *mosq, void *client, int id)
{
    (void)mosq;
    (void)id;
    ((struct mqtt_client *)client)->unsent--;
}

static void on_log(struct mosquitto *mosq, void *context, int level, const char *text)
{
    (void)mosq;
    struct mqtt_client *client = context;
    if (level == MOSQ_LOG_ERR && !*client->tls_error)
        snprintf(client->tls_error, sizeof client->tls_error, "%s", text);
}

static int set_up(struct mosquitto *mosq, const struct mqtt_client *client, struct error *err)
{
    mosquitto_connect_callback_set(mosq, on_connect);
    mosquitto_subscribe_callback_set(mosq, on_subscribe);
    mosquitto_message_callback_set(mosq, on_message);
    mosquitto_publish_callback_set(mosq, on_sent);
    if (client->will_topic &&
        mosquitto_will_set(mosq, client->will_topic, (int)strlen(client->will_text),
                           client->will_text, QOS_AT_LEAST_ONCE, true))
        return error_set(err, ERROR_CONFIG, "%s is no topic to publish to", client->will_topic);
    if (client->uses_tls)
        mosquitto_log_callback_set(mosq, on_log);
    if (client->uses_tls &&
        mosquitto_tls_set(mosq, client->ca_file, client->ca_file ? NULL : SYSTEM_CERTIFICATES, NULL,
                          NULL, NULL))
        return error_set(err, ERROR_CONFIG, "read %s: %s",
                         client->ca_file ? client->ca_file : SYSTEM_CERTIFICATES, strerror(errno));

    char *password = client->password_file ? secret_read(client->password_file, err) : NULL;
    if (client->password_file && !password)
        return -1;
    const int cause =
        client->username ? mosquitto_username_pw_set(mosq, client->username, password) : 0;
    free(password);
    return cause ? error_set(err, ERROR_CONFIG, "username: %s", mosquitto_strerror(cause)) : 0;
}

/* libmosquitto has no words for a missed keepalive before 2.0.18. */
static void describe_failure(int cause, struct error *err)
{
    if (cause == MOSQ_ERR_KEEPALIVE)
        error_set(
            err, ERROR_SYSTEM,
            "the broker has not answered for %d seconds (keepalive); check it and the network",
            KEEPALIVE_SECONDS);
    else if (cause == MOSQ_ERR_ERRNO && errno == EINTR)
        error_set(err, ERROR_SYSTEM,
                  "it timed out, with no answer in %d seconds; check the address, the network and "
                  "any firewall",
                  CONNECT_SECONDS);
    else if (cause == MOSQ_ERR_ERRNO)
        error_set(err, ERROR_SYSTEM, "%s", strerror(errno));
    else if (cause == MOSQ_ERR_EAI)
        error_set(err, ERROR_SYSTEM, "%s", gai_strerror(errno));
    else
        error_set(err, ERROR_SYSTEM, "%s", mosquitto_strerror(cause));
}

/* Returns when the connection has failed, or the mailbox is closed. */
static void run_connection(struct mosquitto *mosq, struct mqtt_client *client, struct error *err)
{
    /* A host that drops packets would hold this up for two minutes, with tries up to a minute
     * apart. mosquitto_connect_async() is no way out: it tries only a name's first address. */
    struct interrupter interrupter;
    if (interrupter_start(&interrupter, CONNECT_SECONDS * SECOND, err))
        return;
    int cause = mosquitto_connect(mosq, client->host, client->port, KEEPALIVE_SECONDS);
    interrupter_stop(&interrupter);
    mosquitto_threaded_set(mosq, true); /* The loop publishes. */
    while (cause == MOSQ_ERR_SUCCESS && client->refusal.code == ERROR_NONE &&
           mailbox_sleep(client->mailbox, 0))
        cause = mosquitto_loop(mosq, POLL_TIMEOUT_MS, 1);

    if (client->refusal.code != ERROR_NONE)
        *err = client->refusal;
    else if (*client->tls_error)
        error_set(err, ERROR_SYSTEM,
                  "TLS failed (%s); check ca_file, the host's name and the clock",
                  client->tls_error);
    else
        describe_failure(cause, err);

    set_connected(client, NULL);
    mosquitto_threaded_set(mosq, false);
    /* Hanging up without a goodbye is what makes the broker publish the will. */
    if (cause == MOSQ_ERR_SUCCESS && !client->will_topic)
        mosquitto_disconnect(mosq);
}

/* Each attempt starts from nothing, and so reads the password and the certificates anew. */
static void attempt(struct mqtt_client *client)
{
    client->has_subscribed = false;
    client->refusal.code = ERROR_NONE;
    client->tls_error[0] = '\0';
    struct error err;
    error_no_memory(&err);
    struct mosquitto *mosq = mosquitto_new(NULL, true, client);
    if (mosq && set_up(mosq, client, &err) == 0)
        run_connection(mosq, client, &err);
    mosquitto_destroy(mosq);
    error_prefix(&err, "%s %s", client->has_subscribed ? "lost" : "cannot connect to", client->url);
    post(client, MQTT_FAILED, "", err.message, strlen(err.message), false);
}

static void keep_connected(struct mailbox *mailbox, void *context)
{
    struct mqtt_client *client = context;
    int64_t delay = 0, spent;
    do {
        const int64_t start = clock_monotonic();
        attempt(client);
        spent = client->has_subscribed ? 0 : clock_monotonic() - start;
        if (client->has_subscribed || delay == 0)
            delay = FIRST_RETRY;
        else if (delay < LONGEST_RETRY)
            delay *= 2;
    } while (mailbox_sleep(mailbox, time_later(delay - spent, FIRST_RETRY)));
    pthread_mutex_destroy(&client->lock);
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

static struct mqtt_client *copy_settings(const struct mqtt_settings *settings,
                                         const struct mqtt_options *options)
{
    const struct word_list *topics = &settings->topics;
    size_t size = size_of(settings->url.text) + size_of(settings->url.host) +
                  size_of(settings->username) + size_of(settings->password_file) +
                  size_of(settings->ca_file) + size_of(options->will_topic) +
                  size_of(options->will_text);
    for (size_t i = 0; i < MQTT_EXTRA_TOPICS; i++)
        size += sizeof(char *) + size_of(options->topics[i]);
    for (size_t i = 0; i < topics->count; i++)
        size += sizeof(char *) + size_of(topics->items[i]);
    struct mqtt_client *client = calloc(1, sizeof *client + size);
    if (!client)
        return NULL;
    char *room = (char *)(client->topics + topics->count + MQTT_EXTRA_TOPICS);
    client->url = copy_to(&room, settings->url.text);
    client->host = copy_to(&room, settings->url.host);
    client->username = copy_to(&room, settings->username);
    client->password_file = copy_to(&room, settings->password_file);
    client->ca_file = copy_to(&room, settings->ca_file);
    client->port = settings->url.port;
    client->uses_tls = settings->url.uses_tls;
    for (client->topic_count = 0; client->topic_count < topics->count; client->topic_count++)
        client->topics[client->topic_count] = copy_to(&room, topics->items[client->topic_count]);
    for (size_t i = 0; i < MQTT_EXTRA_TOPICS; i++) {
        if (options->topics[i])
            client->topics[client->topic_count++] = copy_to(&room, options->topics[i]);
    }
    client->will_topic = copy_to(&room, options->will_topic);
    client->will_text = copy_to(&room, options->will_text);
    return client;
}

static void start_library(void)
{
    mosquitto_lib_init();
}

struct mqtt_client *mqtt_client_start(struct mailbox *mailbox, const struct mqtt_settings *settings,
                                      const struct mqtt_options *options, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    struct mqtt_client *client = copy_settings(settings, options);
    if (!client) {
        error_no_memory(err);
        return NULL;
    }
    client->mailbox = mailbox;
    pthread_mutex_init(&client->lock, NULL);
    if (mailbox_spawn(mailbox, keep_connected, client, err))
        return NULL;
    return client;
}
